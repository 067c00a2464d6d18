"""A Llama-style decoder with random weights, and its decode step as a CUDA graph."""

from dataclasses import dataclass

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


@dataclass(frozen=True)
class Shape:
    """The layers of Qwen2.5-0.5B, with the vocabulary of the other suites: 473M parameters."""

    vocabulary: int = 128_256
    layers: int = 24
    heads: int = 14
    kv_heads: int = 2
    head_size: int = 64
    feed_forward: int = 4_864
    history: int = 4_096

    @property
    def width(self) -> int:
        return self.heads * self.head_size


TINY = Shape(vocabulary=2_048, layers=2, heads=4, head_size=16, feed_forward=64, history=128)


class Decoder:
    """Attends to a full window of `history` tokens. It starts as noise, in place of a prefill."""

    def __init__(self, shape: Shape, max_batch: int, device: torch.device) -> None:
        def noise(*size: int, deviation: float) -> torch.Tensor:
            return torch.empty(size, dtype=torch.bfloat16, device=device).normal_(std=deviation)

        def matrix(outputs: int, inputs: int) -> torch.Tensor:
            return noise(outputs, inputs, deviation=inputs**-0.5)

        torch.manual_seed(1)
        self.shape = shape
        width = shape.width
        # It is the output layer too, and gives logits of deviation 3.
        self.embedding = noise(shape.vocabulary, width, deviation=3 * width**-0.5)
        self.layers = [
            (
                matrix(width + 2 * shape.kv_heads * shape.head_size, width),
                matrix(width, width),
                matrix(2 * shape.feed_forward, width),
                matrix(width, shape.feed_forward),
            )
            for _ in range(shape.layers)
        ]
        window = (2, max_batch, shape.kv_heads, shape.history, shape.head_size)
        self.caches = [noise(*window, deviation=1) for _ in self.layers]
        self.position = torch.full((1,), shape.history, device=device)
        self.frequencies = 1e6 ** -torch.linspace(0, 1, shape.head_size // 2, device=device)

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        shape, batch = self.shape, len(tokens)
        angles = self.position * self.frequencies
        cosine = angles.cos().repeat(2).bfloat16()
        sine = torch.cat([-angles.sin(), angles.sin()]).bfloat16()
        slot = self.position % shape.history
        self.position += 1

        def norm(values: torch.Tensor) -> torch.Tensor:
            return functional.rms_norm(values, (shape.width,), eps=1e-6)

        hidden = functional.embedding(tokens, self.embedding)
        for (projection, output, gate_up, down), cache in zip(
            self.layers, self.caches, strict=True
        ):
            heads = functional.linear(norm(hidden), projection).view(batch, -1, 1, shape.head_size)
            turned, values = heads.split([shape.heads + shape.kv_heads, shape.kv_heads], 1)
            turned = torch.addcmul(turned * cosine, turned.roll(shape.head_size // 2, -1), sine)
            queries, keys = turned.split([shape.heads, shape.kv_heads], 1)
            all_keys, all_values = cache[0, :batch], cache[1, :batch]
            all_keys.index_copy_(2, slot, keys)
            all_values.index_copy_(2, slot, values)
            # The heads that share keys go in as one short sequence, so the cache is read once.
            queries = queries.reshape(batch, shape.kv_heads, -1, shape.head_size)
            with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):
                attended = functional.scaled_dot_product_attention(queries, all_keys, all_values)
            hidden = hidden + functional.linear(attended.reshape(batch, -1), output)
            gate, up = functional.linear(norm(hidden), gate_up).chunk(2, -1)
            hidden = hidden + functional.linear(functional.silu(gate) * up, down)
        return functional.linear(norm(hidden), self.embedding)


class Pass:
    """Reads `tokens` and replaces `logits`. On a GPU it is one launch of a graph."""

    def __init__(self, decoder: Decoder, tokens: torch.Tensor) -> None:
        self.decoder = decoder
        self.tokens = tokens
        self.logits = decoder.step(tokens)
        self.graph = None
        if tokens.is_cuda:
            self.graph = torch.cuda.CUDAGraph()
            # Capturing on the stream that has just run the step finds cuBLAS ready.
            with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()):
                self.logits = decoder.step(tokens)
            self.graph.replay()

    def run(self) -> None:
        if self.graph is None:
            self.logits = self.decoder.step(self.tokens)
        else:
            self.graph.replay()

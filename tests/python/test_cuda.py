"""CUDA tensors must give the CPU's tokens. Skipped without PyTorch or a GPU."""

import gc
from typing import Any

import pytest

import tombola

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

V = 5_000
ROWS = 6
PARAMS = {"top_k": 40, "repetition_penalty": 1.3, "dry_multiplier": 0.8}
SLEEP_CYCLES = 100_000_000


class Twins:
    """The same sequences twice: one set for the device and one for the CPU."""

    def __init__(self) -> None:
        self.sampler = tombola.Sampler(V, cuda_device=0)
        self.device, self.host = (
            [self.sampler.open(PARAMS | {"seed": row}, [1, 2, 3]).sequence for row in range(ROWS)]
            for _ in range(2)
        )

    def expected(self, logits: Any, **options: Any) -> list[int]:
        tokens: list[int] = (
            self.sampler.sample(logits.cpu(), self.host, **options).check().tokens.tolist()
        )
        return tokens

    def received(self) -> list[int | None]:
        tokens: dict[int, int | None] = {}
        while events := self.sampler.receive():
            tokens |= {event.sequence: event.token for event in events.check()}
        return [tokens[sequence] for sequence in self.device]


def noise(*shape: int) -> Any:
    return 3 * torch.randn(*shape, device="cuda")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_every_type_and_a_strided_view(dtype: str) -> None:
    twins = Twins()
    for _ in range(5):
        logits = noise(ROWS, 3, V + 8).to(getattr(torch, dtype))[:, -1]
        events = twins.sampler.sample(logits, twins.device).check()
        assert events.tokens.tolist() == twins.expected(logits)


def test_a_draw_follows_the_current_stream_and_keeps_its_tensors() -> None:
    twins = Twins()
    source = noise(ROWS, V)
    logits = torch.zeros_like(source)
    tokens = torch.zeros(ROWS, dtype=torch.int32, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLEEP_CYCLES)
        logits.copy_(source)
        twins.sampler.post(logits, twins.device, device_tokens=tokens)
        seen_by_the_next_pass = tokens.clone()
        gc.collect()
        held = torch.cuda.memory_allocated()
        del logits
        assert torch.cuda.memory_allocated() == held
        assert twins.received() == seen_by_the_next_pass.tolist() == twins.expected(source)
        assert torch.cuda.memory_allocated() < held


@pytest.mark.parametrize("mask_device", ["cpu", "cuda"])
def test_masks_and_probabilities(mask_device: str) -> None:
    twins = Twins()
    logits = noise(ROWS, V)
    mask = torch.randint(1, 1 << 30, (ROWS, (V + 31) // 32), dtype=torch.int32)
    on_device, on_host = torch.empty(ROWS, V, device="cuda"), torch.empty(ROWS, V)
    events = twins.sampler.sample(
        logits, twins.device, mask=mask.to(mask_device), probabilities=on_device
    )
    assert events.tokens.tolist() == twins.expected(logits, mask=mask, probabilities=on_host)
    torch.testing.assert_close(on_device.cpu(), on_host)


def test_edits_in_place_and_scores() -> None:
    twins = Twins()
    logits = noise(ROWS, V)
    original, on_host = logits.cpu(), logits.cpu()
    twins.sampler.edit_in_place(logits, twins.device)
    twins.sampler.edit_in_place(on_host, twins.host)
    assert torch.equal(logits.cpu(), on_host)
    assert not torch.equal(original, on_host)
    tokens = torch.arange(ROWS, device="cuda")
    scores = [event.logprobs for event in twins.sampler.score(logits, tokens)]
    expected = logits.log_softmax(1).diagonal().tolist()
    assert [score.logprob for score in scores if score] == pytest.approx(expected, abs=1e-4)


def test_a_draw_inside_the_hosts_graph() -> None:
    twins = Twins()
    source, logits = noise(ROWS, V), noise(ROWS, V)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits.copy_(source)
        twins.sampler.record(logits)
    for _ in range(3):
        source.copy_(noise(ROWS, V))
        twins.sampler.post(logits, twins.device, launch_graph=graph.replay)
        assert twins.received() == twins.expected(source)


def test_memory_in_the_wrong_place_is_refused() -> None:
    twins = Twins()
    with pytest.raises(ValueError, match=r"^probabilities: "):
        twins.sampler.sample(noise(ROWS, V), twins.device, probabilities=torch.empty(ROWS, V))
    with pytest.raises(ValueError, match=r"^device_tokens: "):
        tokens = torch.zeros(ROWS, dtype=torch.int64, device="cuda")
        twins.sampler.sample(noise(ROWS, V), twins.device, device_tokens=tokens)
    on_cpu = tombola.Sampler(V)
    with pytest.raises(ValueError, match="cuda_device"):
        on_cpu.sample(noise(1, V), on_cpu.open().sequences)


class Bigrams(tombola.Model):
    def __init__(self, table: Any) -> None:
        self.table = table
        self.ran_ahead = False

    def device_tokens(self, count: int) -> Any:
        self.lent = torch.zeros(count, dtype=torch.int32, device=self.table.device)
        return self.lent if self.table.is_cuda else None

    def forward(self, chunks: list[tombola.Chunk]) -> Any:
        self.ran_ahead |= any(chunk.device_token is not None for chunk in chunks)
        last = [
            self.lent[chunk.device_token].long()
            if chunk.device_token is not None
            else torch.tensor(chunk.tokens[-1], device=self.table.device)
            for chunk in chunks
            if chunk.wants_logits
        ]
        if self.table.is_cuda:
            # A draw that has ended before the next batch is formed leaves nothing to run ahead of.
            torch.cuda._sleep(SLEEP_CYCLES)
        return self.table[torch.stack(last)] if last else None

    def release(self, sequence: int) -> None:
        pass


def test_a_generator_runs_ahead_and_gives_the_cpus_tokens() -> None:
    def generate(model: Bigrams, cuda_device: int | None) -> list[int | None]:
        with tombola.Generator(model, V, cuda_device=cuda_device) as generator:
            generator.submit(PARAMS | {"seed": 1, "max_tokens": 20}, [1, 2, 3])
            events: list[tombola.Event] = []
            while not events or not events[-1].finish:
                events += generator.receive(5).check() or pytest.fail("no event came")
            return [event.token for event in events]

    model = Bigrams(noise(V, V))
    assert generate(model, 0) == generate(Bigrams(model.table.cpu()), None)
    assert model.ran_ahead


def test_transformers_gives_its_own_greedy_tokens() -> None:
    transformers = pytest.importorskip("transformers")
    from tombola.transformers import Sampling

    torch.manual_seed(1)
    config = transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2)
    model = transformers.GPT2LMHeadModel(config).cuda().eval()
    prompts = torch.randint(0, 1000, (3, 5), device="cuda")
    settings = {"max_new_tokens": 8, "repetition_penalty": 1.5, "pad_token_id": 50_256}
    ours = model.generate(prompts, custom_generate=Sampling(), **settings)
    assert torch.equal(ours, model.generate(prompts, **settings))

"""Tombola's side of a cell, through the Python package."""

from collections.abc import Callable
from typing import Any

import torch
from workloads import Case, Request, make_mask

import tombola

#: The ways to take a step: `Sampler.step`, the replay of a graph that holds it, and `Sampler.post`.
CALLS = ("step", "graph", "post")


class Batch:
    """A sampler with a sequence for each request, where the logits are: on a GPU or the CPU."""

    def __init__(
        self, case: Case, requests: list[Request], logits: torch.Tensor, placed: bool
    ) -> None:
        rows, vocabulary = logits.shape
        self.logits = logits
        self.sampler = tombola.Sampler(
            vocabulary,
            max_sequences=len(requests),
            cuda_device=0 if logits.is_cuda else None,
            max_device_rows=rows,
        )
        admissions = self.sampler.open_batch(
            [tombola.Request(each.params, each.prompt, each.output) for each in requests],
            range(len(requests)) if placed else None,
        )
        self.sequences = [each.sequence for each in admissions if not isinstance(each, Exception)]
        self.slots = torch.arange(len(requests), dtype=torch.int32, device=logits.device)
        self.inputs: dict[str, Any] = {}
        if case.mask_device:
            mask = make_mask(rows, vocabulary)
            on_device = logits.is_cuda and case.mask_device == "cuda"
            self.inputs["mask"] = mask.cuda() if on_device else mask.pin_memory()
        if case.drafts:
            likeliest = logits.argmax(1).view(len(requests), -1)
            self.inputs["drafts"] = likeliest[:, : case.drafts].contiguous()
        self.outputs = self._outputs(case)

    def _outputs(self, case: Case) -> dict[str, Any]:
        rows, vocabulary = self.logits.shape
        entries = len(self.slots)
        shapes: dict[str, tuple[torch.dtype, tuple[int, ...]]] = {
            "tokens": (torch.int64, (rows,)),
            "counts": (torch.int32, (entries,)),
            "status": (torch.int32, (entries,)),
        }
        if "logprobs" in case.params:
            shapes |= {"logprobs": (torch.float32, (rows,)), "ranks": (torch.int32, (rows,))}
        if top := case.params.get("logprobs"):
            shapes["top_tokens"] = torch.int32, (rows, top)
            shapes["top_logprobs"] = torch.float32, (rows, top)
        if case.training_outputs:
            shapes["processed_logprob"] = shapes["entropy"] = torch.float32, (rows,)
            shapes["sampling_mask"] = torch.int32, (rows, -(-vocabulary // 32))
        device = self.logits.device
        return {
            name: torch.zeros(shape, dtype=dtype, device=device)
            for name, (dtype, shape) in shapes.items()
        }

    def step(self) -> None:
        self.sampler.step(self.logits, self.slots, **self.inputs, **self.outputs)

    def answers(self) -> list[bytes]:
        return [array.cpu().numpy().tobytes() for array in self.outputs.values()]


class Ours:
    def __init__(
        self, case: Case, requests: list[Request], logits: torch.Tensor, call: str
    ) -> None:
        self._batch = batch = Batch(case, requests, logits, placed=call != "post")
        self._reads_logprobs = "logprobs" in case.params
        self.results: list[object] = []
        self._posted_tokens = batch.outputs["tokens"].int()
        self._posts = call == "post"
        self.start_step: Callable[[], None] = batch.step
        on_cpu = Batch(case, requests, logits.cpu(), placed=True)
        on_cpu.step()
        if call == "graph":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                batch.step()
            self.start_step = graph.replay
        elif call == "post":
            self.start_step = self._poster()
        self.start_step()
        self.end_step()
        if call == "post":
            right = torch.equal(self._posted_tokens.cpu(), on_cpu.outputs["tokens"].clamp(0).int())
        else:
            right = batch.answers() == on_cpu.answers()
        if not right or on_cpu.outputs["status"].any():
            raise RuntimeError("the GPU's results differ from the CPU's, or a row failed")

    def _poster(self) -> Callable[[], None]:
        batch = self._batch
        summaries = {"processed_logprob", "entropy", "sampling_mask"}
        options = batch.inputs | {
            name: batch.outputs[name] for name in summaries & {*batch.outputs}
        }
        options["device_tokens"] = self._posted_tokens
        if "drafts" in options:
            options["drafts"] = options["drafts"].tolist()
        return lambda: batch.sampler.post(batch.logits, batch.sequences, **options)

    def end_step(self) -> None:
        self.results.clear()
        while self._posts and (events := self._batch.sampler.receive()):
            self.results.append(events.check().tokens)
            if self._reads_logprobs:
                self.results += [event.logprobs for event in events]

    def native_us(self) -> float:
        """The time so far within the library's C++ calls."""
        return self._batch.sampler.runtime.stats()["host_blocked_ns"] / 1e3

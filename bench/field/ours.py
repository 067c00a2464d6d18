"""Tombola's side of a cell, through the Python package."""

from typing import Any

import numpy as np
import torch
from workloads import Case, Request, make_mask

import tombola

OUTPUT_ARRAYS = ("processed_logprob", "entropy", "sampling_mask")


class Batch:
    """A sampler with a sequence for each request, where the logits are: on a GPU or the CPU."""

    def __init__(self, case: Case, requests: list[Request], logits: torch.Tensor) -> None:
        rows, vocabulary = logits.shape
        self.logits = logits
        self.sampler = tombola.Sampler(
            vocabulary,
            max_sequences=len(requests),
            cuda_device=0 if logits.is_cuda else None,
            max_device_rows=rows if logits.is_cuda else 0,
        )
        self.sequences = np.array(
            [
                self.sampler.open(each.params, each.prompt, output=each.output).sequence
                for each in requests
            ]
        )
        self.options: dict[str, Any] = {}
        if logits.is_cuda:
            self.options["device_tokens"] = torch.zeros(rows, dtype=torch.int32, device="cuda")
        if case.mask_device:
            place = case.mask_device if logits.is_cuda else "cpu"
            self.options["mask"] = make_mask(rows, vocabulary).to(place)
        if case.training_outputs:
            self.options |= {
                "processed_logprob": torch.zeros(rows, device=logits.device),
                "entropy": torch.zeros(rows, device=logits.device),
                "sampling_mask": make_mask(rows, vocabulary).to(logits.device),
            }
        if case.drafts:
            likeliest = logits.argmax(1).view(len(requests), -1)
            self.options["drafts"] = likeliest[:, : case.drafts].tolist()

    def answers(self) -> list[object]:
        events = self.sampler.sample(self.logits, self.sequences, **self.options).check()
        arrays = [self.options[name] for name in OUTPUT_ARRAYS if name in self.options]
        return [
            [(event.token, event.logprobs) for event in events],
            [array.cpu().numpy().tobytes() for array in arrays],
        ]


class Ours:
    def __init__(self, case: Case, requests: list[Request], logits: torch.Tensor) -> None:
        self._batch = Batch(case, requests, logits)
        self._reads_logprobs = "logprobs" in case.params
        if self._batch.answers() != Batch(case, requests, logits.cpu()).answers():
            raise RuntimeError("the GPU's results differ from the CPU's")
        self.results: list[object] = []

    def start_step(self) -> None:
        batch = self._batch
        batch.sampler.post(batch.logits, batch.sequences, **batch.options)

    def end_step(self) -> None:
        self.results.clear()
        while events := self._batch.sampler.receive():
            self.results.append(events.check().tokens)
            if self._reads_logprobs:
                self.results += [event.logprobs for event in events]

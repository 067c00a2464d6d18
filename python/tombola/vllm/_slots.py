"""The sequences of one worker, each in the slot that vLLM gave its request."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tombola import Error, Request, Runtime, Sampler
from tombola._engine import failure_of
from tombola.vllm._requests import Requests

#: With a GPU, threads only read prompts, and each rank of a machine has its own.
_THREADS_BESIDE_A_GPU = 2


class Slots:
    def __init__(
        self, requests: Requests, count: int, positions: int, device: torch.device
    ) -> None:
        on_gpu = device.type == "cuda"
        self._requests = requests
        self._sampler = Sampler(
            requests.vocabulary,
            runtime=Runtime(_THREADS_BESIDE_A_GPU if on_gpu else None),
            max_sequences=count,
            cuda_device=device.index if on_gpu else None,
            max_device_rows=count * positions if on_gpu else 0,
        )
        self.step = self._sampler.step
        self._slots: dict[str, int] = {}
        self._sequences: dict[str, int] = {}
        self._refusals: dict[str, Error] = {}
        self._opening: dict[str, Request] = {}
        self._first_prompt_sizes: dict[str, int] = {}
        self._closing: list[int] = []
        #: By slot: how many top tokens to report, or -1 for no logprobs; and the named tokens.
        self._top = np.full(count, -1)
        self._named: dict[int, Sequence[int]] = {}

    def add(
        self,
        request_id: str,
        slot: int,
        params: Any,
        seed: int,
        prompt: list[int],
        output: list[int],
    ) -> None:
        """`flush` opens it. A request that is refused fails when it is first drawn."""
        self._slots[request_id] = slot
        self._top[slot] = -1
        if params.logprob_token_ids:
            self._top[slot], self._named[slot] = 0, params.logprob_token_ids
        elif params.logprobs is not None:
            size = self._requests.vocabulary.size
            self._top[slot] = size if params.logprobs < 0 else params.logprobs
        # With streaming input a request comes again with a longer prompt. Each turn's output counts
        # from 0, so it needs another sample index, or it would repeat the first turn's random bits.
        sample = abs(len(prompt) - self._first_prompt_sizes.setdefault(request_id, len(prompt)))
        try:
            parsed = self._requests.parse(params, seed)
            self._opening[request_id] = Request(parsed, prompt, output, sample)
        except Error as error:
            self._refusals[request_id] = error

    def close(self, request_id: str) -> None:
        """`flush` frees its slot."""
        self._named.pop(self._slots.pop(request_id, -1), None)
        self._refusals.pop(request_id, None)
        if request_id in self._sequences:
            self._closing.append(self._sequences.pop(request_id))

    def forget(self, finished: Iterable[str]) -> None:
        for request_id in finished:
            self._first_prompt_sizes.pop(request_id, None)

    def flush(self) -> None:
        if self._closing:
            self._sampler.close_batch(self._closing)
            self._closing = []
        if self._opening:
            opening, self._opening = self._opening, {}
            slots = [self._slots[request_id] for request_id in opening]
            outcomes = self._sampler.open_batch(list(opening.values()), slots)
            for request_id, outcome in zip(opening, outcomes, strict=True):
                if isinstance(outcome, Error):
                    self._refusals[request_id] = outcome
                else:
                    self._sequences[request_id] = outcome.sequence

    def logprobs_of(self, slots: NDArray[np.intp]) -> tuple[int, dict[int, Sequence[int]]]:
        """A step's most top tokens, or -1 if it has no logprobs; and the named tokens by entry."""
        top, named = int(self._top[slots].max()), self._named
        order = slots.tolist() if named else []
        return top, {entry: named[slot] for entry, slot in enumerate(order) if slot in named}

    def error_of(self, request_id: str, status: int) -> Error:
        """Why an entry gained no token."""
        return self._refusals.get(request_id) or failure_of(status)

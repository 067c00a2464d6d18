"""Keeps a sequence in the slot of each running request, and draws steps from them."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import torch

from tombola._errors import Error
from tombola._request import Request, Vocabulary
from tombola._sampler import Sampler

_LOG = logging.getLogger("tombola")

#: The engine's object for a request. It is only compared and hashed.
Owner: TypeAlias = Any


class Drawn(NamedTuple):
    #: A row that gave no token has 0, because the next forward pass may be queued already.
    tokens: torch.Tensor
    #: An `EntryStatus` for each row.
    statuses: torch.Tensor
    #: If they were asked for: the tokens' final logprobs, and the kept sets as bitmasks.
    logprobs: torch.Tensor | None
    kept: torch.Tensor | None


class Slots:
    def __init__(self, vocabulary: Vocabulary, count: int, cuda_device: int | None) -> None:
        self._size = vocabulary.size
        self._sampler = Sampler(
            vocabulary, max_sequences=count, cuda_device=cuda_device, max_device_rows=count
        )
        self._owners: dict[int, Owner] = {}
        self._open: dict[Owner, tuple[int, int]] = {}
        self._waiting: dict[Owner, tuple[int, Callable[[], Request]]] = {}

    def assign(self, slot: int, owner: Owner, request: Callable[[], Request] | None) -> None:
        """Empties the slot. With a `request`, `open_waiting` will fill it.

        A retracted owner is never released, so its old sequence ends here.
        """
        self.release(owner)
        if slot in self._owners:
            self.release(self._owners[slot])
        if request is not None:
            self._owners[slot] = owner
            self._waiting[owner] = slot, request

    def release(self, owner: Owner) -> None:
        if owner in self._waiting:
            del self._owners[self._waiting.pop(owner)[0]]
        elif owner in self._open:
            slot, sequence = self._open.pop(owner)
            del self._owners[slot]
            self._sampler.close_batch([sequence])

    def open_waiting(self) -> dict[Owner, Error]:
        """Returns the owners that were refused. Call it on the stream that draws."""
        if not self._waiting:
            return {}
        refused: dict[Owner, Error] = {}
        requests: dict[Owner, Request] = {}
        for owner, (_, request) in self._waiting.items():
            try:
                requests[owner] = request()
            except Error as error:
                refused[owner] = error
        slots = [self._waiting[owner][0] for owner in requests]
        outcomes = self._sampler.open_batch(list(requests.values()), slots)
        for owner, outcome in zip(requests, outcomes, strict=True):
            if isinstance(outcome, Error):
                refused[owner] = outcome
                continue
            self._open[owner] = self._waiting.pop(owner)[0], outcome.sequence
            for warning in outcome.warnings:
                _LOG.debug(warning)
        for owner in refused:
            self.release(owner)
        return refused

    def draw(self, logits: torch.Tensor, slots: torch.Tensor, with_kept: bool) -> Drawn:
        """Never waits for the device. A row whose slot is empty leaves no trace."""
        rows = len(logits)
        tokens, statuses = logits.new_empty((2, rows), dtype=torch.int32)
        logprobs = kept = None
        if with_kept:
            logprobs = logits.new_zeros(rows, dtype=torch.float32)
            kept = logits.new_zeros((rows, -(-self._size // 32)), dtype=torch.int32)
        if rows > 0:
            self._sampler.step(
                logits,
                slots,
                tokens,
                status=statuses,
                processed_logprob=logprobs,
                sampling_mask=kept,
            )
        return Drawn(tokens.clamp_(min=0), statuses, logprobs, kept)

    def kept_weights(self, logits: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
        """The softmax of each row, positive for exactly the tokens that its bitmask has."""
        bits = kept.unsqueeze(-1) >> torch.arange(32, dtype=kept.dtype, device=kept.device) & 1
        weights = logits[:, : self._size].float().softmax(-1)
        return (
            weights.clamp_(min=torch.finfo(weights.dtype).tiny) * bits.flatten(1)[:, : self._size]
        )

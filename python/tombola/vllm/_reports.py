"""A step's logprobs and kept sets. They leave the device as Tombola wrote them, in one copy each,
and take vLLM's layout on the host. So they add no launch to a step.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Integers = NDArray[np.integer[Any]]


class LogprobArrays:
    def __init__(
        self,
        entries: int,
        positions: int,
        top: int,
        named: Mapping[int, Sequence[int]],
        device: torch.device,
    ) -> None:
        """Each entry has that many `positions`. `named` has the `logprob_token_ids` by entry."""
        self._rows = entries * positions
        self._positions = positions
        self._named = named
        self._widths = {"logprobs": 1, "ranks": 1, "top_tokens": top, "top_logprobs": top}
        self._widths["token_logprobs"] = max(map(len, named.values()), default=0)
        size = self._rows * sum(self._widths.values())
        self.buffer = torch.empty(size, dtype=torch.int32, device=device)

    def arrays(self) -> dict[str, Any]:
        """The arguments of `Sampler.step`."""
        return self._split(self.buffer, self.buffer.view(torch.float32))

    def _split(self, integers: Any, floats: Any) -> dict[str, Any]:
        parts, start = {}, 0
        for name, width in self._widths.items():
            if width:
                end = start + self._rows * width
                whole = floats if name.endswith("logprobs") else integers
                parts[name] = whole[start:end].reshape(-1, width)
                start = end
        return parts

    def columns(
        self, buffer: NDArray[np.int32], tokens: Integers
    ) -> tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.int32]]:
        """Ids, logprobs and ranks by position. The drawn token is in the first column."""
        parts = self._split(buffer, buffer.view(np.float32))
        top = self._widths["top_tokens"]
        shape = self._rows, 1 + max(top, self._widths["token_logprobs"])
        ids = np.zeros(shape, np.int32)
        logprobs = np.full(shape, -np.inf, np.float32)
        ids[:, 0] = tokens.reshape(-1)
        logprobs[:, :1] = parts["logprobs"]
        if top:
            ids[:, 1 : 1 + top] = parts["top_tokens"]
            logprobs[:, 1 : 1 + top] = parts["top_logprobs"]
            _replace_padding(ids[:, : 1 + top])
        for entry, named in self._named.items():
            rows = slice(entry * self._positions, (entry + 1) * self._positions)
            ids[rows, 1 : 1 + len(named)] = named
            logprobs[rows, 1 : 1 + len(named)] = parts["token_logprobs"][rows, : len(named)]
        return ids, logprobs, parts["ranks"].reshape(-1)


def _replace_padding(ids: NDArray[np.int32]) -> None:
    """Where too few tokens are left, vLLM lists banned ones. Clients key the list by token, so each
    must be new to its row.
    """
    padding = ids < 0
    if not padding.any():
        return
    width = ids.shape[1]
    listed = np.zeros((len(ids), 2 * width + 1), bool)
    np.put_along_axis(listed, np.where(padding, 2 * width, np.minimum(ids, 2 * width)), True, 1)
    np.copyto(ids, listed.argsort(kind="stable")[:, :width], where=padding)


def kept_sets(
    masks: NDArray[np.int32], counts: Integers
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The kept tokens of all positions in one list, and where each position's begin.

    `masks` is entries x positions x words. A position that gave no token has an empty set.
    """
    entries, positions, _ = masks.shape
    masks[np.arange(positions) >= counts[:, None]] = 0
    rows, words = np.divmod(np.flatnonzero(masks != 0), masks.shape[2])
    found = masks.reshape(entries * positions, -1)[rows, words]
    bits = np.flatnonzero(np.unpackbits(found.view(np.uint8), bitorder="little"))
    tokens = words[bits >> 5] * 32 + (bits & 31)
    offsets = np.searchsorted(rows[bits >> 5], np.arange(entries * positions + 1))
    return tokens.astype(np.int32), offsets

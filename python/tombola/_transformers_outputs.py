"""What the requests of a `generate` call report besides their tokens."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tombola._events import Events, Finish, Logprobs


@dataclass
class RowOutputs:
    """Each list has an entry for each generated token, if the row's parameters ask for it."""

    logprobs: list[Logprobs] = field(default_factory=list)
    entropy: list[float] = field(default_factory=list)
    sampling_mask: list[NDArray[np.int32]] = field(default_factory=list)
    token_logprobs: list[NDArray[np.float32]] = field(default_factory=list)
    #: None if it was one of transformers' criteria that ended the row.
    finish: Finish | None = None
    stop_reason: int | list[int] | str | None = None


def record(events: Events, rows: list[RowOutputs]) -> None:
    """Adds each event to its row. One that reports nothing costs no Python object."""
    entropy = events.entropy
    for index in np.flatnonzero(events._native.has_outputs() | events.finished).tolist():
        row, event = rows[index], events[index]
        row.finish, row.stop_reason = event.finish, events.stop_reason(index)
        if event.logprobs:
            row.logprobs.append(event.logprobs)
        if not np.isnan(entropy[index]):
            row.entropy.append(float(entropy[index]))
        if (kept := events.sampling_mask(index)).size:
            row.sampling_mask.append(kept)
        if (named := events.token_logprobs(index)).size:
            row.token_logprobs.append(named)

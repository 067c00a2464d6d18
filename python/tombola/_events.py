from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from tombola import _core
from tombola._errors import Error

Finish: TypeAlias = Literal["stop", "length", "error", "repetition"]


class Logprobs(NamedTuple):
    logprob: float
    rank: int
    #: The best tokens and their logprobs, best first.
    top: list[tuple[int, float]]


class Hypothesis(NamedTuple):
    """A finished candidate of a beam search."""

    tokens: list[int]
    text: str
    finish: Finish
    logprob: float
    score: float


class Event(NamedTuple):
    """A token, the end of a sequence, or both."""

    sequence: int
    token: int | None
    finish: Finish | None
    error: Error | None
    #: Text that is now safe to show. It needs the vocabulary's text.
    text: str
    logprobs: Logprobs | None
    #: With mirostat or adaptive-p: pass it to `open` to resume from here.
    steering: tuple[float, float] | None
    #: False if more tokens of the same row follow, from a draft.
    last: bool
    #: The beam that this one continues: copy its KV cache, then feed `token`.
    parent: int | None
    #: The beam needs no row until an event gives it a parent.
    dropped: bool
    hypotheses: list[Hypothesis]


class Events(Sequence[Event]):
    """The results of a call. The arrays cost no Python object for each row."""

    def __init__(self, native: _core.Events) -> None:
        self._native = native

    @property
    def sequences(self) -> NDArray[np.int64]:
        return self._native.sequences()

    @property
    def tokens(self) -> NDArray[np.int32]:
        """-1 for an event that has no token."""
        return self._native.tokens()

    @property
    def finished(self) -> NDArray[np.bool_]:
        return self._native.finished()

    @property
    def logprobs(self) -> NDArray[np.float32]:
        """Each token's own logprob. NaN for a request without `logprobs`."""
        return self._native.logprobs()

    @property
    def entropy(self) -> NDArray[np.float32]:
        """In nats. NaN for a request without `return_entropy`."""
        return self._native.entropy()

    def sampling_mask(self, index: int) -> NDArray[np.int32]:
        """With `return_sampling_mask`, the ids that survived the stages, ascending."""
        return self._native.sampling_mask(range(len(self))[index])

    def token_logprobs(self, index: int) -> NDArray[np.float32]:
        """One for each of `logprob_token_ids`. A banned token has negative infinity."""
        return self._native.token_logprobs(range(len(self))[index])

    def stop_reason(self, index: int) -> int | list[int] | str | None:
        """The token, stop sequence or stop string with which this event ended its sequence."""
        return self._native.stop_reason(range(len(self))[index])

    def check(self) -> "Events":
        """Raises the error of the first row that has one, or else returns these events."""
        self._native.check()
        return self

    def __len__(self) -> int:
        return len(self._native)

    @overload
    def __getitem__(self, index: int) -> Event: ...

    @overload
    def __getitem__(self, index: slice) -> list[Event]: ...

    def __getitem__(self, index: int | slice) -> Event | list[Event]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        event = Event(*self._native.fields(range(len(self))[index]))
        if event.logprobs:
            event = event._replace(logprobs=Logprobs(*event.logprobs))
        if event.hypotheses:
            event = event._replace(hypotheses=[Hypothesis(*each) for each in event.hypotheses])
        return event

    def __repr__(self) -> str:
        return f"Events({list(self)})"

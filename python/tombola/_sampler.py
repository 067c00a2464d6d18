from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from tombola import _core
from tombola._array_step import StepArrays, lend_all
from tombola._arrays import (
    NO_INTEGERS,
    Array,
    Integers,
    current_stream,
    integers,
    lend,
    note_written,
    stream_of,
)
from tombola._errors import Error, InvalidArgumentError
from tombola._events import Events
from tombola._inbox import Inbox
from tombola._request import (
    Admission,
    Params,
    Request,
    Vocabulary,
    admit,
    admit_all,
    make_request,
    native_vocabulary,
)
from tombola._runtime import Runtime, default_runtime

if TYPE_CHECKING:
    from typing_extensions import Unpack


class StepOptions(TypedDict, total=False):
    """A step has one position for each sequence, and one more for each of its draft tokens."""

    #: Each sequence's first row of the logits. Without it, the rows are the positions.
    index: Integers | None
    #: int32, positions x ceil(V / 32), in xgrammar's layout: a set bit allows its token.
    mask: Array | None
    #: For each sequence, the tokens to verify; there may be none.
    drafts: Sequence[Integers] | None
    #: float32, V for each draft token. They select rejection sampling.
    draft_probabilities: Array | None
    #: float32, positions x V. It receives the distributions that are drawn from.
    probabilities: Array | None
    #: float32, one for each position. They receive each token's logprob in its distribution, and
    #: the entropy of that in nats.
    processed_logprob: Array | None
    entropy: Array | None
    #: int32, laid out as `mask` is. It receives the tokens that survived the stages.
    sampling_mask: Array | None
    #: For each sequence, a token to take and report as if it had been drawn, or -1 to draw.
    forced_tokens: Integers | None
    #: int32, one for each position, on the device. It receives the tokens in stream order.
    device_tokens: Array | None
    #: Launches, on the logits' stream, a CUDA graph into which the draw was recorded.
    launch_graph: Callable[[], object] | None
    #: If false, the tokens are only reported.
    commit: bool
    #: Marks the draws of a draft model.
    proposal: bool
    #: Counts the draws that were rejected at this position. Each has its own random numbers.
    attempt: int


class Sampler:
    """Sampling for a host that runs its own decode loop.

    One thread may use it at a time; a second gets `BusyError`. Arrays are never copied. A row's
    own failure is in its event, and anything else raises.
    """

    def __init__(
        self,
        vocabulary: Vocabulary | int,
        *,
        runtime: Runtime | None = None,
        max_sequences: int = 256,
        cuda_device: int | None = None,
        max_device_rows: int = 0,
        max_device_tokens: int = 0,
    ) -> None:
        self.runtime = runtime or default_runtime()
        self._inbox = Inbox()
        self._cuda_device = cuda_device
        # PyTorch would reuse a pinned mask that a queued step has yet to read. Fewer steps than
        # this can be queued with one.
        self._masks: deque[object] = deque(maxlen=24)
        sizes = max_sequences, max_device_rows, max_device_tokens
        options = _core.SamplerOptions(native_vocabulary(vocabulary), *sizes, cuda_device)
        self._native = _core.Sampler(self.runtime._native, options)

    @staticmethod
    def device_bytes(
        vocabulary: Vocabulary | int,
        *,
        max_sequences: int = 256,
        max_device_rows: int = 0,
        max_device_tokens: int = 0,
    ) -> int:
        """The device memory that such a sampler would allocate. It needs no GPU."""
        sizes = max_sequences, max_device_rows, max_device_tokens
        return _core.SamplerOptions(native_vocabulary(vocabulary), *sizes, None).device_bytes()

    def open(
        self,
        params: Params | None = None,
        prompt: Integers = (),
        *,
        output: Integers = (),
        sample: int = 0,
        steering: tuple[float, float] | None = None,
    ) -> Admission:
        """Returns at once. To resume a sequence, give its seed and its `output` so far."""
        return admit(self._native.open, params, prompt, output, sample, steering)

    def close(self, sequence: int) -> None:
        """Frees a sequence, ended or not. A row in flight still gets its event."""
        self._native.close(sequence)

    def open_batch(
        self, requests: Sequence[Request], slots: Integers | None = None
    ) -> list[Admission | Error]:
        """Opens each request. One that is refused has its error in the list, and harms no other.

        With `slots`, each sequence is placed in its slot for `step`, and further samples in the
        slots after it. Recorded steps see them if they are replayed on PyTorch's current stream.
        """
        numbers = NO_INTEGERS if slots is None else integers("slots", slots)
        if slots is not None and len(numbers) != len(requests):
            raise InvalidArgumentError("slots: needs one for each request")
        stream = current_stream(self._cuda_device)
        return admit_all(
            lambda read, places: self._native.open_batch(
                read, numbers if slots is None else numbers[places], stream
            ),
            requests,
        )

    def place(self, sequence: int, slot: int) -> None:
        """Places a sequence that is open already, such as a fork, or moves it to another slot."""
        self._native.place(sequence, slot, current_stream(self._cuda_device))

    def close_batch(self, sequences: Integers) -> None:
        """Closes all that are open, and then raises if any was not. Steps may be in flight."""
        self._native.close_batch(integers("sequences", sequences))

    def step(
        self, logits: Array, slots: Integers, tokens: Array, **arrays: "Unpack[StepArrays]"
    ) -> None:
        """Draws and commits a step of placed sequences, and makes no events.

        `slots` has the slot of each entry, or -1. `tokens`, int32 or int64, receives each entry's
        new tokens and then -1. With logits on a GPU it is queued on the current stream like any
        PyTorch operation, and can be captured in a CUDA graph.
        """
        lent = lend_all({"slots": slots, "tokens": tokens, **arrays})
        self._native.step(lend("logits", logits), stream_of(logits), lent)
        mask: Any = arrays.get("mask")
        if getattr(logits, "is_cuda", False) and not getattr(mask, "is_cuda", mask is None):
            self._masks.append(mask)

    def ready(self, sequence: int) -> bool:
        """Whether a row could be drawn now, with no wait for its plan."""
        return self._native.ready(sequence)

    def sample(
        self, logits: Array, sequences: Integers, **options: "Unpack[StepOptions]"
    ) -> Events:
        """Draws a step, and returns its events in the order of `sequences`.

        If Ctrl-C interrupts it and the step was drawn, `receive` gives the events.
        """
        return self._inbox.take(self._native.draw, _step(logits, sequences, False, **options))

    def post(self, logits: Array, sequences: Integers, **options: "Unpack[StepOptions]") -> None:
        """Starts a step. Its arrays are kept alive until `receive` has returned its events.

        Until then, do not write to them, except in stream order with `device_tokens` or
        `launch_graph`.
        """
        self._native.draw(*_step(logits, sequences, True, **options))

    def receive(self, timeout: float | None = None) -> Events:
        """The events of the posted rows that have finished, in any order.

        It waits up to `timeout` seconds for the first, and not at all if no row is in flight.
        """
        return self._inbox.receive(
            self._native.receive, (), timeout if self._native.in_flight() else 0
        )

    def fileno(self) -> int:
        """Polls as readable when `receive(0)` has work, which may yield no event."""
        return self._native.descriptor()

    def commit(self, sequences: Integers, tokens: Integers) -> Events:
        """Appends any token to each sequence. A sequence may be listed more than once."""
        arguments = integers("sequences", sequences), integers("tokens", tokens)
        return self._inbox.take(self._native.commit, arguments)

    def edit_in_place(
        self,
        logits: Array,
        sequences: Integers,
        *,
        index: Integers | None = None,
        mask: Array | None = None,
    ) -> None:
        """Writes bans, bias, penalties, DRY and masks into the logits, for a host's own sampler."""
        self._native.edit_in_place(
            integers("sequences", sequences),
            None if index is None else integers("index", index),
            lend("logits", logits, written=True),
            stream_of(logits),
            lend("mask", mask),
        )
        note_written("logits", logits)

    def score(self, logits: Array, tokens: Integers, top: int = 0) -> Events:
        """The raw logprob of `tokens[i]` in row `i`, with the best `top` tokens."""
        return Events(
            self._native.score(
                lend("logits", logits), stream_of(logits), integers("tokens", tokens), top
            )
        )

    def score_request(
        self,
        logits: Array,
        tokens: Integers,
        params: Params | None,
        prompt: Integers = (),
        *,
        output: Integers = (),
        sample: int = 0,
        steering: tuple[float, float] | None = None,
    ) -> Events:
        """The events that the request would have had if it had drawn `tokens[i]` from row `i`."""
        request, _ = make_request(params, prompt, output, sample, steering)
        return Events(
            self._native.score_request(
                request, lend("logits", logits), stream_of(logits), integers("tokens", tokens)
            )
        )

    def fork(self, sequence: int, sample: int | None = None) -> int:
        """A copy. Give it another sample index, or it draws the same tokens."""
        return self._native.fork(sequence, sample)

    def roll_back(self, sequence: int, count: int) -> None:
        """Takes back the last `count` output tokens, and the end if they brought it."""
        self._native.roll_back(sequence, count)

    def snapshot(self, sequence: int) -> bytes:
        """All of a sequence's state, for `restore` in any process. The sequence stays open."""
        return self._native.snapshot(sequence)

    def restore(self, snapshot: bytes | bytearray | memoryview) -> Admission:
        return Admission(*self._native.restore(bytes(memoryview(snapshot))).fields())

    def record(self, logits: Array) -> None:
        """Records a draw, fastest for logits of this shape, into the graph being captured."""
        self._native.record(len(logits), stream_of(logits))  # type: ignore[arg-type]


def _output(field: str, array: Array | None) -> object:
    if array is None:
        return None
    note_written(field, array)
    return lend(field, array, written=True)


def _step(
    logits: Array,
    sequences: Integers,
    posted: bool,
    *,
    index: Integers | None = None,
    mask: Array | None = None,
    drafts: Sequence[Integers] | None = None,
    draft_probabilities: Array | None = None,
    probabilities: Array | None = None,
    processed_logprob: Array | None = None,
    entropy: Array | None = None,
    sampling_mask: Array | None = None,
    forced_tokens: Integers | None = None,
    device_tokens: Array | None = None,
    launch_graph: Callable[[], object] | None = None,
    commit: bool = True,
    proposal: bool = False,
    attempt: int = 0,
) -> tuple[Any, ...]:
    """The arguments of the extension's `draw`."""
    if not 0 <= attempt < 2**32:
        raise InvalidArgumentError("attempt: must be from 0 to 2**32 - 1")
    ids = integers("sequences", sequences)
    draft_tokens = draft_lengths = NO_INTEGERS
    if drafts is not None:
        if len(drafts) != len(ids):
            raise InvalidArgumentError("drafts: needs a list for each sequence")
        # One copy off the device is better than one for each row.
        rows = drafts.tolist() if hasattr(drafts, "tolist") else drafts
        lists = [integers("drafts", row) for row in rows]
        draft_tokens = np.concatenate([NO_INTEGERS, *lists])
        draft_lengths = integers("drafts", [len(row) for row in lists])
    return (
        ids,
        None if index is None else integers("index", index),
        draft_tokens,
        draft_lengths,
        lend("logits", logits),
        stream_of(logits),
        lend("mask", mask),
        _output("probabilities", probabilities),
        lend("draft_probabilities", draft_probabilities),
        lend("device_tokens", device_tokens, written=True),
        launch_graph,
        _output("processed_logprob", processed_logprob),
        _output("entropy", entropy),
        _output("sampling_mask", sampling_mask),
        None if forced_tokens is None else integers("forced_tokens", forced_tokens),
        commit,
        proposal,
        attempt,
        posted,
    )

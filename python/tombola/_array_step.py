"""The arguments and the statuses of `Sampler.step`."""

from enum import IntEnum
from typing import Any, TypedDict

from tombola._arrays import Array, Integers, integers, lend, note_written


class EntryStatus(IntEnum):
    """What became of an entry. From `REPEATED` on, its sequence has failed."""

    OK = 0
    SKIPPED = 1
    #: An earlier step ended the sequence.
    ENDED = 2
    #: There is no such slot, or it is empty.
    NO_SEQUENCE = 3
    BAD_INDEX = 4
    BAD_DRAFT = 5
    BAD_PARENT = 6
    #: `max_device_tokens` is used up.
    NO_ROOM = 7
    #: Two entries of one step named the slot.
    REPEATED = 8
    BAD_LOGITS = 9
    NO_CANDIDATE = 10
    FAILED = 11


class StepArrays(TypedDict, total=False):
    """A step has N entries. With K draft nodes for each, it has P = N x (K + 1) positions.

    Arrays are contiguous, and may have any shape with the right number of items, except that a
    width is read from the last dimension. Outputs lie where the logits are.
    """

    #: N. Anything but 0 skips the entry.
    skip: Integers | None
    #: N. Each entry's first row of the logits. Without it, the rows are the positions.
    index: Integers | None
    #: int32, P x any width, in xgrammar's layout. With logits on a GPU, it is there or pinned.
    mask: Array | None
    #: N x K, padded with -1.
    drafts: Array | None
    #: N x K, for trees: the node that each node follows, or -1 for the history.
    parents: Array | None
    #: N x K x V. Either selects rejection sampling. The logits may be of any float type.
    draft_probabilities: Array | None
    draft_logits: Array | None
    #: int32, N. They receive each entry's number of new tokens, and its `EntryStatus`.
    counts: Array | None
    status: Array | None
    #: int32, laid out as the tokens are. It receives the position at which each was drawn.
    path: Array | None
    #: For requests with `logprobs`: float32 and int32, P; and int32 and float32, P x any width.
    logprobs: Array | None
    ranks: Array | None
    top_tokens: Array | None
    top_logprobs: Array | None
    #: For requests with `logprob_token_ids`: float32, P x any width.
    token_logprobs: Array | None
    #: For all requests: float32, P; the same; and int32, P x ceil(V / 32).
    processed_logprob: Array | None
    entropy: Array | None
    sampling_mask: Array | None


_LISTS = frozenset({"slots", "skip", "index"})
_INPUTS = _LISTS | {"mask", "drafts", "parents", "draft_probabilities", "draft_logits"}
#: Only these can be part of a gradient.
_FLOAT_OUTPUTS = frozenset(
    {"logprobs", "top_logprobs", "token_logprobs", "processed_logprob", "entropy"}
)
_NAMES = frozenset(StepArrays.__annotations__) | {"slots", "tokens"}


def lend_all(arrays: dict[str, Any]) -> dict[str, object]:
    lent: dict[str, object] = {}
    for name, array in arrays.items():
        if name not in _NAMES:
            raise TypeError(f"step() got an unexpected keyword argument {name!r}")
        if array is None:
            continue
        if name in _LISTS and type(array) in (list, tuple, range):
            lent[name] = integers(name, [*map(int, array)] if name == "skip" else array)
            continue
        if name in _FLOAT_OUTPUTS:
            note_written(name, array)
        lent[name] = lend(name, array, written=name not in _INPUTS)
    return lent

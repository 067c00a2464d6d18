"""Turns transformers' logits processors into Tombola's terms."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers.generation import logits_process as hf

# The parameter and the attribute of each processor that Tombola has, in the `hf` profile's order.
_NATIVE = {
    hf.RepetitionPenaltyLogitsProcessor: ("repetition_penalty", "penalty"),
    hf.NoRepeatNGramLogitsProcessor: ("no_repeat_ngram_size", "ngram_size"),
    hf.TemperatureLogitsWarper: ("temperature", "temperature"),
    hf.TopKLogitsWarper: ("top_k", "top_k"),
    hf.TopPLogitsWarper: ("top_p", "top_p"),
    hf.MinPLogitsWarper: ("min_p", "min_p"),
    hf.TypicalLogitsWarper: ("typical_p", "mass"),
    hf.EpsilonLogitsWarper: ("epsilon_cutoff", "epsilon"),
    hf.EtaLogitsWarper: ("eta_cutoff", "epsilon"),
}

# These only ban tokens, so it does not matter whether they run before a penalty or after it.
_BANS = {
    hf.MinLengthLogitsProcessor,
    hf.MinNewTokensLengthLogitsProcessor,
    hf.NoBadWordsLogitsProcessor,
    hf.SuppressTokensAtBeginLogitsProcessor,
    hf.SuppressTokensLogitsProcessor,
}
_FIRST_STAGE = list(_NATIVE).index(hf.TemperatureLogitsWarper)


def _is_plain(processor: Any, padding: torch.Tensor) -> bool:
    """A processor may ignore the padding, which Tombola never counts as history."""
    ignored: Any = getattr(processor, "prompt_ignore_length", None)
    return (
        getattr(processor, "min_tokens_to_keep", 1) == 1
        and getattr(processor, "filter_value", -float("inf")) == -float("inf")
        and (ignored.tolist() == padding.tolist() if torch.is_tensor(ignored) else not ignored)
    )


def split(processors: Sequence[Any], padding: torch.Tensor) -> tuple[list[Any], dict[str, Any]]:
    """The processors that must run first in PyTorch, and parameters that replace the others.

    `padding` counts the pad tokens that begin each row.
    """
    pending = list(processors)
    if pending and type(pending[-1]) is hf.LogitNormalization:
        pending.pop()
    bans: list[Any] = []
    params: dict[str, Any] = {}
    earliest = len(_NATIVE)
    while pending:
        kind = type(pending[-1])
        if kind in _BANS:
            bans.append(pending.pop())
            earliest = min(earliest, _FIRST_STAGE)
        elif (
            kind in _NATIVE
            and list(_NATIVE).index(kind) < earliest
            and _is_plain(pending[-1], padding)
        ):
            earliest = list(_NATIVE).index(kind)
            key, attribute = _NATIVE[kind]
            params[key] = getattr(pending.pop(), attribute)
        else:
            break
    return pending + bans, params


def settings_of(processors: Sequence[Any]) -> dict[str, Any]:
    """The parameters that would do these processors' work a second time."""
    known = _NATIVE | {hf.TopHLogitsWarper: ("top_h", "top_h")}
    native = [(each, *known[type(each)]) for each in processors if type(each) in known]
    return {key: getattr(processor, attribute) for processor, key, attribute in native}

"""The call of `generate` that `Sampling` runs under, and what of it must be refused.

`generate` hands a custom method neither its streamer nor some of the arguments that change what it
does, so they are read from its frame.
"""

import inspect
import warnings
from collections.abc import Mapping
from types import FrameType
from typing import Any

from transformers.distributed.fsdp import is_fsdp_managed_module
from transformers.integrations.deepspeed import is_deepspeed_zero3_enabled

from tombola._errors import InvalidArgumentError


def _is_generate(frame: FrameType) -> bool:
    code = frame.f_code
    return code.co_name == "generate" and {"custom_generate", "streamer"} <= {*code.co_varnames}


def generate_arguments(streamer: object) -> Mapping[str, Any]:
    """Those of the nearest `generate`, however many wrappers lie between."""
    frame = inspect.currentframe()
    while frame is not None:
        if _is_generate(frame):
            return frame.f_locals
        frame = frame.f_back
    if streamer is None:
        message = "generate is not on this thread, so Sampling must be given any streamer itself"
        warnings.warn(message, stacklevel=3)
    return {}


def refuse_paged(frame: FrameType) -> None:
    """Raises if the frame is of a `generate` that is about to turn to continuous batching."""
    kwargs = frame.f_locals.get("kwargs", {}) if _is_generate(frame) else {}
    if kwargs.get("cache_implementation") == "paged":
        raise InvalidArgumentError(
            'cache_implementation: with "paged", transformers samples by itself and not by Tombola'
        )


def refuse_unsupported(model: Any, config: Any, arguments: Mapping[str, Any]) -> None:
    mode = config.get_generation_mode(arguments.get("assistant_model")).value
    if mode not in ("greedy_search", "sample"):
        raise InvalidArgumentError(f"generation_config: {mode} is not supported")
    if model.config.is_encoder_decoder:
        raise InvalidArgumentError("model: must be a decoder alone")
    sharded = is_deepspeed_zero3_enabled() or is_fsdp_managed_module(model)
    if arguments.get("synced_gpus") or (arguments.get("synced_gpus") is None and sharded):
        raise InvalidArgumentError("synced_gpus: is not supported")
    if config.output_scores and not (config.do_sample and config.renormalize_logits):
        raise InvalidArgumentError(
            "output_scores: needs do_sample and renormalize_logits; otherwise see output_logits"
        )

"""Turns a request of SGLang's into Tombola's parameters."""

from dataclasses import dataclass
from typing import Any

from tombola._engine import EngineParser
from tombola._errors import InvalidArgumentError
from tombola._request import ParsedParams, Vocabulary

_NO_EDITS = {
    "repetition_penalty": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "logit_bias": None,
}


@dataclass(frozen=True)
class Asked:
    """What a client asked for."""

    #: SGLang's `SamplingParams`, which SGLang has checked.
    params: Any
    logprobs: bool
    processor: bool
    #: The `sampling_logprobs_mode` of a request that returns its sampling mask.
    mask_mode: str | None

    @property
    def beam_search(self) -> bool:
        return bool((self.params.beam_width or 1) > 1)

    @property
    def why_sglang_edits(self) -> str | None:
        """What makes SGLang apply this request's penalties and bias, if anything does.

        Its logprobs and processors read the edited row, which Tombola never writes out. It also
        subtracts the other penalties before it divides by the repetition penalty, unlike Tombola.
        """
        params = self.params
        if self.logprobs:
            return "logprobs"
        if self.mask_mode:
            return "return_sampling_mask"
        if self.processor:
            return "custom_logit_processor"
        if params.repetition_penalty != 1 and (params.frequency_penalty or params.presence_penalty):
            return "repetition_penalty beside another penalty"
        return None


def refuse_extras(asked: Asked, reason: str) -> None:
    if keys := EngineParser.ours(asked.params.custom_params):
        names = ", ".join(f"custom_params.{key}" for key in keys)
        raise InvalidArgumentError(f"{names}: cannot be used with {reason}")


class RequestReader:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._size = vocabulary.size
        self._parser = EngineParser(vocabulary, "sglang", "custom_params")

    def check(self, asked: Asked) -> None:
        """Raises `InvalidArgumentError` for a bad extra, and for a misspelt one."""
        if asked.beam_search:
            refuse_extras(asked, "beam_width, because SGLang chooses a beam's tokens")
        if asked.mask_mode == "support":
            refuse_extras(asked, 'the sampling_logprobs_mode "support"')
        params = asked.params
        if "profile" in EngineParser.ours(params.custom_params):
            raise InvalidArgumentError(
                "custom_params.profile: SGLang's order of stages would override it; give the order"
                " as custom_params.samplers"
            )
        parsed = self._parser.parse(self._settings(params, 0), params.custom_params)
        is_penalised = (
            params.repetition_penalty != 1 or params.frequency_penalty or params.presence_penalty
        )
        if is_penalised and (reason := asked.why_sglang_edits):
            _refuse_changed_penalties(parsed, reason)

    def read(self, asked: Asked, made_seed: int) -> ParsedParams:
        """The parameters of a checked request. `made_seed` serves if it has no seed."""
        settings = self._settings(asked.params, made_seed)
        if asked.why_sglang_edits:
            settings |= _NO_EDITS
        return self._parser.parse(settings, EngineParser.ours(asked.params.custom_params))

    def _settings(self, params: Any, made_seed: int) -> dict[str, Any]:
        seed = made_seed if params.sampling_seed is None else params.sampling_seed
        return {
            # SGLang has turned a temperature of 0 into this top-k, which mirostat would ignore.
            "temperature": 0 if params.top_k == 1 else params.temperature,
            "top_k": params.top_k if params.top_k < self._size else 0,
            "top_p": params.top_p,
            "min_p": params.min_p,
            "repetition_penalty": params.repetition_penalty,
            "frequency_penalty": params.frequency_penalty,
            "presence_penalty": params.presence_penalty,
            # Of two spellings of one id, SGLang takes the last, and Tombola would add them.
            "logit_bias": {int(key): bias for key, bias in (params.logit_bias or {}).items()},
            "min_tokens": params.min_new_tokens,
            "stop_token_ids": [t for t in params.stop_token_ids or () if 0 <= t < self._size],
            # To SGLang -1 is a seed like any other, and to Tombola it asks for a fresh one.
            "seed": 2**63 - 1 if seed == -1 else seed,
        }


def _refuse_changed_penalties(parsed: ParsedParams, reason: str) -> None:
    """SGLang's penalties have no window, and cannot be left out of an order of stages."""
    values = parsed.values
    if values["repeat_last_n"] is not None:
        key = "repeat_last_n"
    elif "penalties" not in values["samplers"]:
        key = "samplers"
    else:
        return
    raise InvalidArgumentError(
        f"custom_params.{key}: cannot change the penalties of a request with {reason}, because"
        " SGLang applies those"
    )

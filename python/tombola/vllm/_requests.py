"""Makes Tombola's parameters of vLLM's, the same in the front end and in the workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tombola._engine import EngineParser, vocabulary_of
from tombola._errors import InvalidArgumentError
from tombola._request import ParsedParams

#: The most top logprobs that a step reports.
MAX_TOP_LOGPROBS = 128

_SAME_NAMES = ["temperature", "top_k", "top_p", "min_p", "min_tokens"]
_SAME_NAMES += ["repetition_penalty", "frequency_penalty", "presence_penalty"]


@dataclass(frozen=True)
class Markers:
    """The tokens around a thought. A budget may force a phrase before the usual end marker."""

    start: Sequence[int]
    forced_end: Sequence[int]
    natural_end: Sequence[int]


class Requests:
    def __init__(
        self, size: int, tokenizer: Any, logprobs_mode: str, max_logprobs: int, markers: Markers
    ) -> None:
        self.vocabulary = vocabulary_of(tokenizer, size)
        self._parser = EngineParser(self.vocabulary, "vllm", "vllm_xargs")
        self._markers = markers
        self.is_processed = logprobs_mode.startswith("processed")
        self.reports_logits = logprobs_mode.endswith("logits")
        #: vLLM's own code reports what a step cannot: logits, and longer lists. To report them
        #: processed, it must keep its own state for the penalties.
        self.vllm_processes = self.is_processed and (
            self.reports_logits or not 0 <= max_logprobs <= MAX_TOP_LOGPROBS
        )
        #: Tombola knows only one end marker, so vLLM's own code handles two.
        self.vllm_ends_thoughts = markers.forced_end != markers.natural_end

    def parse(self, params: Any, seed: int | None = None) -> ParsedParams:
        """`params` is a `SamplingParams`. Raises `InvalidArgumentError` with the key at fault."""
        size = self.vocabulary.size
        settings = {name: getattr(params, name) for name in _SAME_NAMES}
        settings |= {
            "top_k": min(params.top_k, size),
            "seed": None if seed is None else seed % 2**64,
            "logit_bias": params.logit_bias or None,
            "allowed_token_ids": params.allowed_token_ids or None,
            "bad_words_ids": params.bad_words_token_ids,
            "hold_back_token_ids": None,
        }
        if params.min_tokens:
            settings["hold_back_token_ids"] = [t for t in params.all_stop_token_ids if t < size]
        settings |= self._budget(params.thinking_token_budget) | self._logprobs(params)
        parsed = self._parser.parse(settings, params.extra_args)
        if params.thinking_token_budget is not None and self.vllm_ends_thoughts:
            self._refuse_bans_of_the_end(parsed.values)
        return parsed

    def _refuse_bans_of_the_end(self, values: Mapping[str, Any]) -> None:
        """vLLM forces the end's tokens before our bans apply, so a ban would undo the budget."""
        end = set(self._markers.forced_end)
        allowed = values["allowed_token_ids"]
        bans = {
            "allowed_token_ids": allowed is not None and not end <= set(allowed),
            "bad_words": any(word[-1] in end for word in values["bad_words_ids"]),
            "logit_bias": any(t in end and b is False for t, b in values["logit_bias"]),
            "no_repeat_ngram_size": values["no_repeat_ngram_size"],
        }
        for key in filter(bans.get, bans):
            raise InvalidArgumentError(
                f"{key}: could ban a token of the server's reasoning_end_str, which"
                " thinking_token_budget must force"
            )

    def _budget(self, budget: int | None) -> dict[str, Any]:
        is_ours = budget is not None and not self.vllm_ends_thoughts
        return {
            "thinking_token_budget": min(budget or 0, 2**31 - 1) if is_ours else None,
            "reasoning_start_ids": self._markers.start if is_ours else None,
            "reasoning_end_ids": self._markers.forced_end if is_ours else None,
        }

    def _logprobs(self, params: Any) -> dict[str, Any]:
        count = params.num_logprobs
        if count is None:
            return {}
        if self.vllm_processes:
            for key in self._parser.ours(params.extra_args).keys() - {"draw"}:
                raise InvalidArgumentError(
                    f"vllm_xargs.{key}: cannot be combined with logprobs on this server, where vLLM"
                    " computes them without it. That needs --logprobs-mode processed_logprobs with"
                    f" --max-logprobs of at most {MAX_TOP_LOGPROBS}, or a raw mode"
                )
        if self.reports_logits or not 0 <= count <= MAX_TOP_LOGPROBS:
            return {}
        return {
            "logprobs": 0 if params.logprob_token_ids else count,
            "logprob_token_ids": params.logprob_token_ids,
            "logprobs_mode": "processed" if self.is_processed else "raw",
        }

"""What the plug-ins for vLLM and SGLang share.

An engine has fields for the usual settings. Our other parameters, the *extras*, come in an object
of the request that the engine passes on unread, and that other plug-ins may use too.
"""

import difflib
import hashlib
import importlib.metadata
import json
import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from tombola import _core
from tombola._array_step import EntryStatus
from tombola._errors import Error, InvalidArgumentError, error_for
from tombola._parser import Parser
from tombola._request import ParsedParams, Vocabulary
from tombola._token_bytes import token_bytes

_LOG = logging.getLogger("tombola")
_SETTINGS = _core.settings_by_key()

#: The engine ends requests, makes their samples and shapes its replies, so these could not act.
_LEFT_TO_THE_ENGINE = frozenset(
    {"n", "best_of", "beam_width", "length_penalty", "early_stopping", "exhaustive_search"}
    | {"max_tokens", "stop", "stop_token_ids", "stop_sequences", "ignore_eos", "host_decides_end"}
    | {"include_stop_str_in_output", "repetition_detection", "dialect"}
    | {"logprobs", "logprobs_mode", "logprob_token_ids", "return_entropy", "return_sampling_mask"}
)
_CAUSES = {
    EntryStatus.BAD_LOGITS: "the model's logits held a NaN",
    EntryStatus.NO_CANDIDATE: "every token was banned",
    EntryStatus.NO_ROOM: "the device has no room for the request's history",
}
_FAMILIES = ("dry_", "xtc_", "dynatemp_", "mirostat_", "adaptive_")
#: How alike two keys must be for one to count as a misspelling. SGLang's `thinking_budget` is just
#: further than this from our `thinking_token_budget`.
_LIKENESS = 0.85


def check_version(package: str, tested: str) -> None:
    """The plug-ins use private names of their engines, which any release may change."""
    found = importlib.metadata.version(package)
    if found.split(".")[:2] == tested.split(".")[:2]:
        return
    message = f"Tombola is tested with {package} {tested}, and this is {package} {found}."
    if os.environ.get("TOMBOLA_UNTESTED_ENGINE") != "1":
        raise Error(f"{message} Install that version, or set TOMBOLA_UNTESTED_ENGINE=1 to try.")
    _LOG.warning(message)


def vocabulary_of(tokenizer: Any, size: int, end_tokens: Iterable[int] = ()) -> Vocabulary:
    """`size` is the width of the model's logits, which may differ from the tokenizer's."""
    text: list[bytes] = []
    if tokenizer is not None:
        try:
            text = token_bytes(tokenizer)[:size]
            text += [b""] * (size - len(text))
        except InvalidArgumentError as error:
            _LOG.warning("%s, so DRY has only the breakers that are given as ids", error)
    return Vocabulary(size, text, sorted(token for token in set(end_tokens) if 0 <= token < size))


def fresh_seed(engine_seed: int, request_id: str) -> int:
    """A seed for a request that has none, which is the same on every rank."""
    name = f"{engine_seed} {request_id}".encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), "little") >> 1


def failure_of(status: int) -> Error:
    """What to tell the client whose entry of a step had this status, and so gained no token."""
    name = EntryStatus(status).name.lower()
    cause = _CAUSES.get(EntryStatus(status), name)
    return error_for(name, f"Tombola could not draw a token: {cause}")


class EngineParser:
    """Joins an engine's own settings and a request's extras into the parameters of one sequence."""

    def __init__(self, vocabulary: Vocabulary, dialect: str, extras_key: str) -> None:
        self._extras_key = extras_key
        self._parser = Parser(
            vocabulary, dialect=dialect, defaults={"draw": "gumbel"}, refuse_unsupported=True
        )

    @staticmethod
    def ours(extras: Mapping[str, Any] | None) -> dict[str, Any]:
        """The extras that Tombola reads."""
        return {k: v for k, v in (extras or {}).items() if k in _SETTINGS and v is not None}

    def parse(self, settings: Mapping[str, Any], extras: Mapping[str, Any] | None) -> ParsedParams:
        """`settings` has every parameter that the engine has a field for, as None if unset.

        Raises `InvalidArgumentError` with the key at fault.
        """
        given = {}
        for key, value in (extras or {}).items():
            if value is None:
                continue
            if key in _SETTINGS:
                given[key] = self._value_of_ours(key, value, settings)
            elif isinstance(key, str):
                self._refuse_misspelt(key)
                # The parser knows the samplers that other engines have, and refuses one that is on.
                if isinstance(value, str | int | float):
                    given[key] = value
        body = {**settings, "max_tokens": -1, "host_decides_end": True, self._extras_key: given}
        return self._parser.parse(body)

    def _value_of_ours(self, key: str, value: Any, settings: Mapping[str, Any]) -> Any:
        setting = _SETTINGS[key].partition(".")[0]
        if setting in _LEFT_TO_THE_ENGINE or setting in settings:
            raise InvalidArgumentError(
                f"{self._extras_key}.{key}: the engine decides this; use its own field, if it has"
                f" one, outside {self._extras_key}"
            )
        # vLLM's server allows no nested list among the extras, so a client may send it as JSON.
        if setting.endswith("_ids") and isinstance(value, str):
            try:
                return json.loads(value)
            except (ValueError, RecursionError) as error:
                raise InvalidArgumentError(f"{self._extras_key}.{key}: {error}") from error
        return value

    def _refuse_misspelt(self, key: str) -> None:
        spelling = key.lower().replace("-", "_")
        likeness = 0 if spelling.startswith(_FAMILIES) else _LIKENESS
        for match in difflib.get_close_matches(spelling[:64], _SETTINGS, 1, likeness):
            raise InvalidArgumentError(
                f"{self._extras_key}.{key}: there is no such parameter; did you mean {match}?"
            )

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from tombola import _core
from tombola._arrays import Integers, integers
from tombola._errors import Error, InvalidArgumentError, error_for

#: A request body, parsed or as JSON. docs/parameters.md lists the keys.
Body: TypeAlias = Mapping[str, Any] | str | bytes


class ParsedParams:
    """What `Parser.parse` made of a body. Any number of requests may be opened with it."""

    def __init__(self, native: _core.ParsedParams) -> None:
        self._native = native

    @cached_property
    def values(self) -> Mapping[str, Any]:
        """Every parameter by its name. One that is not set is None."""
        return MappingProxyType(json.loads(self._native.json()))

    @property
    def warnings(self) -> list[str]:
        """The keys that were not read, and the settings that have no effect."""
        return self._native.warnings + self._native.idle

    @property
    def unsupported(self) -> list[str]:
        """The keys that would change the output and are not applied."""
        return self._native.unsupported


Params: TypeAlias = Body | ParsedParams

_PLAIN_PARSER = _core.make_parser(None, "none", b"{}", [None] * 4, None, [], False)


@dataclass(frozen=True)
class Vocabulary:
    #: Only this many entries of a logits row count; the rest is padding.
    size: int
    #: The bytes of each token. String breakers, stop strings and `Event.text` need it.
    text: Sequence[bytes] = field(default=(), repr=False)
    #: They stop a sequence unless it sets `ignore_eos`.
    end_tokens: Sequence[int] = ()


class Request(NamedTuple):
    """The arguments of `Sampler.open`, for `Sampler.open_batch`."""

    params: Params | None = None
    prompt: Integers = ()
    output: Integers = ()
    sample: int = 0
    steering: tuple[float, float] | None = None


class Admission(NamedTuple):
    #: One id for each of the request's `n` samples, or for each beam.
    sequences: list[int]
    seed: int
    #: The keys that were not read, and the settings that have no effect.
    warnings: list[str]

    @property
    def sequence(self) -> int:
        return self.sequences[0]


def native_vocabulary(vocabulary: Vocabulary | int) -> _core.Vocabulary:
    if not isinstance(vocabulary, Vocabulary):
        vocabulary = Vocabulary(vocabulary)
    end_tokens = integers("end_tokens", vocabulary.end_tokens)
    return _core.make_vocabulary(vocabulary.size, list(vocabulary.text), end_tokens)


def _plain(value: Any) -> object:
    """Spells NumPy and PyTorch values, infinities and any kind of mapping as JSON can."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(_plain(key)): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset | range):
        return [each if type(each) is int else _plain(each) for each in value]
    if isinstance(value, float) and value - value != 0:
        return str(value)
    return value


def json_of(params: Body | None) -> bytes:
    if isinstance(params, bytes):
        return params
    try:
        if not isinstance(params, str):
            params = json.dumps({} if params is None else _plain(params))
        return params.encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"params: {error}") from error


def _parsed(params: Params | None, prompt_size: int) -> _core.ParsedParams:
    if isinstance(params, ParsedParams):
        return params._native
    return _PLAIN_PARSER.parse(json_of(params), prompt_size)


class Stages(NamedTuple):
    """What a request does to a row after its edits, whatever names it used."""

    #: Those that are on, apart from the temperature.
    names: list[str]
    #: 0 is greedy, and None is dynamic.
    temperature: float | None
    top_k: int


def stages_of(params: Params, vocabulary_size: int) -> Stages:
    return Stages(*_core.stages_of(_parsed(params, 0), vocabulary_size))


def make_request(
    params: Params | None,
    prompt: Integers,
    output: Integers,
    sample: int,
    steering: tuple[float, float] | None,
    stacklevel: int = 3,
) -> tuple[_core.Request, list[str]]:
    """Also returns a warning for each key that was not read."""
    prompt_ids = integers("prompt", prompt)
    parsed = _parsed(params, len(prompt_ids))
    request = _core.make_request(parsed, prompt_ids, integers("output", output), sample, steering)
    unread = parsed.warnings
    # A client's JSON carries keys for others. In a dict, an unread key is most likely a typo.
    if isinstance(params, Mapping):
        for message in unread:
            warnings.warn(message, stacklevel=stacklevel)
    return request, unread


def admit(
    accept: Callable[[_core.Request], _core.Admission],
    params: Params | None,
    prompt: Integers,
    output: Integers,
    sample: int,
    steering: tuple[float, float] | None,
) -> Admission:
    request, unread = make_request(params, prompt, output, sample, steering, stacklevel=4)
    sequences, seed, idle = accept(request).fields()
    return Admission(sequences, seed, unread + idle)


def admit_all(
    accept: Callable[[list[_core.Request], list[int]], list[_core.Admission | tuple[str, bytes]]],
    requests: Sequence[Request],
) -> list[Admission | Error]:
    """`accept` gets the requests that could be read, and their places in the list."""
    outcomes: dict[int, Admission | Error] = {}
    read: dict[int, tuple[_core.Request, list[str]]] = {}
    for place, request in enumerate(requests):
        try:
            read[place] = make_request(*Request(*request), stacklevel=4)
        except Error as error:
            outcomes[place] = error
    answers = accept([request for request, _ in read.values()], list(read))
    for (place, (_, unread)), answer in zip(read.items(), answers, strict=True):
        if isinstance(answer, tuple):
            outcomes[place] = error_for(answer[0], answer[1].decode(errors="replace"))
        else:
            sequences, seed, idle = answer.fields()
            outcomes[place] = Admission(sequences, seed, unread + idle)
    return [outcomes[place] for place in range(len(requests))]

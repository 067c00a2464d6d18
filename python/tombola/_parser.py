from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from tombola import _core
from tombola._arrays import Integers, integers
from tombola._request import Body, ParsedParams, Vocabulary, json_of, native_vocabulary

#: Turns text into ids, adding no start or end token. If the flag is true, text that spells a
#: special token becomes that token.
Tokenizer = Callable[[str, bool], Integers]


@dataclass(frozen=True)
class Caps:
    """The most that a request may ask for. More is refused, except that `max_tokens` is lowered."""

    n: int | None = None
    beam_width: int | None = None
    logprobs: int | None = None
    max_tokens: int | None = None


class Parser:
    """Reads and checks request bodies as one host wants them read. Any thread may use it.

    With a `vocabulary`, it checks all that opening a request checks of its parameters. `dialect`
    and `defaults` apply where a body has none. `host_keys` are those that the host applies itself,
    such as `grammar`.
    """

    def __init__(
        self,
        vocabulary: Vocabulary | int | None = None,
        *,
        dialect: str | None = None,
        defaults: Body | None = None,
        caps: Caps | None = None,
        tokenizer: Tokenizer | None = None,
        host_keys: Sequence[str] = (),
        refuse_unsupported: bool = False,
    ) -> None:
        # The native parser only borrows it.
        self._tokenize = (
            None
            if tokenizer is None
            else lambda text, special: integers("tokenizer", tokenizer(text, special))
        )
        self._native = _core.make_parser(
            None if vocabulary is None else native_vocabulary(vocabulary),
            dialect or "none",
            json_of(defaults),
            list(astuple(caps or Caps())),
            self._tokenize,
            [host_keys] if isinstance(host_keys, str) else list(host_keys),
            refuse_unsupported,
        )

    def parse(self, body: Body | None, prompt_size: int | None = None) -> ParsedParams:
        """Raises `InvalidArgumentError` for a bad body, and whatever the tokenizer raises.

        Only transformers' `max_length` and `min_length` need `prompt_size`.
        """
        return ParsedParams(self._native.parse(json_of(body), prompt_size))


def resolve(body: Body, defaults: Body | None = None) -> Mapping[str, Any]:
    """Every parameter by its own name, whatever names the request used."""
    return Parser(defaults=defaults).parse(body, 0).values

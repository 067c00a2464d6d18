"""A fast and exact token sampler for LLM engines: logits in, tokens out."""

from tombola._array_step import EntryStatus
from tombola._core import version as __version__
from tombola._errors import BusyError, Error, InvalidArgumentError, NotFoundError
from tombola._events import Event, Events, Hypothesis, Logprobs
from tombola._generator import Chunk, Generator, Model
from tombola._parser import Caps, Parser
from tombola._request import Admission, Params, ParsedParams, Request, Vocabulary
from tombola._runtime import Histogram, Runtime, Stats, default_runtime
from tombola._sampler import Sampler
from tombola._token_bytes import token_bytes

__all__ = [
    "Admission",
    "BusyError",
    "Caps",
    "Chunk",
    "EntryStatus",
    "Error",
    "Event",
    "Events",
    "Generator",
    "Histogram",
    "Hypothesis",
    "InvalidArgumentError",
    "Logprobs",
    "Model",
    "NotFoundError",
    "Params",
    "ParsedParams",
    "Parser",
    "Request",
    "Runtime",
    "Sampler",
    "Stats",
    "Vocabulary",
    "__version__",
    "default_runtime",
    "token_bytes",
]

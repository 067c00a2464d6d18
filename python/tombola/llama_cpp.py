"""llama-cpp-python's `Llama`, with Tombola as its sampler."""

import ctypes
import inspect
import warnings
from collections.abc import Generator, Mapping
from typing import Any

import llama_cpp
import numpy as np

from tombola import InvalidArgumentError, Sampler, Vocabulary

__all__ = ["Llama"]

# The arguments of `Llama.sample` that are Tombola's parameters, and those that it spells otherwise.
_SETTINGS = ["temp", "top_k", "top_p", "min_p", "typical_p", "repeat_penalty", "frequency_penalty"]
_SETTINGS += ["presence_penalty", "mirostat_mode", "mirostat_tau", "mirostat_eta"]
_NAMES = {
    "temp": "temperature",
    "repeat_penalty": "repetition_penalty",
    "mirostat_mode": "mirostat",
}
_SAMPLE = inspect.signature(llama_cpp.Llama.sample)
_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class Llama(llama_cpp.Llama):  # type: ignore[misc]
    """It takes all that llama-cpp-python's class takes, and `params`."""

    def __init__(self, *args: Any, params: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        #: Tombola's parameters, which override each call's. They may change between calls.
        self.params = dict(params or {})
        self._native_vocab = vocab = llama_cpp.llama_model_get_vocab(self.model)
        tokens = range(self.n_vocab())
        ends = [token for token in tokens if llama_cpp.llama_vocab_is_eog(vocab, token)]
        text = [self._piece(token) for token in tokens]
        self._tombola = Sampler(Vocabulary(len(tokens), text, ends))
        count = ctypes.c_int32()
        suppressed = llama_cpp.llama_vocab_get_suppress_tokens(vocab, ctypes.byref(count))
        self._suppressed = [suppressed[i] for i in range(count.value)]
        self._sequence: int | None = None
        self._next_index: int | None = None
        self._ended = False
        self._grammar: Any = None

    def generate(self, *args: Any, **kwargs: Any) -> Generator[int, Any, None]:
        self._next_index = None
        yield from super().generate(*args, **kwargs)

    def sample(self, *args: Any, **kwargs: Any) -> int:
        call = _SAMPLE.bind(self, *args, **kwargs)
        call.apply_defaults()
        settings = call.arguments
        index = self.n_tokens - 1 if settings["idx"] is None else settings["idx"]
        if index != self._next_index:
            self._open(index, settings)
        self._next_index = index + 1
        if self._ended:
            # An end token is the only end that the caller notices.
            return int(self.token_eos())

        logits = llama_cpp.llama_get_logits_ith(self.ctx, index - self.n_tokens)
        row = np.ctypeslib.as_array(logits, (self.n_vocab(),))
        row[self._suppressed] = -np.inf
        for processor in settings["logits_processor"] or ():
            row = np.array(processor(self.input_ids[: index + 1], row.copy()), np.float32)
        if self._grammar is not None:
            row = self._masked_by_grammar(row)
        assert self._sequence is not None
        events = self._tombola.sample(row[None], [self._sequence]).check()
        token, self._ended = int(events.tokens[0]), bool(events.finished[0])
        if self._grammar is not None:
            llama_cpp.llama_sampler_accept(self._grammar.sampler, token)
        return token

    def _piece(self, token: int) -> bytes:
        """`detokenize` fails on a token of more than 32 bytes."""
        size = -llama_cpp.llama_token_to_piece(self._native_vocab, token, None, 0, 0, False)
        piece = ctypes.create_string_buffer(size)
        llama_cpp.llama_token_to_piece(self._native_vocab, token, piece, size, 0, False)
        return piece.raw

    def _open(self, index: int, settings: Mapping[str, Any]) -> None:
        if self._sequence is not None:
            self._tombola.close(self._sequence)
            self._sequence = None
        params = {"profile": "llama.cpp", "repeat_last_n": self.last_n_tokens_size}
        params |= {_NAMES.get(name, name): settings[name] for name in _SETTINGS}
        if self._seed != llama_cpp.LLAMA_DEFAULT_SEED:
            params["seed"] = self._seed
        admission = self._tombola.open(params | self.params, self.input_ids[: index + 1])
        self._sequence, self._ended, self._grammar = admission.sequences[0], False, None
        if len(admission.sequences) > 1:
            for sequence in admission.sequences[1:]:
                self._tombola.close(sequence)
            raise InvalidArgumentError("params: a Llama has one sequence, so no n and no beams")
        for message in admission.warnings:
            if any(key in message for key in self.params):
                warnings.warn(message, stacklevel=2)
        if settings["grammar"] is not None:
            self._grammar = llama_cpp._internals.LlamaSampler()
            self._grammar.add_grammar(self._model, settings["grammar"])

    def _masked_by_grammar(self, row: Any) -> Any:
        candidates = np.zeros(len(row), _CANDIDATE)
        candidates["id"], candidates["logit"] = np.arange(len(row)), row
        data = candidates.ctypes.data_as(llama_cpp.llama_token_data_p)
        array = llama_cpp.llama_token_data_array(data, len(row), -1, False)
        llama_cpp.llama_sampler_apply(self._grammar.sampler, ctypes.byref(array))
        return np.ascontiguousarray(candidates["logit"])

"""The sampler's side of transformers' loop: its logits processor and its stopping criterion."""

import math
from typing import Any

import numpy as np
import torch
from transformers import EosTokenCriteria

from tombola._errors import InvalidArgumentError
from tombola._request import Stages, Vocabulary
from tombola._runtime import Runtime
from tombola._sampler import Sampler
from tombola._transformers_outputs import RowOutputs, record
from tombola._transformers_requests import Requests
from tombola._transformers_settings import settings_of, split

# For a token this much less likely than the best, the sampler's 40-bit weights may round to 0.
_LOG_OF_NEGLIGIBLE = math.log(2**-36)


class Rows:
    def __init__(
        self,
        requests: Requests,
        processors: Any,
        stops: Any,
        text: list[bytes],
        runtime: Runtime | None,
    ) -> None:
        config = requests.config
        self._requests = requests
        self._text = text
        self._runtime = runtime
        self._processors, self._shared = split(processors, requests.padding)
        self._ends = [each for each in stops if type(each) is EosTokenCriteria]
        self._stops = [each for each in stops if each not in self._ends]
        self._sampler: Sampler | None = None
        self._live = np.ones(len(requests.padding), bool)
        self.outputs = [RowOutputs() for _ in self._live]
        self._pad = config.pad_token_id
        if self._pad is None and config.eos_token_id is not None:
            self._pad = torch.as_tensor(config.eos_token_id).reshape(-1)[0]
        #: transformers looks for this among the stopping criteria.
        self.max_length = getattr(stops, "max_length", None)
        #: The logprobs of each step, if they are wanted.
        self.scores: tuple[torch.Tensor, ...] | None = None
        if config.return_dict_in_generate and config.output_scores:
            self.scores = ()

    def pick(self, input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """Returns rows whose argmax is the next token."""
        tokens = np.full(len(self._live), int(self._pad or 0))
        if self._live.any():
            if self._pad is None and not self._live.all():
                raise InvalidArgumentError("pad_token_id: is needed, since a row has ended early")
            if self._processors:
                logits = logits.clone()  # A processor may write to the row that the loop reports.
            for processor in self._processors:
                logits = processor(input_ids, logits)
            index = np.flatnonzero(self._live)
            tokens[index] = self._draw(logits if logits.is_cuda else logits.cpu(), index)
        chosen = torch.from_numpy(tokens).to(input_ids.device)
        marks = chosen.new_zeros((len(tokens), int(tokens.max()) + 1), dtype=torch.uint8)
        return marks.scatter_(1, chosen[:, None], 1)

    def __call__(self, input_ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        """Which rows have ended."""
        for stop in self._stops:
            self._live &= ~torch.as_tensor(stop(input_ids, self.scores)).cpu().numpy()
        return torch.from_numpy(~self._live).to(input_ids.device)

    def _open(self, logits: torch.Tensor) -> Sampler:
        """Only the first logits tell the vocabulary's size and the device."""
        batch, size = logits.shape
        ends = [token for each in self._ends for token in each.eos_token_id.reshape(-1).tolist()]
        text = (self._text + [b""] * size)[:size] if self._text else []
        sampler = Sampler(
            Vocabulary(size, text, [token for token in ends if 0 <= token < size]),
            runtime=self._runtime,
            max_sequences=batch,
            cuda_device=logits.device.index if logits.is_cuda else None,
        )
        self._requests.open(sampler, size, self._shared, settings_of(self._processors))
        return sampler

    def _draw(self, logits: torch.Tensor, index: Any) -> Any:
        sampler = self._sampler = self._sampler or self._open(logits)
        sequences = np.array(self._requests.sequences)[index]
        if self.scores is None:
            events = sampler.sample(logits, sequences, index=index).check()
        else:
            edited = logits[index].float()
            sampler.edit_in_place(edited, sequences)
            drawn_from = torch.empty_like(edited)
            events = sampler.sample(
                logits, sequences, index=index, probabilities=drawn_from
            ).check()
            scores = torch.zeros_like(logits, dtype=torch.float32)
            stages = self._requests.stages
            for row, *values in zip(index.tolist(), edited, drawn_from, strict=True):
                scores[row] = _logprobs(stages[row], *values)
            self.scores += (scores,)
        record(events, [self.outputs[row] for row in index])
        self._live[index] = ~events.finished
        return events.tokens


def _logprobs(stages: Stages, edited: torch.Tensor, probabilities: torch.Tensor) -> torch.Tensor:
    """A row's final distribution, with the tail that is too unlikely to show in `probabilities`."""
    if not stages.temperature or "adaptive_p" in stages.names:
        return probabilities.log()
    kept = probabilities > 0
    edited = edited.clamp(max=torch.finfo(edited.dtype).max)
    scaled = (edited - edited.masked_fill(~kept, -math.inf).max()) / stages.temperature
    # Any other stage cuts at a probability, and so well above that tail.
    if set(stages.names) <= {"top_k", "xtc"}:
        tail = scaled < _LOG_OF_NEGLIGIBLE
        if "top_k" in stages.names:
            tail &= edited >= edited.topk(stages.top_k).values[-1]
        kept |= tail
    return scaled.masked_fill(~kept, -math.inf).log_softmax(0)

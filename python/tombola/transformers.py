"""Runs transformers' `model.generate(..., custom_generate=Sampling(...))` on Tombola."""

import sys
import warnings
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from transformers.distributed.fsdp import is_fsdp_managed_module
from transformers.generation import EosTokenCriteria, GenerateDecoderOnlyOutput
from transformers.generation.utils import ALL_CACHE_NAMES
from transformers.integrations.deepspeed import is_deepspeed_zero3_enabled

from tombola import InvalidArgumentError, Runtime, Sampler, Vocabulary
from tombola._transformers_settings import key_of, split, token_bytes

__all__ = ["Sampling", "token_bytes"]

_NOT_FOR_A_ROW = {"n", "n_cmpl", "num_return_sequences", "beam_width", "num_beams"}
_NOT_FOR_A_ROW |= {"use_beam_search", "logprobs", "top_logprobs", "n_probs"}


class Sampling:
    """A decoding loop for `custom_generate`, in place of greedy search and sampling."""

    def __init__(
        self,
        params: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        *,
        tokenizer: Any = None,
        runtime: Runtime | None = None,
    ) -> None:
        """`params`, for all prompts or one for each, override the generation config.

        Stop strings and DRY's default breakers need the `tokenizer`.
        """
        self.params = {} if params is None else params
        #: The seed of each row of the last call. Those not given come from PyTorch's generator.
        self.seeds: list[int] = []
        self._text = [] if tokenizer is None else token_bytes(tokenizer)
        self._runtime = runtime

    def __call__(
        self,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **model_kwargs: Any,
    ) -> Any:
        # `generate` hands a custom loop neither its streamer nor the arguments that we must refuse.
        arguments = sys._getframe(1).f_locals
        streamer = arguments.get("streamer")
        loop = _Loop(model, input_ids, generation_config, model_kwargs)
        passes = loop.passes()
        try:
            _refuse_unsupported(model, generation_config, arguments)
            outputs = next(passes)
            rows = self._open(loop, outputs.logits[:, -1], logits_processor, stopping_criteria)
            while True:
                loop.append(outputs, *rows.pick(loop.input_ids, outputs.logits[:, -1]))
                if streamer is not None:
                    streamer.put(loop.input_ids[:, -1].cpu())
                if rows.all_ended(loop.input_ids, loop.kept.get("scores")):
                    return loop.result()
                outputs = next(passes)
        finally:
            passes.close()
            if streamer is not None:
                streamer.end()

    def _open(self, loop: "_Loop", logits: torch.Tensor, processors: Any, stops: Any) -> "_Rows":
        batch, size = logits.shape
        config = loop.config
        ends = [each for each in stops if type(each) is EosTokenCriteria]
        end_tokens = [token for each in ends for token in each.eos_token_id.reshape(-1).tolist()]
        text = (self._text + [b""] * size)[:size] if self._text else []
        sampler = Sampler(
            Vocabulary(size, text, [token for token in end_tokens if 0 <= token < size]),
            runtime=self._runtime,
            max_sequences=batch,
            cuda_device=logits.device.index if logits.is_cuda else None,
        )
        first_in_torch, shared = split(processors)
        shared |= {"profile": "hf"} if config.do_sample else {"profile": "hf", "temperature": 0}

        copies = config.num_return_sequences
        prompts = loop.prompts()[::copies]
        params = [self.params] * len(prompts) if isinstance(self.params, Mapping) else self.params
        if len(params) != len(prompts) or not all(isinstance(own, Mapping) for own in params):
            raise InvalidArgumentError(f"params: must be a dict, or a list of {len(prompts)}")
        sequences, seeds = [], []
        for prompt, given in zip(prompts, params, strict=True):
            own = {key: value for key, value in given.items() if value is not None}
            _refuse_idle(own, first_in_torch)
            if "seed" not in own:
                own["seed"] = int(torch.randint(1 << 62, ()))
            admission = sampler.open(shared | own | {"n": copies}, prompt)
            for message in admission.warnings:
                if message.partition(" ")[0] in given:
                    warnings.warn(message, stacklevel=2)
            sequences += admission.sequences
            seeds += [admission.seed] * copies
        self.seeds = seeds
        other_stops = [each for each in stops if each not in ends]
        return _Rows(sampler, sequences, first_in_torch, other_stops, config)


def _refuse_unsupported(model: Any, config: Any, arguments: Mapping[str, Any]) -> None:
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


def _refuse_idle(params: Mapping[str, Any], first_in_torch: list[Any]) -> None:
    for key in params.keys() & _NOT_FOR_A_ROW:
        raise InvalidArgumentError(f"{key}: generate returns one row for each, and no logprobs")
    for key in params.keys() & set(map(key_of, first_in_torch)):
        raise InvalidArgumentError(
            f"{key}: the generation config's value runs in PyTorch, ahead of a processor that"
            " Tombola lacks, so it cannot be overridden"
        )


class _Loop:
    """The model's side: its passes, and what `generate` returns."""

    def __init__(
        self, model: Any, input_ids: torch.Tensor, config: Any, model_kwargs: dict[str, Any]
    ) -> None:
        self.model = model
        self.input_ids = input_ids
        self.config = config
        self.kwargs = model_kwargs
        names = ["scores", "logits", "attentions", "hidden_states"]
        self.kept: dict[str, tuple[Any, ...]] = {
            name: ()
            for name in names
            if config.return_dict_in_generate and getattr(config, f"output_{name}")
        }

    def prompts(self) -> list[Any]:
        """Padding is not history."""
        ids, mask = self.input_ids.cpu(), self.kwargs.get("attention_mask")
        if mask is None or not 0 < ids.shape[1] <= mask.shape[1]:
            return list(ids)
        return [
            row[real] for row, real in zip(ids, mask[:, -ids.shape[1] :].cpu() != 0, strict=True)
        ]

    def passes(self) -> Generator[Any, None, None]:
        model = self.model
        forward = model
        if model._valid_auto_compile_criteria(self.kwargs, self.config):
            forward = model.get_compiled_call(self.config.compile_config)
        yield model._prefill(self.input_ids, self.config, self.kwargs)
        with model._optimize_model_for_decode():
            while True:
                length = 1 if self.kwargs["use_cache"] else None
                inputs = model.prepare_inputs_for_generation(
                    self.input_ids, next_sequence_length=length, **self.kwargs
                )
                yield forward(**inputs, return_dict=True)

    def append(self, outputs: Any, tokens: torch.Tensor, scores: torch.Tensor | None) -> None:
        self.kwargs = self.model._update_model_kwargs_for_generation(outputs, self.kwargs)
        self.input_ids = torch.cat([self.input_ids, tokens[:, None]], 1)
        for name in self.kept:
            value = scores if name == "scores" else outputs[name]
            if name == "logits":
                value = outputs.logits[:, -1].to(torch.float32, copy=True)
            self.kept[name] += (value,)

    def result(self) -> Any:
        if not self.config.return_dict_in_generate:
            return self.input_ids
        cache = next((self.kwargs[name] for name in ALL_CACHE_NAMES if name in self.kwargs), None)
        return GenerateDecoderOnlyOutput(self.input_ids, past_key_values=cache, **self.kept)


class _Rows:
    """The sampler's side: which rows are live, and their tokens."""

    def __init__(
        self,
        sampler: Sampler,
        sequences: list[int],
        processors: list[Any],
        stops: list[Any],
        config: Any,
    ) -> None:
        self.sampler = sampler
        self.sequences = np.array(sequences)
        self.live = np.ones(len(sequences), bool)
        self.processors = processors
        self.stops = stops
        self.wants_scores = config.output_scores
        self.pad = None if config._pad_token_tensor is None else int(config._pad_token_tensor)

    def pick(
        self, input_ids: torch.Tensor, logits: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The next tokens, and their rows' logprobs if those are wanted."""
        if self.pad is None and not self.live.all():
            raise InvalidArgumentError("pad_token_id: is needed, since a row has ended early")
        if self.processors or logits.dtype == torch.float64:
            logits = logits.to(input_ids.device, torch.float32, copy=True)
            for processor in self.processors:
                logits = processor(input_ids, logits)
        if not logits.is_cuda:
            logits = logits.cpu()
        index = np.flatnonzero(self.live)
        drawn_from = scores = None
        if self.wants_scores:
            drawn_from = logits.new_empty((len(index), logits.shape[1]), dtype=torch.float32)
        events = self.sampler.sample(
            logits, self.sequences[index], index=index, probabilities=drawn_from
        ).check()
        self.live[index] = ~events.finished
        tokens = np.full(len(self.live), self.pad or 0)
        tokens[index] = events.tokens
        if drawn_from is not None:
            scores = torch.zeros_like(logits, dtype=torch.float32)
            scores[index] = drawn_from.log()
        return torch.from_numpy(tokens).to(input_ids), scores

    def all_ended(self, input_ids: torch.Tensor, scores: object) -> bool:
        for stop in self.stops:
            self.live &= ~torch.as_tensor(stop(input_ids, scores)).cpu().numpy()
        return not self.live.any()

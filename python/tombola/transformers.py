"""Runs transformers' `model.generate(..., custom_generate=Sampling(...))` on Tombola."""

import copy
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers import StoppingCriteriaList

from tombola import Runtime, token_bytes
from tombola._transformers_call import generate_arguments, refuse_paged, refuse_unsupported
from tombola._transformers_outputs import RowOutputs
from tombola._transformers_requests import Requests
from tombola._transformers_rows import Rows

__all__ = ["RowOutputs", "Sampling", "token_bytes"]


class Sampling:
    """A decoding method for `custom_generate`, in place of greedy search and sampling."""

    def __init__(
        self,
        params: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        *,
        tokenizer: Any = None,
        runtime: Runtime | None = None,
        distinct: bool | None = None,
    ) -> None:
        """`params`, for all prompts or one for each, override the generation config.

        Stop strings and DRY's default breakers need the `tokenizer`. With `distinct`, rows that
        repeat a prompt and a seed draw different tokens. Otherwise they draw the same ones, with a
        warning unless `distinct` is False.
        """
        self.params = {} if params is None else params
        self.distinct = distinct
        #: The seed of each row of the last call. Those not given come from PyTorch's generator.
        self.seeds: list[int] = []
        #: The logprobs, entropy and kept sets of each row of the last call.
        self.outputs: list[RowOutputs] = []
        self._text = [] if tokenizer is None else token_bytes(tokenizer)
        self._runtime = runtime

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """With a paged cache, all that `generate` does with this object is to ask for its class."""
        refuse_paged(sys._getframe(1))
        return type(self)

    def __call__(
        self,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        streamer: Any = None,
        **model_kwargs: Any,
    ) -> Any:
        arguments = generate_arguments(streamer)
        streamer = arguments.get("streamer") if streamer is None else streamer
        try:
            refuse_unsupported(model, generation_config, arguments)
            mask = model_kwargs.get("attention_mask")
            requests = Requests(self.params, self.distinct, generation_config, input_ids, mask)
            rows = Rows(requests, logits_processor, stopping_criteria, self._text, self._runtime)

            # transformers' own loop runs the model, so that it follows each release's caches and
            # compilation. It decodes greedily, from rows in which only Tombola's token is set.
            config = copy.copy(generation_config)
            config.do_sample = config.output_scores = False
            result = model._sample(
                input_ids,
                logits_processor=rows.pick,
                stopping_criteria=StoppingCriteriaList([rows]),
                generation_config=config,
                streamer=streamer,
                **model_kwargs,
            )
        except BaseException:
            if streamer is not None:
                streamer.end()
            raise
        self.seeds = requests.seeds
        self.outputs = rows.outputs
        if rows.scores is None:
            return result
        # On a GPU the loop may run one step too many, and take it back.
        steps = result.sequences.shape[1] - input_ids.shape[1]
        return type(result)(**result, scores=rows.scores[:steps])

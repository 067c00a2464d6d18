"""Runs inside vLLM's worker: switches its sampler, and times its steps."""

import statistics
import time
from typing import Any

import torch

from tombola.vllm._internals import replace_sampler

ZIPF_SLOPE = 1.8
_SWITCHED = ("sampler", "rejection_sampler", "add_requests")


class TimedWorker:
    """vLLM adds these methods to its worker, which has `model_runner`."""

    model_runner: Any

    def prepare_turns(self) -> None:
        runner = self.model_runner
        with torch.inference_mode():
            shape_logits(runner.model)
        self._samplers = {"stock": {name: getattr(runner, name) for name in _SWITCHED}}
        replace_sampler(runner)
        self._samplers["ours"] = {name: getattr(runner, name) for name in _SWITCHED}
        #: When each step's sampling began, how long the call took, and its number of decodes.
        self._steps: list[tuple[float, float, int]] = []
        sample = runner.sample

        def timed(hidden_states: Any, batch: Any, grammar: Any) -> Any:
            began = time.perf_counter()
            result = sample(hidden_states, batch, grammar)
            decodes = 0 if batch.has_prefill else batch.num_reqs
            self._steps.append((began, time.perf_counter() - began, decodes))
            return result

        runner.sample = timed

    def start_turn(self, sampler: str) -> None:
        vars(self.model_runner).update(self._samplers[sampler])
        self._steps.clear()

    def step_seconds(self, batch: int) -> tuple[float, float]:
        """The mean time from one step to the next while the whole batch was decoding, and the part
        of it in which the worker's thread queued the output layer and the sampler.

        The first of those steps are left out, since they wait behind the prompts on the device.
        """
        steps = [(began, taken) for began, taken, size in self._steps if size == batch][4:]
        if len(steps) < 4:
            raise RuntimeError("too few steps had the whole batch")
        starts, calls = zip(*steps, strict=True)
        return (starts[-1] - starts[0]) / (len(steps) - 1), statistics.mean(calls)


def shape_logits(model: Any) -> None:
    """Gives the rows of a model with dummy weights the shape of a confident model's, at no cost.

    The layers' weights are tiny, so the last hidden state is the token's embedding, made of signs.
    The first is always +1, and selects logits that fall by Zipf's law. The others add noise.
    """
    embedding, head = model.model.embed_tokens.weight, model.lm_head.weight
    embedding.normal_().sign_()[:, 0] = 1
    model.model.norm.weight.fill_(1)
    head.normal_(std=head.shape[1] ** -0.5)
    head[:, 0] = 20 - ZIPF_SLOPE * (torch.randperm(len(head), device=head.device) + 1).log()

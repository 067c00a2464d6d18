"""Every private name of vLLM that the plug-in uses: its hooks, and the shape of its sampler."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from vllm import envs
from vllm.exceptions import VLLMValidationError
from vllm.logger import init_logger
from vllm.outputs import RequestError
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine.core import EngineCore
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.outputs import LogprobsLists, SamplingMaskLists
from vllm.v1.worker.worker_base import WorkerWrapperBase

from tombola import Error, InvalidArgumentError, __version__
from tombola.vllm._reports import LogprobArrays, kept_sets
from tombola.vllm._requests import MAX_TOP_LOGPROBS, Markers, Requests
from tombola.vllm._slots import Slots

_LOG = init_logger("vllm.tombola")
_MAX_DRAFTS = 64


def _after(owner: Any, name: str, hook: Callable[..., object]) -> None:
    """Whenever the method has returned, `hook` gets its result and its positional arguments."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def hooked(*arguments: Any, **keywords: Any) -> Any:
        result = method(*arguments, **keywords)
        hook(result, *arguments)
        return result

    setattr(owner, name, hooked)


def install_hooks() -> None:
    _after(InputProcessor, "__init__", _start_front_end)
    _after(InputProcessor, "process_inputs", _check_request)
    _after(WorkerWrapperBase, "init_device", _start_worker)
    _after(EngineCore, "_initialize_kv_caches", _check_workers)
    update = Scheduler.update_from_output

    def end_failed_requests(scheduler: Any, scheduled: Any, output: Any) -> Any:
        for request_id, error in getattr(output.sampled_token_ids, "errors", {}).items():
            request = scheduler.requests.get(request_id)
            # A request whose step is dropped will be opened afresh.
            if request and not (request.drop_stale_output and request.num_stale_output_tokens):
                # The scheduler ends it with this error, as it does for a bad grammar.
                scheduler.grammar_compile_error_reqs[request_id] = error
        return update(scheduler, scheduled, output)

    Scheduler.update_from_output = end_failed_requests


def _requests_for(config: Any, tokenizer: Any) -> Requests:
    model, reasoning = config.model_config, config.reasoning_config
    names = "reasoning_start", "reasoning_end", "natural_reasoning_end"
    markers = Markers(*(getattr(reasoning, f"{name}_token_ids", None) or [] for name in names))
    size = model.get_vocab_size()
    return Requests(size, tokenizer, model.logprobs_mode, model.max_logprobs, markers)


def _refuse(unserved: dict[str, Any]) -> None:
    if names := [name for name, is_on in unserved.items() if is_on]:
        raise Error(f"Tombola cannot serve {' or '.join(names)}; unset TOMBOLA_VLLM to use that")


def _refuse_unserved(config: Any) -> None:
    model, drafts = config.model_config, config.speculative_config
    _refuse(
        {
            "a watermark": config.watermark_config,
            "a custom logits processor": model.logits_processors,
            "--enable-trace-replay": model.enable_trace_replay,
            "--use-fp64-gumbel": model.use_fp64_gumbel,
            # A plan that was saved without Tombola leaves no room for its memory.
            "VLLM_ENABLE_STARTUP_PLAN": envs.VLLM_ENABLE_STARTUP_PLAN,
            "a diffusion model": model.is_diffusion,
            # A request changes rank from step to step there, and its state would stay behind.
            "--enable-batch-sharded-sampling": config.parallel_config.enable_batch_sharded_sampling,
            "a rejection_sample_method other than standard": (
                drafts and drafts.rejection_sample_method != "standard"
            ),
            "a draft_sample_method other than greedy": (
                drafts and drafts.draft_sample_method != "greedy"
            ),
            f"more than {_MAX_DRAFTS} speculative tokens": (
                drafts and drafts.num_speculative_tokens > _MAX_DRAFTS
            ),
        }
    )


def _start_front_end(_: None, processor: Any, *__: Any) -> None:
    if processor.model_config.runner_type == "generate":
        _refuse_unserved(processor.vllm_config)
        processor.tombola_requests = _requests_for(processor.vllm_config, processor.tokenizer)


def _check_request(request: Any, processor: Any, *_: Any) -> None:
    if request.sampling_params is not None:
        try:
            processor.tombola_requests.parse(request.sampling_params)
        except InvalidArgumentError as error:
            raise VLLMValidationError(str(error)) from error


def _is_hooked(worker: Any) -> bool:
    return hasattr(worker.model_runner, "tombola_hooked")


def _check_workers(_: Any, core: Any, *__: Any) -> None:
    """A worker on another machine may have been started without the variable."""
    if not all(core.model_executor.collective_rpc(_is_hooked)):
        raise Error("TOMBOLA_VLLM=1 must be set for every worker")


def _start_worker(_: None, wrapper: Any) -> None:
    runner = wrapper.worker.model_runner
    runner.tombola_hooked = True
    _after(runner, "load_model", lambda *_: replace_sampler(runner))


def replace_sampler(runner: Any) -> None:
    """This runs before vLLM sizes its KV cache, which therefore leaves room for our memory."""
    # Only a worker may import these, and only once it has set up its device.
    from vllm.v1.worker.gpu.model_runner import GPUModelRunner
    from vllm.v1.worker.gpu.sample.sampler import Sampler

    stock = runner.sampler
    if stock is None:  # A pooling model, or an early stage of a pipeline.
        return
    _refuse_unserved(runner.vllm_config)
    _refuse(
        {
            "this model runner": not isinstance(runner, GPUModelRunner),
            "a model with a sampler of its own": type(stock) is not Sampler,
            "a custom logits processor": len(getattr(stock, "logits_processors", ())) > 3,
            "this kind of device": runner.device.type not in ("cpu", "cuda") or torch.version.hip,
        }
    )
    sampler = VllmSampler(runner, stock)
    # Without a rejection sampler, the runner gives the sampler its steps with drafts too.
    runner.sampler, runner.rejection_sampler = sampler, None
    _after(runner, "add_requests", lambda _, scheduled: sampler.open(scheduled))
    _after(runner, "_remove_request", lambda _, request_id: sampler.slots.close(request_id))
    _after(runner, "_dummy_sampler_run", lambda *_: sampler.show_peak_memory())
    _after(runner, "shutdown", lambda _: vars(sampler).pop("slots", None))
    _hook_outputs()
    _LOG.info("Sampling with Tombola %s", __version__)


@dataclass(slots=True)
class _Step:
    """It has the fields of vLLM's `SamplerOutput`."""

    sampled_token_ids: torch.Tensor
    num_sampled: torch.Tensor
    num_rejected: torch.Tensor
    slots: Slots
    status: torch.Tensor
    #: The entries that are unfinished chunks of prompts.
    skip: Any
    logprobs_tensors: Any = None
    sampling_mask_tensors: Any = None
    num_nans: Any = None


@dataclass(slots=True)
class _Report:
    """vLLM copies it to the host beside the next step, and `_finish_step` reads it."""

    tensor: torch.Tensor
    layout: LogprobArrays | None = None

    def to_cpu_nonblocking(self) -> "_Report":
        return _Report(self.tensor.to("cpu", non_blocking=True), self.layout)

    def tolists(self, *_: Any) -> "_Report":
        return self


class _TokensWithErrors(list[list[int]]):
    """A step's output has no field for errors, so they go to the scheduler with its tokens."""

    errors: dict[str, Any]


def _attach_errors(output: Any, step: _Step, entries: list[int]) -> None:
    """Only here are the statuses read, which waits for the device."""
    output.sampled_token_ids = tokens = _TokensWithErrors(output.sampled_token_ids)
    tokens.errors = {}
    statuses = step.status.tolist()
    for entry in entries:
        request_id = output.req_ids[entry]
        error = step.slots.error_of(request_id, statuses[entry])
        _LOG.warning("Request %s: %s", request_id, error)
        # The scheduler would stop the engine if these came without a token.
        output.prompt_logprobs_dict.pop(request_id, None)
        output.prompt_token_id_logprobs_dict.pop(request_id, None)
        code = "validation_error" if isinstance(error, InvalidArgumentError) else error.code
        tokens.errors[request_id] = RequestError(code, str(error))


@functools.cache
def _hook_outputs() -> None:
    """Once in a process, however many engines it starts."""
    from vllm.v1.worker.gpu.async_utils import AsyncOutput

    _after(AsyncOutput, "get_output", _finish_step)


def _finish_step(output: Any, copied: Any) -> None:
    """The step's arrays have reached the host."""
    step = copied.sampler_output
    if not isinstance(step, _Step):
        return
    counts, tokens = copied.num_sampled_tokens_np, copied.sampled_token_ids
    if not counts.all():
        failed = counts == 0 if step.skip is None else (counts == 0) & ~step.skip
        if failed.any():
            _attach_errors(output, step, np.flatnonzero(failed).tolist())
    logprobs, masks = output.logprobs, output.sampling_masks
    width = tokens.shape[1]
    starts = list(range(0, tokens.size + 1, width)) if width > 1 and (logprobs or masks) else None
    if isinstance(logprobs, _Report) and logprobs.layout:
        columns = logprobs.layout.columns(logprobs.tensor.numpy(), tokens)
        output.logprobs = LogprobsLists(*columns, starts)
    if masks:
        output.sampling_masks = SamplingMaskLists(*kept_sets(masks.tensor.numpy(), counts), starts)


class VllmSampler:
    """Stands in for vLLM's `Sampler` and `RejectionSampler`."""

    def __init__(self, runner: Any, stock: Any) -> None:
        tokenizer = cached_tokenizer_from_config(runner.model_config)
        self._requests = _requests_for(runner.vllm_config, tokenizer)
        self._device, self._states = runner.device, runner.req_states
        entries, positions = runner.max_num_reqs, runner.decode_query_len
        self.slots = Slots(self._requests, entries, positions, runner.device)
        self._entries, self._positions = entries, positions
        self._compute_nans, self._return_masks = stock.compute_nans, stock.return_sampling_mask

        # Draft models read these. They also hold each request's seed, on which the ranks agree.
        self.sampling_states = stock.sampling_states
        self._named = stock.logprob_token_ids_state
        self._stock = stock if self._requests.vllm_processes else None
        self._budget = stock.thinking_budget_state if self._requests.vllm_ends_thoughts else None
        if self._stock:
            self._parts, self.penalties_state = [stock], stock.penalties_state
        else:
            self._parts = [
                part for part in (self.sampling_states, self._named, self._budget) if part
            ]
            self.penalties_state = SimpleNamespace(output_bin_counts=None)

    # These two are made on first use. What is allocated while the model loads counts as its
    # weights, which vLLM's sleep mode may discard.
    @functools.cached_property
    def _zeros(self) -> torch.Tensor:
        return torch.zeros(self._entries, dtype=torch.int32, device=self._device)

    @functools.cached_property
    def _nodes(self) -> torch.Tensor:
        return torch.arange(1, self._positions, dtype=torch.int32, device=self._device)

    def add_request(self, slot: int, params: Any) -> None:
        for part in self._parts:
            part.add_request(slot, params)

    def apply_staged_writes(self) -> None:
        for part in self._parts:
            part.apply_staged_writes()

    def show_peak_memory(self) -> None:
        """Where vLLM's code helps, it copies the logits. vLLM's profile must see that."""
        copies = bool(self._budget) + 2 * bool(self._stock)
        shape = copies, self._entries, self._positions, self._requests.vocabulary.size
        torch.empty(shape, dtype=torch.float32, device=self._device)

    def open(self, scheduled: Any) -> None:
        """After a preemption, a request comes again with its output so far."""
        self.slots.forget(scheduled.finished_req_ids)
        for request in scheduled.scheduled_new_reqs:
            if request.sampling_params is not None:
                slot = self._states.req_id_to_index[request.req_id]
                tokens, size = request.prefill_token_ids, request.prompt_len
                seed = int(self.sampling_states.seeds.np[slot])
                params = request.sampling_params
                self.slots.add(request.req_id, slot, params, seed, tokens[:size], tokens[size:])
        self.slots.flush()

    def __call__(self, logits: torch.Tensor, batch: Any) -> _Step:
        entries, device = batch.num_reqs, self._device
        skip = None
        if batch.has_prefill:
            read = batch.num_computed_prefill_tokens_np + batch.num_scheduled_tokens
            skip = read < batch.prefill_len_np
        arrays: dict[str, Any] = {}
        positions = 1
        if batch.num_draft_tokens:
            rows = batch.cu_num_logits.diff()
            arrays = {"drafts": self._drafts(batch, rows), "index": batch.cu_num_logits[:-1]}
            positions = self._positions
        tokens = torch.empty((entries, positions), dtype=torch.int64, device=device)
        counts = torch.empty(entries, dtype=torch.int32, device=device)
        status = torch.empty(entries, dtype=torch.int32, device=device)
        step = _Step(tokens, counts, self._zeros[:entries], self.slots, status, skip)

        edited = logits if self._budget is None else self._end_thoughts(logits, batch)
        top, named = self.slots.logprobs_of(batch.idx_mapping_np)
        vllm_reports = top >= 0 and (
            top > MAX_TOP_LOGPROBS
            or self._requests.reports_logits
            or (edited is not logits and not self._requests.is_processed)
        )
        if top >= 0 and not vllm_reports:
            layout = LogprobArrays(entries, positions, top, named, device)
            arrays |= layout.arrays()
            step.logprobs_tensors = _Report(layout.buffer, layout)
        if self._return_masks:
            shape = entries, positions, -(-self._requests.vocabulary.size // 32)
            arrays["sampling_mask"] = torch.empty(shape, dtype=torch.int32, device=device)
            step.sampling_mask_tensors = _Report(arrays["sampling_mask"])

        self.slots.step(
            edited, batch.idx_mapping, tokens, skip=skip, counts=counts, status=status, **arrays
        )

        if positions > 1:
            # An entry without a token rejects nothing, as with a chunk of a prompt.
            step.num_rejected = counts.neg().remainder_(rows)
        if vllm_reports:
            step.logprobs_tensors = self._vllm_logprobs(logits, batch, tokens)
        if self._compute_nans:
            from vllm.v1.worker.gpu.metrics.logits import get_num_nans

            step.num_nans = get_num_nans(logits)
        return step

    def _drafts(self, batch: Any, rows: torch.Tensor) -> torch.Tensor:
        """Those that the model has read. A step that begins inside the prompt has only fillers."""
        drafts = self._states.draft_tokens[batch.idx_mapping]
        if batch.num_draft_tokens != drafts.numel():
            drafts.masked_fill_(self._nodes >= rows[:, None], -1)
        if batch.has_prefill:
            first = batch.positions[batch.logits_indices[batch.cu_num_logits[:-1]]]
            in_prompt = first < self._states.prefill_len.gpu[batch.idx_mapping]
            drafts.masked_fill_(in_prompt[:, None], -1)
        return drafts

    @staticmethod
    def _context(batch: Any) -> dict[str, Any]:
        """The fields of vLLM's `LogitsContext`."""
        same = "expanded_idx_mapping", "idx_mapping", "idx_mapping_np", "expanded_local_pos"
        return {name: getattr(batch, name) for name in same} | {
            "input_ids": batch.input_ids[batch.logits_indices],
            "pos": batch.positions[batch.logits_indices],
            "seq_lens_upper_bound_np": batch.seq_lens_cpu_upper_bound.numpy(),
        }

    def _end_thoughts(self, logits: torch.Tensor, batch: Any) -> torch.Tensor:
        budget: Any = self._budget
        if not (budget.enabled and budget.use_thinking_budget[batch.idx_mapping_np].any()):
            return logits
        edited = logits.to(torch.float32, copy=True)
        budget.apply(edited, SimpleNamespace(**self._context(batch)))
        return edited

    def _vllm_logprobs(self, logits: torch.Tensor, batch: Any, tokens: torch.Tensor) -> Any:
        from vllm.v1.worker.gpu.sample.logprob import compute_topk_scores

        if self._stock:
            logits = self._stock.apply_sampling_params(logits, **self._context(batch))
        rows = torch.arange(len(logits), dtype=torch.int32, device=self._device)
        entries = torch.searchsorted(batch.cu_num_logits, rows, right=True) - 1
        return compute_topk_scores(
            logits,
            max(self.sampling_states.max_num_logprobs(batch.idx_mapping_np), 0),
            tokens[entries, batch.expanded_local_pos].clamp_(min=0),
            batch.cu_num_logits.clone(),
            logprob_token_ids_state=self._named,
            expanded_idx_mapping=batch.expanded_idx_mapping,
            max_per_req_token_ids=self._named.max_num_token_ids(batch.idx_mapping_np),
            logits_mode=self._requests.reports_logits,
        )

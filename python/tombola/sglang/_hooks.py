"""Joins Tombola to SGLang. Every private name of SGLang's that the plug-in uses is in this file.

SGLang calls `register` in each of its processes, whatever the backend, and some of its modules read
the settings when they are imported. So nothing is imported or wrapped until Tombola is chosen.
"""

import functools
import logging
import os
from collections.abc import Callable
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tombola._engine import check_version, failure_of, fresh_seed, vocabulary_of
from tombola._errors import Error, InvalidArgumentError
from tombola._request import Request, Vocabulary
from tombola.sglang._params import Asked, RequestReader, refuse_extras

if TYPE_CHECKING:
    from tombola.sglang._slots import Drawn

Call = Callable[..., Any]

_LOG = logging.getLogger("tombola")
_NAME = "tombola"
_TESTED = "1.0.1"
#: The first process sets this, so that those which it starts know of the choice when they load us.
_CHOSEN = "TOMBOLA_SGLANG_CHOSEN"
#: SGLang's own default is up to 4,096, and each slot takes megabytes of device memory.
_DEFAULT_RUNNING_REQUESTS = 512
#: SGLang's seed under deterministic inference, for a request that has none.
_DETERMINISTIC_SEED = 42


def register() -> None:
    """The entry point that SGLang calls."""
    try:
        from sglang.srt.arg_groups.choices import SAMPLING_BACKEND_CHOICES
        from sglang.srt.arg_groups.resolution_hooks import register_resolution_hook

        register_resolution_hook("handle_other_validations")(_settle_arguments)
    except (ImportError, ValueError):
        # Another version. SGLang only logs an error raised here, so the factory has to raise it.
        from sglang.srt.layers.sampler import register_sampler_backend

        register_sampler_backend(_NAME, _refuse_version)
        return
    SAMPLING_BACKEND_CHOICES.add(_NAME)
    if _CHOSEN in os.environ:
        _install()


def _refuse_version() -> None:
    check_version("sglang", _TESTED)
    raise Error(f"This SGLang lacks the hooks that Tombola needs. Install sglang {_TESTED}.")


def _wrap(owner: Any, name: str, hook: Call) -> None:
    """`hook` gets the original and then the arguments. SGLang's registry would hide a failure."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        return hook(original, *arguments, **options)

    setattr(owner, name, wrapped)


def _settle_arguments(arguments: Any, previous: Call) -> None:
    """Runs late, because SGLang replaces the backend on a CPU and under deterministic inference."""
    previous(arguments)
    if arguments.sampling_backend != _NAME:
        return
    check_version("sglang", _TESTED)
    from sglang.srt.arg_groups import overrides
    from sglang.srt.environ import envs

    settings = overrides.resolving_view(arguments)
    unserved = {
        f"--device {settings.device}": settings.device not in ("cpu", "cuda"),
        "--pp-size": settings.pp_size > 1,
        "--disaggregation-mode": settings.disaggregation_mode != "null",
        "--dllm-algorithm": settings.dllm_algorithm is not None,
        "--rl-on-policy-target": settings.rl_on_policy_target is not None,
        "SGLANG_RUST_SERVER": envs.SGLANG_RUST_SERVER.get(),
    }
    if names := [name for name, is_on in unserved.items() if is_on]:
        raise InvalidArgumentError(
            f"--sampling-backend tombola cannot be used with {', '.join(names)}"
        )
    if settings.speculative_algorithm is None:
        overrides.declare_resolution(arguments, _NAME, sampling_backend=_NAME)
    else:
        _LOG.warning(
            "Under speculative decoding SGLang draws every token itself, and a request with one of"
            " Tombola's parameters is refused."
        )
        if settings.sampling_backend == _NAME:
            overrides.declare_resolution(arguments, _NAME, sampling_backend=None)
            overrides.run_post_process_pass(arguments, overrides._sampling_backend_default)
    os.environ[_CHOSEN] = "1"
    _install()


@functools.cache
def _install() -> None:
    from sglang.srt.layers.sampler import Sampler, register_sampler_backend
    from sglang.srt.managers.tokenizer_manager import TokenizerManager

    def make_sampler() -> Any:
        """SGLang's sampler stays for its logprobs and masks. `_Backend` draws in its place."""
        _install_in_scheduler()
        return Sampler()

    register_sampler_backend(_NAME, make_sampler)
    _wrap(TokenizerManager, "_create_tokenized_object", _check_request)


@functools.cache
def _install_in_scheduler() -> None:
    from sglang.srt.managers.tp_worker import TpModelWorker

    _wrap(TpModelWorker, "alloc_memory_pool", _allocate)


def _vocabulary(model: Any, tokenizer: Any) -> Vocabulary:
    ends = {*(model.hf_eos_token_id or ())}
    if tokenizer is not None:
        ends |= {tokenizer.eos_token_id, *(tokenizer.additional_stop_token_ids or ())} - {None}
    return vocabulary_of(tokenizer, model.token_id_vocab_size, ends)


def _asked(request: Any) -> Asked:
    """The server's and the scheduler's objects for a request both have these fields."""
    return Asked(
        request.sampling_params,
        bool(request.return_logprob),
        request.custom_logit_processor is not None,
        request.sampling_logprobs_mode if request.return_sampling_mask else None,
    )


@functools.lru_cache(maxsize=1)
def _reader_of(manager: Any) -> RequestReader:
    return RequestReader(_vocabulary(manager.model_config, manager.tokenizer))


def _check_request(original: Call, manager: Any, *arguments: Any, **options: Any) -> Any:
    """Runs in the server's process, where a `ValueError` becomes a 400 before any streaming."""
    from sglang.srt.managers.io_struct import TokenizedGenerateReqInput
    from sglang.srt.runtime_context import get_spec

    request = original(manager, *arguments, **options)
    is_ours = manager.server_args.sampling_backend == _NAME
    if is_ours and isinstance(request, TokenizedGenerateReqInput):
        asked = _asked(request)
        if get_spec().speculative_algorithm is not None:
            refuse_extras(asked, "speculative decoding, because SGLang draws those tokens")
        # The scheduler reads every request, and refuses the rare bad one that has no extras.
        if asked.params.custom_params:
            _reader_of(manager).check(asked)
    return request


def _allocate(original: Call, worker: Any, *arguments: Any, **options: Any) -> None:
    """Takes Tombola's device memory first, because the KV cache gets what is free afterwards."""
    from sglang.srt.mem_cache.kv_cache_configurator import KVCacheConfigurator
    from sglang.srt.runtime_context import get_parallel, get_schedule

    if not worker.model_config.is_generation:
        original(worker, *arguments, **options)
        return
    wanted = get_schedule().max_running_requests
    most = max(1, wanted // get_parallel().attn_dp_size) if wanted else _DEFAULT_RUNNING_REQUESTS
    # SGLang keeps slot 0 for padding.
    backend = _Backend(worker, most + 1)
    _wrap(KVCacheConfigurator, "resolve_max_num_reqs", lambda f, *a, **o: min(f(*a, **o), most))
    original(worker, *arguments, **options)
    needed = len(worker.model_runner.req_to_token_pool.req_to_token) - 1
    if needed > most:
        raise Error(f"SGLang has {needed} slots, and Tombola {most}. Set --max-running-requests.")
    backend.take_over(worker.model_runner.sampling_params_pool)
    _LOG.info("Tombola draws the tokens, for up to %d running requests.", needed)


class _Statuses(NamedTuple):
    """Travels with a step's result, so that SGLang copies it to the host beside the tokens."""

    values: Any

    def copy_to_host(self, copy: Call) -> "_Statuses":
        return _Statuses(copy(self.values))


class _Backend:
    """Tombola in one scheduler process. A request's slot is its row in SGLang's request pool."""

    def __init__(self, worker: Any, slot_count: int) -> None:
        from sglang.srt.layers import sampler
        from sglang.srt.managers import auxiliary_output, req_types

        from tombola.sglang._slots import Slots

        self._module, self._auxiliary, self._abort = (
            sampler,
            auxiliary_output,
            req_types.FINISH_ABORT,
        )
        runner = worker.model_runner
        self._stock, self._engine_seed = runner.sampler, worker.random_seed
        vocabulary = _vocabulary(worker.model_config, worker.tokenizer)
        self._reader = RequestReader(vocabulary)
        self._slots = Slots(
            vocabulary, slot_count, runner.gpu_id if runner.device == "cuda" else None
        )
        #: The slots of the step that is being drawn, and then its statuses.
        self._rows: Any = None
        self._statuses: Any = None

    def take_over(self, pool: Any) -> None:
        from sglang.srt.managers.scheduler_components import batch_result_processor
        from sglang.srt.sampling.sampling_pipeline import SamplingPipeline

        _wrap(pool, "admit", self._admit)
        _wrap(pool, "release", self._release)
        _wrap(pool.penalty_state_pool, "alloc", self._keep_penalties)
        _wrap(SamplingPipeline, "sample", self._sample)
        self._stock.forward = self._draw
        for name in ("process_batch_result_prefill", "process_batch_result_decode"):
            _wrap(batch_result_processor.SchedulerBatchResultProcessor, name, self._end_failed_rows)

    def _admit(self, original: Call, requests: list[Any]) -> None:
        """SGLang admits a request for each chunk of its prompt, and again after a retraction."""
        for request in requests:
            is_drawn = request.extend_is_final and request.beam_group is None
            opening = functools.partial(self._request, request) if is_drawn else None
            self._slots.assign(request.kv.req_pool_idx, request, opening)
            if not _asked(request).why_sglang_edits:
                request.logit_bias_entries = None
        original(requests)

    @staticmethod
    def _keep_penalties(original: Call, requests: list[Any]) -> None:
        original([request for request in requests if _asked(request).why_sglang_edits])

    def _release(self, original: Call, request: Any) -> None:
        self._slots.release(request)
        original(request)

    def _request(self, request: Any) -> Request:
        # The first rank makes the filler seed, and it reaches the others inside the request.
        seed = _DETERMINISTIC_SEED if self._stock.enable_deterministic else request.filler_seed
        if seed is None:
            seed = fresh_seed(self._engine_seed, request.rid)
        # Copies, because SGLang cannot append to an array while NumPy has a view of it.
        prompt, output = np.array(request.origin_input_ids), np.array(request.output_ids)
        return Request(self._reader.read(_asked(request), seed), prompt, output)

    def _sample(
        self, original: Call, pipeline: Any, output: Any, batch: Any, **options: Any
    ) -> Any:
        """SGLang's pipeline applies grammars and processors, and then calls `_draw`."""
        # The forward pass is queued by now, so on a GPU this work is hidden behind it.
        for request, error in self._slots.open_waiting().items():
            is_bad = isinstance(error, InvalidArgumentError)
            status = HTTPStatus.BAD_REQUEST if is_bad else HTTPStatus.SERVICE_UNAVAILABLE
            request.request_discard(self._ending(str(error), status))
        self._rows = batch.req_pool_indices
        # Tokens that a model's own graph has picked would pass Tombola by.
        tokens = original(pipeline, output, batch, **options | {"graph_token_ids": None})
        output.auxiliary_device_output = self._auxiliary.append_auxiliary_output(
            output.auxiliary_device_output, _Statuses(self._statuses)
        )
        return tokens

    def _draw(
        self, output: Any, info: Any, logprobs: bool, top: Any, named: Any, _positions: Any
    ) -> Any:
        logits, mask_rows = output.next_token_logits, info.sampling_mask_batch_indices
        # The members of a beam search follow the requests in the batch, and have no logits here.
        drawn = self._slots.draw(logits, self._rows[: len(logits)], mask_rows is not None)
        self._statuses = drawn.statuses
        if self._module.SYNC_TOKEN_IDS_ACROSS_TP:
            self._stock._sync_token_ids_across_tp(drawn.tokens, info)
        if logprobs:
            unscaled = info.facts.all_greedy or self._module.SGLANG_RETURN_ORIGINAL_LOGPROB
            rows = (logits if unscaled else logits / info.temperatures).log_softmax(-1)
            processor = self._stock.output_logprob_processor
            processor.compute_logprobs(rows, top, named, drawn.tokens).write_output_to(output)
        if mask_rows is not None:
            output.sampling_mask_output = self._sampling_masks(logits, info, drawn)
        return drawn.tokens

    def _sampling_masks(self, logits: Any, info: Any, drawn: "Drawn") -> Any:
        rows = info.sampling_mask_batch_indices
        assert drawn.kept is not None
        assert drawn.logprobs is not None
        weights = self._slots.kept_weights(logits[rows] / info.temperatures[rows], drawn.kept[rows])
        masks = self._stock._build_sampling_mask_output(
            drawn.tokens,
            self._module._SamplingMaskCapture(weights, None, None, rows),
            info.sampling_support_logprobs_capture_indices,
        )
        # The weights know nothing of the extras.
        masks.selected_logprobs = drawn.logprobs[rows]
        return masks

    def _end_failed_rows(self, original: Call, processor: Any, batch: Any, result: Any) -> Any:
        # SGLang begins with the same wait.
        if result.copy_done is not None:
            result.copy_done.synchronize()
        if (carried := result.auxiliary_host_output) is not None:
            outputs = getattr(carried, "outputs", (carried,))
            if isinstance(outputs[-1], _Statuses):
                # Left in place, it would make SGLang build an object for every row.
                others = self._auxiliary.CompositeHostAuxiliaryOutput(outputs[:-1])
                result.auxiliary_host_output = others if others.outputs else None
                statuses = outputs[-1].values.numpy()
                for row in statuses.nonzero()[0]:
                    if processor.still_in_batch(batch.reqs[row]):
                        self._fail(batch, batch.reqs[row], statuses[row])
        return original(processor, batch, result)

    def _fail(self, batch: Any, request: Any, status: int) -> None:
        has_no_sequence = request is batch.chunked_req or request.beam_group is not None
        if has_no_sequence or request.finished() or request.discard_output_reason is not None:
            return
        ending = self._ending(str(failure_of(status)), HTTPStatus.INTERNAL_SERVER_ERROR)
        request.finish_outside_step(ending)
        # The client does not get the row's stand-in token.
        request.request_discard(ending)
        request.finished_len = len(request.output_ids)

    def _ending(self, message: str, status: HTTPStatus) -> Any:
        kind = "BadRequestError" if status == HTTPStatus.BAD_REQUEST else "InternalServerError"
        return self._abort(message, status, kind)

"""vLLM's `LLM` on a tiny model: the same requests with its own sampler, and then with Tombola."""

import contextlib
import math
import sys
from unittest import mock

import PIL.Image
import pytest
import tiny_model
import torch
from vllm import LLM, ModelRegistry, SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import RepetitionDetectionParams, StructuredOutputsParams

import tombola
from tombola.vllm import _internals

if torch.cuda.is_available():
    from gpu_engine import OPTIONS
else:
    from cpu_engine import OPTIONS

needs_two_devices = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="only one GPU")

PROMPT = "abcabcabcab"
LONG_PROMPT = "The quick brown fox jumps over the lazy dog. "
END, THINK, UNTHINK = 256, 257, 258
A, B, C = 64, 65, 66
NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1}
MARKERS = {"reasoning_start_str": "<think>", "reasoning_end_str": "</think>"}
EXTRAS = {"dry_multiplier": 0.8, "xtc_probability": 0.3, "top_n_sigma": 3}


@contextlib.contextmanager
def engine(model, **options):
    """Prompts are read in chunks of 16 tokens."""
    sizes = {"max_model_len": 96, "max_num_seqs": 8, "max_num_batched_tokens": 16}
    llm = LLM(model, **OPTIONS | sizes | {"disable_log_stats": False} | options)
    try:
        yield llm
    finally:
        llm.llm_engine.engine_core.shutdown()


def runner_of(llm):
    return llm.collective_rpc(lambda worker: worker.model_runner)[0]


def run(llm, requests):
    prompts = [request.get("prompt", PROMPT) for request in requests]
    params = [
        SamplingParams(**{"max_tokens": 8} | {k: v for k, v in each.items() if k != "prompt"})
        for each in requests
    ]
    return llm.generate(prompts, params, use_tqdm=False)


def tokens_of(results):
    return [list(output.token_ids) for result in results for output in result.outputs]


def metric(llm, name):
    return sum(each.value for each in llm.get_metrics() if each.name == name)


def stock_and_ours(model, requests, **options):
    replace_sampler = _internals.replace_sampler
    with (
        mock.patch.object(_internals, "replace_sampler"),
        engine(model, enable_prefix_caching=False, **options) as llm,
    ):
        stock = run(llm, requests)
        replace_sampler(runner_of(llm))
        return stock, run(llm, requests)


def finite(logprobs):
    return [
        {token: each.logprob for token, each in position.items() if each.logprob > -math.inf}
        for position in logprobs or []
        if position
    ]


def assert_same(requests, stock_results, our_results):
    for request, theirs, ours in zip(requests, stock_results, our_results, strict=True):
        (wanted,), (found,) = theirs.outputs, ours.outputs
        for field in ["token_ids", "text", "finish_reason", "stop_reason"]:
            assert getattr(found, field) == getattr(wanted, field), (field, request)
        pairs = [(found.logprobs, wanted.logprobs), (ours.prompt_logprobs, theirs.prompt_logprobs)]
        for mine, stock in pairs:
            assert finite(mine) == [pytest.approx(p, abs=2e-4) for p in finite(stock)], request
        for token, mine, stock in zip(
            found.token_ids, found.logprobs or [], wanted.logprobs or [], strict=False
        ):
            assert (len(mine), mine[token].rank) == (len(stock), stock[token].rank), request


def greedy(*requests):
    return [{"temperature": 0} | request for request in requests]


LOGPROBS = greedy(
    {"logprobs": 0},
    {"logprobs": 3, "prompt_logprobs": 2, "repetition_penalty": 1.5, "prompt": LONG_PROMPT},
    {"logprob_token_ids": [C, 5, A], "frequency_penalty": 1},
    {"logprobs": 5, "allowed_token_ids": [0, 1, A]},
    {"logprobs": 2, "logit_bias": {A: 30, B: 29}, "presence_penalty": 2},
    {},
)
SETTINGS = greedy(
    {"presence_penalty": -2, "repetition_penalty": 0.5},
    {"logit_bias": {A: 100, B: 80}, "bad_words": ["aa", "bab"]},
    {"logit_bias": {END: 100}, "min_tokens": 3},
    {"logit_bias": {END: 100}, "min_tokens": 2, "ignore_eos": True},
    {"logit_bias": {A: 100, B: 80}, "min_tokens": 4, "stop_token_ids": [A]},
    {"logit_bias": {A: 100}, "stop": ["aaa"]},
    {"logit_bias": {A: 100}, "repetition_detection": RepetitionDetectionParams(2, 1, 3)},
    {"structured_outputs": StructuredOutputsParams(regex="[0-9]{3}x"), "min_tokens": 6},
    {"prompt": "a<think>bc", "thinking_token_budget": 5, "logprobs": 1},
    {"prompt": "a<think>b</think>c", "thinking_token_budget": 2},
    {"temperature": 0.7, "top_k": 1},
    {"temperature": 1.3, "min_p": 1},
    {"temperature": 1, "top_p": 1e-6},
)


@pytest.mark.parametrize("drafts", [None, NGRAM], ids=["plain", "drafts"])
def test_every_setting_keeps_its_meaning(tiny, drafts):
    requests = SETTINGS + LOGPROBS
    stock, ours = stock_and_ours(
        tiny, requests, reasoning_config=MARKERS, speculative_config=drafts
    )
    assert_same(requests, stock, ours)
    assert tokens_of(ours)[8].index(UNTHINK) == 3


@pytest.mark.parametrize(
    ("mode", "most", "drafts"),
    [
        ("processed_logprobs", 20, NGRAM),
        ("processed_logprobs", -1, None),
        ("raw_logprobs", -1, NGRAM),
        ("raw_logits", 20, None),
        ("processed_logits", 20, NGRAM),
    ],
)
def test_logprobs_in_every_mode(tiny, mode, most, drafts):
    requests = [*LOGPROBS, {"temperature": 0.6, "top_k": 2, "logit_bias": {A: 60}, "logprobs": 4}]
    if most < 0:
        requests += greedy({"logprobs": -1, "max_tokens": 2}, {"logprobs": 200, "max_tokens": 3})
    options = {"logprobs_mode": mode, "max_logprobs": most, "speculative_config": drafts}
    assert_same(requests, *stock_and_ours(tiny, requests, **options))


def test_a_budget_forces_a_phrase_before_the_end_marker(tiny):
    requests = greedy(
        {"prompt": "a<think>bc", "thinking_token_budget": 4, "logprobs": 2},
        {"prompt": "a<think>b</think>c", "thinking_token_budget": 2},
    )
    reasoning = MARKERS | {"reasoning_parser": "deepseek_r1", "reasoning_end_str": "ab</think>"}
    stock, ours = stock_and_ours(tiny, requests, reasoning_config=reasoning)
    assert_same(requests, stock, ours)
    assert tokens_of(ours)[0][2:5] == [A, B, UNTHINK]
    assert UNTHINK not in tokens_of(ours)[1]


def test_a_ban_may_not_undo_such_a_budget(tiny):
    reasoning = MARKERS | {"reasoning_parser": "deepseek_r1", "reasoning_end_str": "ab</think>"}
    budget = {"prompt": "<think>", "thinking_token_budget": 1, "max_tokens": 4}
    bans = {
        "bad_words": {"bad_words": ["cb"]},
        "allowed_token_ids": {"allowed_token_ids": [A, B]},
        "logit_bias": {"extra_args": {"custom_token_bans": [UNTHINK]}},
        "no_repeat_ngram_size": {"extra_args": {"no_repeat_ngram_size": 2}},
    }
    with engine(tiny, reasoning_config=reasoning) as llm:
        for key, ban in bans.items():
            with pytest.raises(VLLMValidationError, match=f"{key}: could ban"):
                run(llm, [budget | ban])
        harmless = {"bad_words": ["c"], "logit_bias": {A: -100}, "temperature": 0}
        assert tokens_of(run(llm, [budget | harmless]))[0][1:] == [A, B, UNTHINK]


def test_each_turn_of_streaming_input_has_its_own_random_bits(tiny):
    """A turn is added as the scheduler adds it: under the same id, with a longer prompt."""
    with engine(tiny) as llm:
        slots, device = runner_of(llm).sampler.slots, runner_of(llm).device

        def first_token(prompt_size):
            slots.close("session")
            slots.add("session", 0, SamplingParams(), 1, [A] * prompt_size, [])
            slots.flush()
            token = torch.empty(1, dtype=torch.int64, device=device)
            slots.step(torch.zeros(1, 288, device=device), [0], token)
            return int(token)

        turns = [first_token(size) for size in (1, 2, 3)]
        assert len(set(turns)) == 3
        assert first_token(3) == turns[2]
        slots.forget(["session"])
        assert first_token(3) == turns[0]


def test_an_image_prompt(tmp_path, monkeypatch):
    # vLLM's LLaVA imports this for another model, and it needs torchvision.
    unused = "transformers.models.pixtral.image_processing_pixtral"
    monkeypatch.setitem(sys.modules, unused, mock.Mock())
    from vllm.model_executor.models.llava import LlavaForConditionalGeneration as Llava

    ModelRegistry.register_model(Llava.__name__, Llava)
    image = {"image": PIL.Image.new("RGB", (16, 16), "red")}
    prompt = {"prompt": "a<image>b", "multi_modal_data": image}
    requests = greedy({"prompt": prompt, "repetition_penalty": 1.5, "logprobs": 2})
    assert_same(requests, *stock_and_ours(tiny_model.save_with_vision(tmp_path), requests))


@pytest.mark.parametrize("drafts", [None, NGRAM], ids=["plain", "drafts"])
def test_a_sampling_mask_is_the_kept_set(tiny, drafts):
    request = {"seed": 1, "top_k": 9, "top_p": 0.9, "logprobs": 9, "ignore_eos": True}
    requests = [request | {"prompt": LONG_PROMPT}, request | {"allowed_token_ids": [A, B, C]}]
    options = {"logprobs_mode": "processed_logprobs", "speculative_config": drafts}
    with engine(tiny, return_sampling_mask=True, **options) as llm:
        for result in run(llm, requests):
            (output,) = result.outputs
            assert output.sampling_mask.token_ids == [sorted(p) for p in finite(output.logprobs)]


def test_extras_are_refused_where_vllm_would_report_without_them(tiny):
    with engine(tiny, logprobs_mode="processed_logits") as llm:
        assert len(tokens_of(run(llm, [{"extra_args": EXTRAS, "ignore_eos": True}]))[0]) == 8
        with pytest.raises(VLLMValidationError, match=r"vllm_xargs\.typical_p: cannot be combined"):
            run(llm, [{"extra_args": {"typical_p": 0.5}, "logprobs": 1}])


SEEDED = [
    {"seed": seed, "max_tokens": 30, "ignore_eos": True, "extra_args": EXTRAS} | more
    for seed, more in enumerate(
        [
            {"allowed_token_ids": [A, B, C], "frequency_penalty": 0.1},
            {"prompt": LONG_PROMPT, "top_p": 0.9, "repetition_penalty": 1.3},
            {"prompt": "x", "n": 2, "temperature": 1.5},
        ]
    )
]


@pytest.fixture(scope="module")
def seeded_tokens(tiny):
    """Each request alone, with its prompt in one piece and no step queued ahead."""
    with engine(tiny, max_num_batched_tokens=96, async_scheduling=False) as llm:
        tokens = [each for request in SEEDED for each in tokens_of(run(llm, [request]))]
    assert len({tuple(each) for each in tokens}) == 4
    return tokens


@pytest.mark.parametrize("drafts", [None, NGRAM], ids=["plain", "drafts"])
def test_a_seed_keeps_its_tokens_in_a_batch_with_preemption(tiny, seeded_tokens, drafts):
    options = {"num_gpu_blocks_override": 6, "speculative_config": drafts}
    with engine(tiny, async_scheduling=True, **options) as llm:
        before = metric(llm, "vllm:num_preemptions")
        assert tokens_of(run(llm, SEEDED)) == seeded_tokens
        assert metric(llm, "vllm:num_preemptions") > before
        if drafts:
            assert metric(llm, "vllm:spec_decode_num_accepted_tokens") > 0


def test_a_seed_keeps_its_tokens_with_a_draft_model(tiny, seeded_tokens):
    drafts = {"method": "draft_model", "model": tiny, "num_speculative_tokens": 2}
    with engine(tiny, speculative_config=drafts) as llm:
        assert tokens_of(run(llm, SEEDED[1:2])) == seeded_tokens[1:2]
        assert metric(llm, "vllm:spec_decode_num_accepted_tokens") > 0


@needs_two_devices
def test_two_ranks_agree(tiny, seeded_tokens):
    """If the ranks drew different tokens, the logits would not be those of the reported ones."""
    with engine(tiny, tensor_parallel_size=2, distributed_executor_backend="mp") as llm:
        assert tokens_of(run(llm, SEEDED[:1])) == seeded_tokens[:1]
        (unseeded,) = run(llm, [{"temperature": 2, "logprobs": 0, "ignore_eos": True}])
        (output,) = unseeded.outputs
        whole = {"prompt_token_ids": unseeded.prompt_token_ids + list(output.token_ids)}
        (scored,) = run(llm, [{"prompt": whole, "prompt_logprobs": 0, "max_tokens": 1}])
    wanted = finite(scored.prompt_logprobs[-8:])
    assert finite(output.logprobs) == [pytest.approx(each, abs=1e-3) for each in wanted]


@needs_two_devices
def test_a_pipeline_of_two_stages(tmp_path):
    model = tiny_model.save(tmp_path, layers=2)
    with engine(model) as llm:
        wanted = tokens_of(run(llm, SEEDED[:1]))
    with engine(model, pipeline_parallel_size=2, distributed_executor_backend="mp") as llm:
        good, failed = run(llm, [SEEDED[0], {"allowed_token_ids": [A], "bad_words": ["aa"]}])
    assert tokens_of([good]) == wanted
    assert failed.outputs[0].finish_reason == "error"


@pytest.mark.parametrize("drafts", [None, NGRAM], ids=["plain", "drafts"])
def test_a_failed_row_ends_only_its_request(tiny, seeded_tokens, drafts):
    no_candidate = {"allowed_token_ids": [A], "bad_words": ["aaa"]}
    with engine(tiny, async_scheduling=True, speculative_config=drafts) as llm:
        at_once = {"allowed_token_ids": [A], "bad_words": ["a"], "prompt_logprobs": 1}
        failed, good, first = run(llm, [no_candidate, SEEDED[0], at_once])
        assert (first.outputs[0].finish_reason, first.outputs[0].text) == ("error", "")
        assert (failed.outputs[0].finish_reason, failed.outputs[0].text) == ("error", "aa")
        assert tokens_of([good]) == seeded_tokens[:1]

        model = runner_of(llm).model
        compute = model.compute_logits
        with mock.patch.object(model, "compute_logits", lambda state: compute(state) * torch.nan):
            assert run(llm, [{}])[0].outputs[0].finish_reason == "error"
        assert tokens_of(run(llm, SEEDED[:1])) == seeded_tokens[:1]


@pytest.mark.parametrize("drafts", [None, NGRAM], ids=["plain", "drafts"])
def test_the_warm_up_of_a_gpu_leaves_no_trace(tiny, seeded_tokens, drafts):
    from vllm.v1.worker.gpu.warmup import warmup_kernels

    @torch.inference_mode()
    def warm_up(worker):
        worker.model_runner.profile_run()
        warmup_kernels(worker.model_runner, worker.execute_model, worker.sample_tokens)

    with engine(tiny, speculative_config=drafts) as llm:
        llm.collective_rpc(warm_up)
        assert tokens_of(run(llm, SEEDED[:1])) == seeded_tokens[:1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("drafts", [None, NGRAM], ids=["plain", "drafts"])
def test_a_steady_step_does_not_wait_for_the_gpu(tiny, drafts):
    sample, still_busy = _internals.VllmSampler.__call__, []

    def sample_behind_long_work(*arguments):
        torch.cuda._sleep(200_000_000)
        work = torch.cuda.current_stream().record_event()
        step = sample(*arguments)
        still_busy.append(not work.query())
        return step

    requests = [SEEDED[0] | {"max_tokens": 8, "logprobs": 2}, {"ignore_eos": True}]
    with engine(tiny, async_scheduling=True, speculative_config=drafts) as llm:
        run(llm, requests)  # The first launch of a kernel loads it, which waits.
        with mock.patch.object(_internals.VllmSampler, "__call__", sample_behind_long_work):
            run(llm, requests)
    assert len(still_busy) > 2
    assert all(still_busy)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"enable_trace_replay": True}, "enable-trace-replay"),
        ({"use_fp64_gumbel": True}, "use-fp64-gumbel"),
        ({"watermark_config": {"key": 1}}, "a watermark"),
        ({"speculative_config": NGRAM | {"rejection_sample_method": "block"}}, "rejection_sample"),
    ],
)
def test_what_is_not_served_is_refused_at_the_start(tiny, options, named):
    with pytest.raises(tombola.Error, match=named), engine(tiny, **options):
        pass


def test_a_worker_without_the_plug_in_is_refused(tiny):
    def unhook(runner):
        del runner.tombola_hooked

    with (
        mock.patch.object(_internals, "replace_sampler", unhook),
        pytest.raises(tombola.Error, match="must be set for every worker"),
        engine(tiny),
    ):
        pass

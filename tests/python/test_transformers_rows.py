"""How `Sampling` combines a row's parameters with the call of `generate`, on a tiny model."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import tombola  # noqa: E402
from tombola.transformers import Sampling  # noqa: E402

V = 300
PROMPT = [5, 6, 7]
SCORES = {"output_scores": True, "renormalize_logits": True, "return_dict_in_generate": True}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    special = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
    config = transformers.LlamaConfig(
        vocab_size=V, num_hidden_layers=1, initializer_range=0.5, **shape, **special
    )
    return transformers.LlamaForCausalLM(config).eval()


def generate(model, method, prompts=(PROMPT,), **settings):
    ids = torch.tensor(prompts)
    settings = {"max_new_tokens": 8, "attention_mask": (ids != 0).long()} | settings
    output = model.generate(ids, custom_generate=method, **settings)
    return output.tolist() if torch.is_tensor(output) else output


@pytest.mark.parametrize(
    "row",
    [
        {"top_p": 0.99},
        {"top_k": 50},
        {"typ_p": 0.99},
        {"temp": 1},
        {"do_sample": True},
        {"mirostat": 2},
    ],
)
def test_a_row_that_asks_for_sampling_needs_no_do_sample(model, row):
    sampling = Sampling(row | {"seed": 1})
    sampled = generate(model, sampling)
    assert sampled == generate(model, sampling, do_sample=True, top_k=0)
    assert sampled != generate(model, None)


def test_a_seed_alone_leaves_a_row_greedy_with_a_warning(model):
    with pytest.warns(UserWarning, match="seed has no effect"):
        assert generate(model, Sampling({"seed": 1})) == generate(model, None)


def test_a_seed_counts_under_any_name(model):
    for row in ({"sampler_seed": 7}, {"options": {"seed": 7}}):
        sampling = Sampling(row)
        generate(model, sampling, do_sample=True)
        assert sampling.seeds == [7]


def test_a_repeated_prompt_and_seed(model):
    def rollouts(distinct, prompts=(PROMPT,) * 4, **settings):
        sampling = Sampling({"seed": 1}, distinct=distinct)
        return generate(model, sampling, prompts, do_sample=True, **settings)

    with pytest.warns(UserWarning, match="distinct=True"):
        same = rollouts(None)
    assert same == rollouts(False) == rollouts(None, [PROMPT]) * 4
    different = rollouts(True)
    assert len(set(map(tuple, different))) == 4
    assert different == rollouts(None, [PROMPT], num_return_sequences=4)
    assert different == rollouts(True, [PROMPT] * 2, num_return_sequences=2)
    assert len(set(map(tuple, generate(model, Sampling(), [PROMPT] * 4, do_sample=True)))) == 4


@pytest.mark.parametrize(
    ("key", "alias", "value"),
    [
        ("temperature", "temp", 1),
        ("temperature", "temp", 3),
        ("repetition_penalty", "repeat_penalty", 5),
        ("repetition_penalty", "rep_pen", 5),
        ("typical_p", "typical", 0.99),
    ],
)
def test_an_alias_overrides_the_config(model, key, alias, value):
    def tokens(row, configured):
        return generate(model, Sampling(row | {"seed": 1}), do_sample=True, **{key: configured})

    assert tokens({alias: value}, 0.1) == tokens({}, float(value)) != tokens({}, 0.1)


def test_a_row_overrides_the_penalty_of_a_padded_batch(model):
    prompts = [[0, 0, 5], PROMPT]
    overridden = generate(model, Sampling({"repeat_penalty": 1}), prompts, repetition_penalty=0.1)
    assert overridden == generate(model, None, prompts)
    assert overridden != generate(model, Sampling(), prompts, repetition_penalty=0.1)


def test_a_prompt_may_hold_a_token_that_has_no_logit(model):
    """As the image token of Llama 3.2 Vision has none."""
    model = copy.deepcopy(model)
    model.set_input_embeddings(torch.nn.Embedding(V + 8, 16))
    prompts = [[5, V + 1, 7]]
    assert generate(model, Sampling(), prompts) == generate(model, None, prompts)
    output = generate(model, Sampling(), prompts, repetition_penalty=0.01)[0]
    assert set(output[-3:]) <= set(output[:-3]) - {V + 1}


class Streamer:
    def __init__(self):
        self.calls = []

    def put(self, tokens):
        self.calls += tokens.reshape(-1).tolist()

    def end(self):
        self.calls.append("end")


def test_a_wrapper_keeps_the_streamer_and_the_refusals(model):
    def wrapper(model, input_ids, **model_kwargs):
        return (lambda: Sampling()(model, input_ids, **model_kwargs))()

    streamer = Streamer()
    output = generate(model, wrapper, streamer=streamer)
    assert streamer.calls == [*output[0], "end"]

    streamer = Streamer()
    with pytest.raises(ValueError, match="synced_gpus"):
        generate(model, wrapper, streamer=streamer, synced_gpus=True)
    assert streamer.calls == [*PROMPT, "end"]


def test_on_another_thread_it_is_given_the_streamer_or_warns(model):
    def aside(streamer):
        def wrapper(model, input_ids, **model_kwargs):
            with ThreadPoolExecutor() as pool:
                call = torch.no_grad()(Sampling().__call__)
                return pool.submit(
                    call, model, input_ids, streamer=streamer, **model_kwargs
                ).result()

        return wrapper

    streamer = Streamer()
    assert [*generate(model, aside(streamer), streamer=streamer)[0], "end"] == streamer.calls
    with pytest.warns(UserWarning, match="streamer"):
        generate(model, aside(None))


@pytest.mark.parametrize("cut", [{"top_k": 0}, {"top_k": 200}, {"top_k": 0, "top_p": 0.999}])
def test_scores_are_finite_wherever_transformers_own_are(model, cut):
    settings = {"do_sample": True, "temperature": 0.1, "repetition_penalty": 1.5, **cut, **SCORES}
    settings |= {"max_new_tokens": 1, "bad_words_ids": [[9]]}
    ours = generate(model, Sampling(), **settings)
    theirs = generate(model, None, **settings)
    assert list(ours) == list(theirs)
    torch.testing.assert_close(ours.scores, theirs.scores, atol=1e-4, rtol=1e-5)
    if "top_p" not in cut:
        assert ((-torch.inf < ours.scores[0]) & (ours.scores[0] < -30)).sum() > 100


def test_scores_follow_a_rows_own_parameters(model):
    rows = [{"temp": 0.1, "logit_bias": {"3": 2}, "max_tokens": 1}, {"temperature": 0}]
    settings = {"do_sample": True, "top_k": 0, "max_new_tokens": 2, "output_logits": True}
    output = generate(model, Sampling(rows), [PROMPT] * 2, **settings, **SCORES)
    biased = output.logits[0][0] + 2 * (torch.arange(V) == 3)
    torch.testing.assert_close(output.scores[0][0], (biased / 0.1).log_softmax(0))
    assert output.scores[1][0].count_nonzero() == 0
    assert output.scores[1][1].exp().nonzero().item() == output.sequences[1, -1]


@pytest.mark.parametrize(
    "settings", [{"cache_implementation": "static"}, {"use_cache": False}, {"eos_token_id": None}]
)
def test_the_model_runs_as_in_transformers_own_loop(model, settings):
    prompts = [[0, 5, 6], PROMPT]
    end = generate(model, None, prompts)[0][4]
    settings = {"eos_token_id": end, "pad_token_id": None} | settings
    assert generate(model, Sampling(), prompts, **settings) == generate(
        model, None, prompts, **settings
    )


def test_each_row_reports_what_a_trainer_reproduces(model):
    rollout = {"top_p": 0.8, "repetition_penalty": 1.3, "seed": 1, "draw": "gumbel"}
    rollout |= {"logprobs": 0, "logprobs_mode": "processed", "profile": "hf"}
    rollout |= {"return_entropy": True, "return_sampling_mask": True, "logprob_token_ids": [9]}
    rows = [rollout, {}, rollout | {"max_tokens": 3}]
    prompts = [PROMPT, PROMPT, [0, 8, 9]]
    sampling = Sampling(rows)
    result = generate(model, sampling, prompts, output_logits=True, return_dict_in_generate=True)
    assert sampling.outputs[1].logprobs == sampling.outputs[1].sampling_mask == []

    for row, prompt, length in [(0, PROMPT, 8), (2, [8, 9], 3)]:
        found = sampling.outputs[row]
        logits = torch.stack(result.logits[:length])[:, row]
        tokens = result.sequences[row, 3 : 3 + length]
        scored = tombola.Sampler(V).score_request(logits, tokens, rows[row], prompt).check()
        assert found.logprobs == [event.logprobs for event in scored]
        assert found.entropy == scored.entropy.tolist()
        for step in range(length):
            assert found.sampling_mask[step].tolist() == scored.sampling_mask(step).tolist()
            assert found.token_logprobs[step].tolist() == scored.token_logprobs(step).tolist()
    assert [each.finish for each in sampling.outputs] == [None, None, "length"]

"""Tombola inside SGLang's server."""

import json

import openai
import pytest
from common_checks import (
    SEEDED,
    SEEDED_EXTRAS,
    STORY,
    CommonChecks,
    reference_events,
    reference_model,
)
from engine_server import MODEL
from sglang_server import scaling_by

LONG_PROMPT = "The cat sat on the mat. The dog sat on the log. " * 3 + "The cat sat on the"


def expected_tokens(prompt, params):
    return [event.token for event in reference_events(prompt, {"dialect": "sglang"} | params)]


def native(params, extras=None):
    """The request by the names of `/generate`."""
    names = {"seed": "sampling_seed", "max_tokens": "max_new_tokens"}
    return {names.get(key, key): value for key, value in params.items()} | {"custom_params": extras}


def check_seeds_in_a_batch(server):
    """The prompt has three chunks, and a draw from an unfinished one would shift every token."""
    requests = [SEEDED | {"seed": seed} for seed in (7, 8)]
    replies = server.generate([LONG_PROMPT] * 2, [native(each, SEEDED_EXTRAS) for each in requests])
    assert replies[0]["meta_info"]["prompt_tokens"] > 32
    assert sum(reply["meta_info"]["num_retractions"] for reply in replies) > 0
    for request, reply in zip(requests, replies, strict=True):
        assert reply["output_ids"] == expected_tokens(
            LONG_PROMPT, request | {"custom_params": SEEDED_EXTRAS}
        )


def check_a_late_failure(server, **fields):
    """Two tokens are allowed, and each only once, so the third row has no candidate."""
    extras = {"allowed_token_ids": [10_000, 20_000], "no_repeat_ngram_size": 1}
    greedy = {"temperature": 0, "max_tokens": 5}
    params = [native(greedy, extras), native(greedy)]
    lines = server.post([STORY] * 2, params, stream=True, **fields).text.splitlines()
    chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    failed, good = ([chunk for chunk in chunks if chunk["index"] == i][-1] for i in (0, 1))
    ending = failed["meta_info"]["finish_reason"]
    assert (ending["type"], ending["status_code"]) == ("abort", 500)
    assert "every token was banned" in ending["message"]
    assert sorted(failed["output_ids"]) == extras["allowed_token_ids"]
    assert good["output_ids"] == expected_tokens(STORY, greedy)


class TestCommon(CommonChecks):
    pass


def test_it_overlaps_its_steps_with_tombola(server):
    info = server.info()
    assert info["sampling_backend"] == "tombola"
    assert info["disable_overlap_schedule"] is False
    assert "Tombola draws the tokens, for up to 512 running requests" in server.log()


def test_a_seed_survives_chunks_and_retraction(server):
    check_seeds_in_a_batch(server)


def test_logprobs_leave_a_seeds_tokens_alone(server):
    """Tombola applies the first request's penalties and bias, and SGLang the second's."""
    request = SEEDED | {"max_tokens": 8, "frequency_penalty": -1.5, "logit_bias": {28: 2}}
    tokens = server.tokens(STORY, [native(request)] * 2, return_logprob=[False, True])
    assert tokens == [expected_tokens(STORY, request)] * 2


def test_the_penalties_are_tombolas(server):
    """SGLang's own penalty would not count the prompt, as one with a window does."""
    request = {"temperature": 0, "max_tokens": 4, "presence_penalty": 2}
    extras = {"repeat_last_n": 16}
    plain, windowed = server.tokens(LONG_PROMPT, [native(request), native(request, extras)])
    assert windowed == expected_tokens(LONG_PROMPT, request | {"custom_params": extras}) != plain


def test_samples_differ_and_only_a_seed_repeats_them(server):
    def samples(**seed):
        choices = server.complete(STORY, n=2, temperature=2, max_tokens=3, **seed)
        return [choice.text for choice in choices]

    seeded = samples(seed=-1)
    assert samples(seed=-1) == seeded
    assert len({*seeded, *samples()}) == 4


def test_a_chat_takes_a_schema_and_extras(server):
    schema = {"type": "string", "enum": ["yes", "no"]}
    tokenizer = reference_model()[0]
    spell_yes = [tokenizer.convert_tokens_to_ids(text) for text in ("y", "ye", "yes")]
    reply = server.client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "system", "content": "Say yes."}],
        response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
        extra_body={"custom_params": {"custom_token_bans": spell_yes, "top_n_sigma": 1}},
    )
    assert json.loads(reply.choices[0].message.content) == "no"


@pytest.mark.parametrize("fields", [{}, {"return_logprob": True}])
def test_a_failed_row_ends_only_its_stream(server, fields):
    check_a_late_failure(server, **fields)


def test_a_failed_row_is_an_error_to_the_openai_client(server):
    with pytest.raises(openai.InternalServerError, match="NaN"):
        server.text(STORY, custom_logit_processor=scaling_by(float("nan")), logprobs=2)
    extras = {"allowed_token_ids": [10_000]}
    with pytest.raises(openai.InternalServerError, match="every token was banned"):
        server.text(STORY, extras, regex="[0-9]+")
    extras["no_repeat_ngram_size"] = 1
    stream = server.client.completions.create(
        model=MODEL, prompt=STORY, stream=True, extra_body={"custom_params": extras}
    )
    with pytest.raises(openai.APIError, match="every token was banned"):
        list(stream)


@pytest.mark.parametrize(
    ("params", "fields", "named"),
    [
        ({"beam_width": 2, "custom_params": {"top_a": 0.1}}, {}, "top_a"),
        ({"custom_params": {"temperature": 0.5}}, {}, "custom_params.temperature"),
        ({"custom_params": {"profile": "hf"}}, {}, "profile"),
        (
            {"presence_penalty": 1, "repetition_penalty": 1.1, "custom_params": {"samplers": []}},
            {},
            "samplers",
        ),
        ({"repetition_penalty": 1e-60}, {}, "repetition_penalty"),
        (
            {"presence_penalty": 1, "custom_params": {"repeat_last_n": 8}},
            {"return_logprob": True},
            "repeat_last_n",
        ),
        (
            {"top_k": 5, "custom_params": {"dry_multiplier": 1}},
            {"return_sampling_mask": True, "sampling_logprobs_mode": "support"},
            "dry_multiplier",
        ),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(server, params, fields, named):
    response = server.post(STORY, params, **fields)
    assert response.status_code == 400
    assert named in response.text


def test_sglangs_own_custom_params_pass(server):
    extras = {"thinking_budget": 5, "token_ids": [1], "ngram_size": 3, "window_size": 9}
    assert server.text(STORY, extras, temperature=0, max_tokens=1) == ","

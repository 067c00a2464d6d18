"""Entropy, kept sets, named logprobs, stop reasons and scoring under a request."""

import math

import numpy as np
import pytest

import tombola

ROW = np.array([[2, 1, 0, -1]], np.float32)
TOP_TWO = {"top_k": 2, "seed": 1, "logprobs": 0, "logprobs_mode": "processed"}
TOP_TWO |= {"return_entropy": True, "return_sampling_mask": True, "logprob_token_ids": [3, 1]}


def test_events_hold_the_outputs_and_keep_their_length():
    sampler = tombola.Sampler(4)
    sequences = [sampler.open(params).sequence for params in (TOP_TWO, {})]
    events = sampler.sample(ROW, sequences, index=[0, 0]).check()
    assert (len(events[0]), len(sampler.open({}))) == (11, 3)
    assert events.entropy[0] == pytest.approx(0.5822, abs=1e-4)
    assert events.logprobs[0] == events[0].logprobs.logprob
    assert events.sampling_mask(0).tolist() == [0, 1]
    assert events.token_logprobs(0).tolist() == [-math.inf, pytest.approx(-1.31326, abs=1e-5)]
    assert np.isnan([events.entropy[1], events.logprobs[1]]).all()
    assert events.sampling_mask(-1).size == events.token_logprobs(-1).size == 0


def test_arrays_get_each_position_of_a_draft_and_scoring_agrees():
    sampler = tombola.Sampler(4)
    params = TOP_TWO | {"presence_penalty": 2.5, "logit_bias": {0: 0.25}}
    rows = ROW.repeat(3, 0)
    sequence = sampler.open(params).sequence
    tokens = [sampler.sample(ROW, [sequence]).tokens[0] for _ in rows]

    logprob, entropy = np.zeros((2, 3), np.float32)
    kept = np.zeros((3, 1), np.int32)
    sequences = sampler.open(params).sequences
    arrays = {"processed_logprob": logprob, "entropy": entropy, "sampling_mask": kept}
    assert sampler.sample(rows, sequences, drafts=[tokens[:2]], **arrays).tokens.tolist() == tokens

    scored = sampler.score_request(rows, tokens, params).check()
    assert scored.logprobs.tolist() == logprob.tolist()
    assert scored.entropy.tolist() == entropy.tolist()
    assert [(1 << scored.sampling_mask(i)).sum() for i in range(3)] == kept[:, 0].tolist()
    assert kept[0, 0] != kept[1, 0]


def test_forced_tokens_and_bad_arrays():
    sampler = tombola.Sampler(4)
    sequences = sampler.open({"top_k": 1, "n": 2}).sequences
    logprob = np.zeros(2, np.float32)
    step = {"index": [0, 0], "forced_tokens": [3, -1], "processed_logprob": logprob}
    assert sampler.sample(ROW, sequences, **step).tokens.tolist() == [3, 0]
    assert logprob.tolist() == [-math.inf, 0]
    bad = {"entropy": np.zeros(3, np.float32), "sampling_mask": logprob, "forced_tokens": [1]}
    for name, value in bad.items():
        with pytest.raises(tombola.InvalidArgumentError, match=name):
            sampler.sample(ROW, sequences, index=[0, 0], **{name: value})


@pytest.mark.parametrize(
    ("params", "finish", "reason"),
    [
        ({"stop_token_ids": [0]}, "stop", 0),
        ({"stop_sequences": [[0, 0]]}, "stop", [0, 0]),
        ({"stop": "aa"}, "stop", "aa"),
        ({"repetition_detection": {"max_pattern_size": 1, "min_count": 2}}, "repetition", None),
    ],
)
def test_the_ending_is_named(params, finish, reason):
    sampler = tombola.Sampler(tombola.Vocabulary(4, [b"a", b"b", b"c", b"d"]))
    sequences = sampler.open(params | {"temperature": 0}).sequences
    events = sampler.sample(ROW.repeat(3, 0), sequences, drafts=[[0, 0]])
    assert (events[-1].finish, events.stop_reason(-1)) == (finish, reason)

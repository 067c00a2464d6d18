"""SGLang's own parameters mean with Tombola what they mean without it."""

import numpy as np
import pytest
from common_checks import LOOPING_PROMPT, STORY
from sglang_server import scaling_by

COMMA, END, A, MAN = 28, 2, 253, 555
GREEDY = {"temperature": 0, "max_new_tokens": 12}
# A bias this large leaves nothing to chance, so that both servers take the same tokens.
FORCED = {"temperature": 0.5, "top_p": 0.9, "logit_bias": {MAN: 25}, "max_new_tokens": 3}


def assert_same_logprobs(ours, theirs):
    """Each entry is a logprob, a token and its text, alone or in a list for its position."""
    ours, theirs = (np.array(each, float).reshape(-1, 3) for each in (ours, theirs))
    assert len(theirs) > 0
    assert ours[:, 1].tolist() == theirs[:, 1].tolist()
    np.testing.assert_allclose(ours[:, 0], theirs[:, 0], atol=2e-3)


def test_installing_alone_changes_nothing(stock):
    extras = {"dry_multiplier": -1}
    assert stock.text(STORY, extras, temperature=0, max_tokens=1) == ","
    assert stock.info()["sampling_backend"] == "pytorch"
    assert "Tombola" not in stock.log()


def test_greedy_tokens_equal_stocks(server, stock):
    edits = [
        {},
        {"repetition_penalty": 1.3},
        {"frequency_penalty": 1, "presence_penalty": 0.5},
        {"repetition_penalty": 0.5, "frequency_penalty": 2, "presence_penalty": 2},
        {"logit_bias": {str(A): 50, f"0{A}": -4, MAN: 1}},
        {"logit_bias": {END: 100}, "min_new_tokens": 3},
        {"logit_bias": {COMMA: 100}, "min_new_tokens": 2, "stop_token_ids": [COMMA, 10**6]},
        {"regex": " (yes|no), [0-9]{3}"},
    ]
    params = [GREEDY | each for each in edits]
    expected = stock.tokens(LOOPING_PROMPT, params)
    assert expected[0] not in expected[1:]
    assert server.tokens(LOOPING_PROMPT, params) == expected


def test_logprobs_equal_stocks(server, stock):
    """They show penalties, bias and temperature, and no truncation. 200 is past a slot's limit."""
    params = [GREEDY | {"max_new_tokens": 4}, FORCED | {"presence_penalty": 1.5}]
    fields = {"return_logprob": True, "logprob_start_len": 0, "top_logprobs_num": [200, 3]}
    fields["token_ids_logprob"] = [[A, END], [COMMA]]
    replies = (each.generate([LOOPING_PROMPT] * 2, params, **fields) for each in (server, stock))
    for ours, theirs in zip(*replies, strict=True):
        ours, theirs = ours["meta_info"], theirs["meta_info"]
        for key in ("input_token_logprobs", "output_token_logprobs", "output_token_ids_logprobs"):
            assert_same_logprobs(ours[key], theirs[key])
        # Far down a list, rounding may swap two neighbours.
        ours, theirs = (np.array(each["output_top_logprobs"], float) for each in (ours, theirs))
        np.testing.assert_allclose(ours[..., 0], theirs[..., 0], atol=2e-3)
        assert_same_logprobs(ours[:, :3], theirs[:, :3])


def test_a_request_for_no_token_scores_as_in_stock(server, stock):
    fields = {"return_logprob": True, "token_ids_logprob": [COMMA, MAN]}
    replies = (each.generate(STORY, {"max_new_tokens": 0}, **fields) for each in (server, stock))
    assert_same_logprobs(*(each["meta_info"]["output_token_ids_logprobs"] for each in replies))


@pytest.mark.parametrize("mode", ["selected", "support"])
def test_a_sampling_mask_equals_stocks(server, stock, mode):
    """Top-k and top-p are joint, which keeps more here than one after the other would."""
    params = {"temperature": 0.8, "top_k": 20, "top_p": 0.6, "min_p": 0.02, "max_new_tokens": 1}
    fields = {"return_sampling_mask": True, "sampling_logprobs_mode": mode}
    ours = server.generate(LOOPING_PROMPT, params, **fields)
    fields["sampling_logprobs_mode"] = "support"
    theirs = stock.generate(LOOPING_PROMPT, params, **fields)["meta_info"]
    [kept], [logprobs] = (theirs[f"output_token_sampling_{key}"] for key in ("mask", "logprobs"))
    assert 2 < len(kept) < 20
    assert ours["meta_info"]["output_token_sampling_mask"] == [kept]
    expected = logprobs if mode == "support" else logprobs[kept.index(ours["output_ids"][0])]
    [found] = ours["meta_info"]["output_token_sampling_logprobs"]
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_processor_sees_the_bias(server, stock):
    params = [{"temperature": 0, "max_new_tokens": 2, "logit_bias": {MAN: -100}}]
    for each in (stock, server):
        assert each.tokens(STORY, params, custom_logit_processor=scaling_by(-1)) == [[MAN, MAN]]


def test_a_beam_search_stays_sglangs(server, stock):
    params = [{"beam_width": 2, "max_new_tokens": 3}, {"temperature": 0, "max_new_tokens": 3}]
    assert server.tokens(STORY, params) == stock.tokens(STORY, params)

"""What the engines' plug-ins share, without an engine."""

import pytest

import tombola
from tombola._engine import EngineParser, check_version, fresh_seed

PARSER = EngineParser(tombola.Vocabulary(100), "vllm", "vllm_xargs")
SETTINGS = {"temperature": 0.5, "seed": None, "min_tokens": 40}


def test_extras_join_the_settings():
    extras = {"dry_multiplier": 0.8, "nsigma": 1, "dry_sequence_breaker_ids": "[3, 4]"}
    values = PARSER.parse(SETTINGS, extras).values
    expected = {"temperature": 0.5, "min_tokens": 40, "dry_multiplier": 0.8, "top_n_sigma": 1}
    expected |= {"dry_sequence_breaker_ids": [3, 4], "draw": "gumbel", "max_tokens": None}
    assert {key: values[key] for key in expected} == expected
    assert values["host_decides_end"]
    assert PARSER.parse(SETTINGS, {"draw": "cdf"}).values["draw"] == "cdf"


def test_the_keys_of_others_pass():
    extras = {"kv_transfer_params": {"a": b"1"}, "session_id": "x", "thinking_budget": 9}
    extras |= {"__req__": object(), "token_ids": [1], "ngram_size": 3, 5: 6, "top_a": None}
    assert PARSER.parse(SETTINGS, extras).values == PARSER.parse(SETTINGS, None).values
    assert PARSER.ours(extras | {"typ_p": 0.5}) == {"typ_p": 0.5}


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ({"typical_p": 2}, "typical_p"),
        ({"dry_multipler": 1}, "did you mean dry_multiplier"),
        ({"Top-N-Sigma": 1}, "did you mean top_n_sigma"),
        ({"xtc_prob": 1}, "did you mean xtc_probability"),
        ({"smoothing_factor": 0.3}, "smoothing_factor"),
        ({"temp": 1}, "vllm_xargs.temp: the engine decides"),
        ({"seed": 1}, "vllm_xargs.seed: the engine decides"),
        ({"n_predict": 1}, "vllm_xargs.n_predict: the engine decides"),
        ({"repetition_detection.min_count": 2}, "the engine decides"),
        ({"hold_back_token_ids": "[1,"}, "vllm_xargs.hold_back_token_ids"),
        ({"hold_back_token_ids": [100]}, "hold_back_token_ids"),
    ],
)
def test_a_refusal_names_the_key(extras, message):
    with pytest.raises(tombola.InvalidArgumentError, match=message):
        PARSER.parse(SETTINGS, extras)


def test_a_made_seed_depends_on_the_engine_and_the_request():
    seeds = [fresh_seed(0, "a"), fresh_seed(0, "b"), fresh_seed(1, "a"), fresh_seed(0, "\ud800")]
    assert len(set(seeds)) == 4
    assert seeds[0] == fresh_seed(0, "a")


def test_an_untested_version_is_refused_unless_allowed(monkeypatch, caplog):
    check_version("pytest", pytest.__version__)
    with pytest.raises(tombola.Error, match=r"tested with pytest 0\.1, and this is pytest"):
        check_version("pytest", "0.1")
    monkeypatch.setenv("TOMBOLA_UNTESTED_ENGINE", "1")
    check_version("pytest", "0.1")
    assert "tested with pytest 0.1" in caplog.text

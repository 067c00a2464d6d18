import json
from pathlib import Path

import numpy as np
import pytest

import tombola

BODIES = (Path(__file__).parents[1] / "data/client-bodies.jsonl").read_text().splitlines()
LOGITS = np.array([[2, 1, 0, -1]], dtype=np.float32)


@pytest.mark.parametrize(
    "line", [json.loads(text) for text in BODIES], ids=lambda line: line["name"]
)
def test_a_clients_body(line):
    parsed = tombola.Parser(dialect=line["dialect"]).parse(line["body"])
    assert {key: parsed.values[key] for key in line["means"]} == line["means"]
    assert parsed.unsupported == line["unsupported"]


def test_parsed_parameters_open_a_request():
    parser = tombola.Parser(
        4,
        dialect="vllm",
        defaults={"temperature": 0},
        caps=tombola.Caps(n=2, max_tokens=1),
        tokenizer=lambda text, _special: [ord(letter) - ord("a") for letter in text.strip()],
        host_keys=["grammar"],
    )
    parsed = parser.parse({"bad_words": ["a"], "grammar": "x", "tfs": 0.5, "max_tokens": None})
    assert parsed.unsupported == ["tfs"]
    sampler = tombola.Sampler(4)
    for _ in range(2):
        admission = sampler.open(parsed)
        assert admission.warnings == parsed.warnings
        (event,) = sampler.sample(LOGITS, admission.sequences)
        assert (event.token, event.finish) == (1, "length")
    for body, words in [({"n": 3}, "cap of 2"), ({"stop_token_ids": [4]}, "vocabulary of 4")]:
        with pytest.raises(tombola.InvalidArgumentError, match=words):
            parser.parse(body)


def test_a_body_names_its_own_dialect_and_sees_its_prompt():
    sampler = tombola.Sampler(4)
    admission = sampler.open({"dialect": "transformers", "max_length": 3}, [-1, 9])
    assert sampler.sample(LOGITS, admission.sequences)[0].finish == "length"


def test_bad_options_and_a_failing_tokenizer():
    for options, words in [
        ({"dialect": "tgi"}, "dialect"),
        ({"defaults": {"top_q": 1}}, "defaults.*top_q"),
        ({"defaults": {"tfs": 0.5}}, "defaults.*tfs"),
        ({"caps": tombola.Caps(n=0)}, "caps.n"),
    ]:
        with pytest.raises(tombola.InvalidArgumentError, match=words):
            tombola.Parser(**options)
    with pytest.raises(tombola.InvalidArgumentError, match="tfs would change"):
        tombola.Parser(refuse_unsupported=True).parse({"tfs": 0.5})

    body = {"dialect": "vllm", "bad_words": ["a"]}
    with pytest.raises(KeyError):
        tombola.Parser(tokenizer=lambda text, _special: {}[text]).parse(body)
    with pytest.raises(tombola.InvalidArgumentError, match="tokenizer"):
        tombola.Parser(tokenizer=lambda text, _special: text).parse(body)
    assert tombola.Parser().parse({}).values["temperature"] == 1

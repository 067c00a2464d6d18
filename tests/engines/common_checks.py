"""What a client sees of Tombola in any engine. An engine's tests inherit `CommonChecks`, and give
it a fixture `server` that serves the model in float32.

The expected texts come from the same model in transformers, sampled by Tombola. So both engines are
held to the same text.
"""

import functools
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import torch
import transformers
from engine_server import MODEL

import tombola

LOOPING_PROMPT = "Who am I? I am"
LOOP = "I am a man of the world"
STORY = "Once upon a time"
SEEDED = {"seed": 7, "temperature": 0.9, "top_p": 0.9, "frequency_penalty": 0.3, "max_tokens": 12}
SEEDED_EXTRAS = {"dry_multiplier": 0.8, "xtc_probability": 0.5}


@functools.cache
def reference_model():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    text = tombola.token_bytes(tokenizer)
    return tokenizer, model, tombola.Vocabulary(len(text), text, [tokenizer.eos_token_id])


@torch.inference_mode()
def reference_events(prompt, params):
    """What Tombola draws for the request in a plain decode loop."""
    tokenizer, model, vocabulary = reference_model()
    sampler = tombola.Sampler(vocabulary, max_sequences=1)
    tokens = tokenizer.encode(prompt)
    sequence = sampler.open({"draw": "gumbel"} | params, tokens).sequence
    events, cache = [], None
    while not (events and events[-1].finish):
        output = model(torch.tensor([tokens]), past_key_values=cache)
        events += sampler.sample(output.logits[:, -1], [sequence])
        tokens, cache = [events[-1].token], output.past_key_values
    return events


def reference_text(prompt, params):
    return "".join(event.text for event in reference_events(prompt, params))


def together(*calls):
    """Runs the calls at once, so that their requests share steps. An error is a result too."""
    with ThreadPoolExecutor(len(calls)) as pool:
        futures = [pool.submit(call) for call in calls]
    return [future.exception() or future.result() for future in futures]


class CommonChecks:
    def test_dry_breaks_the_loop(self, server):
        greedy = {"temperature": 0, "max_tokens": 24}
        dry = {"dry_multiplier": 0.8}
        plain, penalised = together(
            lambda: server.text(LOOPING_PROMPT, **greedy),
            lambda: server.text(LOOPING_PROMPT, dry, **greedy),
        )
        assert plain.count(LOOP) == 2
        assert LOOP not in penalised
        assert penalised == reference_text(LOOPING_PROMPT, greedy | dry)

    def test_a_seed_gives_one_text_in_every_engine(self, server):
        expected = reference_text(STORY, SEEDED | SEEDED_EXTRAS)
        assert server.text(STORY, SEEDED_EXTRAS, **SEEDED) == expected
        again, other = together(
            lambda: server.text(STORY, SEEDED_EXTRAS, **SEEDED),
            lambda: server.text(STORY, SEEDED_EXTRAS, **SEEDED | {"seed": 8}),
        )
        assert again == expected
        assert other == reference_text(STORY, SEEDED | SEEDED_EXTRAS | {"seed": 8}) != expected

    @pytest.mark.parametrize(
        ("extras", "named"),
        [
            ({"dry_multiplier": -1}, "dry_multiplier"),
            ({"xtc_probability": "often"}, "xtc_probability"),
            ({"dry_multipler": 0.8}, "did you mean dry_multiplier"),
            ({"tfs": 0.9}, "tfs"),
            ({"max_tokens": 3}, "max_tokens"),
            ({"dry_multiplier": 1, "dry_sequence_breaker_ids": [10**6]}, "breaker_ids"),
        ],
    )
    def test_a_bad_extra_is_a_400_that_names_it(self, server, extras, named):
        with pytest.raises(openai.BadRequestError, match=named):
            server.text(STORY, extras, max_tokens=1)

    def test_a_bad_request_fails_alone(self, server):
        """The second request bans every token, which shows only when its row is drawn."""
        greedy = {"temperature": 0, "max_tokens": 6}
        every_token = list(range(reference_model()[2].size))
        refused, failed, good = together(
            lambda: server.text(STORY, {"dry_multiplier": -1}, **greedy),
            lambda: server.text(STORY, {"custom_token_bans": every_token}, **greedy),
            lambda: server.text(STORY, {"a_key_of_another_plugin": 1}, **greedy),
        )
        assert isinstance(refused, openai.BadRequestError)
        assert isinstance(failed, openai.APIStatusError)
        assert good == reference_text(STORY, greedy)
        assert server.text(STORY, temperature=0, max_tokens=1) == ","

"""A request's tokens and outputs are the same by whichever route a host takes its steps."""

import random

import numpy as np
import pytest
from toy_model import SIZE, VOCABULARY, generate, logits_after, random_tokens, search, some

import tombola

MARKERS = {"reasoning_start_ids": [3], "reasoning_end_ids": [4, 5]}
LOOPS = {"max_pattern_size": 2, "min_count": 2}
ALWAYS = MARKERS | {"max_tokens": 20, "return_entropy": True, "return_sampling_mask": True}
CHOICES = {
    "draw": ["gumbel"],
    "temperature": [0, 0.5],
    "top_h": [0.7],
    "top_p": [0.8],
    "presence_penalty": [-1, 1],
    "logprobs": [0, -1],
    "logprobs_mode": ["processed"],
    "logprob_token_ids": [[4, 1]],
    "thinking_token_budget": [0, 2, 5],
    "repetition_detection": [LOOPS, LOOPS | {"action": "end_reasoning"}],
    "stop": ["ca", ["bb", "aab"]],
    "include_stop_str_in_output": [True],
    "min_tokens": [6],
    "hold_back_token_ids": [[7, 8]],
    "ignore_eos": [True],
}


def report(events):
    return [
        (
            (event.token, event.finish, event.text, event.logprobs),
            (events.entropy[i], events.stop_reason(i)),
            (events.sampling_mask(i).tolist(), events.token_logprobs(i).tolist()),
        )
        for i, event in enumerate(events.check())
    ]


def rows_along(history, tokens):
    return np.stack([logits_after(history + tokens[:end]) for end in range(len(tokens) + 1)])


def decode(sampler, params, prompt, move=lambda sequence, output: sequence, draft=lambda _: []):
    """`move` may replace the sequence before each step."""
    sequence = sampler.open(params, prompt).sequence
    output, reports = [], []
    while True:
        sequence = move(sequence, output)
        guess = draft(output)
        events = sampler.sample(rows_along(prompt + output, guess), [sequence], drafts=[guess])
        output += events.tokens.tolist()
        reports += report(events)
        if events.finished[-1]:
            return output, reports


@pytest.mark.parametrize("seed", range(200))
def test_every_route_gives_the_same_events(seed):
    chance = random.Random(seed)
    params = ALWAYS | {"seed": seed} | some(chance, CHOICES)
    prompt = [*random_tokens(chance, 0, 2), 3, *random_tokens(chance, 0, 2)]
    sampler = tombola.Sampler(VOCABULARY)
    tokens, wanted = decode(sampler, params, prompt)

    def draft(output):
        guess = tokens[len(output) :][: chance.randrange(5)]
        return [token if chance.random() < 0.8 else chance.randrange(SIZE) for token in guess]

    def move(sequence, output):
        route = chance.choice(["fork", "snapshot", "resume", "roll back"])
        if route == "fork":
            return sampler.fork(sequence)
        if route == "snapshot":
            return sampler.restore(sampler.snapshot(sequence)).sequence
        if route == "resume":
            return sampler.open(params, prompt, output=output).sequence
        sampler.commit([sequence], [chance.choice([3, 4, 5, *output[-2:]])])
        sampler.roll_back(sequence, 1)
        return sequence

    assert decode(sampler, params, prompt, move, draft) == (tokens, wanted)
    if "logprobs" in params:
        scored = sampler.score_request(rows_along(prompt, tokens[:-1]), tokens, params, prompt)
        assert report(scored) == wanted
    generated = generate(params, prompt)
    assert [(e.token, e.finish, e.text, e.logprobs) for e in generated] == [w[0] for w in wanted]


def test_a_host_can_give_the_markers_and_the_draw_as_defaults():
    parser = tombola.Parser(VOCABULARY, defaults=MARKERS | {"draw": "gumbel"})
    body = {"thinking_token_budget": 1, "seed": 1, "ignore_eos": True, "max_tokens": 12}
    tokens = [event.token for event in generate(parser.parse(body), [3])]
    assert tokens[1:3] == [4, 5]
    assert tokens == [e.token for e in generate(body | MARKERS | {"draw": "gumbel"}, [3])]
    assert tokens != [e.token for e in generate(parser.parse(body | {"draw": "cdf"}), [3])]


@pytest.mark.parametrize("dialect", [{}, {"dialect": "transformers"}])
def test_beams_keep_the_budget_and_end_in_a_loop(dialect):
    beams = dialect | {"beam_width": 3, "n": 3, "max_tokens": 6, "ignore_eos": True}
    closed = search(beams | MARKERS | {"thinking_token_budget": 0}, [3])
    assert [found.tokens[:2] for found in closed] == [[4, 5]] * 3
    looping = search(beams | {"allowed_token_ids": [1, 2], "repetition_detection": LOOPS}, [3])
    assert [found.finish for found in looping] == ["repetition"] * 3

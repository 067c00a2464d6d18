"""The wheel has a compiler of its own, and a seed must keep its tokens under it."""

import json
from pathlib import Path

import numpy as np
import pytest

import tombola

LINES = (Path(__file__).parents[1] / "data/golden.jsonl").read_text().splitlines()
# The other modes and beams differ in what the host does. tests/golden has those hosts.
CASES = [
    case
    for case in map(json.loads, LINES)
    if not {"mode", "beam_width", "host_decides_end"} & {*case, *case["params"]}
]
SLOPES = [1.5, 0.875, 1, 0.75, 2, 1.25, 0.8125, 1, 0.5, 3, 1]
FAVOURITES = 12


def model(size):
    """The logits of tests/golden/model.cpp."""
    logits = np.empty((len(SLOPES), size), np.float32)
    place = np.arange(FAVOURITES)
    for row, slope in enumerate(SLOPES):
        rank = 2 * FAVOURITES + 1 + (np.arange(size) * 7919 + row * 104_729) % size
        rank[(5 * place + 7 * row + 1) % FAVOURITES] = 2 * place + 1
        rank[size - 1 - (place + row) % FAVOURITES * (size // (FAVOURITES + 1))] = 2 * place + 2
        bits = rank.astype(np.float32).view(np.int32) - np.float32(1).view(np.int32)
        logits[row] = 6 - slope * ((bits >> 13).astype(np.float32) / 1024)
    return logits


def decode(sampler, logits, sequence):
    tokens = [8]
    while True:
        events = sampler.sample(logits, [sequence], index=[tokens[-1] % len(logits)]).check()
        tokens += events.tokens.tolist()
        if events.finished[0]:
            sampler.close(sequence)
            return " ".join(map(str, tokens[1:]))


# The fourth model is in bf16, which NumPy lacks.
@pytest.mark.parametrize(
    ("column", "size", "dtype"), [(0, 300, "f4"), (1, 32_003, "f2"), (2, 50_257, "f4")]
)
def test_the_golden_tokens_are_drawn(column, size, dtype):
    logits = model(size).astype(dtype)
    text = [bytes([ord("a") + token % 26]) for token in range(size)]
    sampler = tombola.Sampler(tombola.Vocabulary(size, text, [FAVOURITES]))
    assert len(CASES) > 60
    for case in CASES:
        params = {"seed": 1, "max_tokens": 16, **case["params"]}
        sequences = sampler.open(params, [1, 8, 9, 4, 1, 8, 9, 4, 5, 0, 1, 8]).sequences
        drawn = " | ".join(decode(sampler, logits, sequence) for sequence in sequences)
        assert drawn == case["tokens"][column], params

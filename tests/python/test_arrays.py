"""Lists and NumPy arrays as they cross into the extension."""

import numpy as np
import pytest

import tombola

V = 100
NOISE = np.random.default_rng(0).standard_normal((2, V), np.float32)


def test_probabilities_may_not_lie_over_the_logits():
    sampler = tombola.Sampler(V)
    logits = NOISE.copy()
    sequences = sampler.open({"temperature": 0}).sequences
    with pytest.raises(tombola.InvalidArgumentError, match=r"probabilities: .* overlap logits"):
        sampler.sample(logits[:1], sequences, probabilities=logits[:1])
    np.testing.assert_array_equal(logits, NOISE)
    sampler.sample(logits[:1], sequences, probabilities=logits[1:]).check()
    assert logits[1].sum() == logits[1, logits[0].argmax()] == 1


def test_a_list_of_tokens_means_what_its_array_means():
    sampler = tombola.Sampler(V)

    def snapshot(prompt):
        return sampler.snapshot(sampler.open({"seed": 1}, prompt).sequence)

    tokens = list(range(V)) * 3
    assert snapshot(tokens) == snapshot(np.array(tokens)) == snapshot([*tokens[:-1], np.int8(99)])
    for wrong in ([1, 2.0], [1, None], [[1]], [True], [1, 2**32], [1, 2**64]):
        with pytest.raises(tombola.InvalidArgumentError, match="prompt"):
            sampler.open({"seed": 1}, wrong)

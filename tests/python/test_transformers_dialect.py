"""The `transformers` dialect against `generate` itself, on random bodies."""

import random as randomness
from collections import Counter

import numpy as np
import pytest
import toy_model as toy
from packaging.version import Version

import tombola

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The dialect follows 5.27. In 5.17 no bad word begins at the first token, and beams that sample are
# ranked in the order in which they were drawn.
IS_OLDER = Version(transformers.__version__) < Version("5.27")
PARSER = tombola.Parser(toy.VOCABULARY, dialect="transformers", refuse_unsupported=True)
STAGES = {
    "temperature": [0.5, 1.7],
    "top_k": [0, 3, 10],
    "top_p": [0.5, 0.9, 1.5],
    "min_p": [0.05, 0.3],
    "top_h": [0.4, 0.8],
    "typical_p": [0.4, 0.9],
    "epsilon_cutoff": [0.02, 2.0],
    "eta_cutoff": [0.03],
}


class TheirModel(transformers.PreTrainedModel, transformers.GenerationMixin):
    config_class = transformers.PreTrainedConfig

    def __init__(self):
        super().__init__(transformers.PreTrainedConfig(vocab_size=toy.SIZE))
        self.by_token = torch.nn.Parameter(torch.tensor(toy.BY_TOKEN))

    def forward(self, input_ids, **_):
        by_position = torch.tensor(toy.BY_POSITION[: input_ids.shape[1]])
        return transformers.modeling_outputs.CausalLMOutputWithPast(
            logits=self.by_token[input_ids] + by_position
        )


def theirs(body, prompt, copies=1):
    fixed = {"use_cache": False, "output_scores": True, "return_dict_in_generate": True}
    settings = {"eos_token_id": toy.END, "pad_token_id": toy.END} | fixed | body
    ids = torch.tensor([prompt] * copies)
    return TheirModel().generate(ids, attention_mask=torch.ones_like(ids), **settings)


def their_beams(result, prompt):
    lengths = (result.beam_indices >= 0).sum(dim=1).tolist()
    rows = result.sequences[:, len(prompt) :].tolist()
    return [row[:length] for row, length in zip(rows, lengths, strict=True)]


def random_request(random):
    prompt = toy.random_tokens(random, 2 if IS_OLDER else 1, 6)
    likely = np.argsort(-toy.logits_after(prompt))[:3].tolist()
    edits = {
        "repetition_penalty": [1.2, 2.0],
        "no_repeat_ngram_size": [2, 3],
        "bad_words_ids": [[[prompt[-1], likely[0]]], [[toy.END], [likely[1]]]],
        "suppress_tokens": [likely[:1]],
        "sequence_bias": [[[[5], -2.0], [[7], 1.0]]],
        "eos_token_id": [3, [toy.END, 4]],
        "min_new_tokens": [2, 5],
        "min_length": [5],
        "max_new_tokens": [1, 7],
        "max_length": [12],
    }
    return toy.some(random, edits | STAGES), prompt


def test_greedy_tokens():
    random = randomness.Random(1)
    for _ in range(100):
        body, prompt = random_request(random)
        events = toy.generate(PARSER.parse(body, len(prompt)), prompt)
        wanted = theirs(body, prompt).sequences[0, len(prompt) :].tolist()
        assert [event.token for event in events] == wanted, (body, prompt)


def test_the_distribution_at_each_position():
    random = randomness.Random(2)
    torch.manual_seed(2)
    for _ in range(100):
        body, prompt = random_request(random)
        body["do_sample"] = True
        result = theirs(body, prompt)
        output = result.sequences[0, len(prompt) :].tolist()
        for position, scores in enumerate(result.scores):
            ours = np.exp(toy.processed_logprobs(PARSER, body, prompt, output[:position]))
            wanted = scores[0].softmax(dim=-1).numpy()
            assert ours == pytest.approx(wanted, abs=1e-5), (body, prompt, output[:position])


def test_beams():
    random = randomness.Random(3)
    beams = {"length_penalty": [0.0, 2.0, -0.5], "early_stopping": [True, "never"]}
    for _ in range(150):
        body, prompt = random_request(random)
        width = random.randint(2, 4)
        body |= toy.some(random, beams) | {"num_beams": width}
        body["num_return_sequences"] = random.randint(1, width)
        result = theirs(body, prompt)
        ours = toy.search(PARSER.parse(body, len(prompt)), prompt)
        assert [found.tokens for found in ours] == their_beams(result, prompt), (body, prompt)
        scores = result.sequences_scores.tolist()
        assert [found.score for found in ours] == pytest.approx(scores, abs=1e-4, rel=1e-5)


@pytest.mark.skipif(IS_OLDER, reason="./dev test --newest-transformers runs it")
def test_beams_that_sample_find_the_same_results_as_often():
    body = {"num_beams": 2, "do_sample": True, "temperature": 2.0, "top_k": 8, "top_p": 0.95}
    body |= {"max_new_tokens": 2, "suppress_tokens": [3]}
    prompt, runs = [5, 9], 1500
    torch.manual_seed(4)
    result = theirs(body, prompt, runs)
    found = list(map(tuple, their_beams(result, prompt)))
    scores = dict(zip(found, result.sequences_scores.tolist(), strict=True))
    difference = Counter(found)
    assert max(difference.values()) < 0.6 * runs
    for seed in range(runs):
        (best,) = toy.search(PARSER.parse(body | {"seed": seed}), prompt)
        difference[tuple(best.tokens)] -= 1
        if tuple(best.tokens) in scores:
            assert best.score == pytest.approx(scores[tuple(best.tokens)], abs=1e-4)
    assert sum(map(abs, difference.values())) / (2 * runs) < 0.1


@pytest.mark.parametrize(
    "setting",
    [
        {"repetition_penalty": 0.5},
        {"do_sample": True, "repetition_penalty": 2},
        {"do_sample": True, "top_k": 0},
        {"do_sample": True, "eta_cutoff": 0.1},
    ],
)
def test_beams_that_would_differ_are_refused(setting):
    with pytest.raises(tombola.InvalidArgumentError, match=list(setting)[-1]):
        PARSER.parse(setting | {"num_beams": 2})


def test_no_tokens_wanted():
    assert [(e.token, e.finish) for e in toy.generate({"max_tokens": 0}, [1])] == [(None, "length")]
    (found,) = toy.search({"max_tokens": 0, "num_beams": 2}, [1])
    assert (found.tokens, found.finish) == ([], "length")

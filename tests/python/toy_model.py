"""A model whose logits come from tables, for comparing Tombola with an engine's own code."""

import numpy as np

import tombola

SIZE = 24
END = 0
_random = np.random.default_rng(0)
BY_TOKEN = (_random.standard_normal((SIZE, SIZE)) * 1.5).astype(np.float32)
BY_POSITION = _random.standard_normal((64, SIZE)).astype(np.float32)
BY_POSITION[:, END] += 1.5  # So that many sequences end by themselves.
TEXT = ["", *("abc"[token % 3] + "ab"[token // 3 % 2] * (token % 2) for token in range(1, SIZE))]
VOCABULARY = tombola.Vocabulary(SIZE, [text.encode() for text in TEXT], [END])


def logits_after(tokens):
    return BY_TOKEN[tokens[-1]] + BY_POSITION[len(tokens) - 1]


class Model(tombola.Model):
    def forward(self, chunks):
        wanted = [chunk for chunk in chunks if chunk.wants_logits]
        ends = [chunk.position + len(chunk.tokens) - 1 for chunk in wanted]
        return BY_TOKEN[[chunk.tokens[-1] for chunk in wanted]] + BY_POSITION[ends]

    def release(self, sequence):
        pass

    def fork(self, source, target):
        return True


def generate(params, prompt):
    """All the events of one request."""
    with tombola.Generator(Model(), VOCABULARY) as generator:
        left = len(generator.submit(params, prompt).sequences)
        events = []
        while left:
            for event in generator.receive():
                assert event.error is None, (params, prompt)
                events.append(event)
                left -= event.finish is not None
    return events


def search(params, prompt):
    return [found for event in generate(params, prompt) for found in event.hypotheses]


def processed_logprobs(parser, body, prompt, output):
    """For each token, its logprob after `output`."""
    wanted = {"logprobs": SIZE, "logprobs_mode": "processed"}
    sampler = tombola.Sampler(VOCABULARY)
    admission = sampler.open(parser.parse(body | wanted, len(prompt)), prompt, output=output)
    (event,) = sampler.sample(logits_after(prompt + output)[None], admission.sequences)
    logprobs = np.full(SIZE, -np.inf)
    for token, logprob in event.logprobs.top:
        logprobs[token] = logprob
    return logprobs


def some(random, choices):
    """A body with about a third of the keys, each with one of its values."""
    return {key: random.choice(values) for key, values in choices.items() if random.random() < 0.35}


def random_tokens(random, least, most):
    return [random.randrange(1, SIZE) for _ in range(random.randint(least, most))]

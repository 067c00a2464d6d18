"""Measures, on real models, how often batch noise changes a draw and how often a draft is accepted.

Every position of a few texts is drawn with many seeds. The texts are fixed, so that one changed
token does not change all that follow it.
"""

import argparse
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, AutoTokenizer

import tombola

PROMPTS = [
    "Write a short story about a lighthouse keeper.",
    "Explain why the sky is blue, and why sunsets are red, to a curious child.",
    "Write a Python function that merges two sorted lists.",
    "What should I cook tonight? I have rice, two eggs, an onion and not much time.",
]
SETTINGS = {"temperature 1": {}, "temperature 0.8, top-p 0.95": {"temperature": 0.8, "top_p": 0.95}}
METHODS = ["cdf", "gumbel"]

Params = Mapping[str, Any]


def decode_batch(
    model: Any, tokenizer: Any, length: int
) -> tuple[list[torch.Tensor], torch.Tensor]:
    """Each prompt with `length` tokens of the model's own, and the rows that they came from."""
    chats = [[{"role": "user", "content": prompt}] for prompt in PROMPTS]
    tokenizer.padding_side = "left"
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    torch.manual_seed(1)
    result = model.generate(
        **batch,
        do_sample=True,
        min_new_tokens=length,
        max_new_tokens=length,
        return_dict_in_generate=True,
        output_logits=True,
    )
    padding = (batch.attention_mask == 0).sum(1)
    texts = [row[count:] for row, count in zip(result.sequences, padding, strict=True)]
    return texts, torch.stack(result.logits, 1).flatten(0, 1).to(model.dtype)


def decode_alone(model: Any, text: torch.Tensor, length: int) -> torch.Tensor:
    """The same rows for one text. It goes token by token, since that is where a batch shows."""
    cache, rows = None, []
    for ids in [text[:-length], *text[-length:-1, None]]:
        result = model(ids[None], past_key_values=cache, logits_to_keep=1)
        cache = result.past_key_values
        rows.append(result.logits[0, -1])
    return torch.stack(rows)


class Rows:
    """Draws each row of logits with a sequence of its own."""

    def __init__(self, rows: int, size: int) -> None:
        self._sampler = tombola.Sampler(size, max_sequences=rows)
        self._rows = rows

    def step(self, logits: torch.Tensor, params: Params, **options: Any) -> tombola.Events:
        sequences = self._sampler.open({**params, "n": self._rows}).sequences
        events = self._sampler.sample(logits, sequences, **options).check()
        for sequence in sequences:
            self._sampler.close(sequence)
        return events

    def draw(self, logits: torch.Tensor, params: Params, seeds: int) -> NDArray[np.int32]:
        return np.stack([self.step(logits, {**params, "seed": s}).tokens for s in range(seeds)])

    def distance(self, first: torch.Tensor, second: torch.Tensor, params: Params) -> float:
        """The mean total variation: no method can make fewer draws differ."""
        found = torch.empty(2, *first.shape)
        self.step(first, params, probabilities=found[0])
        self.step(second, params, probabilities=found[1])
        return float((found[0] - found[1]).abs().sum(1).mean()) / 2

    def rejection_rate(
        self, target: torch.Tensor, draft: torch.Tensor, params: Params, seeds: int
    ) -> float:
        """The share of drafts that rejection sampling accepts."""
        proposed = torch.empty(draft.shape)
        twice = target.repeat_interleave(2, 0)
        accepted = 0
        for seed in range(seeds):
            seeded = {**params, "seed": seed}
            tokens = self.step(draft, seeded, proposal=True, probabilities=proposed).tokens
            events = self.step(twice, seeded, drafts=tokens[:, None], draft_probabilities=proposed)
            accepted += len(events) - self._rows
        return accepted / (seeds * self._rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--target", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--tokens", type=int, default=96, help="drawn from each of four texts")
    parser.add_argument("--seeds", type=int, default=50)
    options = parser.parse_args()
    torch.set_grad_enabled(False)

    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16)
    length = options.tokens
    texts, batched = decode_batch(model, AutoTokenizer.from_pretrained(options.model), length)
    alone = torch.cat([decode_alone(model, text, length) for text in texts])
    larger = AutoModelForCausalLM.from_pretrained(options.target, dtype=torch.float32)
    target = torch.cat([larger(text[None, :-1], logits_to_keep=length).logits[0] for text in texts])
    rows = Rows(*alone.shape)
    print(f"{len(alone)} positions, {int((alone != batched).any(1).sum())} moved by the batch")

    for name, params in SETTINGS.items():
        print(name)
        for method in METHODS:
            own, noisy, wanted = (
                rows.draw(each, {**params, "draw": method}, options.seeds)
                for each in (alone, batched, target)
            )
            print(f"  {method}: {(own != noisy).mean():.1%} of draws change;", end=" ")
            print(f"{(own == wanted).mean():.1%} of drafts equal the target's token")
        print(f"  least possible change: {rows.distance(alone, batched, params):.1%}")
        rate = rows.rejection_rate(target, alone, params, options.seeds)
        print(f"  rejection sampling accepts {rate:.1%} of drafts")


if __name__ == "__main__":
    main()

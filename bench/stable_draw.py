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


def write_texts(model: Any, tokenizer: Any, length: int) -> list[torch.Tensor]:
    """Each prompt, and then `length` tokens of the model's own."""
    chats = [[{"role": "user", "content": prompt}] for prompt in PROMPTS]
    tokenizer.padding_side = "left"
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    torch.manual_seed(1)
    rows = model.generate(**batch, do_sample=True, min_new_tokens=length, max_new_tokens=length)
    padding = (batch.attention_mask == 0).sum(1)
    return [row[count:] for row, count in zip(rows, padding, strict=True)]


def logits_of(model: Any, texts: list[torch.Tensor], length: int) -> torch.Tensor:
    """The rows that predict the last `length` tokens of each text, from one left-padded batch."""
    pad = torch.nn.utils.rnn.pad_sequence
    ids = pad(texts, batch_first=True, padding_side="left")
    mask = pad([torch.ones_like(text) for text in texts], batch_first=True, padding_side="left")
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    logits = model(ids, attention_mask=mask, position_ids=positions).logits
    return torch.cat(list(logits[:, -length - 1 : -1]))


def logits_alone(model: Any, texts: list[torch.Tensor], length: int) -> torch.Tensor:
    return torch.cat([logits_of(model, [text], length) for text in texts])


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


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--target", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--tokens", type=int, default=96, help="drawn from each of four texts")
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()

    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16)
    texts = write_texts(model, AutoTokenizer.from_pretrained(options.model), options.tokens)
    alone = logits_alone(model, texts, options.tokens)
    batched = logits_of(model, texts, options.tokens)
    larger = AutoModelForCausalLM.from_pretrained(options.target, dtype=torch.bfloat16)
    target = logits_alone(larger, texts, options.tokens)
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
        rate = rows.rejection_rate(target, alone, params, options.seeds // 4)
        print(f"  rejection sampling accepts {rate:.1%} of drafts")


if __name__ == "__main__":
    main()

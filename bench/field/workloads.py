"""What the field suite draws: the settings that clients send, and the rows of logits."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

VOCABULARY = 151_936
#: With this size, only one row in eight of a bf16 batch starts at a multiple of 16 bytes.
UNALIGNED_VOCABULARY = 151_665
PROMPT_TOKENS = 4096
OUTPUT_TOKENS = 512
DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}
ZIPF_SLOPES = {"confident": 1.8, "unsure": 1.1}


@dataclass(frozen=True)
class Case:
    params: dict[str, Any]
    #: Replaces `params` in the batch's first row.
    first_row: dict[str, Any] | None = None
    #: Where a grammar mask lies, which allows half of the tokens: "cuda" or "cpu".
    mask_device: str | None = None
    drafts: int = 0
    #: Each draw also writes its processed logprob, its entropy and its kept set on the device.
    training_outputs: bool = False


def temperature(value: float, **others: Any) -> dict[str, Any]:
    return {"temperature": value, **others}


CASES = {
    "top_k": Case(temperature(0.8, top_k=40, top_p=0.95)),
    "chat": Case(temperature(0.7, top_k=20, top_p=0.8, presence_penalty=1.5)),
    "nucleus": Case(temperature(0.6, top_p=0.95)),
    "nucleus_t1": Case(temperature(1, top_p=0.95)),
    "nucleus_penalty": Case(temperature(0.6, top_p=0.95, repetition_penalty=1.05)),
    "plain_penalty": Case(temperature(1, frequency_penalty=0.3)),
    "rollout": Case(temperature(1, logprobs=0)),
    "rollout_top20": Case(temperature(0.7, top_p=0.95, logprobs=20)),
    "bias": Case(temperature(0.8, top_k=40, logit_bias={5: 3.0})),
    "mask_device": Case(temperature(0.7, top_p=0.95), mask_device="cuda"),
    "mask_host": Case(temperature(0.7, top_p=0.95), mask_device="cpu"),
    "roleplay": Case(temperature(1, min_p=0.05, dry_multiplier=0.8, xtc_probability=0.5)),
    "sigma": Case(temperature(1.2, top_n_sigma=1.5)),
    "one_typical": Case(temperature(0.8, top_k=40), first_row={"typical_p": 0.9}),
    "verify3": Case(temperature(0.7, top_p=0.95), drafts=3),
    "top_k_gumbel": Case(temperature(0.8, top_k=40, top_p=0.95, draw="gumbel")),
    "nucleus_gumbel": Case(temperature(0.6, top_p=0.95, draw="gumbel")),
    "nucleus_outputs": Case(temperature(0.6, top_p=0.95), training_outputs=True),
}


@dataclass(frozen=True)
class Request:
    params: dict[str, Any]
    prompt: NDArray[np.int32] = field(repr=False)
    output: NDArray[np.int32] = field(repr=False)


def make_requests(case: Case, batch: int, vocabulary: int) -> list[Request]:
    """Each has its own seed, and a history whose ids are spread evenly on a log scale."""
    shares = np.random.default_rng(1).random((batch, PROMPT_TOKENS + OUTPUT_TOKENS))
    histories = (vocabulary**shares).astype(np.int32) - 1
    return [
        Request(
            (case.first_row if row == 0 and case.first_row else case.params) | {"seed": row},
            history[:PROMPT_TOKENS],
            history[PROMPT_TOKENS:],
        )
        for row, history in enumerate(histories)
    ]


def make_mask(rows: int, vocabulary: int) -> torch.Tensor:
    words = np.random.default_rng(2).integers(-(2**31), 2**31, (rows, -(-vocabulary // 32)))
    return torch.from_numpy(words.astype(np.int32))


def real_vocabulary() -> int | None:
    """The length of the real model's rows, if the environment names a file of them."""
    named = "TOMBOLA_REAL_LOGITS" in os.environ
    return int(os.environ["TOMBOLA_REAL_VOCAB"]) if named else None


def make_logits(shape: str, rows: int, vocabulary: int, dtype: str) -> torch.Tensor:
    """On the device. A real model's rows repeat if there are too few."""
    if shape == "real":
        stored = np.fromfile(Path(os.environ["TOMBOLA_REAL_LOGITS"]), np.float32)
        pool = torch.from_numpy(stored).view(-1, vocabulary).cuda()
        return pool[torch.arange(rows) % len(pool)].to(DTYPES[dtype])
    generator = torch.Generator("cuda").manual_seed(3)
    ranks = torch.rand(rows, vocabulary, device="cuda", generator=generator).argsort(1) + 1
    noise = torch.randn(rows, vocabulary, device="cuda", generator=generator)
    return (20 - ZIPF_SLOPES[shape] * ranks.log() + 0.3 * noise).to(DTYPES[dtype])

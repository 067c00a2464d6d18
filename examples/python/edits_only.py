"""A host that keeps its own sampler, and takes only penalties and DRY from Tombola."""

import torch

import tombola

VOCABULARY = 10


def forward(tokens: torch.Tensor) -> torch.Tensor:
    """A model that would count 0, 1, 2 for ever."""
    logits = -0.01 * torch.arange(VOCABULARY, device=tokens.device).repeat(len(tokens), 1)
    return logits.scatter(1, (tokens[:, None] + 1) % 3, 2.0)


def main() -> None:
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    sampler = tombola.Sampler(VOCABULARY, cuda_device=device.index)
    requests = {"plain": {}, "dry": {"dry_multiplier": 3.0}}
    sequences = [sampler.open(params, prompt=[0]).sequence for params in requests.values()]

    steps = [torch.zeros(len(sequences), dtype=torch.int64, device=device)]
    for _ in range(8):
        logits = forward(steps[-1])
        sampler.edit_in_place(logits, sequences)  # On a GPU it is queued, and does not wait.
        steps.append(logits.argmax(1))  # The host's own sampler.
        sampler.commit(sequences, steps[-1]).check()

    for name, tokens in zip(requests, torch.stack(steps, 1).tolist(), strict=True):
        print(f"{name}:", *tokens)


if __name__ == "__main__":
    main()

"""Two processes under torch.distributed: no token is ever broadcast.

First they share an output layer, as tensor-parallel ranks do. Each draws from the gathered logits,
and the same seed gives both the same token. Then a sequence moves to the other rank as a snapshot,
as it would from a prefill machine to a decode machine.
"""

import os
import tempfile
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed, multiprocessing

import tombola

RANKS = 2
VOCABULARY = 64
STEPS = 12
PROMPT = [1, 2, 3]
PARAMS = {"seed": 7, "top_p": 0.9, "repetition_penalty": 1.3, "dry_multiplier": 0.8}
#: The model: row t holds the logits that follow token t.
WEIGHTS = 2 * torch.randn(VOCABULARY, VOCABULARY, generator=torch.Generator().manual_seed(1))


def tensor_parallel(rank: int) -> list[int]:
    shard = WEIGHTS.chunk(RANKS, 1)[rank].contiguous()
    parts = [torch.empty(shard.shape[1]) for _ in range(RANKS)]
    # The ranks need not match in anything but the request.
    sampler = tombola.Sampler(VOCABULARY, runtime=tombola.Runtime(workers=rank))
    sequences = sampler.open(PARAMS, PROMPT).sequences
    tokens = list(PROMPT)
    for _ in range(STEPS):
        distributed.all_gather(parts, shard[tokens[-1]])
        tokens += sampler.sample(torch.cat(parts), sequences).check().tokens.tolist()
    return tokens


def hand_over(rank: int) -> list[int]:
    sampler = tombola.Sampler(VOCABULARY)

    def decode(sequence: int, tokens: list[int]) -> list[int]:
        for _ in range(STEPS // 2):
            tokens += sampler.sample(WEIGHTS[tokens[-1]], [sequence]).check().tokens.tolist()
        return tokens

    if rank == 0:
        sequence = sampler.open(PARAMS, PROMPT).sequence
        tokens = decode(sequence, list(PROMPT))
        # An engine would send its KV cache along.
        distributed.send_object_list([tokens, sampler.snapshot(sequence)], dst=1)
        sampler.close(sequence)
        return tokens
    parcel = [[], b""]
    distributed.recv_object_list(parcel, src=0)
    return decode(sampler.restore(bytes(parcel[1])).sequence, list(parcel[0]))


def run_rank(rank: int, meeting_point: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # Both ranks are on this machine.
    distributed.init_process_group(
        "gloo", meeting_point, timedelta(seconds=120), world_size=RANKS, rank=rank
    )
    print(f"rank {rank}, sharded: {tensor_parallel(rank)}\n", end="", flush=True)
    print(f"rank {rank}, moved: {hand_over(rank)}\n", end="", flush=True)
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        multiprocessing.start_processes(
            run_rank, (Path(folder, "store").as_uri(),), RANKS, start_method="fork"
        )

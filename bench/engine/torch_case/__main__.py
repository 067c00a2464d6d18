"""The engine suite's torch case: tokens per second of a whole decode loop on a GPU."""

import argparse
import json
import math
import statistics
import sys
import time
from typing import Any

import torch
from decoder import TINY, Decoder, Shape
from loops import Argmax, FlashInfer, Loop, Tombola, Transformers

# The peers that might spoil the CUDA context come last.
PEERS: dict[str, type[Loop]] = {
    "torch": Argmax,
    "torch_transformers": Transformers,
    "torch_flashinfer": FlashInfer,
}
BATCHES = [1, 64, 256]
TARGET = 0.97
STEPS_PER_TURN = 16


def zipf_history(batch: int, shape: Shape, device: torch.device) -> torch.Tensor:
    """As in bench/workloads.cpp."""
    euler = 0.5772156649
    mass = torch.rand(batch, shape.history, generator=torch.Generator().manual_seed(1))
    ids = (mass * (math.log(shape.vocabulary + 0.5) + euler) - euler).exp() - 0.5
    return ids.long().clamp(0, shape.vocabulary - 1).to(device)


def step_us(loop: Loop) -> float:
    """The device's clock, over steps in a steady state. It counts any wait for the host."""
    on_gpu = loop.history.is_cuda
    marks = []
    for steps in (2, STEPS_PER_TURN):
        for _ in range(steps):
            loop.step()
        if on_gpu:
            marks.append(torch.cuda.Event(enable_timing=True))
            marks[-1].record()
        else:
            marks.append(time.perf_counter())
    if not on_gpu:
        return float(marks[1] - marks[0]) * 1e6 / STEPS_PER_TURN
    marks[1].synchronize()
    return float(marks[0].elapsed_time(marks[1])) * 1e3 / STEPS_PER_TURN


def measure(decoder: Decoder, peer: type[Loop], batch: int, rounds: int) -> dict[str, Any]:
    history = zipf_history(batch, decoder.shape, decoder.embedding.device)
    loops = [Tombola(decoder, history), peer(decoder, history)]
    for loop in loops:
        loop.check()
    turns = [[step_us(loop) for loop in loops] for _ in range(rounds)]
    ours_us, peer_us = (statistics.median(times) for times in zip(*turns, strict=True))
    cell: dict[str, Any] = {
        "ours_us": round(ours_us, 2),
        "peer": loops[1].name,
        "peer_us": round(peer_us, 2),
        "note": f"{batch * 1e6 / ours_us:.0f} against {batch * 1e6 / peer_us:.0f} tokens/s"
        f" ({peer_us / ours_us:.1%})",
    }
    if peer is Argmax:
        cell |= {"target": f"{TARGET}x the peer's speed", "met": ours_us * TARGET <= peer_us}
    return cell


def table_line(cell: dict[str, Any]) -> str:
    key = f"{cell['case']:<19} batch {cell['batch']:>3}"
    if "error" in cell:
        return f"{key}  FAILED: {cell['error']}"
    verdict = f"{'met' if cell['met'] else 'MISSED'}: {cell['target']}; " if "met" in cell else ""
    times = f"{cell['ours_us']:>9.1f} us against {cell['peer_us']:>9.1f}"
    return f"{key} {times}  {verdict}{cell['peer']}; {cell['note']}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print a JSON line for each cell")
    parser.add_argument("--quick", action="store_true", help="only the cells that have a target")
    parser.add_argument("--case", type=lambda text: text.split(","), default=list(PEERS))
    parser.add_argument(
        "--batch", type=lambda text: [int(each) for each in text.split(",")], default=BATCHES
    )
    parser.add_argument("--tiny", action="store_true", help="a tiny model, which needs no GPU")
    arguments = parser.parse_args()
    if not set(arguments.case) <= set(PEERS):
        parser.error(f"--case: the choices are {', '.join(PEERS)}")
    if min(arguments.batch) < 1:
        parser.error("--batch: must be at least 1")
    if not arguments.tiny and not torch.cuda.is_available():
        parser.error("PyTorch sees no CUDA device")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    torch.set_grad_enabled(False)
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    decoder = Decoder(TINY if arguments.tiny else Shape(), max(arguments.batch), device)
    failures = 0
    for case, peer in PEERS.items():
        if case not in arguments.case or (arguments.quick and peer is not Argmax):
            continue
        for batch in arguments.batch:
            cell: dict[str, Any] = {
                "suite": "engine",
                "case": case,
                "logits": "random",
                "vocab": decoder.shape.vocabulary,
                "dtype": "bf16",
                "batch": batch,
                "ours_us": None,
                "peer": "",
                "peer_us": None,
                "floor_us": None,
            }
            try:
                cell |= measure(decoder, peer, batch, rounds=7 if peer is Argmax else 3)
            except Exception as error:
                cell["error"] = f"{type(error).__name__}: {error}"
                failures += 1
            print(json.dumps(cell) if arguments.json else table_line(cell), flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

"""The field suite: the settings that clients send, timed on a GPU as an engine meets them."""

import argparse
import json
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import torch
import vllm_peer
import workloads
from ours import CALLS, Ours
from timing import Contender, Stopwatch
from workloads import CASES, UNALIGNED_VOCABULARY, VOCABULARY


class Cell(NamedTuple):
    case: str
    logits: str
    vocab: int
    dtype: str
    batch: int


def all_cells(quick: bool) -> Iterator[Cell]:
    """Cells with the same logits follow each other."""
    ends = [1, 256]
    blocks = [
        (list(CASES), "confident", VOCABULARY, "bf16", ends if quick else [1, 64, 256]),
        (list(CASES), "unsure", VOCABULARY, "bf16", ends),
        (["top_k", "nucleus"], "confident", UNALIGNED_VOCABULARY, "bf16", ends),
    ]
    if not quick:
        blocks.append((list(CASES), "confident", VOCABULARY, "bf16", [1024]))
        blocks.append((["nucleus"], "confident", VOCABULARY, "bf16", [4]))
        blocks.append((list(CASES), "confident", VOCABULARY, "f32", ends))
        if real := workloads.real_vocabulary():
            blocks.append((list(CASES), "real", real, "bf16", ends))
    for cases, logits, vocabulary, dtype, batches in blocks:
        for case in cases:
            yield from (Cell(case, logits, vocabulary, dtype, batch) for batch in batches)


@lru_cache(maxsize=1)
def pool_of(shape: str, vocabulary: int, dtype: str) -> torch.Tensor:
    return workloads.make_logits(shape, 4096, vocabulary, dtype)


def measure(
    cell: Cell, stopwatch: Stopwatch, steps: int, with_peer: bool, call: str
) -> dict[str, Any]:
    case = CASES[cell.case]
    logits = pool_of(cell.logits, cell.vocab, cell.dtype)[: cell.batch * (1 + case.drafts)]
    requests = workloads.make_requests(case, cell.batch, cell.vocab)
    contenders: list[Contender] = [Ours(case, requests, logits, call)]
    peer = vllm_peer.Vllm(requests, logits) if with_peer and vllm_peer.serves(case) else None
    if peer:
        contenders.append(peer)
    times = stopwatch.medians(contenders, steps)
    figures = {
        "ours_us": round(times[0].device_us, 1),
        "caller_us": round(times[0].caller_us),
        "native_us": round(times[0].native_us, 1),
    }
    if not peer:
        return figures
    return figures | {
        "peer": peer.name,
        "peer_us": round(times[1].device_us, 1),
        "peer_caller_us": round(times[1].caller_us),
    }


def table_line(cell: Cell, line: dict[str, Any]) -> str:
    text = f"{cell.case:<16} {cell.logits:<9} {cell.vocab:>6} {cell.dtype:<4} {cell.batch:>4}"
    if "error" in line:
        return f"{text}  FAILED: {line['error']}"
    text += f"  device {line['ours_us']:>6.1f} us, caller {line['caller_us']:>5} us"
    text += f" ({line['native_us']:>6.1f} in C++)"
    if line["peer"]:
        text += f"; {line['peer']}: {line['peer_us']:>6.1f} and {line['peer_caller_us']:>5}"
    return text


def chosen_cells(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[Cell]:
    cells = list(all_cells(arguments.quick))
    for name in Cell._fields:
        if wanted := getattr(arguments, name):
            choices = dict.fromkeys(str(getattr(cell, name)) for cell in all_cells(False))
            if not set(wanted) <= choices.keys():
                parser.error(f"--{name}: the choices are {', '.join(choices)}")
            cells = [cell for cell in cells if str(getattr(cell, name)) in wanted]
    if not cells:
        parser.error("no cell matches all of those options")
    return cells


def main() -> int:
    parser = argparse.ArgumentParser(prog="field", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print a JSON line for each cell")
    parser.add_argument("--quick", action="store_true", help="fewer cells and steps, and no peer")
    parser.add_argument("--call", choices=CALLS, default=CALLS[0], help="how a step is taken")
    for name in Cell._fields:
        parser.add_argument(f"--{name}", type=lambda text: text.split(","), metavar="A,B")
    arguments = parser.parse_args()
    cells = chosen_cells(parser, arguments)
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no CUDA device")

    torch.set_num_threads(1)  # Idle OpenMP threads spin, and would disturb the caller.
    stopwatch = Stopwatch()
    failures = 0
    for cell in cells:
        line: dict[str, Any] = {
            "suite": "field",
            **cell._asdict(),
            "call": arguments.call,
            "peer": "",
        }
        line |= dict.fromkeys(["ours_us", "peer_us", "floor_us"])
        try:
            line |= measure(
                cell, stopwatch, 15 if arguments.quick else 31, not arguments.quick, arguments.call
            )
        except Exception as error:
            line["error"] = f"{type(error).__name__}: {error}"
            failures += 1
        print(json.dumps(line) if arguments.json else table_line(cell, line), flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

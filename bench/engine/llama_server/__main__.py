"""The engine suite's llama_server cases: stock llama-server and ours, serving in turns."""

import argparse
import json
import math
import os
import statistics
import struct
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from servers import Server

CASES: dict[str, dict[str, Any]] = {
    "llama_server": {},
    "llama_server_dry": {"repeat_penalty": 1.1, "dry_multiplier": 0.8},
}
PROMPT = "The harbour town had one road in and one road out, and in winter"
TOKENS = 12
TOKENS_PER_CELL = 768
LEAST_PAIRS = 6  # The fewest that give a 95% interval.
TARGET = 5
# As timer.cpp lays them out: draws, and the nanoseconds of sampling and of set-up.
TOTALS = struct.Struct("3q")


class Turn(NamedTuple):
    tokens_per_second: float
    sampling_us: float  # For each token.
    setup_us: float  # For each request.


class TimedServer:
    def __init__(
        self, program: Path, clients: int, arguments: argparse.Namespace, stack: ExitStack
    ) -> None:
        self.clients = clients
        self.times = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "times"
        self.times.write_bytes(bytes(TOTALS.size))
        options = ["-m", os.environ["TOMBOLA_MODEL"], "-np", str(clients), "-c", str(256 * clients)]
        options += ["--cache-ram", "0", *(["-t", arguments.threads] if arguments.threads else [])]
        environment = {
            "LD_PRELOAD": str(arguments.programs / "libtombola_sampling_timer.so"),
            "TOMBOLA_TIMES": str(self.times),
            "TOMBOLA_LLAMA_SERVER": str(arguments.stock),
        }
        self.server = Server(program, options, environment)
        stack.callback(self.server.close)
        self.server.wait_until_ready()

    def complete(self, settings: dict[str, Any], slot: int) -> Any:
        body = {"prompt": PROMPT, "n_predict": TOKENS, "ignore_eos": True, "id_slot": slot}
        status, answer = self.server.post("/completion", body | settings)
        if status != 200 or answer["tokens_predicted"] != TOKENS:
            raise RuntimeError(f"a request failed: {answer}")
        return answer

    def turn(self, settings: dict[str, Any]) -> Turn:
        """Every client sends one request."""
        before = TOTALS.unpack(self.times.read_bytes())
        start = time.perf_counter()
        with ThreadPoolExecutor(self.clients) as pool:
            list(pool.map(lambda slot: self.complete(settings, slot), range(self.clients)))
        seconds = time.perf_counter() - start
        after = TOTALS.unpack(self.times.read_bytes())
        draws, sampling_ns, setup_ns = (new - old for new, old in zip(after, before, strict=True))
        return Turn(draws / seconds, sampling_ns / draws / 1e3, setup_ns / self.clients / 1e3)


def measure(settings: dict[str, Any], clients: int, arguments: argparse.Namespace) -> Any:
    pairs = max(LEAST_PAIRS, TOKENS_PER_CELL // (TOKENS * clients))
    if arguments.quick:
        pairs = LEAST_PAIRS
    with ExitStack() as stack:
        ours = TimedServer(arguments.programs / "tombola-llama-server", clients, arguments, stack)
        stock = TimedServer(arguments.stock, clients, arguments, stack)
        greedy = settings | {"temperature": 0}
        if ours.complete(greedy, 0)["content"] != stock.complete(greedy, 0)["content"]:
            raise RuntimeError("the two servers' greedy texts differ")
        turns: dict[TimedServer, list[Turn]] = {ours: [], stock: []}
        for pair in range(1 + pairs):
            for server in (ours, stock) if pair % 2 else (stock, ours):
                turns[server].append(server.turn(settings))
    # The first pair fills the slots' caches.
    our_turns, stock_turns = turns[ours][1:], turns[stock][1:]
    our, peer = (
        Turn(*map(statistics.median, zip(*each, strict=True))) for each in (our_turns, stock_turns)
    )
    gains = sorted(
        a.tokens_per_second / b.tokens_per_second
        for a, b in zip(our_turns, stock_turns, strict=True)
    )
    gain = statistics.median(gains)
    # The number of pairs below the true median is binomial.
    outside = max(0, math.floor(pairs / 2 - 0.5 - 0.98 * math.sqrt(pairs)))
    return {
        "ours_us": round(our.sampling_us, 2),
        "peer_us": round(peer.sampling_us, 2),
        "target": f"{TARGET}x the peer's speed, and no fewer tokens/s",
        "met": our.sampling_us * TARGET <= peer.sampling_us and gain >= 1,
        "note": f"{our.tokens_per_second:.1f} against {peer.tokens_per_second:.1f} tokens/s,"
        f" {gain:.3f}x, 95% interval {gains[outside]:.3f} to {gains[-1 - outside]:.3f};"
        f" a request's set-up takes {our.setup_us:.0f} against {peer.setup_us:.0f} us",
    }


def table_line(cell: dict[str, Any]) -> str:
    key = f"{cell['case']:<17} clients {cell['batch']:>2}"
    if "error" in cell:
        return f"{key}  FAILED: {cell['error']}"
    ours, peer = cell["ours_us"], cell["peer_us"]
    times = f"{ours:>7.1f} us a token against {peer:>7.1f} ({peer / ours:.2f}x)"
    return f"{key} {times}  {'met' if cell['met'] else 'MISSED'}: {cell['target']}; {cell['note']}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="Tombola's folder of them")
    parser.add_argument("--stock", type=Path, required=True, help="the llama-server to run")
    parser.add_argument("--json", action="store_true", help="print a JSON line for each cell")
    parser.add_argument("--quick", action="store_true", help="take fewer turns")
    parser.add_argument("--threads", help="of the forward pass; the default is the server's")
    parser.add_argument("--case", type=lambda text: text.split(","), default=list(CASES))
    parser.add_argument(
        "--batch", type=lambda text: [int(each) for each in text.split(",")], default=[1, 8, 32]
    )
    arguments = parser.parse_args()
    if not set(arguments.case) <= set(CASES):
        parser.error(f"--case: the choices are {', '.join(CASES)}")
    if min(arguments.batch) < 1:
        parser.error("--batch: must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    failures = 0
    for case in arguments.case:
        for clients in arguments.batch:
            cell: dict[str, Any] = {
                "suite": "engine",
                "case": case,
                "logits": "real",
                "vocab": None,
                "dtype": "f32",
                "batch": clients,
                "ours_us": None,
                "peer": "stock llama-server",
                "peer_us": None,
                "floor_us": None,
            }
            try:
                cell |= measure(CASES[case], clients, arguments)
            except RuntimeError as error:
                cell["error"] = str(error)
                failures += 1
            print(json.dumps(cell) if arguments.json else table_line(cell), flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

"""The engine suite's vllm case: one vLLM engine decodes with its sampler and ours in turns.

Run this folder with a Python that has vLLM and Tombola.
"""

import argparse
import json
import math
import os
import random
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

#: Qwen3-0.6B. Its output layer gets weights of its own, so that the rows can be shaped.
SHAPE = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "vocab_size": 151_936,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "tie_word_embeddings": False,
    "dtype": "bfloat16",
}
CASES: dict[str, dict[str, Any]] = {
    "chat": {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "presence_penalty": 1.5},
    "nucleus": {"temperature": 0.6, "top_p": 0.95},
    "rollout": {"temperature": 1, "logprobs": 0},
    "roleplay": {"min_p": 0.05, "extra_args": {"dry_multiplier": 0.8, "xtc_probability": 0.5}},
}
GREEDY = {"temperature": 0}
TARGET = 1.02
LEAST_ROUNDS = 6  # The fewest that give a 95% interval.
PRIVATE = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1"}
PRIVATE |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


class Engine:
    def __init__(self, folder: Path, arguments: argparse.Namespace) -> None:
        from vllm import LLM

        shape = SHAPE | arguments.shape
        (folder / "config.json").write_text(json.dumps(shape))
        self._tokens = arguments.tokens
        numbers = random.Random(1)
        self._prompts = [
            {"prompt_token_ids": numbers.choices(range(shape["vocab_size"]), k=arguments.prompt)}
            for _ in range(max(arguments.batch))
        ]
        drafts = {"method": "ngram", "num_speculative_tokens": arguments.drafts}
        options = {
            "load_format": "dummy",
            "skip_tokenizer_init": True,
            "worker_extension_cls": "timed_worker.TimedWorker",
            "max_num_seqs": len(self._prompts),
            "max_model_len": arguments.prompt + arguments.tokens + 8,
            "speculative_config": drafts if arguments.drafts else None,
            # Our sampler is made after the KV cache here, and needs room.
            "gpu_memory_utilization": 0.7,
        }
        self._llm = LLM(str(folder), **options | arguments.options)
        self._llm.collective_rpc("prepare_turns")

    def close(self) -> None:
        self._llm.llm_engine.engine_core.shutdown()

    def generate(self, sampler: str, settings: dict[str, Any], batch: int) -> list[list[int]]:
        from vllm import SamplingParams

        self._llm.collective_rpc("start_turn", args=(sampler,))
        params = SamplingParams(max_tokens=self._tokens, ignore_eos=True, **settings)
        results = self._llm.generate(self._prompts[:batch], params, use_tqdm=False)
        outputs = [list(result.outputs[0].token_ids) for result in results]
        if any(len(output) != self._tokens for output in outputs):
            raise RuntimeError("a request failed")
        return outputs

    def step_seconds(self, sampler: str, settings: dict[str, Any], batch: int) -> list[float]:
        """A step's time, and the calling thread's time in its sampling."""
        self.generate(sampler, settings, batch)
        return list(self._llm.collective_rpc("step_seconds", args=(batch,))[0])


def ratio(numerators: list[float], denominators: list[float]) -> list[float]:
    """The median over the rounds, and the ends of its 95% interval."""
    ratios = sorted(a / b for a, b in zip(numerators, denominators, strict=True))
    outside = max(0, math.floor(len(ratios) / 2 - 0.5 - 0.98 * math.sqrt(len(ratios))))
    return [statistics.median(ratios), ratios[outside], ratios[-1 - outside]]


def measure(engine: Engine, batch: int, arguments: argparse.Namespace) -> list[dict[str, Any]]:
    turns = {("stock", "greedy"): GREEDY}
    turns |= {(sampler, c): CASES[c] for c in arguments.case for sampler in ("stock", "ours")}
    seconds: dict[tuple[str, str], list[float]] = {turn: [] for turn in turns}
    calls: dict[tuple[str, str], list[float]] = {turn: [] for turn in turns}
    for number in range(1 + arguments.rounds):
        for turn in random.Random(number).sample(list(turns), len(turns)):
            taken, call = engine.step_seconds(turn[0], turns[turn], batch)
            if number > 0:  # The first round compiles kernels and fills the prefix cache.
                seconds[turn].append(taken)
                calls[turn].append(call)
    cells = []
    for case in arguments.case:
        ours, stock, greedy = (
            seconds["ours", case],
            seconds["stock", case],
            seconds["stock", "greedy"],
        )
        cost, gain = ratio(ours, greedy), ratio(stock, ours)
        cell = {"suite": "engine", "case": f"vllm_{case}", "batch": batch, "peer": "stock vLLM"}
        times = {"ours_us": ours, "peer_us": stock, "greedy_us": greedy}
        times |= {"caller_us": calls["ours", case], "peer_caller_us": calls["stock", case]}
        times["greedy_caller_us"] = calls["stock", "greedy"]
        cell |= {name: round(statistics.median(each) * 1e6, 1) for name, each in times.items()}
        cell["drafts"] = arguments.drafts
        cell["target"] = f"at most {TARGET}x stock's greedy step, and no slower than stock"
        cell["met"] = cost[0] <= TARGET and gain[0] >= 1
        cell["note"] = (
            "{:.3f}x greedy's time ({:.3f} to {:.3f}), {:.3f}x stock's speed ({:.3f} to {:.3f})"
        ).format(*cost, *gain)
        cells.append(cell)
    return cells


def table_line(cell: dict[str, Any]) -> str:
    times = f"{cell['ours_us']:>8} us against {cell['peer_us']:>8}, greedy {cell['greedy_us']:>8}"
    verdict = "met" if cell["met"] else "MISSED"
    return f"{cell['case']:<14} batch {cell['batch']:>3} {times}  {verdict}: {cell['note']}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print a JSON line for each cell")
    parser.add_argument("--case", type=lambda text: text.split(","), default=list(CASES))
    parser.add_argument(
        "--batch", type=lambda text: [int(each) for each in text.split(",")], default=[1, 64, 256]
    )
    parser.add_argument("--drafts", type=int, default=0, help="tokens of n-gram speculation")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each sampler and case")
    parser.add_argument("--prompt", type=int, default=256, help="tokens in each prompt")
    parser.add_argument("--tokens", type=int, default=96, help="tokens in each output")
    parser.add_argument(
        "--shape", type=json.loads, default={}, help="changes to the model's config"
    )
    parser.add_argument("--options", type=json.loads, default={}, help="more arguments of LLM")
    arguments = parser.parse_args()
    if not set(arguments.case) <= set(CASES):
        parser.error(f"--case: the choices are {', '.join(CASES)}")
    if min(arguments.batch) < 1 or arguments.rounds < LEAST_ROUNDS:
        parser.error(f"--batch must be at least 1, and --rounds at least {LEAST_ROUNDS}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    # The engine starts with its own sampler, in a process that finds timed_worker here.
    search_path = [str(Path(__file__).resolve().parent), *sys.path[1:]]
    os.environ.update(PRIVATE, TOMBOLA_VLLM="0", PYTHONPATH=os.pathsep.join(search_path))
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Engine(Path(folder), arguments)) as engine,
    ):
        engine.generate("stock", GREEDY, 1)  # A cached prompt may give slightly other logits.
        if engine.generate("ours", GREEDY, 1) != engine.generate("stock", GREEDY, 1):
            raise RuntimeError("the two samplers' greedy tokens differ")
        for batch in arguments.batch:
            for cell in measure(engine, batch, arguments):
                print(json.dumps(cell) if arguments.json else table_line(cell), flush=True)


if __name__ == "__main__":
    main()

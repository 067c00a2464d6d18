#!/usr/bin/env python3
"""Unpacks FlashInfer's sampling sources into the user's cache, and prints the folder.

Give the folder to CMake as TOMBOLA_FLASHINFER, and the `gpu` benchmark has its peer.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import MagicMock, patch

VERSION = "0.7.8"

# The shapes of the benchmark's top_k cells. 49,152 is SmolLM2's vocabulary.
VOCABULARIES = (32_000, 49_152, 128_256, 262_144)
BATCHES = (1, 8, 64, 256)
TOP_K = 40

# The bits of a Cake launch plan that choose a build of the kernel, by their key in its manifest.
BUILD_BITS = {
    "fused_block_tail": 3,
    "coarse_sample": 4,
    "spec_sample": 6,
    "slab_tail": 7,
    "coarse_push": 8,
    "leader_push": 9,
    "local_select": 10,
    "int_tail": 11,
    "no_tail": 12,
    "compact_list": 13,
    "lean": 14,
    "l2_prefetch": 16,
}
BUILD_MASK = sum(1 << bit for key, bit in BUILD_BITS.items() if key != "fused_block_tail")


def unpack_wheel(version: str, scratch: Path) -> Path:
    download = ["download", "--no-deps", "--only-binary=:all:", "--dest", str(scratch)]
    subprocess.run(
        [sys.executable, "-m", "pip", *download, f"flashinfer-python=={version}"],
        check=True,
        stdout=sys.stderr,
    )
    wanted = re.compile(r"flashinfer/(data/(include|cccl)/|.*cake_sampling)")
    with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
        wheel.extractall(scratch, [name for name in wheel.namelist() if wanted.match(name)])
    return scratch / "flashinfer"


def plan_cake_launches(package: Path) -> dict[tuple[int, int], Any]:
    """Asks FlashInfer's own planner, with a stand-in for PyTorch that describes an H100 or H200."""
    torch = MagicMock()
    torch.cuda.current_device.return_value = 0
    torch.cuda.get_device_capability.return_value = (9, 0)
    torch.cuda.get_device_properties.return_value = SimpleNamespace(
        multi_processor_count=132, shared_memory_per_block_optin=227 * 1024
    )
    modules: dict[str, Any] = {"torch": torch}
    for name, folder in (("flashinfer", package), ("flashinfer.jit", package / "jit")):
        modules[name] = ModuleType(name)
        modules[name].__path__ = [str(folder)]
    for name in ("api_logging", "compilation_context", "sampling", "jit.core", "jit.utils"):
        modules[f"flashinfer.{name}"] = MagicMock()
    modules["flashinfer.jit.env"] = MagicMock(FLASHINFER_CSRC_DIR=package / "data/csrc")
    with patch.dict(sys.modules, modules):
        planner = importlib.import_module("flashinfer.cake_sampling")._launch_plan
        return {(v, batch): planner(0, batch, v, TOP_K) for v in VOCABULARIES for batch in BATCHES}


def find_build(builds: list[dict[str, Any]], **wanted: object) -> dict[str, Any]:
    return next(build for build in builds if wanted.items() <= build.items())


def cake_source(package: Path) -> str:
    """Cake ships 50 MB of kernels, which take nvcc very long. This keeps those that are planned."""
    generated = package / "data/csrc/cake_sampling/generated"
    manifest = json.loads((generated / "manifest.json").read_text(encoding="utf-8"))
    plans = plan_cake_launches(package)

    symbols = set()
    launches = []
    for (vocabulary, batch), plan in plans.items():
        if not plan.one_launch:
            sys.exit(f"Cake plans two launches for {batch} x {vocabulary}; the benchmark makes one")
        bits = {key: bool(plan.launch_flags >> bit & 1) for key, bit in BUILD_BITS.items()}
        build = find_build(
            manifest["stage1"], cluster=plan.cluster, ept=plan.ept, stream=plan.stream, **bits
        )
        symbols.add(build["symbol"])
        launches.append(
            f"X({vocabulary}, {batch}, {build['symbol']}, {plan.cluster}, {build['block_threads']},"
            f" {build['dynamic_smem_bytes']}, {plan.launch_flags & ~BUILD_MASK})"
        )
    plan = plans[VOCABULARIES[0], BATCHES[0]]
    draw = find_build(
        manifest["stage23"],
        threads=plan.threads,
        items=plan.items,
        variant_flags=plan.stage23_flags,
    )
    symbols.add(draw["symbol"])

    def keep_if_planned(kernel: re.Match[str]) -> str:
        return kernel[0] if any(f"\n{symbol}(" in kernel[0] for symbol in symbols) else ""

    parts = [name for name in manifest["source_files"] if name.endswith(".cuh")]
    text = "".join((generated / name).read_text(encoding="utf-8") for name in parts)
    text = re.sub(r'extern "C" \{\n.*?\n\} // extern "C"', keep_if_planned, text, flags=re.DOTALL)
    return (
        f"{text}\n"
        f"#define CAKE_LAUNCHES(X) {' '.join(launches)}\n"
        f"#define CAKE_SLAB {manifest['slab_entries']}\n"
        f"#define CAKE_DRAW_KERNEL {draw['symbol']}\n"
        f"#define CAKE_DRAW_THREADS {draw['threads']}\n"
        f"#define CAKE_DRAW_SHARED_BYTES {draw['dynamic_smem_bytes']}\n"
    )


def install(version: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        package = unpack_wheel(version, Path(scratch))
        data = package / "data"
        (data / "include/cake_kernels.cuh").write_text(cake_source(package), encoding="utf-8")
        # The cluster top-k includes this for an error that only GPUs before Hopper reach.
        (data / "include/tvm/ffi").mkdir(parents=True, exist_ok=True)
        (data / "include/tvm/ffi/error.h").touch()
        (data / "version.txt").write_text(f"{version}\n", encoding="utf-8")
        (data / "csrc").rename(package / "csrc")
        data.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", default=VERSION, help="of flashinfer-python (%(default)s)")
    version = parser.parse_args().version
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "tombola" / f"flashinfer-{version}"
    if not folder.exists():
        try:
            install(version, folder)
        except subprocess.CalledProcessError:
            sys.exit(f"pip could not download flashinfer-python {version}")
    print(folder)


if __name__ == "__main__":
    main()

"""Formats or checks the sources. ./dev installs the tools and puts them on the path."""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CPP_SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h", ".hpp"}


def project_files() -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return sorted({ROOT / name for name in names if (ROOT / name).is_file()})


def report(result: subprocess.CompletedProcess[str]) -> bool:
    """Shows a tool's output only if it failed."""
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def passes(command: list[str], files: list[Path]) -> bool:
    if not files:
        return True
    return report(subprocess.run([*command, *files], cwd=ROOT, capture_output=True, text=True))


def mypy(files: list[Path]) -> bool:
    """A folder with a __main__.py is checked by itself, since one run takes each name only once."""
    programs: dict[Path | None, list[Path]] = {}
    for path in files:
        is_program = path.with_name("__main__.py").exists()
        programs.setdefault(path.parent if is_program else None, []).append(path)
    results = [passes(["mypy"], program) for program in programs.values()]
    return all(results)


def tidy(files: list[Path], build: Path, jobs: int) -> bool:
    """CUDA sources are left to nvcc, whose flags and headers clang-tidy cannot read."""
    commands = json.loads((build / "compile_commands.json").read_bytes())
    compiled = {Path(entry["file"]).resolve() for entry in commands}
    # The compiler is GCC, and its own warnings are the ones that count.
    command = ["clang-tidy", "--quiet", "-p", str(build), "--extra-arg=-w"]

    def check(path: Path) -> bool:
        result = subprocess.run([*command, path], capture_output=True, text=True)
        # A file outside the build gets a neighbour's flags, which may lack what it needs.
        if path not in compiled and "[clang-diagnostic-error]" in result.stdout:
            print(f"clang-tidy: left out {path.relative_to(ROOT)}, which is not built", flush=True)
            return True
        return report(result)

    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(check, [path for path in files if path.suffix in {".c", ".cpp"}]))
    return all(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "format"])
    parser.add_argument("--build", type=Path, default=ROOT / "build/release")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("paths", type=Path, nargs="*", help="files or folders; the default is all")
    arguments = parser.parse_intermixed_args()

    wanted = [path.resolve() for path in arguments.paths] or [ROOT]
    files = [path for path in project_files() if any(map(path.is_relative_to, wanted))]
    if not files:
        parser.error("no file of the project is among those paths")
    cpp = [path for path in files if path.suffix in CPP_SUFFIXES]
    python = [path for path in files if path.suffix in {".py", ".pyi"}]
    typed = [path for path in python if not path.is_relative_to(ROOT / "tests")]

    if arguments.action == "format":
        results = {
            "clang-format": passes(["clang-format", "-i"], cpp),
            "ruff imports": passes(["ruff", "check", "--select", "I", "--fix"], python),
            "ruff format": passes(["ruff", "format"], python),
        }
    else:
        results = {
            "clang-format": passes(["clang-format", "--dry-run", "--Werror"], cpp),
            "ruff format": passes(["ruff", "format", "--diff"], python),
            "ruff": passes(["ruff", "check"], python),
            "mypy": mypy(typed),
            "clang-tidy": tidy(cpp, arguments.build, arguments.jobs),
        }
    for tool, passed in results.items():
        print(f"{tool}: {'ok' if passed else 'FAILED'}")
    sys.exit(0 if all(results.values()) else 1)


if __name__ == "__main__":
    main()

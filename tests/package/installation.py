"""Installs the build outside the checkout, and builds programs against that."""

import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TOMBOLA_BUILD"])
CMAKE = os.environ["CMAKE"]
COUNTING = ": 1 2 3 4 5 6 7 8 9 0 1 2\n"


def run(*command: str | Path, **environment: str) -> str:
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode != 0:
        raise AssertionError(f"{shlex.join(map(str, command))}\n{result.stdout}{result.stderr}")
    return result.stdout


class Installation:
    """It is moved once it is installed, so that nothing can rely on where that was."""

    def __init__(self, folder: Path) -> None:
        run(CMAKE, "--install", BUILD, "--prefix", folder / "first")
        self.prefix = (folder / "first").rename(folder / "moved")
        self.packages = next(self.prefix.rglob("pkgconfig"))
        self.libraries = self.packages.parent

    def flags(self, package: str) -> list[str]:
        query = ["pkg-config", "--cflags", "--libs", package]
        return shlex.split(run(*query, PKG_CONFIG_PATH=str(self.packages)))

    def build_and_run(self, source: Path, package: str = "tombola") -> str:
        """With pkg-config. A C program is held to strict C99, and a C++ one is not optimised."""
        strict_c = [os.environ["CC"], "-std=c99", "-pedantic", "-Wall", "-Wpadded", "-Werror"]
        compiler = strict_c if source.suffix == ".c" else [os.environ["CXX"], "-std=c++20"]
        program = source.with_suffix("")
        run(*compiler, source, "-o", program, *self.flags(package))
        return run(program, LD_LIBRARY_PATH=str(self.libraries))

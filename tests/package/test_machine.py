"""What ./dev and CMake make of other systems, GPUs and CUDA toolkits, played by small scripts."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from installation import CMAKE, ROOT


class MachineTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def program(self, name: str, body: str) -> Path:
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def output(self, *command: str | Path) -> tuple[str, str]:
        environment = {key: value for key, value in os.environ.items() if "CUDA" not in key}
        environment["PATH"] = f"{self.folder}:{environment['PATH']}"
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout.strip(), " ".join(result.stderr.split())

    def dev(self, call: str) -> tuple[str, str]:
        script = f'set -euo pipefail; say() {{ echo "$*" >&2; }}; source "$0"; {call}'
        return self.output("bash", "-c", script, ROOT / "tools/system.sh")

    def test_an_nvcc_gets_only_architectures_that_it_knows(self) -> None:
        self.program("nvcc", "printf 'compute_%s\\n' 50 90 80 86 89")
        for gpus, expected in {
            "": "90",
            "7.5": "90",
            "8.6 8.6 9.0": "86;90",
            "8.9 10.0 12.0": "89;90-virtual",
        }.items():
            self.program("nvidia-smi", f"printf '%s\\n' {gpus}" if gpus else "exit 9")
            arguments, message = self.dev("cuda_arguments")
            self.assertEqual(arguments, f"-DCMAKE_CUDA_ARCHITECTURES={expected}")
            self.assertEqual("too old for sm_120" in message, "virtual" in expected)

    def test_a_system_that_is_too_old_or_untested_is_named(self) -> None:
        def message(name: str, version: str) -> str:
            release = self.folder / "os-release"
            release.write_text(f'PRETTY_NAME="{name} {version}"\nID={name}\nVERSION_ID="{version}"')
            return self.dev(f"check_system '{release}'")[1]

        self.assertEqual(message("debian", "12") + message("debian", "13"), "")
        self.assertIn("ubuntu 22.04 are too old", message("ubuntu", "22.04"))
        self.assertIn("not on ubuntu 24.04", message("ubuntu", "24.04"))
        self.assertIn("not on this system", self.dev("check_system /absent")[1])

    def test_an_nvcc_that_cannot_be_used_is_left_out_with_a_warning(self) -> None:
        (self.folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.22)\nproject(probe NONE)\n"
            f'include("{ROOT}/cmake/usable_cuda.cmake")\nmessage("usable: ${{cuda_is_usable}}")\n'
        )

        def messages(*options: str) -> str:
            build = tempfile.mkdtemp(dir=self.folder)
            return self.output(CMAKE, "-S", self.folder, "-B", build, *options)[1]

        for release, expected in {"12.0": "^usable: ON", "11.8": "older than 12.*OFF"}.items():
            nvcc = self.program("nvcc", f"echo 'Cuda compilation tools, release {release}, V1'")
            self.assertRegex(messages(f"-DCMAKE_CUDA_COMPILER={nvcc}"), expected)
        self.program("nvcc", "exit 1")
        self.assertRegex(messages(), "cannot compile.*OFF")


if __name__ == "__main__":
    unittest.main()

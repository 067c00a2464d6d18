"""Under add_subdirectory, neither project's compile options decide the other's.

It asks the compiler what the flags come to, and compiles the parent's file. To build the whole
library this way too, which takes minutes, set TOMBOLA_FULL_SUBPROJECT=1.
"""

import json
import os
import shlex
import shutil
import tempfile
import unittest
from pathlib import Path
from typing import ClassVar

from installation import CMAKE, COUNTING, ROOT, run


class SubprojectTest(unittest.TestCase):
    build: ClassVar[Path]

    @classmethod
    def setUpClass(cls) -> None:
        cls.build = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.build)
        options = [f"-DTOMBOLA_SOURCE={ROOT}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        if "TOMBOLA_FULL_SUBPROJECT" not in os.environ:
            options.append("-DCMAKE_CUDA_COMPILER=")
        run(CMAKE, "-S", ROOT / "tests/package/parent", "-B", cls.build, *options)

    def command_for(self, source: str) -> list[str]:
        """Without its input and output."""
        entries = json.loads((self.build / "compile_commands.json").read_bytes())
        (entry,) = (entry for entry in entries if entry["file"] == str(ROOT / source))
        words = shlex.split(entry["command"])
        return words[: words.index("-o")]

    def test_the_parent_gets_only_the_public_headers(self) -> None:
        command = self.command_for("examples/c_host_loop.c")
        own = {"-ffast-math", "-ffp-contract=fast", "-fno-exceptions", "-Werror", "-Wfloat-equal"}
        headers = {f"-I{ROOT}/protocol/include", f"-I{ROOT}/runtime/include"}
        self.assertEqual(set(command[1:]), own | headers)
        run(*command, "-fsyntax-only", ROOT / "examples/c_host_loop.c")

    def test_the_parents_options_change_nothing_that_matters(self) -> None:
        command = self.command_for("kernels/cpu/vector_routines.cpp")
        macros = run(*command, "-dM", "-E", "-x", "c++", os.devnull)
        for wanted in [
            "__cplusplus 2020",
            "__EXCEPTIONS",
            "__OPTIMIZE__",
            "__FINITE_MATH_ONLY__ 0",
        ]:
            self.assertIn(wanted, macros)
        self.assertNotIn("__FAST_MATH__", macros)
        for option, wanted in [("-ffp-contract=", "off"), ("-fvisibility=", "default")]:
            last = [word for word in command if word.startswith(option)][-1]
            self.assertEqual(last, option + wanted)

    def test_the_parent_installs_nothing_of_ours(self) -> None:
        self.assertNotIn("Installing", run(CMAKE, "--install", self.build, "--prefix", self.build))

    @unittest.skipUnless("TOMBOLA_FULL_SUBPROJECT" in os.environ, "takes minutes")
    def test_the_parent_builds_and_runs(self) -> None:
        run(CMAKE, "--build", self.build, "--target", "c-host")
        self.assertIn(COUNTING, run(self.build / "c-host"))


if __name__ == "__main__":
    unittest.main()

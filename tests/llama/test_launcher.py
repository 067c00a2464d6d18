"""tombola-llama-server with servers that it can and cannot serve.

The arguments are the folder of Tombola's programs, and the stock llama-server.
"""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAMS, STOCK = Path(sys.argv[1]), Path(sys.argv[2])


def launch(server: Path | str, **environment: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [PROGRAMS / "tombola-llama-server", "--version"],
        env=os.environ | {"TOMBOLA_LLAMA_SERVER": str(server)} | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


class LauncherTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def compiled(self, name: str, code: str, *options: str) -> Path:
        (self.folder / "mock.c").write_text(code, encoding="utf-8")
        command = [os.environ["CC"], "mock.c", "-o", self.folder / name, *options]
        subprocess.run(command, cwd=self.folder, check=True)
        return self.folder / name

    def mock_server(self, version: str, with_common: bool = True) -> Path:
        """It prints "ran". Its library has the symbols that the check looks for, and no more."""
        code = f'const char* ggml_version(void) {{ return "{version}"; }}\n'
        names = ["llama_model_free"]
        names += with_common * [
            "_Z19common_sampler_initPK11llama_modelR22common_params_sampling",
            "_Z21common_sampler_sampleP14common_samplerP13llama_contextib",
            "_Z29common_sampler_get_candidatesP14common_samplerb",
        ]
        code += "".join(f"void {name}(void) {{}}\n" for name in names)
        library = self.compiled("libmock.so", code, "-shared", "-fPIC")
        main = '#include <stdio.h>\nint main(void) { puts("ran"); }'
        return self.compiled("server", main, "-Wl,--no-as-needed", str(library))

    def assert_refused(self, result: subprocess.CompletedProcess[str], message: str) -> None:
        self.assertIn(message, result.stderr)
        self.assertEqual((result.returncode, result.stdout), (2, ""))

    def test_the_server_may_be_on_the_path_or_behind_a_script(self) -> None:
        script = self.folder / "llama-server"
        script.write_text(f'#!/bin/sh\nexec "{STOCK}" "$@"\n', encoding="utf-8")
        script.chmod(0o755)
        result = launch("", PATH=f"{self.folder}:{os.environ['PATH']}")
        self.assertRegex(result.stderr, r"tombola: version \S+ samples for this llama.cpp")
        self.assertEqual(result.returncode, 0)

    def test_an_unknown_version_is_refused_unless_the_user_insists(self) -> None:
        server = self.mock_server("9.8.7")
        self.assert_refused(launch(server), "has ggml 9.8.7, and Tombola is tested only with")
        self.assertEqual(launch(server, TOMBOLA_UNTESTED_LLAMA="1").stdout, "ran\n")

    def test_other_sampling_functions_are_refused_whatever_the_version(self) -> None:
        server = self.mock_server("0.12.0", with_common=False)
        self.assert_refused(launch(server, TOMBOLA_UNTESTED_LLAMA="1"), "libllama-common.so")

    def test_a_server_that_would_ignore_the_library_is_refused(self) -> None:
        for linking in ([], ["-static"]):
            server = self.compiled("server", "int main(void) { return 0; }", *linking)
            self.assert_refused(launch(server), "-DBUILD_SHARED_LIBS=ON")

    def test_a_missing_server_is_named(self) -> None:
        self.assert_refused(launch(self.folder / "absent"), "absent: put llama-server on the path")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])

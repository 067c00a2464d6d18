"""Programs outside the checkout build against an installation that has been moved."""

import os
import shutil
import tempfile
import unittest
from pathlib import Path
from typing import ClassVar

from installation import BUILD, CMAKE, COUNTING, ROOT, Installation, run

LLAMA_SERVER = os.environ["LLAMA_SERVER"]
HAS_LLAMA = (BUILD / "lib/libtombola-llama.so").exists()

# It calls the adapter without llama.h, as the adapter's headers allow.
LLAMA_PROGRAM = """
#include <iostream>
#include <tombola/llama_samplers.hpp>
int main() {
  std::cout << tombola::LlamaSamplers::create(*tombola::Runtime::create(), {}).status().message;
}
"""


class InstallTest(unittest.TestCase):
    folder: ClassVar[Path]
    installed: ClassVar[Installation]

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        cls.installed = Installation(cls.folder)
        shutil.copytree(ROOT / "tests/package/consumer", cls.folder / "consumer")
        for name in ["c_host_loop.c", "our_loop.cpp", "must.hpp"]:
            shutil.copy(ROOT / "examples" / name, cls.folder)
        (cls.folder / "llama.cpp").write_text(LLAMA_PROGRAM, encoding="utf-8")

    def with_cmake(self, source: str, language: str, library: str) -> str:
        build = self.folder / f"build-{language}-{library}"
        settings = {
            "CMAKE_PREFIX_PATH": self.installed.prefix,
            "LANGUAGE": language,
            "SOURCE": self.folder / source,
            "LIBRARY": library,
        }
        options = [f"-D{name}={value}" for name, value in settings.items()]
        run(CMAKE, "-S", self.folder / "consumer", "-B", build, *options)
        run(CMAKE, "--build", build)
        return run(build / "program")

    def test_c_and_cpp_with_cmake(self) -> None:
        self.assertIn(COUNTING, self.with_cmake("c_host_loop.c", "C", "tombola"))
        self.assertIn(COUNTING, self.with_cmake("our_loop.cpp", "CXX", "tombola"))

    def test_c_and_cpp_with_pkg_config(self) -> None:
        self.assertIn(COUNTING, self.installed.build_and_run(self.folder / "c_host_loop.c"))
        self.assertIn(COUNTING, self.installed.build_and_run(self.folder / "our_loop.cpp"))

    def test_the_static_library(self) -> None:
        self.assertIn(COUNTING, self.with_cmake("c_host_loop.c", "C", "static"))
        source = self.folder / "c_host_loop.c"
        self.assertIn(COUNTING, self.installed.build_and_run(source, "tombola-static"))
        self.assertNotIn("libtombola", run("readelf", "--dynamic", source.with_suffix("")))
        # It asks for a shared library only where there is no archive beside it.
        for flag in self.installed.flags("tombola-static"):
            if ".so" in flag:
                self.assertFalse(Path(flag.partition(".so")[0] + ".a").exists(), flag)

    @unittest.skipUnless(HAS_LLAMA, "built without llama.cpp")
    def test_the_llama_adapter(self) -> None:
        self.assertEqual(self.with_cmake("llama.cpp", "CXX", "llama"), "vocab: is null")
        self.assertEqual(
            self.installed.flags("tombola-llama")[-2:], ["-ltombola-llama", "-ltombola"]
        )

    @unittest.skipUnless(HAS_LLAMA and Path(LLAMA_SERVER).is_file(), "there is no llama-server")
    def test_it_samples_for_the_users_own_llama_server(self) -> None:
        launcher = self.installed.prefix / "bin/tombola-llama-server"
        said = run("sh", "-c", '"$0" --version 2>&1', launcher, TOMBOLA_LLAMA_SERVER=LLAMA_SERVER)
        self.assertIn("samples for this llama.cpp", said)

    def test_a_missing_component_is_named(self) -> None:
        with self.assertRaisesRegex(AssertionError, "without the component absent"):
            self.with_cmake("c_host_loop.c", "C", "absent")

    def test_the_command_runs(self) -> None:
        version = run(self.installed.prefix / "bin/tombola", "--version")
        self.assertEqual(version, run(BUILD / "bin/tombola", "--version"))

    def test_every_public_header_is_there(self) -> None:
        folders = ["protocol", "runtime", *["adapters/llama"] * HAS_LLAMA]
        public = [path for name in folders for path in (ROOT / name / "include/tombola").iterdir()]
        there = (self.installed.prefix / "include/tombola").iterdir()
        self.assertEqual({path.name for path in there}, {path.name for path in public})

    def test_nothing_leads_back_to_the_checkout(self) -> None:
        for path in self.installed.prefix.rglob("*"):
            if path.suffix in {".cmake", ".pc"}:
                text = path.read_text(encoding="utf-8")
            elif path.is_file() and path.read_bytes().startswith(b"\x7fELF"):
                text = run("readelf", "--dynamic", path).replace(str(path), "")
            else:
                continue
            for place in [ROOT, BUILD, self.folder]:
                self.assertNotIn(str(place), text, path)


if __name__ == "__main__":
    unittest.main()

"""The shared libraries export what the public headers declare: nothing more, and nothing less."""

import re
import unittest
from pathlib import Path

from installation import BUILD, ROOT, run

COMMENT = re.compile(r"//[^\n]*")
CLASS = re.compile(r"^(?:class|struct) (\w+)[^;{]*\{$(.*?)^\};", re.MULTILINE | re.DOTALL)
CALL = re.compile(r"(~?\w+=?)\(")
ABI_TAG = re.compile(r"\[abi:\w+\]")
OF_A_TYPE = re.compile(r"^(?:vtable|typeinfo|typeinfo name) for ")

# Private functions that overload a public name.
PRIVATE_OVERLOADS = (
    "tombola::name(tombola::Stage",
    "tombola::validate(tombola::Request",
    "tombola::validate(tombola::Vocabulary",
)


def declared(*folders: str) -> set[str]:
    """The names of public classes, their public methods and free functions."""
    names = set()
    for header in (path for name in folders for path in (ROOT / name / "include").rglob("*.h*")):
        code = COMMENT.sub("", header.read_text(encoding="utf-8"))
        if header.suffix == ".h":
            names |= set(re.findall(r"(tombola_\w+)\(", code))
            continue
        for name, body in CLASS.findall(code):
            methods = CALL.findall(body.partition("private:")[0])
            names |= {f"tombola::{name}", *(f"tombola::{name}::{method}" for method in methods)}
        names |= {f"tombola::{function}" for function in CALL.findall(CLASS.sub("", code))}
    return names


def symbols(*arguments: str | Path, kinds: str = r"\w") -> set[str]:
    listing = run("nm", "--demangle", "--defined-only", *arguments)
    return set(re.findall(rf"^\w+ [{kinds}] (.+)$", listing, re.MULTILINE))


def name_of(symbol: str) -> str:
    return OF_A_TYPE.sub("", ABI_TAG.sub("", symbol)).partition("(")[0]


class ExportsTest(unittest.TestCase):
    def check(self, library: str, folders: list[str], expected: str) -> set[str]:
        public = declared(*folders)
        exported = symbols("--dynamic", BUILD / "lib" / library)
        self.assertIn(expected, map(name_of, exported))
        self.assertEqual({symbol for symbol in exported if name_of(symbol) not in public}, set())

        archives = [path for name in folders for path in (BUILD / name).glob("*.a")]
        wanted = {
            symbol
            for symbol in symbols(*archives, kinds="T")
            if name_of(symbol) in public and "::State" not in symbol
            if not symbol.startswith(PRIVATE_OVERLOADS)
        }
        self.assertIn(expected, map(name_of, wanted))
        self.assertEqual(wanted - exported, set(), "missing from exports.map")
        return public - set(map(name_of, exported))

    def test_the_library(self) -> None:
        absent = self.check("libtombola.so", ["protocol", "runtime"], "tombola::Sampler::open")
        self.assertEqual({name for name in absent if name.startswith("tombola_")}, set())

    def test_the_library_needs_no_cuda_to_load(self) -> None:
        needed = run("readelf", "--dynamic", BUILD / "lib/libtombola.so")
        self.assertIn("libstdc++", needed)
        self.assertNotIn("libcuda", needed)

    @unittest.skipUnless((BUILD / "lib/libtombola-llama.so").exists(), "built without llama.cpp")
    def test_the_llama_adapter(self) -> None:
        self.check("libtombola-llama.so", ["adapters/llama"], "tombola::LlamaSamplers::make")


if __name__ == "__main__":
    unittest.main()

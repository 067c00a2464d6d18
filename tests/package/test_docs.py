"""Every C and C++ block of the README and the docs is built and run: see docs/development.md."""

import re
import tempfile
import unittest
from pathlib import Path

from installation import ROOT, Installation

BLOCK = re.compile(r"^ *```(c|cpp|c\+\+|cuda)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
GAP = re.compile(r"^ *// \.\.\.$", re.MULTILINE)
INCLUDE = re.compile(r'#include "([^"]+)"')


def blocks() -> list[tuple[str, str, str]]:
    """The page, language and code of each."""
    pages = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
    return [
        (str(page.relative_to(ROOT)), language, code)
        for page in pages
        for language, code in BLOCK.findall(page.read_text(encoding="utf-8"))
    ]


def built_examples() -> list[str]:
    """The text of the sources that examples/CMakeLists.txt names, and of their own headers."""
    folder = ROOT / "examples"
    names = re.findall(r"\b\w+\.(?:cpp|cu|c)\b", (folder / "CMakeLists.txt").read_text("utf-8"))
    texts = [(folder / name).read_text("utf-8") for name in names]
    headers = {folder / name for text in texts for name in INCLUDE.findall(text)}
    return texts + [path.read_text("utf-8") for path in headers if path.exists()]


def lines_of(code: str) -> str:
    return "".join(f"\n{line.strip()}\n" for line in code.splitlines() if line.strip())


def is_excerpt(block: str, example: str) -> bool:
    rest = lines_of(example)
    for part in filter(None, map(lines_of, GAP.split(block))):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return True


class DocsTest(unittest.TestCase):
    def test_each_block_is_a_program_that_runs_or_a_part_of_one(self) -> None:
        found = blocks()
        self.assertIn("docs/embedding.md", [page for page, _, _ in found])
        examples = built_examples()
        with tempfile.TemporaryDirectory() as folder:
            installed = Installation(Path(folder))
            for page, language, code in found:
                if any(is_excerpt(code, example) for example in examples):
                    continue
                with self.subTest(page=page):
                    self.assertIn("int main(", code, "it is no excerpt of an example, either")
                    source = Path(folder, "block.c" if language == "c" else "block.cpp")
                    source.write_text(code, encoding="utf-8")
                    installed.build_and_run(source)

    def test_an_excerpt_has_whole_lines_in_order(self) -> None:
        example = "void f() {\n  one();\n\n  two();\n  three();\n}\n"
        for block in ["one();\ntwo();", "one();\n// ...\nthree();"]:
            self.assertTrue(is_excerpt(block, example), block)
        for block in ["one();\nthree();", "two();\n// ...\none();", "wo();", "four();"]:
            self.assertFalse(is_excerpt(block, example), block)


if __name__ == "__main__":
    unittest.main()

"""Holds every #include to the layer table of docs/architecture.md."""

import os
import re
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

# A folder may include from itself and from the rows above its own.
LAYERS = [
    ["protocol"],
    ["kernels"],
    ["actors"],
    ["runtime"],
    ["adapters", "python"],
    ["cli", "examples", "bench"],
    ["tests"],
]
RANK = {folder: rank for rank, row in enumerate(LAYERS) for folder in row}
SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".inc"}

INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
STANDARD_HEADER = re.compile(r"[a-z_]+|std[a-z]+\.h")
HIDDEN_NAME = re.compile(r"\b(?:(?:caf|boost|spdlog|cuda|cub)::|cuda[A-Z]\w*|CU[a-z]\w*)")


def sources(root: Path) -> list[Path]:
    folders = [path for path in root.iterdir() if path.is_dir() and path.name[0] != "."]
    return sorted(
        path.relative_to(root)
        for folder in folders
        if folder.name != "build" and (folder.name in RANK or (folder / "CMakeLists.txt").exists())
        for path in folder.rglob("*")
        if path.suffix in SUFFIXES
    )


def public_name(path: Path) -> str | None:
    return path.as_posix().partition("/include/")[2] or None


def violations(root: Path) -> Iterator[str]:
    files = sources(root)
    public = {name: path for path in files if (name := public_name(path))}

    def resolve(name: str, user: Path) -> Path | None:
        candidates = [Path(os.path.normpath(user.parent / name)), Path(name), public.get(name)]
        return next((path for path in candidates if path in files), None)

    for path in files:
        folder = path.parts[0]
        if folder not in RANK:
            yield f"{path}: {folder}/ is not in the layer table"
            continue
        code = COMMENT.sub("", (root / path).read_text(encoding="utf-8"))
        if public_name(path) and (hidden := HIDDEN_NAME.search(code)):
            yield f"{path}: a public header shows {hidden.group()}"
        for name in INCLUDE.findall(code):
            if public_name(path) and name not in public and not STANDARD_HEADER.fullmatch(name):
                yield f"{path}: a public header includes {name}"
            target = resolve(name, path)
            if target is None or (other := target.parts[0]) == folder:
                continue
            if RANK.get(other, len(LAYERS)) >= RANK[folder]:
                yield f"{path}: {folder}/ may not use {other}/, as {name} does"
            elif folder == "examples" and not public_name(target):
                yield f"{path}: an example includes the private {name}"


class LayerTest(unittest.TestCase):
    def planted(self, path: str, text: str) -> list[str]:
        """The violations of a small sound tree with one file added."""
        tree = {
            "kernels/stages/draw.hpp": '#include "tombola/status.hpp"',
            "protocol/include/tombola/status.hpp": "#include <string>  // No cudaStream_t here.",
            "runtime/include/tombola/runtime.hpp": '#include "tombola/status.hpp"',
            "runtime/state.hpp": '#include <caf/all.hpp>\n#include "kernels/stages/draw.hpp"',
            "bench/rows.hpp": "",
            "extras/CMakeLists.txt": "",
            path: text,
        }
        with tempfile.TemporaryDirectory() as folder:
            for name, content in tree.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(content, encoding="utf-8")
            return list(violations(Path(folder)))

    def test_the_repository_keeps_to_its_layers(self) -> None:
        root = Path(__file__).resolve().parents[2]
        self.assertIn(Path("protocol/include/tombola/params.hpp"), sources(root))
        self.assertEqual("\n".join(violations(root)), "")

    def test_a_sound_tree_passes(self) -> None:
        self.assertEqual(self.planted("examples/a.cpp", "#include <tombola/runtime.hpp>"), [])

    def test_planted_violations_are_found(self) -> None:
        public = "runtime/include/tombola/a.hpp"
        for path, text, expected in [
            ("kernels/a.cpp", '#include "runtime/state.hpp"', "may not use runtime/"),
            ("kernels/a.cu", "# include <tombola/runtime.hpp>", "may not use runtime/"),
            ("protocol/a.cpp", '#include "../kernels/stages/draw.hpp"', "may not use kernels/"),
            ("cli/a.cpp", '#include "bench/rows.hpp"', "may not use bench/"),
            ("examples/a.cpp", '#include "runtime/state.hpp"', "the private runtime/state.hpp"),
            ("extras/a.cpp", "", "not in the layer table"),
            (public, "#include <caf/all.hpp>", "includes caf/all.hpp"),
            (public, "#include <cuda_runtime.h>", "includes cuda_runtime.h"),
            (public, '#include "runtime/state.hpp"', "includes runtime/state.hpp"),
            (public, "void log_to(spdlog::logger&);", "shows spdlog::"),
        ]:
            with self.subTest(path=path, text=text):
                found = self.planted(path, text)
                self.assertEqual(len(found), 1, found)
                self.assertIn(expected, found[0])


if __name__ == "__main__":
    unittest.main()

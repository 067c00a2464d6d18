"""Gets the default model from Hugging Face as a GGUF file, and links to it from the given path."""

import argparse
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from huggingface_hub import hf_hub_download

import convert_model


def download(repository: str, name: str, output: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, name), output)


def convert(repository: str, output: Path) -> None:
    files = [hf_hub_download(repository, name) for name in convert_model.INPUT_FILES]
    convert_model.convert(Path(files[0]).parent, output)


# In order of preference: what to call the source, the file that it makes, and how.
SOURCES: list[tuple[str, str, Callable[[Path], None]]] = [
    (
        "SmolLM2-135M-Instruct as a published GGUF file",
        "SmolLM2-135M-Instruct.gguf",
        partial(
            download, "bartowski/SmolLM2-135M-Instruct-GGUF", "SmolLM2-135M-Instruct-Q8_0.gguf"
        ),
    ),
    (
        "SmolLM2-135M-Instruct, converted from its safetensors",
        "SmolLM2-135M-Instruct.gguf",
        partial(convert, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    ),
    (
        "GPT-2, converted from its safetensors",
        "gpt2.gguf",
        partial(convert, "openai-community/gpt2"),
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("link", type=Path)
    link: Path = parser.parse_args().link
    link.parent.mkdir(parents=True, exist_ok=True)
    for description, name, make in SOURCES:
        print(f"getting {description}", file=sys.stderr)
        unfinished = link.with_name(name + ".partial")
        try:
            make(unfinished)
        except Exception as error:  # The hub's client raises many kinds, by version and cause.
            reason = str(error).strip().partition("\n")[0]
            print(f"  not available: {reason}", file=sys.stderr)
            unfinished.unlink(missing_ok=True)
            continue
        unfinished.replace(link.with_name(name))
        link.unlink(missing_ok=True)
        link.symlink_to(name)
        return
    sys.exit("no model could be downloaded; give one of your own with --model FILE.gguf")


if __name__ == "__main__":
    main()

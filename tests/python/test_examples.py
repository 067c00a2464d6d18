"""Runs the examples, the code of docs/python.md, and the torch benchmark on a tiny model."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples/python"
SECTIONS = {
    section.partition("\n")[0]: code
    for section in (ROOT / "docs/python.md").read_text(encoding="utf-8").split("\n## ")
    if (code := "".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL)))
}


def output_of(*arguments: str | Path) -> list[str]:
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, text=True, timeout=300).splitlines()


@pytest.mark.parametrize("title", SECTIONS)
def test_the_manual(title: str, capsys: pytest.CaptureFixture[str]) -> None:
    """A comment after `print(...)` is what it prints."""
    code = SECTIONS[title]
    if "import torch" in code or "transformers" in code:
        torch = pytest.importorskip("torch")
        if "cuda" in code and not torch.cuda.is_available():
            pytest.skip("there is no GPU")
    if "transformers" in code:
        pytest.importorskip("transformers")
    exec(code, {})
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    assert promised
    assert capsys.readouterr().out.splitlines() == promised


@pytest.mark.parametrize("padding", [0, 100])
def test_json_schema(padding, capsys, monkeypatch):
    pytest.importorskip("xgrammar")
    models = pytest.importorskip("transformers").AutoModelForCausalLM
    load = models.from_pretrained

    def load_padded(*arguments, **options):
        model = load(*arguments, **options)
        model.resize_token_embeddings(model.config.vocab_size + padding, mean_resizing=False)
        return model

    monkeypatch.setattr(models, "from_pretrained", load_padded)
    jsonschema = pytest.importorskip("jsonschema")
    example = runpy.run_path(str(EXAMPLES / "json_schema.py"), run_name="__main__")
    jsonschema.validate(json.loads(capsys.readouterr().out), example["SCHEMA"])


def test_edits_only(capsys: pytest.CaptureFixture[str]) -> None:
    pytest.importorskip("torch")
    runpy.run_path(str(EXAMPLES / "edits_only.py"), run_name="__main__")
    plain, dry = capsys.readouterr().out.splitlines()
    assert plain == "plain: 0 1 2 0 1 2 0 1 2"
    assert dry.startswith("dry: 0 1 2 0 1 0")


def test_rollout(capsys: pytest.CaptureFixture[str]) -> None:
    pytest.importorskip("transformers")
    runpy.run_path(str(EXAMPLES / "rollout.py"), run_name="__main__")
    *_, to_the_bit, in_torch = capsys.readouterr().out.splitlines()
    assert to_the_bit.endswith("True")
    assert float(in_torch.rpartition(" ")[2]) < 1e-4


def test_thinking_budget(capsys: pytest.CaptureFixture[str]) -> None:
    pytest.importorskip("transformers")
    runpy.run_path(str(EXAMPLES / "thinking_budget.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[-1] == "The thought took 16 tokens."


def test_two_ranks() -> None:
    pytest.importorskip("torch")
    lines = (line.split(": ") for line in output_of(EXAMPLES / "two_ranks.py"))
    tokens = {name: json.loads(text) for name, text in lines}
    whole = tokens["rank 0, sharded"]
    assert len(set(whole)) > 6
    assert tokens["rank 1, sharded"] == tokens["rank 1, moved"] == whole
    assert tokens["rank 0, moved"] == whole[:-6]


def test_the_benchmark_reports_each_loop_and_outlives_a_failure(
    capsys: pytest.CaptureFixture[str], monkeypatch: pytest.MonkeyPatch
) -> None:
    torch = pytest.importorskip("torch")
    pytest.importorskip("transformers")
    monkeypatch.setattr(sys, "argv", ["", "--tiny", "--json", "--batch", "1,2"])
    monkeypatch.delenv("TOMBOLA_FLASHINFER_LIBRARY", raising=False)
    with pytest.raises(SystemExit, match="1"), torch.no_grad():
        runpy.run_path(str(ROOT / "bench/engine/torch_case"), run_name="__main__")
    cells: list[Any] = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [cell["batch"] for cell in cells] == [1, 2] * 3
    assert all(cell["ours_us"] and cell["peer_us"] for cell in cells[:4])
    assert all("FlashInfer is absent" in cell["error"] for cell in cells[4:])

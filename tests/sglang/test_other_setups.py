"""Options that need a server of their own."""

import os
import subprocess
import sys
from pathlib import Path

import openai
import pytest
import torch
from common_checks import SEEDED, SEEDED_EXTRAS, STORY, reference_model, reference_text
from engine_server import MODEL
from sglang_server import ENVIRONMENT, OURS, RETRACTING, SglangServer
from test_server import check_a_late_failure, check_seeds_in_a_batch


@torch.inference_mode()
def raw_logprobs(prompt, output):
    tokenizer, model, _ = reference_model()
    rows = model(torch.tensor([tokenizer.encode(prompt) + output])).logits[0, -len(output) - 1 : -1]
    return rows.log_softmax(-1)[range(len(output)), output].tolist()


def check_raw_logprobs(server, params):
    reply = server.generate(STORY, params | {"max_new_tokens": 8}, return_logprob=True)
    found = [entry[0] for entry in reply["meta_info"]["output_token_logprobs"]]
    assert found == pytest.approx(raw_logprobs(STORY, reply["output_ids"]), abs=2e-3)


def test_an_untested_version_is_refused(tmp_path):
    record = tmp_path / "sglang-9.0.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: sglang\nVersion: 9.0.0\n")
    message = "tested with sglang 1.0.1, and this is sglang 9.0.0"
    server = SglangServer(*OURS, environment={"PYTHONPATH": str(tmp_path)})
    with pytest.raises(RuntimeError, match=message), server:
        pass


@pytest.mark.thorough
def test_an_option_that_cannot_be_served_is_refused():
    message = "tombola cannot be used with --pp-size"
    with pytest.raises(RuntimeError, match=message), SglangServer(*OURS, "--pp-size", "3"):
        pass


@pytest.mark.thorough
def test_two_ranks_agree():
    """The first rank reports its tokens, and the second embeds those of the vocabulary's upper
    half. If it drew others, the logprobs of the next step would be wrong.
    """
    upper_half = {"allowed_token_ids": list(range(30_000, 31_000))}
    cores = {"SGLANG_CPU_OMP_THREADS_BIND": "0|1"}
    with SglangServer(*OURS, "--tp-size", "2", environment=cores) as server:
        assert server.log().count("Tombola draws the tokens") == 2
        check_raw_logprobs(server, {"custom_params": upper_half})
        expected = reference_text(STORY, SEEDED | SEEDED_EXTRAS)
        assert server.text(STORY, SEEDED_EXTRAS, **SEEDED) == expected
        check_a_late_failure(server)


@pytest.mark.thorough
@pytest.mark.parametrize("option", ["--disable-overlap-schedule", "--enable-mixed-chunk"])
def test_other_schedules(option):
    """With two slots, each request takes over the slot of an earlier one."""
    options = (option, "--chunked-prefill-size", "16", "--max-running-requests", "2")
    environment = RETRACTING | {"SGLANG_RETURN_ORIGINAL_LOGPROB": "1"}
    with SglangServer(*OURS, *options, environment=environment) as server:
        check_seeds_in_a_batch(server)
        check_a_late_failure(server)
        check_raw_logprobs(server, {"temperature": 0.5})


@pytest.mark.thorough
def test_deterministic_inference_seeds_every_request():
    with SglangServer(*OURS, "--enable-deterministic-inference") as server:
        request = {"temperature": 1, "max_tokens": 6}
        assert server.text(STORY, **request) == reference_text(STORY, request | {"seed": 42})


@pytest.mark.thorough
def test_speculation_refuses_the_extras():
    """A CPU cannot verify drafts without SGLang's kernels, so only the first token is asked for."""
    with SglangServer(*OURS, "--speculative-algorithm", "NGRAM") as server:
        assert "SGLang draws every token itself" in server.log()
        with pytest.raises(openai.BadRequestError, match=r"dry_multiplier.*speculative decoding"):
            server.text(STORY, {"dry_multiplier": 0.8}, max_tokens=1)
        assert server.text(STORY, top_k=2, top_p=0.01, max_tokens=1) == ","


OFFLINE = f"""
import serve_on_cpu
import sglang

if __name__ == "__main__":
    engine = sglang.Engine(
        model_path="{MODEL}", sampling_backend="tombola", host="127.0.0.1", device="cpu",
        dtype="float32", attention_backend="torch_native", max_total_tokens=512, sleep_on_idle=True,
    )
    params = dict(max_new_tokens=3, custom_params=dict(allowed_token_ids=[555]))
    print("tokens", engine.generate("{STORY}", params)["output_ids"], flush=True)
    engine.shutdown()
"""


@pytest.mark.thorough
def test_the_offline_engine(tmp_path):
    script = tmp_path / "offline.py"
    script.write_text(OFFLINE)
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": str(Path(__file__).parent)}
    run = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, check=False
    )
    assert "tokens [555, 555, 555]" in run.stdout, run.stderr[-4000:]

"""`vllm serve` on loopback, with a real model and the OpenAI client."""

import functools
import re

import common_checks
import cpu_engine
import openai
import pytest
from common_checks import SEEDED, SEEDED_EXTRAS, STORY, reference_text, together
from engine_server import MODEL, EngineServer

# The cache has room for four short requests, or two long ones. Prompts are read in chunks.
SIZES = {"max_model_len": 64, "max_num_batched_tokens": 16, "num_gpu_blocks_override": 5}


def serve(environment):
    command = cpu_engine.command(MODEL, max_num_seqs=4, async_scheduling=True, **SIZES)
    return EngineServer(command, "vllm_xargs", environment)


@pytest.fixture(scope="module")
def server():
    with serve({"TOMBOLA_VLLM": "1"}) as started:
        yield started


def preemptions(server):
    metrics = server.http.get(f"{server.url}/metrics").text
    return float(re.search(r"^vllm:num_preemptions_total\S* (\S+)", metrics, re.MULTILINE)[1])


class TestServer(common_checks.CommonChecks):
    def test_installing_changes_nothing_and_greedy_text_is_stocks(self, server):
        request = {"prompt": common_checks.LOOPING_PROMPT, "temperature": 0, "max_tokens": 12}
        with serve({"TOMBOLA_VLLM": ""}) as stock:
            assert "Sampling with Tombola" not in stock.log()
            wanted = stock.text(extras={"dry_multiplier": -1}, **request)
        assert "Sampling with Tombola" in server.log()
        assert server.text(**request) == wanted

    def test_a_seed_keeps_its_text_under_preemption(self, server):
        prompt = f"{STORY}, " * 5 + "there"
        requests = [SEEDED | {"seed": seed, "ignore_eos": True} for seed in range(4)]
        before = preemptions(server)
        texts = together(
            *(functools.partial(server.text, prompt, SEEDED_EXTRAS, **each) for each in requests)
        )
        assert preemptions(server) > before
        assert texts == [reference_text(prompt, each | SEEDED_EXTRAS) for each in requests]

    def test_a_chat_with_a_schema_and_logprobs(self, server):
        schema = {"name": "answer", "schema": {"enum": ["yes", "no"]}}
        (choice,) = server.client.chat.completions.create(
            model=MODEL,
            messages=[{"role": "user", "content": "Is ice cold?"}],
            response_format={"type": "json_schema", "json_schema": schema},
            logprobs=True,
            top_logprobs=3,
            extra_body={"vllm_xargs": {"typical_p": 0.9}},
        ).choices
        assert choice.message.content in ['"yes"', '"no"']
        assert {len(each.top_logprobs) for each in choice.logprobs.content} == {3}

    def test_a_stream_is_told_why_its_row_failed(self, server):
        body = {"allowed_token_ids": [260], "vllm_xargs": {"no_repeat_ngram_size": 1}}
        stream = server.client.completions.create(
            model=MODEL, prompt=STORY, stream=True, extra_body=body
        )
        with pytest.raises(openai.APIError, match="every token was banned"):
            list(stream)

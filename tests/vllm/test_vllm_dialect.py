"""The `vllm` dialect against vLLM's own code, on random bodies. `./dev test --vllm` runs it.

No engine starts. A body goes through vLLM's request class, its GPU sampler under Triton's
interpreter, its checks for an end, and its beam search.
"""

import asyncio
import random as randomness
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toy_model as toy
import vllm.v1.worker.cpu.shm  # noqa: F401  (It lets the GPU worker's buffers live on a CPU.)
from vllm.entrypoints.generate.beam_search.online import BeamSearchOnlineMixin
from vllm.entrypoints.openai.completion.protocol import CompletionRequest
from vllm.logprobs import Logprob
from vllm.v1.core.sched.utils import check_stop
from vllm.v1.engine.detokenizer import BaseIncrementalDetokenizer
from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch
from vllm.v1.worker.gpu.sample import states as sampling_states
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.states import RequestState

import tombola

CPU = torch.device("cpu")
CONTEXT = 64

# The interpreter cannot run the kernel for top-k and top-p, so vLLM's PyTorch version stands in.
sampling_states.apply_top_k_top_p = lambda logits, k, p, *_, **__: apply_top_k_top_p_pytorch(
    logits, k, p
)


class Tokenizer:
    """Each word is a number, and after a space it is the next token."""

    eos_token_id = toy.END
    max_token_id = toy.SIZE - 1

    def encode(self, text, add_special_tokens=False):
        ids = [int(word) for word in text.split()]
        return [ids[0] % (toy.SIZE - 1) + 1, *ids[1:]] if text.startswith(" ") else ids

    def decode(self, tokens, **_):
        return "".join(toy.TEXT[token] for token in tokens)


PARSER = tombola.Parser(
    toy.VOCABULARY, dialect="vllm", tokenizer=lambda text, _special: Tokenizer().encode(text)
)


def their_params(body):
    request = CompletionRequest(prompt="unused", **body)
    params = request.to_sampling_params(request.max_tokens)
    params.update_from_generation_config({}, toy.END)
    params.update_from_tokenizer(Tokenizer())
    return params


def their_logprobs(params, prompt, output):
    """The processed logprobs of a request that resumes after `output`."""
    tokens = prompt + output
    states = RequestState(1, CONTEXT, CONTEXT, 0, toy.SIZE, CPU)
    sampler = Sampler(SimpleNamespace(reasoning_config=None), 1, toy.SIZE, CPU, states)
    states.add_request("request", len(prompt), tokens, 0, params.max_tokens)
    sampler.add_request(0, params)
    states.apply_staged_writes()
    sampler.apply_staged_writes()
    first = torch.zeros(1, dtype=torch.int32)
    logits = sampler.apply_sampling_params(
        torch.tensor(toy.logits_after(tokens))[None],
        expanded_idx_mapping=first,
        idx_mapping=first,
        idx_mapping_np=first.numpy(),
        pos=torch.tensor([len(tokens) - 1]),
        input_ids=torch.tensor(tokens[-1:], dtype=torch.int32),
        expanded_local_pos=first,
        seq_lens_upper_bound_np=np.array([len(tokens)]),
    )
    return logits[0].log_softmax(dim=-1).numpy()


class Detokenizer(BaseIncrementalDetokenizer):
    def decode_next(self, next_token_id):
        return toy.TEXT[next_token_id]


def their_greedy_run(params, prompt):
    """The tokens, the text and the finish."""
    output = []
    text = Detokenizer(SimpleNamespace(sampling_params=params))
    request = SimpleNamespace(
        pooling_params=None,
        sampling_params=params,
        output_token_ids=output,
        max_tokens=params.max_tokens,
    )
    while True:
        output.append(int(their_logprobs(params, prompt, output).argmax()))
        request.num_output_tokens, request.num_tokens = len(output), len(prompt + output)
        finish = check_stop(request, CONTEXT) and str(
            request.status.get_finished_reason(request.status)
        )
        if text.update(output[-1:], finish == "stop") is not None:
            finish = "stop"
        if finish:
            return output, text.output_text, finish


class TheirSearch(BeamSearchOnlineMixin):
    """The server's search, over an engine that answers with the toy model's raw logprobs."""

    def __init__(self):
        config = SimpleNamespace(
            speculative_config=None, model_config=SimpleNamespace(is_diffusion=False)
        )
        processor = SimpleNamespace(
            resolve_watermarking=lambda _: None, vllm_config=config, generation_config_fields={}
        )
        self.renderer = SimpleNamespace(get_tokenizer=Tokenizer)
        self.engine_client = SimpleNamespace(generate=self.generate, input_processor=processor)

    async def generate(self, prompt, params, *_, **__):
        row = torch.tensor(toy.logits_after(prompt["prompt_token_ids"])).log_softmax(dim=-1)
        ids = params.logprob_token_ids or row.topk(params.logprobs).indices.tolist()
        logprobs = [{token: Logprob(float(row[token])) for token in ids}]
        yield SimpleNamespace(outputs=[SimpleNamespace(finish_reason="length", logprobs=logprobs)])

    async def run(self, body, prompt):
        request = CompletionRequest(prompt="unused", **body)
        params = request.to_beam_search_params(request.max_tokens)
        given = {"type": "token", "prompt_token_ids": prompt}
        (result,) = [each async for each in self.beam_search(given, "request", params)]
        return result.outputs


def random_request(random):
    prompt = toy.random_tokens(random, 1, 6)
    likely = [token for token in np.argsort(-toy.logits_after(prompt)).tolist() if token != toy.END]
    choices = {
        "temperature": [0, 0.001, 0.6, 1.8],
        "top_k": [-1, 3, 10],
        "top_p": [0.5, 0.9],
        "min_p": [0.05, 0.3],
        "repetition_penalty": [0.8, 1.5],
        "frequency_penalty": [-0.5, 1.0],
        "presence_penalty": [0.7],
        "logit_bias": [{"5": -2, "7": 1}, {"5": 150, "7": 101}],
        "allowed_token_ids": [list(range(0, toy.SIZE, 2)), list(range(9))],
        "bad_words": [[str(likely[0])], [f"{prompt[-1]} {likely[0]}", f"{likely[0]} 7", "3 4"]],
        "stop_token_ids": [[likely[0]], [3, 4]],
        "stop": ["ab", ["bb", "ca"], ["aab", "ba"]],
        "include_stop_str_in_output": [True],
        "ignore_eos": [True],
        "min_tokens": [2, 5],
        "max_tokens": [6, 9],
        "repetition_detection": [{"max_pattern_size": 2, "min_count": 2}],
        # vLLM ignores these.
        "top_a": [0.9],
        "dry_multiplier": [5],
        "repeat_penalty": [3],
    }
    return toy.some(random, choices), prompt


def test_processed_logprobs():
    random = randomness.Random(1)
    for _ in range(200):
        body, prompt = random_request(random)
        for ending in ["stop", "stop_token_ids", "repetition_detection"]:
            body.pop(ending, None)  # The random output could have ended the request.
        output = toy.random_tokens(random, 0, 5)
        ours = toy.processed_logprobs(PARSER, body, prompt, output)
        wanted = their_logprobs(their_params(body), prompt, output)
        assert np.exp(ours) == pytest.approx(np.exp(wanted), abs=2e-4), (body, prompt, output)


def test_greedy_tokens_text_and_finish():
    random = randomness.Random(2)
    for _ in range(100):
        body, prompt = random_request(random)
        body["temperature"] = 0
        events = toy.generate(PARSER.parse(body), prompt)
        ours = [e.token for e in events], "".join(e.text for e in events), events[-1].finish
        assert ours == their_greedy_run(their_params(body), prompt), (body, prompt)


def test_beams():
    random = randomness.Random(3)
    for _ in range(200):
        body, prompt = random_request(random)
        body |= toy.some(random, {"length_penalty": [0.0, 2.0, -0.5]})
        body |= {"use_beam_search": True, "n": random.randint(2, 4)}
        wanted = asyncio.run(TheirSearch().run(body, prompt))
        ours = toy.search(PARSER.parse(body), prompt)
        assert [found.text for found in ours] == [each.text for each in wanted], (body, prompt)
        sums = [each.cumulative_logprob for each in wanted]
        assert [found.logprob for found in ours] == pytest.approx(sums, abs=1e-4), (body, prompt)

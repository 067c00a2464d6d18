"""The peer: the sampler of vLLM 0.35's GPU model runner, without the rest of the engine."""

import dataclasses
import importlib.util
import os
from types import SimpleNamespace

import numpy as np
import torch
from workloads import OUTPUT_TOKENS, PROMPT_TOKENS, Case, Request

# vLLM would otherwise report its usage, and look for its address on the network.
os.environ |= {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # It never gives seeded requests to FlashInfer.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    # It logs to standard output, where the cells go.
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
}

SAMPLED_PARAMS = {
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repetition_penalty",
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
    "logprobs",
}


def serves(case: Case) -> bool:
    """vLLM applies masks and verifies drafts outside its sampler, and lacks some stages."""
    plain = dataclasses.replace(case, params={}) == Case({})
    installed = importlib.util.find_spec("vllm") is not None
    return installed and plain and case.params.keys() <= SAMPLED_PARAMS


class Vllm:
    """Its results stay on the device, and its histories do not grow. Both favour it."""

    def __init__(self, requests: list[Request], logits: torch.Tensor) -> None:
        from vllm import SamplingParams, __version__
        from vllm.v1.worker.gpu.sample.sampler import Sampler
        from vllm.v1.worker.gpu.states import RequestState

        self.name = f"vLLM {__version__}"
        self._logits = logits
        batch, vocabulary = logits.shape
        length = PROMPT_TOKENS + OUTPUT_TOKENS
        state = RequestState(batch, length + 1, batch, 0, vocabulary, logits.device)
        config = SimpleNamespace(reasoning_config=None)
        self._sampler = Sampler(config, batch, vocabulary, logits.device, state)
        slots = []
        for row, request in enumerate(requests):
            tokens = np.concatenate([request.prompt, request.output]).tolist()
            state.add_request(str(row), PROMPT_TOKENS, tokens, length - 1, max_tokens=1)
            slots.append(state.req_id_to_index[str(row)])
            self._sampler.add_request(slots[-1], SamplingParams(**request.params))
        state.apply_staged_writes()
        self._sampler.apply_staged_writes()
        self._batch = decode_batch(slots, [int(each.output[-1]) for each in requests], length)

        self.start_step()
        drawn = logits.gather(1, self._tokens).float()
        if (drawn < logits.amax(1, keepdim=True).float() - 30).any():
            raise RuntimeError("vLLM drew a token that has no weight")

    def start_step(self) -> None:
        self._tokens = self._sampler(self._logits, self._batch).sampled_token_ids

    def native_us(self) -> float:
        return 0

    def end_step(self) -> None:
        pass


def decode_batch(slots: list[int], last_tokens: list[int], length: int) -> SimpleNamespace:
    """The fields of vLLM's `InputBatch` that its sampler reads, for one token in each row."""
    rows = len(slots)
    mapping = np.array(slots, np.int64)
    starts = np.arange(rows + 1, dtype=np.int32)
    lengths = torch.full((rows,), length, dtype=torch.int32)
    return SimpleNamespace(
        num_reqs=rows,
        idx_mapping_np=mapping,
        idx_mapping=torch.from_numpy(mapping).cuda(),
        expanded_idx_mapping=torch.from_numpy(mapping).cuda(),
        expanded_local_pos=torch.zeros(rows, dtype=torch.int32, device="cuda"),
        cu_num_logits_np=starts,
        cu_num_logits=torch.from_numpy(starts).cuda(),
        logits_indices=torch.arange(rows, device="cuda"),
        input_ids=torch.tensor(last_tokens, dtype=torch.int32, device="cuda"),
        positions=(lengths - 1).long().cuda(),
        seq_lens=lengths.cuda(),
        seq_lens_cpu_upper_bound=lengths,
    )

"""A worker with which vLLM's wheel for GPUs runs on a CPU, slowly.

The model runner is the GPU's own, under Triton's interpreter. That wheel has no compiled attention
for CPUs, so PyTorch stands in for it.
"""

import torch
import triton.runtime.interpreter
from vllm.v1.worker.cpu_worker import CPUWorker  # noqa: F401

# The import above must come first, since it adapts PyTorch to a machine without a GPU.
from vllm.v1.attention.backends.cpu_attn import ops  # isort: skip


def store(key, value, key_cache, value_cache, slot_mapping, *_, **__):
    """A cache is blocks x heads x tokens x dimensions. A slot of -1 is padding."""
    (tokens,) = torch.nonzero(slot_mapping >= 0, as_tuple=True)
    slots, block_size = slot_mapping[tokens], key_cache.shape[2]
    for cache, new in [(key_cache, key), (value_cache, value)]:
        cache.transpose(1, 2)[slots // block_size, slots % block_size] = new[tokens]


def causal_attention(*, query, key_cache, value_cache, output, block_table, scale, **batch):
    block_size, bounds = key_cache.shape[2], batch["query_start_loc"].tolist()
    requests = zip(block_table, batch["seq_lens"].tolist(), bounds, bounds[1:], strict=False)
    for blocks, length, first, last in requests:
        past = torch.arange(length)
        where = blocks[past // block_size].long(), past % block_size
        keys, values = (cache.transpose(1, 2)[where] for cache in (key_cache, value_cache))
        visible = past <= past[length - (last - first) :, None]
        by_head = (each.transpose(0, 1) for each in (query[first:last], keys, values))
        output[first:last] = torch.nn.functional.scaled_dot_product_attention(
            *by_head, visible, scale=scale, enable_gqa=True
        ).transpose(0, 1)


class LoopIndex(int):
    """vLLM's top-p kernel converts a loop's index, which the interpreter leaves a plain int."""

    def to(self, _):
        return self


ops.cpu_attn_reshape_and_cache = store
ops.cpu_attention_with_kv_cache = causal_attention
ops.cpu_attn_get_scheduler_metadata = lambda **_: None
torch.ops._C.init_cpu_memory_env = lambda _: None
triton.runtime.interpreter.range = lambda *bounds: (LoopIndex(i) for i in range(*bounds))

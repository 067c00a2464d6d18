"""The options for vLLM's `LLM` on a GPU: CUDA graphs, and little enough memory for many engines."""

import os

OPTIONS = {
    "dtype": "float32",
    "attention_backend": "TRITON_ATTN",
    "compilation_config": {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"},
    "kernel_config": {"enable_jit_warmup": False},
    "gpu_memory_utilization": 0.02,
    "kv_cache_memory_bytes": 1 << 24,
    "block_size": 32,
}

# The tests reach into the engine, and need the same logits from any batch.
os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", TRITON_F32_DEFAULT="ieee")

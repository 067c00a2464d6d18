"""vLLM's command, and the options for its `LLM`, for a machine without a GPU."""

import json
import sys

from vllm.platforms.cpu import CpuPlatform

OPTIONS = {
    "worker_cls": "cpu_worker.CPUWorker",
    "dtype": "float32",
    "enforce_eager": True,
    "compilation_config": {"custom_ops": ["none"]},
    "kernel_config": {"enable_jit_warmup": False},
    "kv_cache_memory_bytes": 1 << 28,
    "block_size": 32,
}


def command(model, **options):
    arguments = [sys.executable, __file__, "serve", model]
    for name, value in (OPTIONS | options).items():
        arguments.append("--" + name.replace("_", "-"))
        if value is not True:
            arguments.append(value if isinstance(value, str) else json.dumps(value))
    return arguments


def keep_asynchronous_scheduling(config, adjust=CpuPlatform.check_and_update_config):
    """It is the default on a GPU, and vLLM turns it off on a CPU only because it gains nothing."""
    wanted = config.scheduler_config.async_scheduling
    adjust(config)
    config.scheduler_config.async_scheduling = wanted


# The processes that vLLM spawns import this file too.
CpuPlatform.check_and_update_config = staticmethod(keep_asynchronous_scheduling)

if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    main()

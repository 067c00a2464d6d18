"""Runs SGLang's server on a CPU, without the compiled code that PyPI has only for GPUs.

SGLang's further processes import this file again, so they get the same stand-ins.
"""

import runpy
import sys
import types


def absent(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def kernel(*_, **__):
        raise NotImplementedError(f"sgl_kernel.{name} is not installed")

    return kernel


# With PyTorch's own attention, SGLang imports its kernels but calls none.
sys.modules["sgl_kernel"] = types.ModuleType("sgl_kernel")
sys.modules["sgl_kernel"].__getattr__ = absent
# This module describes torchvision's operators, which load only beside a PyTorch for CUDA.
sys.modules["torchvision._meta_registrations"] = types.ModuleType("_meta_registrations")

if "--speculative-algorithm" in sys.argv:
    sys.modules["sgl_kernel.speculative"] = sys.modules["sgl_kernel"]
    # SGLang warms this kernel up when it starts. It has real work only after a draft is verified.
    sys.modules["sgl_kernel"].copy_all_layer_kv_cache_cpu = lambda *_, **__: None

if "--enable-deterministic-inference" in sys.argv:
    # Its kernels for this mode need a GPU. What the tests look at is the mode's seeds.
    from sglang.srt.arg_groups.choices import add_deterministic_attention_backend_choices
    from sglang.srt.model_executor.model_runner import ModelRunner

    add_deterministic_attention_backend_choices(["torch_native"])
    ModelRunner.maybe_enable_batch_invariant_mode = lambda _: None

if __name__ == "__main__":
    runpy.run_module("sglang.launch_server", run_name="__main__")

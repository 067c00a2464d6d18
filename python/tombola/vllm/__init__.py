"""The plug-in that makes vLLM sample with Tombola when TOMBOLA_VLLM=1. See docs/vllm.md."""

import os

from tombola._engine import check_version
from tombola._errors import InvalidArgumentError


def register() -> None:
    """vLLM calls this in each of its processes."""
    switch = os.environ.get("TOMBOLA_VLLM") or "0"
    if switch not in ("0", "1"):
        raise InvalidArgumentError(f"TOMBOLA_VLLM: must be 0 or 1, not {switch!r}")
    if switch == "1":
        check_version("vllm", "0.35")
        from tombola.vllm._internals import install_hooks

        install_hooks()

"""Makes `--sampling-backend tombola` a choice in SGLang. docs/sglang.md describes it."""

from tombola.sglang._hooks import register

__all__ = ["register"]

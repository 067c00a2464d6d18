import functools
import os
from typing import TypedDict

from tombola import _core


class Histogram(TypedDict):
    count: int
    sum_ns: int
    #: Bucket i counts durations of up to 2**i microseconds; the last has no bound.
    buckets: list[int]


class Stats(TypedDict):
    """Totals since the runtime was made. docs/observability.md says what each one counts."""

    host_blocked_ns: int
    steps: int
    rows: int
    tokens: int
    late_plans: int
    refusals: int
    failed_rows: int
    live_sequences: int
    admission: Histogram
    plan: Histogram
    queue_wait: Histogram
    draw: Histogram


class Runtime:
    """The threads that samplers and generators share. Safe to use from any thread."""

    def __init__(self, workers: int | None = None, *, trace_spans: int = 0) -> None:
        """`workers=0` starts no threads; the default follows the number of cores."""
        self._native = _core.make_runtime(workers, trace_spans)

    @property
    def workers(self) -> int:
        return self._native.workers()

    def stats(self) -> Stats:
        return self._native.stats()

    def prometheus_text(self) -> str:
        return self._native.prometheus_text()

    def trace_json(self) -> str:
        """The latest `trace_spans` spans, for Perfetto."""
        return self._native.trace_json()


@functools.cache
def default_runtime() -> Runtime:
    """The runtime of whatever is made without one. It starts on first use."""
    return Runtime()


# A forked child has none of the threads, so it gets a runtime of its own.
os.register_at_fork(after_in_child=default_runtime.cache_clear)

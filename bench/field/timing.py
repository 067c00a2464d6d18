"""Times a draw as an engine meets it: queued behind other work, with cold caches and cold code."""

import statistics
import time
from dataclasses import dataclass
from typing import Protocol

import torch

#: Long enough for the host to queue any draw before the device gets to it.
BUSY_CYCLES = 8_000_000
WARM_UP_STEPS = 3


class Contender(Protocol):
    def start_step(self) -> None:
        """Queues a step on the current stream."""

    def end_step(self) -> None:
        """Takes the results of a step that the device has finished."""

    def native_us(self) -> float:
        """A clock that runs only within Tombola's C++ calls."""


@dataclass(frozen=True)
class Times:
    device_us: float
    #: The calling thread's, in `start_step` and `end_step`.
    caller_us: float
    #: The part of that within Tombola's C++ calls.
    native_us: float


class Stopwatch:
    def __init__(self) -> None:
        # L2 does not evict strictly by age, so reading its size once would leave lines behind.
        size = 5 * torch.cuda.get_device_properties(0).L2_cache_size
        self._eviction = torch.zeros(size // 4, device="cuda")
        self._marks = [torch.cuda.Event(enable_timing=True) for _ in range(2)]

    def step(self, contender: Contender) -> Times:
        before, after = self._marks
        native = contender.native_us()
        torch.cuda._sleep(BUSY_CYCLES)
        self._eviction.sum()
        before.record()
        began = time.perf_counter()
        contender.start_step()
        caller = time.perf_counter() - began
        after.record()
        after.synchronize()
        began = time.perf_counter()
        contender.end_step()
        caller += time.perf_counter() - began
        return Times(before.elapsed_time(after) * 1e3, caller * 1e6, contender.native_us() - native)

    def medians(self, contenders: list[Contender], steps: int) -> list[Times]:
        """The contenders take turns."""
        turns = [[self.step(each) for each in contenders] for _ in range(WARM_UP_STEPS + steps)]
        return [
            Times(
                statistics.median(times.device_us for times in column),
                statistics.median(times.caller_us for times in column),
                statistics.median(times.native_us for times in column),
            )
            for column in zip(*turns[WARM_UP_STEPS:], strict=True)
        ]

"""Brings events from the extension to the caller, so that Ctrl-C loses none.

Python raises a signal's exception when a C function returns, before its result is stored, but not
when a Python function does. So C code itself puts the result in a list, and each caller of `take`
or `receive` must return their result at once.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from itertools import starmap
from typing import Any

from tombola import _core
from tombola._errors import InvalidArgumentError
from tombola._events import Events

# Python handles a signal only between two calls of the extension.
_LONGEST_CALL_SECONDS = 0.05


class Inbox:
    def __init__(self) -> None:
        self._interrupted: deque[_core.Events] = deque()

    def take(self, call: Callable[..., _core.Events], arguments: tuple[Any, ...]) -> Events:
        """The events of a call of the extension. If it is interrupted, `receive` gives them."""
        taken: list[_core.Events] = []
        try:
            taken.extend(starmap(call, [arguments]))
            return Events(taken[0])
        except BaseException:
            self._interrupted.extend(taken)
            raise

    def receive(
        self, call: Callable[..., _core.Events], arguments: tuple[Any, ...], timeout: float | None
    ) -> Events:
        """Repeats a call, whose last argument is a timeout in microseconds, until it has events."""
        if timeout is not None and not timeout >= 0:
            raise InvalidArgumentError("timeout: must be None or at least 0")
        left = math.inf if timeout is None else timeout
        deadline = time.monotonic() + left
        taken: list[_core.Events] = []
        try:
            while True:
                taken.clear()
                if is_kept := bool(self._interrupted):
                    taken.extend(map(deque.popleft, [self._interrupted]))
                else:
                    wait_us = math.ceil(min(left, _LONGEST_CALL_SECONDS) * 1e6)
                    taken.extend(starmap(call, [(*arguments, wait_us)]))
                left = max(deadline - time.monotonic(), 0)
                if len(taken[0]) > 0 or (left <= 0 and not is_kept):
                    return Events(taken[0])
        except BaseException:
            self._interrupted.extendleft(taken)
            raise

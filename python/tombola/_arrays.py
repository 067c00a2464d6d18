"""Hands arrays to the extension. PyTorch is used only if the host has imported it."""

import sys
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tombola._errors import InvalidArgumentError


class Array(Protocol):
    """A NumPy array, a PyTorch tensor, or anything else that supports DLPack."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


Integers: TypeAlias = Sequence[int] | Array

NO_INTEGERS: NDArray[np.int64] = np.empty(0, np.int64)


def _is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def lend(array: Any) -> object:
    """A tensor's own `__dlpack__` would make the default stream wait for the current one."""
    if not _is_tensor(array):
        return array
    return sys.modules["torch"].utils.dlpack.to_dlpack(array.detach())


def stream_of(array: Any) -> int:
    """DLPack orders the arrays of other libraries on the default stream, which is 0."""
    if _is_tensor(array) and array.is_cuda:
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    return 0


def integers(field: str, values: Any) -> NDArray[np.int64]:
    try:
        array = np.asarray(values.cpu() if _is_tensor(values) else values)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{field}: must be a flat list of integers") from error
    if array.ndim != 1 or (array.size > 0 and array.dtype.kind not in "iu"):
        raise InvalidArgumentError(f"{field}: must be a flat list of integers")
    return np.ascontiguousarray(array, np.int64)

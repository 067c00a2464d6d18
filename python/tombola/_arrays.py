"""Hands arrays to the extension. PyTorch is used only if the host has imported it."""

import sys
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tombola import _core
from tombola._errors import InvalidArgumentError


class Array(Protocol):
    """A NumPy array, a PyTorch tensor, or anything else that supports DLPack."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


Integers: TypeAlias = Sequence[int] | Array

NO_INTEGERS: NDArray[np.int64] = np.empty(0, np.int64)


def _is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def lend(field: str, array: Any, *, written: bool = False) -> object:
    """DLPack gives only a tensor's memory, so one whose values lie elsewhere is refused."""
    if not _is_tensor(array):
        return array
    if array.is_neg():
        if written:
            raise InvalidArgumentError(f"{field}: a negated view cannot be written")
        array = array.resolve_neg()
    try:
        if array.untyped_storage().data_ptr() or array.numel() == 0:
            # A tensor's own `__dlpack__` would make the default stream wait for the current one.
            plain = array.detach() if array.requires_grad else array
            return sys.modules["torch"].utils.dlpack.to_dlpack(plain)
    except (RuntimeError, BufferError) as error:
        raise _not_plain(field, array) from error
    raise _not_plain(field, array)


def _not_plain(field: str, tensor: object) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{field}: this {type(tensor).__name__} has no dense memory of its own; give a plain"
        " tensor, such as a wrapper's wait() or full_tensor() returns"
    )


def note_written(field: str, array: Any) -> None:
    """Autograd cannot see our writes. A backward pass that one has spoilt must raise."""
    if not _is_tensor(array) or array.is_inference():
        return
    torch = sys.modules["torch"]
    torch.autograd.graph.increment_version(array)
    whole = array if array._base is None else array._base
    if whole.grad_fn is None or not torch.is_grad_enabled():
        return

    def refuse_gradient(_: object) -> None:
        raise InvalidArgumentError(
            f"{field}: was written in place, so its gradient would be wrong; give a detached clone"
        )

    whole.register_hook(refuse_gradient)


def stream_of(array: Any) -> int:
    """DLPack orders the arrays of other libraries on the default stream, which is 0."""
    if _is_tensor(array) and array.is_cuda:
        return current_stream(array.get_device())
    return 0


def current_stream(device: int | None) -> int:
    torch = sys.modules.get("torch")
    if torch is None or device is None or not torch.cuda.is_initialized():
        return 0
    # What PyTorch's own compiled code calls. `current_stream` takes many times as long.
    return int(torch._C._cuda_getCurrentRawStream(device))


def integers(field: str, values: Any) -> NDArray[np.int64]:
    if type(values) is list and (array := _core.array_of(values)) is not None:
        return array
    try:
        array = np.asarray(values.cpu() if _is_tensor(values) else values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidArgumentError(f"{field}: must be a flat list of integers") from error
    if array.ndim != 1 or (array.size > 0 and array.dtype.kind not in "iu"):
        raise InvalidArgumentError(f"{field}: must be a flat list of integers")
    return np.ascontiguousarray(array, np.int64)

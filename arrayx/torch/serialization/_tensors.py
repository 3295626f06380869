"""Arrays from the storages of a file. Every number comes from the file, and is checked before it is used."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._kinds.tensor.dialect import made_torch
from arrayx.torch.serialization._format import DTYPES


class Damaged(pickle.UnpicklingError):
    """The file is not as its format says."""


class StorageType(NamedTuple):
    dtype: ax.DType


def counts(values: Any, what: str) -> tuple[int, ...]:
    if not (isinstance(values, tuple | list) and all(type(n) is int and 0 <= n < 2**63 for n in values)):
        raise Damaged(f"{what} must be whole numbers, not {values!r:.80}")
    return tuple(values)


class Storage:
    """Bytes on the host, and where their arrays go. `place` moves an array of all of them there."""

    def __init__(
        self, data: np.ndarray[Any, Any], dtype: ax.DType, place: Callable[[Array], Array], swapped: bool
    ) -> None:
        self.data, self.dtype, self._place, self._swapped = data, dtype, place, swapped
        self._whole: dict[ax.DType, Array] = {}

    def _elements(self, dtype: ax.DType) -> np.ndarray[Any, Any]:
        if len(self.data) % dtype.itemsize:
            raise Damaged(f"a storage of {len(self.data)} bytes does not hold {dtype.name}")
        if self._swapped:
            self._swapped = False
            self.data.view(f"u{dtype.itemsize // (1 + (dtype.kind == 'c'))}").byteswap(inplace=True)
        if dtype is ax.bool and self.data.max(initial=0) > 1:
            raise Damaged("a storage of booleans holds other numbers than 0 and 1")
        return self.data.view(dtype)

    def part(self, first: int, count: int) -> Storage:
        """Some of the bytes, which the oldest files name as a storage of their own."""
        return Storage(
            self._elements(self.dtype).view(np.uint8)[first : first + count], self.dtype, self._place, False
        )

    def array(self, dtype: ax.DType, offset: Any, size: Any, stride: Any) -> Array:
        (offset,), size, stride = (
            counts([offset], "an offset"),
            counts(size, "sizes"),
            counts(stride, "strides"),
        )
        elements, count = self._elements(dtype), math.prod(size)
        if len(size) != len(stride):
            raise Damaged(f"size {size} and stride {stride} differ in length")
        if not count:
            return made_torch(self._place(ax.from_numpy(np.empty(size, dtype))))
        if offset + sum((n - 1) * step for n, step in zip(size, stride)) >= len(elements):
            raise Damaged(
                f"size {size} with stride {stride} at offset {offset} lies outside a storage of {len(elements)}"
            )
        order = sorted(range(len(size)), key=lambda k: -stride[k])
        packed = [size[k] for k in order]
        if any(stride[k] != math.prod(packed[n + 1 :]) for n, k in enumerate(order) if size[k] > 1):
            steps = [step * dtype.itemsize if n > 1 else 0 for n, step in zip(size, stride)]
            bits = np.lib.stride_tricks.as_strided(elements[offset:].view(f"V{dtype.itemsize}"), size, steps)
            return made_torch(self._place(ax.from_numpy(bits.view(dtype))))
        # A block without gaps is a view of the storage on every device, so that tied weights stay tied.
        is_plain = all(stride[k] == math.prod(size[k + 1 :]) for k in order if size[k] > 1)
        if dtype not in self._whole:
            shape = size if is_plain and count == len(elements) else -1
            self._whole[dtype] = made_torch(self._place(ax.from_numpy(elements.reshape(shape))))
        whole = self._whole[dtype]
        if not (is_plain and whole.shape == size):
            whole = whole.view(-1)[offset : offset + count].view(packed).permute(np.argsort(order).tolist())
        return whole.detach()


def _storage(value: Any) -> Storage:
    if not isinstance(value, Storage):
        raise Damaged(f"expected a storage, not {type(value).__name__}")
    return value


def _array(value: Any) -> Array:
    if not isinstance(value, Array):
        raise Damaged(f"expected a tensor, not {type(value).__name__}")
    return value


def _dtype(value: Any) -> ax.DType:
    if not any(value is dtype for dtype in DTYPES.values()):
        raise Damaged(f"expected a dtype, not {type(value).__name__}")
    return value  # type: ignore[no-any-return]


def _tensor_v3(
    storage: Any,
    offset: Any,
    size: Any,
    stride: Any,
    requires_grad: Any,
    hooks: Any,
    dtype: Any,
    bits: Any = None,
) -> Array:
    x = _storage(storage).array(_dtype(dtype), offset, size, stride)
    for name, change in (("conj", ax.conj), ("neg", ax.negative)):  # PyTorch may have left these for later
        x = change(x) if bits and bits.get(name) else x
    return x.requires_grad_(bool(requires_grad))


def _tensor_v2(
    storage: Any,
    offset: Any,
    size: Any,
    stride: Any,
    requires_grad: Any = False,
    hooks: Any = None,
    bits: Any = None,
) -> Array:
    return _tensor_v3(storage, offset, size, stride, requires_grad, hooks, _storage(storage).dtype, bits)


def _with_attributes(x: Array, state: Any) -> Array:
    for part in state if isinstance(state, tuple) else [state]:
        if part:
            vars(x).update(part)
    return x


def _parameter(data: Any, requires_grad: Any, hooks: Any, state: Any = None) -> Array:
    return _with_attributes(ax.nn.Parameter(_array(data), bool(requires_grad)), state)


class _Tagged(ax.Tensor):
    """A Tensor that can have attributes, as all of PyTorch's can."""


def _from_type(rebuild: Any, kind: Any, args: Any, state: Any) -> Array:
    if not (
        any(rebuild is own for own in REBUILDERS.values())
        and isinstance(kind, type)
        and issubclass(kind, ax.Tensor)
    ):
        raise Damaged("a subclass of Tensor is not made of a tensor")
    x = _array(rebuild(*args))
    typed = x.detach().as_subclass(_Tagged if kind is ax.Tensor else kind)
    return _with_attributes(typed.requires_grad_(x.requires_grad), state)


def _meta(dtype: Any, size: Any, stride: Any, requires_grad: Any) -> Array:
    return made_torch(
        ax.empty(counts(size, "sizes"), dtype=_dtype(dtype), device="meta", requires_grad=bool(requires_grad))
    )


def _sparse(layout: Any, parts: Any) -> Any:
    return ax.sparse_coo_tensor(_array(parts[0]), _array(parts[1]), counts(parts[2], "sizes"))


def _layout(name: Any) -> ax.Layout:
    if name not in ("torch.strided", "torch.sparse_coo"):
        raise pickle.UnpicklingError(
            f"arrayx has no layout {name!r:.40}; in PyTorch, save to_sparse_coo() of it"
        )
    return ax.strided if name == "torch.strided" else ax.sparse_coo


REBUILDERS: dict[str, Any] = {
    "torch._utils._rebuild_tensor": _tensor_v2,
    "torch._utils._rebuild_tensor_v2": _tensor_v2,
    "torch._utils._rebuild_tensor_v3": _tensor_v3,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._utils._rebuild_meta_tensor_no_storage": _meta,
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch._tensor._rebuild_from_type_v2": _from_type,
    "torch.serialization._get_layout": _layout,
}

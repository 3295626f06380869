"""Sparse arrays in coordinate form. They are built from dense vectors, and so have every device and gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from arrayx._api.arguments.operands import OPERAND_TYPES, Operand, as_array, either, promoted
from arrayx._api.interop.conversion import cut_off, from_data
from arrayx._api.standard.indexing import as_indices
from arrayx._api.standard.manipulation import concat, stack
from arrayx._api.standard.searching import nonzero
from arrayx._api.standard.sets import unique_all
from arrayx._base import dtypes
from arrayx._base.devices import Device, DeviceLike
from arrayx._base.dtypes import DType, DTypeLike
from arrayx._base.layouts import Sparse, needs_dense, sparse_coo
from arrayx._base.shapes import Axes, Shape, as_axes, as_axis, as_shape, with_ones, without
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import common_device
from arrayx._core.payloads import raise_now
from arrayx._prims.checks import within
from arrayx._prims.elementwise.casts import at_least_single, cast
from arrayx._prims.linear_algebra.products import misaligned
from arrayx._prims.structure import gathering, layout


def _added_up(shape: Shape, values: Array, *indices: Array) -> Array:
    """Zeros of `shape`, with `values` added at the indices."""
    zeros = layout.fill(scalar(0, values.dtype, values), shape=shape)
    return gathering.scatter(zeros, values, *indices, axis=0, add=True)


def _refused(name: str) -> Any:
    def method(self: SparseArray, *args: Any, **kwargs: Any) -> NoReturn:
        raise needs_dense(name)

    return method


class SparseArray(Sparse):
    """An array that stores only some elements, with their coordinates. Entries at one place add up.

    Make one with `sparse_coo_tensor`, `Array.to_sparse` or `layout=sparse_coo`. It cannot be written to.
    """

    __slots__ = ("_coords", "_data", "shape", "_coalesced")
    __module__ = "arrayx.sparse"
    __array_ufunc__ = None  # NumPy's operators then leave the work to ours

    layout = sparse_coo
    is_sparse = True

    def __init__(self, coords: Sequence[Array], data: Array, shape: Shape, coalesced: bool = False) -> None:
        self._coords, self._data, self.shape, self._coalesced = tuple(coords), data, shape, coalesced

    def _with(self, data: Array) -> SparseArray:
        return SparseArray([c.to(data.device) for c in self._coords], data, self.shape, self._coalesced)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self.shape)

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return self._data.size

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._data.dtype

    @property
    def device(self) -> Device:
        """Where the data lives."""
        return self._data.device

    def indices(self) -> Array:
        """The coordinates of the stored entries, one row for each axis."""
        return stack(self._coords)

    def values(self) -> Array:
        """The stored entries."""
        return self._data

    def dim(self) -> int:
        """The number of axes."""
        return self.ndim

    def _nnz(self) -> int:
        return self.nnz

    _indices, _values = indices, values

    # Gradients, which belong to the stored entries.

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to the stored entries."""
        return self._data.requires_grad

    def requires_grad_(self, requires_grad: bool = True) -> SparseArray:
        """Start or stop collecting the gradient of the stored entries. Returns this array."""
        self._data.requires_grad_(requires_grad)
        return self

    @property
    def grad(self) -> SparseArray | None:
        """The gradient at the stored places, or None."""
        grad = self._data.grad
        return None if grad is None else self._with(grad)

    @grad.setter
    def grad(self, value: None) -> None:
        self._data.grad = value

    def detach(self) -> SparseArray:
        """The same entries, without their history."""
        return self._with(self._data.detach())

    # Conversions.

    def to(self, *targets: Any, **options: Any) -> SparseArray:
        """This array on a device or in a dtype, as `Array.to` takes them."""
        data = self._data.to(*targets, **options)
        if data.dtype is not self.dtype and not self._coalesced:  # a cast does not commute with a sum
            return self.coalesce().to(*targets, **options)
        return self if data is self._data else self._with(data)

    def cpu(self) -> SparseArray:
        """This array on cpu."""
        return self.to("cpu")

    def clone(self) -> SparseArray:
        """A copy, through which gradients flow."""
        return self._with(self._data.clone())

    def to_sparse(self) -> SparseArray:
        """This array itself."""
        return self

    def to_dense(self) -> Array:
        """An ordinary array with the same elements."""
        return _added_up(self.shape, self._data, *self._coords)

    def to_scipy(self) -> Any:
        """A `scipy.sparse.coo_array` with a copy of the entries."""
        import scipy.sparse

        data, *coords = (x.numpy().copy() for x in (self._data, *self._coords))
        return scipy.sparse.coo_array((data, tuple(coords)), shape=self.shape)

    def is_coalesced(self) -> bool:
        """Whether the entries are known to be in C order, with no place stored twice."""
        return self._coalesced

    def coalesce(self) -> SparseArray:
        """The same array with its entries in C order, and those at one place added up."""
        if self._coalesced or not self.nnz:
            return self if self._coalesced else SparseArray(self._coords, self._data, self.shape, True)
        places = self._coords[0]
        for column, size in zip(self._coords[1:], self.shape[1:]):
            places = places * size + column
        unique = unique_all(places)
        data = _added_up(unique.values.shape, self._data, unique.inverse_indices)
        return SparseArray([column[unique.indices] for column in self._coords], data, self.shape, True)

    # Operations.

    def transpose(self, dim0: int, dim1: int) -> SparseArray:
        """This array with two axes exchanged."""
        order = list(range(self.ndim))
        first, second = (as_axis(dim, self.ndim, "transpose") for dim in (dim0, dim1))
        order[first], order[second] = second, first
        return SparseArray([self._coords[k] for k in order], self._data, tuple(self.shape[k] for k in order))

    def t(self) -> SparseArray:
        """This array with its axes in reverse order: for a matrix, its transpose."""
        return SparseArray(self._coords[::-1], self._data, self.shape[::-1])

    T = property(t)

    @property
    def mT(self) -> SparseArray:
        """This array with its last two axes swapped."""
        return self.transpose(-2, -1)

    def sum(
        self,
        axis: Axes = None,
        *,
        dtype: DTypeLike | None = None,
        keepdims: bool = False,
        dim: Axes = None,
        keepdim: bool = False,
    ) -> Any:
        """The sum over the given axes, which is sparse; or over all, which is an ordinary array."""
        axes = as_axes(either("sum", axis, dim, None), self.ndim, "sum")
        source = self.coalesce() if dtype is not None or self.dtype not in dtypes.INEXACT else self
        data, keep = source._data.sum((), dtype=dtype), keepdims or keepdim
        if len(axes) == self.ndim:
            return data.sum(dtype=dtype).reshape((1,) * self.ndim * keep)
        coords = [c * 0 if k in axes else c for k, c in enumerate(source._coords) if keep or k not in axes]
        return SparseArray(coords, data, (with_ones if keep else without)(self.shape, axes)).coalesce()

    def _as(self, dtype: DType) -> SparseArray:
        # Entries at one place add up in their own dtype, where booleans saturate and integers wrap.
        return self if self.dtype in dtypes.INEXACT or dtype is self.dtype else self.coalesce()

    def __add__(self, other: SparseArray | Array) -> Any:
        """The sum: sparse with a sparse array, and dense with a dense one."""
        if not isinstance(other, (SparseArray, *OPERAND_TYPES)):
            return NotImplemented
        if not isinstance(other, SparseArray):
            if not np.ndim(other):
                raise needs_dense("add")
            return self.to_dense() + other
        if other.shape != self.shape:
            raise ValueError(
                f"add: sparse shapes {self.shape} and {other.shape} differ; to_dense() broadcasts"
            )
        dtype = dtypes.promote(self.dtype, other.dtype)
        a, b = self._as(dtype), other._as(dtype)
        return SparseArray(
            list(map(concat, zip(a._coords, b._coords))), concat([a._data, b._data]), self.shape
        )

    __radd__ = add = __add__

    def __neg__(self) -> SparseArray:
        return self._with(-self._data)

    def __sub__(self, other: SparseArray | Array) -> Any:
        if isinstance(other, SparseArray):
            return self + -other.to(dtypes.promote(self.dtype, other.dtype))
        return self.to_dense() - other if np.ndim(other) else self + other

    def __rsub__(self, other: Array) -> Any:
        return other - self.to_dense() if np.ndim(other) else self + other

    def _factor(self, op: str, other: Any) -> Any:
        """A number, or the elements of a dense array at the stored places."""
        if dtypes.scalar_dtype(other):
            return other
        dense = as_array(other, op)
        if not dense.ndim:
            return dense
        if dense.ndim > self.ndim or any(
            n not in (1, m) for n, m in zip(dense.shape[::-1], self.shape[::-1])
        ):
            raise ValueError(f"{op}: shape {dense.shape} does not broadcast to {self.shape}; use to_dense()")
        coords = self._coords[self.ndim - dense.ndim :]
        return gathering.gather(dense, *(c if n > 1 else c * 0 for c, n in zip(coords, dense.shape)), axis=0)

    def __mul__(self, other: Operand) -> SparseArray:
        """The entries scaled by a number, or by the elements of a dense array."""
        source = self._as(dtypes.float64)
        return source._with(source._data * source._factor("multiply", other))

    __rmul__ = mul = __mul__

    def __truediv__(self, other: Operand) -> SparseArray:
        source = self._as(dtypes.float64)
        return source._with(source._data / source._factor("divide", other))

    def __matmul__(self, other: Array) -> Array:
        """The product of this matrix with a dense vector or matrix."""
        dense = as_array(other, "matmul")
        if self.ndim != 2 or dense.ndim not in (1, 2):
            raise ValueError(
                f"matmul: a sparse matrix multiplies a vector or a matrix, not shapes {self.shape} and "
                f"{dense.shape}; use to_dense()"
            )
        if self.shape[1] != dense.shape[0]:
            raise misaligned(self.shape, dense.shape, self.shape[1], dense.shape[0])
        source = self._as(dtypes.promote(self.dtype, dense.dtype))
        rows, columns = source._coords
        data, taken = promoted("matmul", source._data, gathering.gather(dense, columns, axis=0))
        terms = at_least_single(taken) * (data if dense.ndim == 1 else data[:, None])
        return cast(_added_up((self.shape[0], *dense.shape[1:]), terms, rows), data.dtype)

    matmul = mm = __matmul__

    def __rmatmul__(self, other: Array) -> Array:
        dense = as_array(other, "matmul")
        if self.ndim == 2 and dense.ndim and dense.shape[-1] != self.shape[0]:
            raise misaligned(dense.shape, self.shape, dense.shape[-1], self.shape[0])
        return (self.t() @ dense.T).T.clone()

    def __repr__(self) -> str:
        return (
            f"SparseArray(shape={self.shape}, nnz={self.nnz}, dtype={self.dtype.name}, device='{self.device}',\n"
            f"  indices={self.indices()!r},\n  values={self._data!r})"
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a sparse array has no attribute {name!r}; an Array's are there after .to_dense()"
        )

    def __hash__(self) -> int:
        return id(self)

    __array__ = _refused("conversion to a dense array")
    __getitem__ = __setitem__ = _refused("indexing")
    __iter__ = _refused("iter")
    __bool__ = __int__ = __float__ = _refused("conversion to a number")
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refused("comparison")
    __abs__ = __invert__ = __pow__ = __rpow__ = __rtruediv__ = _refused("arithmetic")
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _refused("arithmetic")
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _refused("bitwise arithmetic")


def to_sparse(x: Array, /) -> SparseArray:
    """The elements that are not zero, as a sparse array through which gradients flow."""
    if not x.ndim:
        raise ValueError("to_sparse: a sparse array needs at least one axis")
    coords = nonzero(x)
    return SparseArray(coords, gathering.gather(x, *coords, axis=0), x.shape, True)


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> SparseArray:
    """A sparse array with `values[k]` at `indices[:, k]`. Without `size`, it is just large enough.

    Both are copied, and gradients flow back to `values`.
    """
    op = "sparse_coo_tensor"
    index, data = as_indices(indices, op), from_data(values, dtype, device, True, op)
    if index.ndim != 2 or data.shape != index.shape[1:] or not len(index):
        raise ValueError(
            f"{op}: indices must have shape (axes, entries) and values (entries,), not {index.shape} and {data.shape}"
        )
    place = data.device if device is not None else common_device(op, [data, index])
    index, data = index.to(place), data.to(place)
    if size is None:
        size = (index.amax(1) + 1).clip(0).tolist() if data.size else (0,) * len(index)
    shape = as_shape(size, op)
    if len(shape) != len(index):
        raise ValueError(f"{op}: size {shape} has {len(shape)} axes, and the indices have {len(index)}")
    coords = [within(row, size=n, op=op) for row, n in zip(index, shape)]
    for row in coords:
        raise_now(row)
    return SparseArray(coords, cut_off(data, values, op).requires_grad_() if requires_grad else data, shape)


def from_scipy(matrix: Any, /, *, device: DeviceLike | None = None) -> SparseArray:
    """A sparse array with a copy of the entries of a `scipy.sparse` array or matrix, in any format."""
    if not hasattr(matrix, "tocoo"):
        raise TypeError(f"from_scipy: expected a scipy.sparse array or matrix, not {type(matrix).__name__}")
    coo = matrix.tocoo()
    return sparse_coo_tensor(np.stack(coo.coords), coo.data, coo.shape, device=device)

"""PyTorch's products, and the linear algebra that it has outside `linalg`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from arrayx import linalg
from arrayx._api.extensions import einsum as summing, torch_products
from arrayx._api.standard import elementwise, linear_algebra, searching
from arrayx._core.array import Array
from arrayx._kinds.formulas import of_numpy
from arrayx._kinds.tensor.dialect import is_torch, promote_types, promoted
from arrayx._kinds.tensor.shapes import adjoint
from arrayx._kinds.tensor.table import offer, only_function, operation


class SVD(NamedTuple):
    """The factors of `U @ diag(S) @ V.mH`."""

    U: Array
    S: Array
    V: Array


@only_function
def matmul(input: Array, other: Array) -> Array:
    """The matrix product. Leading axes broadcast, and a vector is a row on the left and a column on the right."""
    return linear_algebra.matmul(input, other)


@only_function
def mm(input: Array, mat2: Any) -> Array:
    """The product of two matrices."""
    if input.ndim != 2 or mat2.ndim != 2:
        raise ValueError(
            f"mm: expected two matrices, not shapes {input.shape} and {mat2.shape}; use matmul()"
        )
    return input @ mat2  # type: ignore[no-any-return]


only_function(mm, "spmm")


@only_function
def bmm(input: Array, mat2: Array) -> Array:
    """The product of each pair of matrices in two stacks of one length."""
    return torch_products.bmm(input, mat2)


only_function(torch_products.dot)


@operation()
def mv(input: Array, vec: Array) -> Array:
    """The product of a matrix and a vector."""
    if input.ndim != 2 or vec.ndim != 1:
        raise ValueError(f"mv: expected a matrix and a vector, not shapes {input.shape} and {vec.shape}")
    return input @ vec


@operation()
def vdot(input: Array, other: Array) -> Array:
    """`dot`, with the first vector conjugated."""
    return torch_products.dot(elementwise.conj(input), other)


@operation()
def inner(input: Array, other: Array) -> Array:
    """The sums of products along the last axes."""
    return of_numpy("inner")(*promoted(input, other))  # type: ignore[no-any-return]


@operation("outer ger")
def outer(input: Array, vec2: Array) -> Array:
    """The matrix of all products of an element of one vector with one of another."""
    return linalg.outer(*promoted(input, vec2))


@operation()
def kron(input: Array, other: Array) -> Array:
    """Kronecker's product."""
    if is_torch(input) or is_torch(other):  # here a 0-d array counts as any other
        dtype = promote_types(input.dtype, other.dtype)
        input, other = input.to(dtype), other.to(dtype)
    return of_numpy("kron")(input, other)  # type: ignore[no-any-return]


@operation()
def cross(input: Array, other: Array, dim: int | None = None) -> Array:
    """The cross product along `dim`, by default the first axis of size 3."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    return linalg.cross(input, other, axis=dim - input.ndim if dim >= 0 else dim)


def _added(input: Array, product: Array, beta: Any, alpha: Any) -> Array:
    """`beta * input + alpha * product`, where a `beta` of zero leaves out even NaN."""
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (input if beta == 1 else input * beta).to(product.dtype)


@operation(in_place=True)
def addmm(input: Array, mat1: Array, mat2: Array, *, beta: Any = 1, alpha: Any = 1) -> Array:
    """`beta * input + alpha * mm(mat1, mat2)`."""
    return _added(input, mm(mat1, mat2), beta, alpha)


@operation(in_place=True)
def addmv(input: Array, mat: Array, vec: Array, *, beta: Any = 1, alpha: Any = 1) -> Array:
    """`beta * input + alpha * mv(mat, vec)`."""
    return _added(input, mv(mat, vec), beta, alpha)


@operation(in_place=True)
def addr(input: Array, vec1: Array, vec2: Array, *, beta: Any = 1, alpha: Any = 1) -> Array:
    """`beta * input + alpha * outer(vec1, vec2)`."""
    return _added(input, outer(vec1, vec2), beta, alpha)


@operation(in_place=True)
def baddbmm(input: Array, batch1: Array, batch2: Array, *, beta: Any = 1, alpha: Any = 1) -> Array:
    """`beta * input + alpha * bmm(batch1, batch2)`."""
    return _added(input, bmm(batch1, batch2), beta, alpha)


@operation(in_place=True)
def addbmm(input: Array, batch1: Array, batch2: Array, *, beta: Any = 1, alpha: Any = 1) -> Array:
    """`beta * input + alpha * bmm(batch1, batch2).sum(0)`."""
    return _added(input, bmm(batch1, batch2).sum(0, dtype=batch1.dtype), beta, alpha)


@only_function
def einsum(equation: str, *operands: Any) -> Array:
    """Sums of products, in Einstein's notation. The operands may come in one list."""
    arrays = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    if len(arrays) == 1 and isinstance(arrays[0], Array):
        return of_numpy("einsum")(equation, *arrays)  # type: ignore[no-any-return]  # which may be a view
    return summing.einsum(equation, *promoted(*arrays))


@only_function
def tensordot(a: Array, b: Array, dims: Any = 2) -> Array:
    """The sums of products over the last `dims` axes of `a` and the first of `b`, or over two lists of axes."""
    return linear_algebra.tensordot(a, b, dims)


offer(linalg.expm, "matrix_exp")
offer(linalg.inv, "inverse")
offer(linalg.det)
offer(linalg.slogdet)
offer(linalg.matrix_power)


@operation()
def logdet(input: Array) -> Array:
    """The logarithm of the determinant, which is NaN for a negative one."""
    sign, size = linalg.slogdet(input)
    return size + sign.log() if sign.dtype.kind == "c" else searching.where(sign < 0, math.nan, size)


@operation()
def pinverse(input: Array, rcond: float = 1e-15) -> Array:
    """The pseudo-inverse."""
    return linalg.pinv(input, rtol=rcond)


@operation()
def cholesky(input: Array, upper: bool = False) -> Array:
    """The triangular factor of a positive definite matrix."""
    return linalg.cholesky(input, upper=upper)


@operation()
def cholesky_solve(input: Array, input2: Array, upper: bool = False) -> Array:
    """The solution of a system with `input` on its right, given the triangular factor of its matrix."""
    lower = adjoint(input2) if upper else input2
    return linalg.solve_triangular(
        adjoint(lower), linalg.solve_triangular(lower, input, upper=False), upper=True
    )


@operation()
def svd(input: Array, some: bool = True) -> SVD:
    """The singular value decomposition, with `V` in the place of `linalg.svd`'s `Vh`."""
    u, s, vh = linalg.svd(input, full_matrices=not some)
    return SVD(u, s, adjoint(vh))

"""Eigenvalues, singular values and QR."""

from __future__ import annotations

from typing import Literal, NamedTuple

from arrayx._core.array import Array
from arrayx._prims.linear_algebra import least_squares, spectral
from arrayx.linalg._operands import matrices, narrowed, working


class EigResult(NamedTuple):
    """Eigenvalues, and their unit eigenvectors as columns."""

    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    """The factors of `Q @ R`."""

    Q: Array
    R: Array


class SVDResult(NamedTuple):
    """The factors of `(U * S) @ Vh`."""

    U: Array
    S: Array
    Vh: Array


def eigh(x: Array, /) -> EigResult:
    """The ascending eigenvalues and the eigenvectors of Hermitian matrices, from their lower triangle."""
    x = matrices(x, "eigh", square=True)
    return EigResult(*[narrowed(part, x.dtype) for part in spectral.eigh.results_of(working(x))])


def eigvalsh(x: Array, /) -> Array:
    """The eigenvalues of `eigh`, without the work for its vectors."""
    x = matrices(x, "eigvalsh", square=True)
    return narrowed(spectral.eigvalsh(working(x)), x.dtype)


def eig(x: Array, /) -> EigResult:
    """The eigenvalues, in no set order, and right eigenvectors of square matrices. Both are always complex."""
    x = working(matrices(x, "eig", square=True))
    return EigResult(*spectral.eig.results_of(x, is_real=x.dtype.kind != "c"))


def eigvals(x: Array, /) -> Array:
    """The eigenvalues of `eig`, without the work for its vectors."""
    x = working(matrices(x, "eigvals", square=True))
    return spectral.eigvals(x, is_real=x.dtype.kind != "c")


def svd(x: Array, /, *, full_matrices: bool = True) -> SVDResult:
    """The singular value decomposition, largest value first. With `full_matrices`, `U` and `Vh` are square."""
    x = matrices(x, "svd")
    parts = spectral.svd.results_of(working(x), full=bool(full_matrices))
    return SVDResult(*[narrowed(part, x.dtype) for part in parts])


def svdvals(x: Array, /) -> Array:
    """The singular values of `svd`, without the work for its vectors."""
    x = matrices(x, "svdvals")
    return narrowed(spectral.svdvals(working(x)), x.dtype)


def qr(x: Array, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Orthonormal columns `Q` times an upper triangular `R`. In the "complete" mode, `Q` is square."""
    x = matrices(x, "qr")
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: mode must be 'reduced' or 'complete', not {mode!r}")
    parts = least_squares.qr.results_of(working(x), complete=mode == "complete")
    return QRResult(*[narrowed(part, x.dtype) for part in parts])

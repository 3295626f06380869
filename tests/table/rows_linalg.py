"""Rows for `linalg`."""

import numpy as np
import scipy.linalg

import arrayx as ax
from tests.table.row import ANY, FLOATING, NUMERIC, Op

SQUARE = [[(2, 3, 3)], [(1, 1)], [(0, 0)], [(0, 2, 2)]]
TALL, WIDE = [[(4, 2)], [(2, 3, 3)], [(3, 0)]], [[(2, 4)], [(0, 3)]]


def row(function, shapes, reference=None, **fields):
    reference = reference or getattr(np.linalg, function.__name__)
    return Op(function, reference, shapes=shapes, **{"ulps": 256, **fields})


def regular(a, *others):
    return [a + 8 * np.eye(*a.shape[-2:], dtype=a.dtype), *others]


def of_hermitian(f, x, **options):
    return f(x + x.mT.conj(), **options)


def projectors(vectors):
    """Each column times its own conjugate, which no longer has a sign or a phase."""
    return vectors[..., :, None, :] * vectors[..., None, :, :].conj()


def call_eigh(f, x):
    values, vectors = of_hermitian(f, x)
    return values, projectors(vectors)


def call_svd(f, x):
    u, s, vh = f(x)
    k = s.shape[-1]
    pairs = u[..., :, None, :k] * vh.mT[..., None, :, :k]
    rest = u[..., k:] @ u[..., k:].mT.conj(), vh[..., k:, :].mT.conj() @ vh[..., k:, :]
    return s, pairs, *rest, projectors(f(x, full_matrices=False)[0])


def complex_eig(x):
    return [part.astype(np.result_type(x, np.complex64)) for part in np.linalg.eig(x)]


def call_eig(f, x):
    values, vectors = f(x)
    return values, projectors(vectors)


def triangular(a, b, upper, unitriangular=False):
    return scipy.linalg.solve_triangular(a, b, lower=not upper, unit_diagonal=unitriangular)


def solve_with_factor(pair, b):
    factor = np.tril(pair[0]) if pair[1] else np.triu(pair[0]).mT.conj()
    return np.linalg.solve(factor @ factor.mT.conj(), b)


def numpy_lstsq(a, b):
    x, residuals, rank, values = np.linalg.lstsq(a, b)
    return x, residuals, np.int64(rank), values


def each_order(*orders, **options):
    return lambda f, x: [f(x, ord=order, **options) for order in orders]


ROWS = [
    row(
        ax.linalg.cholesky,
        SQUARE,
        prepare=regular,
        call=lambda f, x: (of_hermitian(f, x), of_hermitian(f, x, upper=True)),
    ),
    row(
        ax.linalg.solve,
        [[(2, 3, 3), (3, 2)], [(3, 3), (2, 3, 2)], [(2, 3, 3), (3,)], [(2, 2), (2, 0)]],
        prepare=regular,
    ),
    row(
        ax.linalg.solve_triangular,
        [[(3, 3), (3, 2)], [(4, 2, 2), (4, 2, 1)], [(3, 3), (3,)]],
        triangular,
        prepare=regular,
        call=lambda f, a, b: (f(a, b, upper=True), f(a, b, upper=False, unitriangular=True)),
    ),
    row(
        ax.linalg.solve_triangular,
        [[(3, 3), (3, 2)], [(3, 3), (3,)]],
        scipy.linalg.solve_triangular,
        prepare=regular,
        call=lambda f, a, b: (f(a, b), f(a, b, lower=True, trans="T"), f(a, b, trans=2, unit_diagonal=True)),
        variant="as_in_scipy",
    ),
    row(
        ax.linalg.cho_factor,
        SQUARE,
        lambda a, lower=False: (np.linalg.cholesky(a, upper=not lower), lower),
        prepare=regular,
        call=lambda f, x: (of_hermitian(f, x)[0], of_hermitian(f, x, lower=True)[0]),
    ),
    row(
        ax.linalg.cho_solve,
        [[(2, 3, 3), (3, 2)], [(3, 3), (2, 3, 2)], [(2, 3, 3), (3,)], [(2, 2), (2, 0)]],
        solve_with_factor,
        prepare=regular,
        call=lambda f, c, b: (f((c, True), b), f((c, False), b)),
    ),
    row(ax.linalg.expm, SQUARE, lambda x: scipy.linalg.expm(x) if x.size else x, domain=(-1.5, 1.5)),
    *(row(f, SQUARE, prepare=regular) for f in (ax.linalg.inv, ax.linalg.slogdet)),
    row(ax.linalg.det, SQUARE),
    row(
        ax.linalg.matrix_power,
        SQUARE,
        prepare=lambda x: [regular(x)[0] / 8],
        call=lambda f, x: [f(x, n) for n in (0, 1, 5, -2)],
    ),
    row(ax.linalg.matrix_rank, TALL[:2], no_derivative="the result is an integer"),
    row(ax.linalg.pinv, TALL),
    row(ax.linalg.pinv, WIDE, symbolic=lambda n: [(n, 2, 4)], variant="wide"),
    row(ax.linalg.pinv, [[(4, 3)]], call=lambda f, x: f(x, rtol=0.6), variant="truncating"),
    row(ax.linalg.lstsq, [[(4, 2), (4, 3)], [(2, 4), (2,)], [(3, 2), (3, 0)], [(0, 2), (0,)]], numpy_lstsq),
    row(ax.linalg.eigh, SQUARE, call=call_eigh),
    row(ax.linalg.eigvalsh, SQUARE, call=of_hermitian),
    row(ax.linalg.eig, SQUARE, complex_eig, call=call_eig),
    row(ax.linalg.eigvals, SQUARE, lambda x: complex_eig(x)[0]),
    row(ax.linalg.svd, TALL, call=call_svd),
    row(ax.linalg.svd, WIDE, call=call_svd, symbolic=lambda n: [(n, 2, 4)], variant="wide"),
    row(ax.linalg.svdvals, TALL + WIDE),
    row(ax.linalg.qr, TALL, call=lambda f, x: (*f(x), *f(x, mode="complete"))),
    row(ax.linalg.qr, WIDE, symbolic=lambda n: [(n, 2, 4)], variant="wide"),
    row(ax.linalg.vector_norm, [[(2, 3)]], call=each_order(2, 1, 0, 3, -1.5, np.inf, -np.inf, axis=1)),
    row(ax.linalg.matrix_norm, [[(2, 3, 2)]], call=each_order("fro", "nuc", 1, -2, np.inf, keepdims=True)),
    row(ax.linalg.norm, [[(2, 3, 2)]], call=lambda f, x: (f(x), f(x, 1, (2, 0)), f(x, 3, 1, True))),
    row(ax.linalg.diagonal, TALL, dtypes=ANY, view=True, call=lambda f, x: (f(x), f(x, offset=-1))),
    row(ax.linalg.trace, TALL, dtypes=NUMERIC, call=lambda f, x: (f(x), f(x, offset=1))),
    row(ax.linalg.outer, [[(2,), (3,)], [(0,), (2,)]], dtypes=NUMERIC),
    row(ax.linalg.cross, [[(2, 3, 2), (3, 1)]], dtypes=FLOATING, call=lambda f, x, y: f(x, y, axis=-2)),
]

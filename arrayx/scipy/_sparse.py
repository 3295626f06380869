"""`scipy.sparse`: matrices of tracked entries, and the direct and iterative solvers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import arrayx as ax
from arrayx._implicit.attached import beside, host, is_tracked, linear_map, refusing, with_value
from arrayx._implicit.formulas import floating, hosted, no_gradient, signature_of, sources_in
from arrayx._implicit.matrices import Factors
from arrayx._implicit.rule import SINGULAR, UNCONVERGED, solution_of, tolerance_after
from arrayx.scipy._entries import Entries, is_sparse, root_of, solved
from arrayx.scipy._rules import Followed, plainly, rule

_SYMMETRIC = ("cg", "minres")
_LEAST_SQUARES = ("lsqr", "lsmr")


def _has_tracked(*values: Any) -> bool:
    return any(map(is_tracked, sources_in(list(values))))


def _named(original: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    bound = signature_of(original).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments.items()
    return {key: Entries.of(a) if isinstance(a, ax.sparse.SparseArray) else a for key, a in given}


def _numbered(data: Any, make: Any) -> Entries:
    """A matrix that `make` builds of copies of `data`, which it is given as the numbers of its elements."""
    parts = [floating(part) for part in data] if isinstance(data, list | tuple) else [floating(data)]
    ends = np.cumsum([part.size for part in parts])
    numbers = [np.arange(end - part.size, end).reshape(part.shape) + 1.0 for part, end in zip(parts, ends)]
    made = make(numbers if isinstance(data, list | tuple) else numbers[0])
    coo, values = made.tocoo(), ax.concat([part.reshape(-1) for part in parts])
    kept = coo.data > 0
    return Entries(
        values[coo.data[kept].astype(np.intp) - 1], coo.row[kept], coo.col[kept], made.shape, type(made)
    )


@rule("sparse", "coo_array csr_array csc_array coo_matrix csr_matrix csc_matrix dia_array dia_matrix")
def _matrix(original: Any, arg1: Any, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(arg1, ax.sparse.SparseArray):
        arg1 = Entries.of(arg1)
    own = original(hosted(arg1) if sources_in(arg1) else arg1, *args, **kwargs)
    if not _has_tracked(arg1):
        return own
    if not isinstance(arg1, tuple):
        return (made := Entries.of(arg1))._with(made._values.astype(own.dtype), original)
    data, *places = arg1
    places = hosted(places)
    if own.format == "dia":
        return _numbered(floating(data), lambda numbers: original((numbers, *places), own.shape))
    if len(places) == 2:
        compressed = np.repeat(np.arange(len(places[1]) - 1), np.diff(places[1])), places[0]
        places = [compressed if own.format == "csr" else compressed[::-1]]
    rows, columns = map(np.array, places[0])
    return Entries(floating(data).astype(own.dtype), rows, columns, own.shape, original)


rule("sparse", "issparse")(lambda original, x: is_sparse(x))


@rule("sparse", "diags diags_array spdiags")
def _diagonals(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _has_tracked(args, kwargs):
        return plainly(original, *args, **kwargs)
    bound = signature_of(original).bind(*args, **kwargs)
    key, data = next(iter(bound.arguments.items()))

    def make(numbers: Any) -> Any:
        bound.arguments[key] = numbers
        return original(
            *hosted(bound.args), **hosted(bound.kwargs) | ({"dtype": float} if "dtype" in kwargs else {})
        )

    return _numbered(data, make)


@rule("sparse.linalg", "spsolve spsolve_triangular")
def _direct(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    named = _named(original, args, kwargs)
    if not _has_tracked(named):
        return plainly(original, **named)
    x, A, b = original(**hosted(named)), Entries.of(named["A"]), named["b"]
    if scipy.sparse.issparse(x):
        raise no_gradient(original.__name__, "a sparse result")
    if "lower" in named:
        below = (A._rows - A._columns.astype(np.intp)) * (1 if named["lower"] else -1)
        A = A._with(ax.where(below >= named["unit_diagonal"], A._values, 0))
        A = A + scipy.sparse.eye_array(A.shape[0]) if named["unit_diagonal"] else A
    return with_value(x, solved(original.__name__, A, b.toarray() if type(b) is Entries else floating(b)))


class _Factored(Followed):
    """A `SuperLU`."""

    _constants = ("shape", "nnz", "perm_r", "perm_c")

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        x = self._own.solve(hosted(rhs), trans)
        if not (sources := [*sources_in(rhs), *self._sources]):
            return x
        A, b = Entries.of(self._matrix), floating(rhs)
        if trans == "T":  # the conjugate of a solution with the adjoint
            return self.solve(b.conj(), "H").conj()
        solvers = [functools.partial(self._own.solve, trans=way) for way in ("NH" if trans == "N" else "HN")]
        A = A if trans == "N" else A._with(A._values.conj()).T
        return root_of("splu", A.__matmul__, b, beside(x, *sources), *solvers)


@rule("sparse.linalg", "splu factorized")
def _factoring(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    named = _named(original, args, kwargs)
    A = Entries.of(named["A"]) if sources_in(named["A"]) else named["A"].copy()
    own = scipy.sparse.linalg.splu(**hosted(named))
    factored = _Factored(own, sources_in(A), _matrix=A)
    return factored if original.__name__ == "splu" else factored.solve


@rule("sparse.linalg", "LinearOperator")
def _operator(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """SciPy's, which remembers its product: that may close over tracked arrays."""
    try:
        made = original(*args, **kwargs)
    except RuntimeError:  # it tries the product for its dtype
        made = original(*args, **kwargs, dtype=float)
    made._product = kwargs["matvec"] if "matvec" in kwargs else args[1]
    return made


@rule("sparse.linalg", "aslinearoperator")
def _as_operator(original: Any, A: Any) -> Any:
    if not _has_tracked(A):
        return original(hosted(A))
    return _operator(scipy.sparse.linalg.LinearOperator, A.shape, A.__matmul__)


def _iterating(name: str, A: Any, named: dict[str, Any], is_adjoint: bool) -> Any:
    """The user's method as a solver for any right side. Where it fails, a matrix is factored."""
    rtol, M = (
        float(np.clip(named["rtol"], 1e-13, 1e-6)),
        named["M"] if name in _SYMMETRIC and "M" in named else None,
    )
    if is_adjoint and name not in _SYMMETRIC:
        A = A.H if isinstance(A, scipy.sparse.linalg.LinearOperator) else A.conj().T
    options = {key: named[key] for key in ("restart",) if key in named} | ({} if M is None else {"M": M})

    def solve(b: Any) -> Any:
        if not (size := np.linalg.norm(b)) or not np.isfinite(size):
            return b * size
        with np.errstate(all="ignore"):
            x, _ = getattr(scipy.sparse.linalg, name)(A, b / size, rtol=rtol, **options)
        if np.linalg.norm(A @ x - b / size) <= max(10 * rtol, 1e-10, 1e3 * np.finfo(x.dtype).eps):
            return x * size
        factors = Factors(A @ np.eye(len(b)) if isinstance(A, scipy.sparse.linalg.LinearOperator) else A)
        if factors.is_singular:
            raise RuntimeError(f"{name}: {SINGULAR}")
        return factors.solve(b)

    return solve


@rule("sparse.linalg", "cg cgs bicg bicgstab gmres lgmres gcrotmk minres qmr tfqmr lsqr lsmr")
def _iterative(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    name, named = original.__name__, _named(original, args, kwargs)
    A = named["A"]
    product: Any = getattr(A, "_product", None) if isinstance(A, scipy.sparse.linalg.LinearOperator) else None
    sources, closes_over = sources_in(named), False
    if product is not None:
        sources += sources_in(probe := product(np.zeros(A.shape[1], A.dtype)))
        if closes_over := _has_tracked(probe):
            named["A"] = scipy.sparse.linalg.LinearOperator(
                A.shape, lambda v: hosted(product(v)), dtype=A.dtype
            )
    if not any(map(is_tracked, sources)):
        return plainly(original, **named)
    plain = hosted(named)
    x, info, *rest = original(**plain)
    x, b, matrix = beside(x, *sources), floating(named["b"], *sources).reshape(-1), plain["A"]
    times: Callable[[Any], Any]
    if closes_over:
        times = lambda v: floating(product(v))  # noqa: E731
    elif isinstance(A, scipy.sparse.linalg.LinearOperator):
        if name not in _SYMMETRIC:
            try:
                A.rmatvec(np.zeros(A.shape[0]))
            except NotImplementedError:
                matrix = A @ np.eye(A.shape[1])
        operator = scipy.sparse.linalg.aslinearoperator(matrix)
        times = functools.partial(
            linear_map, operator.matvec, operator.matvec if name in _SYMMETRIC else operator.rmatvec
        )
    else:
        times = (Entries.of(A) if is_sparse(A) else floating(A)).__matmul__
    if name in _LEAST_SQUARES:
        start = 0.0 if named["x0"] is None else floating(named["x0"])
        slope = ax.grad(lambda v: ((times(v) - b) ** 2).sum() + named["damp"] ** 2 * ((v - start) ** 2).sum())
        x = solution_of(name, slope, x, tolerance_after(info in (0, 1, 2, 4, 5)))
        message = f"{name}: only the solution has a gradient"
        return x, info, *(v if isinstance(v, int) else refusing(v, [x], message, aside=True) for v in rest)
    shift = named.get("shift", 0.0)
    shifted = (lambda v: times(v) - shift * v) if is_tracked(shift) or shift else times
    if closes_over or shifted is not times:
        return solution_of(name, lambda v: shifted(v) - b, x, tolerance_after(info == 0)), info
    residual = times(x) - b
    if info and not np.linalg.norm(host(residual)) <= 1e-10 * np.linalg.norm(host(b)):
        return refusing(x, [residual], f"{name}: {UNCONVERGED}"), info
    return root_of(name, times, b, x, *(_iterating(name, matrix, plain, way) for way in (False, True))), info

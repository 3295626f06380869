"""`linalg`, `sparse` and `sparse.linalg`."""

import numpy as np
import scipy.sparse

from tests.solvers.checking import Table, linalg, normal, put, solvers, sparse, xp

TABLE = Table()
add = TABLE.add
A = np.array([[2.0, 0.4, -0.3], [0.1, 1.5, 0.6], [-0.5, 0.2, 3.0]])
STACK, TALL, RIGHT, V = (
    np.stack([A, A.T + 0.2]),
    normal(5, 3),
    normal(3, 2, seed=1),
    np.array([1.0, -2.0, 0.5]),
)
TWIST = 1 + 0.3j * normal(3, 3, seed=2)

for name in "expm sqrtm logm cosm sinm tanm coshm sinhm tanhm inv det pinv svdvals norm eigvals".split():  # noqa: SIM905
    add(name, A / 3, lambda a, n=name: getattr(linalg, n)(a))
for name in ("expm", "sqrtm", "logm", "sinm"):
    add(f"{name} of a batch", STACK, lambda a, n=name: getattr(linalg, n)(a))
    add(f"{name} complex", A, lambda a, n=name: getattr(linalg, n)(a * TWIST))
    add(f"{name} of the identity", np.eye(2), lambda a, n=name: getattr(linalg, n)(a))
add("signm", A - 1.9 * np.eye(3), lambda a: linalg.signm(a))
add(
    "fractional_matrix_power",
    [*A.ravel(), 0.3],
    lambda p: linalg.fractional_matrix_power(p[:9].reshape(3, 3), p[9]),
)
for kind in (None, "sym", "pos", "upper triangular", "lower triangular", "diagonal", "tridiagonal"):
    add(f"solve {kind}", A, lambda a, k=kind: linalg.solve(a, a[1] ** 2, assume_a=k))
add("solve transposed", STACK, lambda a: linalg.solve(a, RIGHT, transposed=True))
add("solve_triangular", A, lambda a: linalg.solve_triangular(a, a[1], trans="T", lower=True))
for lower in (False, True):
    add(f"cholesky {lower}", A, lambda a, k=lower: linalg.cholesky(a, lower=k))
    add(f"cho_solve {lower}", A, lambda a, k=lower: linalg.cho_solve(linalg.cho_factor(a, lower=k), a[:, :2]))
    add(f"eigh {lower}", A, lambda a, k=lower: linalg.eigh(a, lower=k))
for trans in (0, 1, 2):
    add(
        f"lu_solve {trans}",
        A[[1, 2, 0]],
        lambda a, k=trans: linalg.lu_solve(linalg.lu_factor(a * TWIST), a[0], k),
    )
add("lu_solve of a batch", STACK[:, ::-1], lambda a: linalg.lu_solve(linalg.lu_factor(a), RIGHT))
add("eigh of a pair", STACK, lambda a: linalg.eigh(a[0], a[1] @ a[1].T, subset_by_index=[1, 2]))
add("eigvalsh", STACK, lambda a: linalg.eigvalsh(a))
add("svd", TALL, lambda a: linalg.svd(a, full_matrices=False))
add("qr", TALL, lambda a: linalg.qr(a, mode="economic"))
add("pinvh", A, lambda a: linalg.pinvh(a))
add("lstsq", TALL, lambda a: linalg.lstsq(a, normal(5, 2, seed=1))[:2])
add("lstsq wide", TALL.T, lambda a: linalg.lstsq(a, a[:, 0] ** 2, lapack_driver="gelsy")[0])
add("lstsq of a batch", normal(2, 5, 3), lambda a: linalg.lstsq(a, normal(5, seed=1))[0])

BANDS = normal(4, 6) * 0.3 + np.array([0, 3, 0, 0])[:, None]
add("solve_banded", BANDS, lambda ab: linalg.solve_banded((2, 1), ab, ab[:2].T))
add(
    "solve_banded complex",
    BANDS,
    lambda ab: linalg.solve_banded((2, 1), ab * (1 + 0.2j * BANDS[::-1]), ab[0]),
)
add(
    "solve_banded of a batch",
    np.stack([BANDS, BANDS + 0.1]),
    lambda ab: linalg.solve_banded((2, 1), ab, np.ones(6)),
)
for lower, bands in ((True, BANDS[1:]), (False, BANDS[:0:-1])):
    add(f"solveh_banded {lower}", bands, lambda ab, k=lower: linalg.solveh_banded(ab, ab[1], lower=k))
    add(
        f"cho_solve_banded {lower}",
        bands,
        lambda ab, k=lower: linalg.cho_solve_banded((linalg.cholesky_banded(ab, lower=k), k), ab[1]),
    )
add(
    "solve_toeplitz",
    A,
    lambda a: (linalg.solve_toeplitz((a[0], a[1]), a[2]), linalg.solve_toeplitz(a[0], RIGHT)),
)
add("solve_circulant", A, lambda a: linalg.solve_circulant(a[0], a[1]))
add(
    "arranged",
    A,
    lambda a: (
        linalg.toeplitz(a[0]),
        linalg.hankel(a[0], a[1]),
        linalg.circulant(a[2]),
        linalg.block_diag(a, a[0]),
    ),
)
add("solve_sylvester", A, lambda a: linalg.solve_sylvester(a, a[:2, :2].T, a[:, 1:]))
add(
    "solve_sylvester complex",
    A,
    lambda a: linalg.solve_sylvester(a * TWIST, (a * TWIST)[:2, :2].T, a[:, 1:] + 0j),
)
add("solve_continuous_lyapunov", STACK, lambda a: linalg.solve_continuous_lyapunov(-a, a[0]))
add("solve_discrete_lyapunov", A / 4, lambda a: linalg.solve_discrete_lyapunov(a, a.T))
for name in ("solve_continuous_are", "solve_discrete_are"):
    add(name, A / 2, lambda a, n=name: getattr(linalg, n)(a, a[:, :2], a @ a.T, a[:2] @ a[:2].T))

ROWS, COLUMNS = np.array([0, 0, 1, 1, 2, 2, 2]), np.array([0, 1, 1, 2, 0, 2, 2])
DATA = [2.0, 0.4, 1.5, 0.6, -0.5, 1.0, 2.0]


def matrix(data, kind="csc_array"):
    return getattr(sparse, kind)((data, (ROWS, COLUMNS)), shape=(3, 3))


def second_differences(p):
    return sparse.diags_array([p[0], p[1:4] + 3, p[0]], offsets=[-1, 0, 1], shape=(3, 3), format="csc")


add("spsolve", DATA, lambda d: solvers.spsolve(matrix(d), d[:3]))
add("spsolve of columns", DATA, lambda d: solvers.spsolve(matrix(d, "coo_matrix").tocsr(), RIGHT))
add("spsolve by the right side", V, lambda b: solvers.spsolve(scipy.sparse.csc_array(A), b))
add(
    "spsolve compressed",
    DATA[:6],
    lambda d: solvers.spsolve(sparse.csr_array((d, COLUMNS[:6], [0, 2, 4, 6])), V),
)
add("spsolve of a dense one", A, lambda a: solvers.spsolve(sparse.csc_array(a), V))
add("spsolve of diagonals", DATA[:4], lambda p: solvers.spsolve(second_differences(p), V))
add(
    "spsolve of a sum",
    DATA,
    lambda d: solvers.spsolve((matrix(d).T @ matrix(d) * d[0] - scipy.sparse.eye_array(3) / 9).tocsc(), V),
)
add(
    "spsolve of SciPy's and ours",
    V,
    lambda d: solvers.spsolve(scipy.sparse.csc_array(A) + sparse.diags_array(d * d), V),
)
add("sparse products", DATA, lambda d: (matrix(d) @ d[:3], V @ matrix(d), (-matrix(d) / 2).toarray()))
for unit in (False, True):
    add(
        f"spsolve_triangular {unit}",
        A,
        lambda a, k=unit: solvers.spsolve_triangular(sparse.csr_array(xp.tril(a)), V, unit_diagonal=k),
    )
for trans in "NTH":
    add(f"splu {trans}", DATA, lambda d, k=trans: solvers.splu(matrix(d * (1 + 0.2j))).solve(d[:3] + 0j, k))
add("factorized", V, lambda b: solvers.factorized(scipy.sparse.csc_array(A))(b))
ITERATED = {"step": 1e-3, "tolerance": 1e-5}
for name in "cgs bicg bicgstab gmres lgmres gcrotmk qmr tfqmr".split():  # noqa: SIM905
    add(name, DATA, lambda d, n=name: getattr(solvers, n)(matrix(d), d[:3], rtol=1e-12)[0], **ITERATED)
for name in ("cg", "minres"):
    add(f"{name} dense", A, lambda a, n=name: getattr(solvers, n)(a @ a.T, a[0], rtol=1e-13)[0], **ITERATED)
add(
    "cg from its solution",
    V,
    lambda b: solvers.cg(A @ A.T, b, np.linalg.solve(A @ A.T, V), rtol=1e-13, M=np.eye(3) / 4)[0],
    **ITERATED,
)
add("minres shifted", 0.3, lambda s: solvers.minres(A @ A.T, put(V), shift=s, rtol=1e-13)[0], **ITERATED)
add(
    "gmres of an operator",
    V,
    lambda b: solvers.gmres(solvers.LinearOperator((3, 3), lambda v: A @ v), b, rtol=1e-13)[0],
    **ITERATED,
)
add(
    "cg of a closure",
    0.3,
    lambda s: solvers.cg(
        solvers.LinearOperator((3, 3), matvec=lambda v: A @ (A.T @ v) + s * v), V, rtol=1e-13
    )[0],
    **ITERATED,
)
for name in ("lsqr", "lsmr"):
    add(
        name,
        TALL,
        lambda a, n=name: getattr(solvers, n)(a, a[:, 0] ** 2, a[0, 0], 1e-14, 1e-14)[0],
        **ITERATED,
    )

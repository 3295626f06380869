"""Rows for creating, rearranging and indexing arrays."""

import operator

import numpy as np

import arrayx as ax
from tests.table.row import ANY, FLOATING, REAL_FLOATING, Op

SOME = ("bool", "int8", "complex128", "float64")
CUBE = [[(2, 3, 4)], [(2, 0, 4)]]
CONSTANT = "the result does not depend on the values of any array"


def moving(function, call, **fields):
    return Op(function, call=call, **{"dtypes": SOME, "shapes": CUBE, **fields})


def with_indices(size):
    """Turns every operand but the first into indices for an axis of this size, negative ones included."""
    return lambda x, *rest: [x, *((np.abs(r) * 1000.0).astype(np.int64) % (2 * size) - size for r in rest)]


def assigned(key):
    def call(setitem, x, value, *indices):
        x = x.copy()
        setitem(x, key(*indices), value)
        return x

    return call


def getitem(variant, call, **fields):
    return moving(ax.Array.__getitem__, call, reference=operator.getitem, variant=variant, **fields)


def setitem(variant, key, shapes, **fields):
    return moving(
        ax.Array.__setitem__,
        assigned(key),
        reference=operator.setitem,
        shapes=[shapes],
        variant=variant,
        **fields,
    )


def through_views(_, x, value):
    x = x.copy()
    x.T[1:, ::-1][0] = value
    x.reshape(4, 6)[::2, 1:3] *= x[0, 0, :2]
    return x


ROWS = [
    moving(ax.reshape, lambda f, x: f(x, (4, x.size // 4)), view=True),
    moving(ax.permute_dims, lambda f, x: f(x, (2, 0, 1)), view=True),
    moving(ax.moveaxis, lambda f, x: f(x, (0, 1), (2, 0)), view=True),
    moving(ax.swapaxes, lambda f, x: f(x, 0, -1), view=True),
    moving(ax.matrix_transpose, lambda f, x: f(x), view=True),
    moving(ax.expand_dims, lambda f, x: f(x, (0, -2)), view=True),
    moving(ax.squeeze, lambda f, x: f(x, 1), shapes=[[(2, 1, 3)]], view=True),
    moving(ax.flip, lambda f, x: (f(x), f(x, axis=1)), view=True),
    moving(ax.unstack, lambda f, x: f(x, axis=2), view=True),
    moving(
        ax.broadcast_to, lambda f, x: f(x, (2, *(x.shape[:1] or (3,)), 4)), shapes=[[(3, 1)], [()]], view=True
    ),
    moving(ax.broadcast_arrays, lambda f, *x: f(*x), shapes=[[(3, 1), (2,)]], view=True),
    moving(
        ax.concat, lambda f, *x: (f(x, axis=1), f(x, axis=None)), shapes=[[(2, 3), (2, 1)], [(2, 0), (2, 1)]]
    ),
    moving(ax.stack, lambda f, *x: f(x, axis=-1), shapes=[[(2, 3), (2, 3)], [(), ()]]),
    moving(ax.roll, lambda f, x: (f(x, 5), f(x, (1, -6), axis=(1, 2)))),
    moving(ax.tile, lambda f, x: (f(x, (2, 1)), f(x, (2, 1, 1, 2)), f(x, ()))),
    moving(ax.repeat, lambda f, x: (f(x, 2), f(x, 3, axis=1))),
    moving(ax.repeat, lambda f, x: f(x, np.array([2, 0, 1, 3]), axis=2), reads_values=True, variant="counts"),
    moving(ax.tril, lambda f, x: (f(x), f(x, k=-1))),
    moving(ax.triu, lambda f, x: (f(x), f(x, k=2))),
    moving(ax.meshgrid, lambda f, *x: (*f(*x), *f(*x, indexing="ij")), shapes=[[(2,), (3,), (4,)]]),
    moving(
        ax.take,
        lambda f, x, i: f(x, i, axis=1),
        shapes=[[(2, 3, 4), (5,)], [(2, 3, 4), (0,)]],
        prepare=with_indices(3),
    ),
    moving(
        ax.take_along_axis,
        lambda f, x, i: f(x, i, axis=1),
        shapes=[[(2, 3), (2, 5)]],
        prepare=with_indices(3),
    ),
    getitem("basic", lambda f, x: f(x, np.s_[1, None, ::-2, 1:]), view=True),
    getitem(
        "arrays",
        lambda f, x, i, j: (f(x, np.s_[:, i, j]), f(x, np.s_[0, :, j]), f(x, np.s_[..., i, None, j])),
        shapes=[[(2, 3, 4), (2, 1), (5,)]],
        prepare=with_indices(3),
    ),
    getitem("mask", lambda f, x: (f(x, x.real > 0), f(x, np.s_[:, x[0].real > 0])), reads_values=True),
    setitem("basic", lambda: np.s_[1, ::-2, 1:], [(2, 3, 4), (3,)]),
    setitem(
        "repeated",
        lambda i: np.s_[:, i],
        [(2, 3, 4), (7, 1), (7,)],
        prepare=lambda x, v, i: [x, *with_indices(3)(v, i)],
    ),
    setitem("mask", lambda m: m, [(2, 3, 4), (4,), (2, 3)], prepare=lambda x, v, m: [x, v, m.real > 0]),
    moving(
        ax.Array.__setitem__,
        through_views,
        reference=operator.setitem,
        shapes=[[(2, 3, 4), (2,)]],
        variant="views",
        no_symbolic="the row names the shapes of its views",
    ),
    Op(ax.astype, lambda x, dtype: x.astype(dtype), ANY, call=lambda f, x: f(x, "complex128")),
    Op(ax.asarray, dtypes=SOME, call=lambda f, x: f([x, x * x])),
    Op(ax.full, shapes=[[()]], call=lambda f, x: f((2, 3), x), no_symbolic="its operand has no axes"),
    Op(ax.full_like, shapes=[[(2, 3), ()]]),
    *(Op(f, dtypes=SOME, no_derivative=CONSTANT) for f in (ax.zeros_like, ax.ones_like)),
    Op(
        ax.linspace,
        dtypes=FLOATING,
        shapes=[[(), ()]],
        call=lambda f, a, b: (f(a, b, 5), f(a, b, 3, endpoint=False)),
        symbolic=lambda n: [(n,), ()],
    ),
    Op(
        ax.logspace,
        dtypes=REAL_FLOATING,
        shapes=[[(), ()]],
        call=lambda f, a, b: f(a, b, 4),
        domain=(-1, 1),
        symbolic=lambda n: [(n,), ()],
    ),
]

WITHOUT_ROW = {
    **dict.fromkeys([ax.zeros, ax.ones, ax.empty, ax.empty_like, ax.eye], CONSTANT),
    ax.arange: "it takes numbers",
    **dict.fromkeys([ax.tensor, ax.from_numpy, ax.from_dlpack], "it makes a leaf from outside data"),
    **dict.fromkeys(
        [ax.broadcast_shapes, ax.can_cast, ax.finfo, ax.iinfo, ax.isdtype, ax.result_type],
        "it returns no array",
    ),
    **dict.fromkeys(
        [
            ax.sync,
            ax.set_num_threads,
            ax.get_num_threads,
            ax.default_device,
            ax.is_grad_enabled,
            ax.compile_guard,
            ax.set_float32_matmul_precision,
            ax.get_float32_matmul_precision,
            ax.use_deterministic_algorithms,
            ax.are_deterministic_algorithms_enabled,
        ],
        "it controls the engine",
    ),
    **dict.fromkeys(
        [ax.grad, ax.value_and_grad, ax.vjp, ax.jvp, ax.jacobian, ax.hessian, ax.vmap, ax.compile],
        "it transforms functions",
    ),
    **dict.fromkeys([ax.scan, ax.while_loop, ax.fori_loop, ax.cond, ax.switch], "it runs functions"),
}

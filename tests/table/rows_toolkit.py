"""Rows for the functions that come from PyTorch."""

import numpy as np
from scipy import special

import arrayx as ax
from tests.table.row import ANY, NUMERIC, REAL, REAL_FLOATING, Op

INDEX = np.array([[2, 0, 2], [1, 1, 0]])
TRIPLES = [[(2, 3), (3,), (2, 1)], [(), (), ()]]


def conv(x, w, b, stride, padding, dilation, groups):
    """The definition, one output position at a time."""
    x = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)])
    spans = [gap * (width - 1) + 1 for gap, width in zip(dilation, w.shape[2:])]
    sizes = [(n - span) // step + 1 for n, span, step in zip(x.shape[2:], spans, stride)]
    out = np.empty((len(x), len(w), *sizes), x.dtype)
    for image, k, *place in np.ndindex(out.shape):
        first = k // (len(w) // groups) * w.shape[1]
        window = [
            slice(p * step, p * step + span, gap)
            for p, step, span, gap in zip(place, stride, spans, dilation)
        ]
        out[image, k, *place] = (x[image, first : first + w.shape[1], *window] * w[k]).sum() + b[k]
    return out


def conv_transpose(x, w, b, stride, padding, extra, groups, dilation):
    """The definition, one input element at a time."""
    spans = [gap * (width - 1) + 1 for gap, width in zip(dilation, w.shape[2:])]
    sizes = [(n - 1) * step + span + more for n, step, span, more in zip(x.shape[2:], stride, spans, extra)]
    out = np.zeros((len(x), w.shape[1] * groups, *sizes), x.dtype)
    for image, k, *place in np.ndindex(x.shape):
        first = k // (len(w) // groups) * w.shape[1]
        window = [
            slice(p * step, p * step + span, gap)
            for p, step, span, gap in zip(place, stride, spans, dilation)
        ]
        out[image, first : first + w.shape[1], *window] += x[image, k, *place] * w[k]
    out = out[..., *(slice(cut, size - cut) for cut, size in zip(padding, sizes))]
    return out if b is None else out + b.reshape(-1, *(1,) * len(sizes))


def pool(reduce, filler):
    def reference(x, window, stride, padding, dilation):
        axes = tuple(range(-len(window), 0))
        padded = np.pad(x.astype(float), [(0, 0)] * (x.ndim - len(axes)) + padding, constant_values=filler)
        spans = [gap * (width - 1) + 1 for gap, width in zip(dilation, window)]
        views = np.lib.stride_tricks.sliding_window_view(padded, spans, axes)
        return reduce(views[..., *(slice(None, None, n) for n in (*stride, *dilation))], axes).astype(x.dtype)

    return reference


def pools(f, x):
    return f(x, (3, 2), (2, 1), [(1, 1), (0, 1)], (1, 2)), f(x, (1,), (1,), [(0, 0)], (1,))


def scatter(combine):
    def reference(x, dim, index, src):
        out = x.copy()
        for row, column in np.ndindex(index.shape):
            out[row, index[row, column]] = combine(out[row, index[row, column]], src[row, column])
        return out

    return reference


def topk(x, k, dim, largest):
    order = np.argsort(-x.astype(float) if largest else x, dim, stable=True).take(range(k), dim)
    return np.take_along_axis(x, order, dim), order


def with_nan(x):
    return [np.where(np.arange(x.size).reshape(x.shape) % 5 == 1, np.nan, x) if x.dtype.kind == "f" else x]


def pads(f, x):
    return [f(x, ((1, 0), (2, 5)), mode) for mode in ("constant", "reflect", "symmetric", "edge", "wrap")]


def cross_entropy(logits, labels):
    logs = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    return -logs[labels >= 0, labels[labels >= 0]].mean()


def adam(f, *state):
    x, grad, mean, square = (part * 1 for part in state)
    if f is ax.fused.adam_:
        f([(x, grad, mean, square)], 2, 0.5, (0.5, 0.75), 0.125)
        return x, mean, square
    mean, square = (mean + grad) / 2, 0.75 * square + 0.25 * grad**2
    return x - 0.5 * mean / 0.75 / (np.sqrt(square / 0.4375) + 0.125), mean, square


def standardize(x, axes, weight, bias, eps):
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return (x - mean) / np.sqrt(variance + eps) * weight + bias, mean, variance


def masked_softmax(x, mask, is_causal, divisor):
    weights = np.tril(np.exp(x / divisor)) * (True if mask is None else mask)
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30)


ROWS = [
    Op(
        ax.fused.linear,
        lambda x, w, b: x @ w.T + b,
        REAL_FLOATING,
        [[(2, 3), (4, 3), (4,)], [(0, 3), (4, 3), (4,)]],
    ),
    Op(
        ax.fused.linear,
        lambda x, w, b: x @ w.T + b,
        REAL_FLOATING,
        [[(2, 2, 3), (4, 3), (4,)]],
        variant="stack",
    ),
    Op(
        ax.fused.cross_entropy,
        cross_entropy,
        REAL_FLOATING,
        [[(3, 4)]],
        lambda f, x: f(x, np.array([3, -100, 0])),
    ),
    Op(ax.fused.silu, lambda x: x * special.expit(x), REAL_FLOATING),
    Op(ax.fused.gelu, lambda x: x * special.ndtr(x), REAL_FLOATING),
    Op(
        ax.fused.gelu,
        lambda x, _: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        REAL_FLOATING,
        call=lambda f, x: f(x, "tanh"),
        variant="tanh",
    ),
    Op(
        ax.fused.standardize,
        standardize,
        REAL_FLOATING,
        [[(3, 2, 4), (2, 1), (4,), ()], [(2, 3, 40), (), (3, 1), ()], [(2, 0, 2), (), (), ()]],
        lambda f, x, weight, bias, eps: f(x, (0, 2), weight, bias, abs(eps)),
    ),
    *(
        Op(
            ax.fused.masked_softmax,
            masked_softmax,
            REAL_FLOATING,
            [[(2, 3, 3)], [(3, 3)], [(0, 3, 3)]],
            lambda f, x, mask=mask: f(x, mask, True, 0.5),
            variant=variant,
        )
        for variant, mask in (("causal", None), ("masked", np.array([False, True, True])))
    ),
    Op(ax.fused.adam_, adam, REAL_FLOATING, [[(3,)] * 4], adam, domain=(0.5, 2)),
    Op(ax.flatten, np.ravel, view=True),
    Op(ax.permute, np.transpose, shapes=[[(2, 3, 4)]], call=lambda f, x: f(x, (2, 0, 1)), view=True),
    Op(ax.transpose, np.swapaxes, shapes=[[(2, 3, 4)]], call=lambda f, x: f(x, 0, -1), view=True),
    Op(ax.relu, lambda x: np.maximum(x, 0), REAL),
    Op(ax.sigmoid, lambda x: 1 / (1 + np.exp(-x)), REAL_FLOATING),
    Op(ax.rsqrt, lambda x: 1 / np.sqrt(x), domain=(0.2, 3)),
    Op(ax.lerp, lambda a, b, w: a + w * (b - a), shapes=TRIPLES),
    *(
        Op(f, reference, shapes=TRIPLES, domain=(0.5, 2), call=lambda f, x, a, b: f(x, a, b, value=b))
        for f, reference in [
            (ax.addcmul, lambda x, a, b, value: x + value * a * b),
            (ax.addcdiv, lambda x, a, b, value: x + value * a / b),
        ]
    ),
    Op(
        ax.conv2d,
        conv,
        REAL_FLOATING,
        [[(2, 4, 6, 5), (6, 2, 3, 2), (6,)], [(0, 2, 4, 4), (2, 1, 1, 1), (2,)]],
        lambda f, x, w, b: f(x, w, b, (2, 1), (1, 0), (1, 2), 2),
        domain=(-1, 1),
    ),
    Op(
        ax.conv1d,
        conv,
        REAL_FLOATING,
        [[(2, 3, 9), (2, 3, 2), (2,)]],
        lambda f, *a: f(*a, (3,), (3,), (1,), 1),
    ),
    Op(
        ax.conv3d,
        conv,
        REAL_FLOATING,
        [[(1, 2, 3, 4, 2), (2, 2, 2, 2, 1), (2,)]],
        lambda f, *a: f(*a, (1, 2, 1), (0, 1, 0), (1, 1, 1), 1),
        domain=(-1, 1),
    ),
    Op(
        ax.conv_transpose1d,
        conv_transpose,
        REAL_FLOATING,
        [[(2, 3, 4), (3, 2, 2)]],
        lambda f, x, w: f(x, w, None, (1,), (1,), (2,), 1, (3,)),
    ),
    Op(
        ax.conv_transpose2d,
        conv_transpose,
        REAL_FLOATING,
        [[(2, 4, 3, 2), (4, 3, 3, 2), (6,)], [(0, 2, 2, 2), (2, 1, 2, 1), (2,)]],
        lambda f, *a: f(*a, (2, 1), (1, 0), (1, 0), 2, (1, 2)),
        domain=(-1, 1),
    ),
    Op(
        ax.conv_transpose3d,
        conv_transpose,
        REAL_FLOATING,
        [[(1, 2, 2, 2, 2), (2, 1, 2, 1, 2), (1,)]],
        lambda f, *a: f(*a, (2, 2, 1), (0, 0, 1), (0, 1, 0), 1, (1, 1, 1)),
    ),
    Op(ax.fused.max_pool, pool(np.max, -np.inf), ("bool", *REAL), [[(2, 5, 4)], [(0, 3, 3)]], pools),
    Op(ax.fused.sum_pool, pool(np.sum, 0), REAL_FLOATING, [[(2, 5, 4)], [(0, 3, 3)]], pools),
    Op(
        ax.gather,
        lambda x, d, i: np.take_along_axis(x[:2], i, d),
        ANY,
        [[(3, 4)]],
        lambda f, x: f(x, 1, INDEX),
    ),
    Op(ax.index_select, lambda x, d, i: x.take(i, d), ANY, [[(2, 3)]], lambda f, x: f(x, 1, INDEX[0])),
    *(
        Op(f, scatter(combine), NUMERIC, [[(3, 4), (2, 4)]], lambda f, x, src: f(x, 1, INDEX, src))
        for f, combine in [(ax.scatter, lambda old, new: new), (ax.scatter_add, np.add)]
    ),
    Op(
        ax.masked_fill,
        lambda x, m, v: np.where(m, v, x),
        ANY,
        [[(2, 3), ()]],
        lambda f, x, v: f(x, INDEX[0] > 1, v),
    ),
    Op(ax.topk, topk, REAL, [[(3, 5)]], lambda f, x: (*f(x, 2, 1, True), *f(x, 1, 0, False))),
    Op(ax.split, lambda x, n, d: np.split(x, [2, 4], d), ANY, [[(2, 5)]], lambda f, x: f(x, 2, 1), view=True),
    Op(ax.chunk, lambda x, n, d: np.split(x, [2, 4], d), ANY, [[(2, 6)]], lambda f, x: f(x, 4, 1), view=True),
    Op(ax.pad, dtypes=("int64", "float64"), shapes=[[(2, 3)], [(1, 1)]], call=pads),
    *(
        Op(
            f,
            dtypes=REAL,
            shapes=[[(3, 4)]],
            prepare=with_nan,
            call=lambda f, x: (f(x), f(x, 0, keepdims=True)),
        )
        for f in (ax.nansum, ax.nanmean, ax.nanmax, ax.nanmin)
    ),
    Op(
        ax.isclose,
        dtypes=NUMERIC,
        shapes=[[(4, 3), (3,)]],
        call=lambda f, a, b: f(a, b, 0.45, 0.6),
        no_derivative="the result is boolean",
    ),
    Op(ax.require, lambda x, *_: x, call=lambda f, x: f(x, x == x, "NaN")),
]

RANDOM = [getattr(ax.random, name) for name in ax.random.__all__]
WITHOUT_ROW = {
    **dict.fromkeys(RANDOM, "it is random"),
    **dict.fromkeys([ax.allclose, ax.numel], "it returns no array"),
    ax.sparse_coo_tensor: "the result is sparse",
    ax.dispatch_hook: "it controls the engine",
}

"""The functions of `arrayx.fused`."""

from __future__ import annotations

from collections.abc import Sequence

from arrayx._api.aliasing import writes
from arrayx._api.arguments.default_dtype import as_written
from arrayx._api.arguments.operands import Operand, as_array, converted, in_domain, promoted, unary
from arrayx._api.interop.conversion import placed
from arrayx._api.standard.creation import tril
from arrayx._api.standard.indexing import as_indices
from arrayx._base import dtypes
from arrayx._base.shapes import as_axes, as_int, as_ints, broadcast
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import Primitive, bind
from arrayx._core.storages import stored
from arrayx._prims.elementwise import special
from arrayx._prims.elementwise.casts import at_least_single, cast, rounded_once
from arrayx._prims.elementwise.pointwise import FLOATING, REAL_FLOATING, Pointwise
from arrayx._prims.networks import affine, attention, entropy, gates, standardizing, updates
from arrayx._prims.signals import pooling
from arrayx._prims.signals.geometry import Geometry
from arrayx._prims.structure import layout

_NATIVE = (dtypes.float32, dtypes.float64)


def linear(x: Array, weight: Array, bias: Array | None = None, /) -> Array:
    """`x @ weight.T + bias`."""
    x, weight = as_array(x, "linear"), as_array(weight, "linear")
    shape, sizes, dtype = x.shape, weight.shape, x.dtype
    if not sizes or shape[-1:] != sizes[-1:]:
        raise ValueError(
            f"linear: the last axes of shape {shape} and of the weight's {sizes} must be equal; "
            "give the weight as many in_features as the input has, or reshape the input"
        )
    if isinstance(bias, Array) and len(shape) >= len(sizes) == 2 and bias.shape == sizes[:1]:
        if dtype in _NATIVE and dtype is weight.dtype is bias.dtype:
            return bind(affine.linear, (x, weight, bias), {})  # type: ignore[no-any-return]
    if bias is None:
        return x @ weight.T
    if dtype in dtypes.HALVES and dtype is weight.dtype is getattr(bias, "dtype", None):
        return rounded_once(linear, x, weight, bias)
    return x @ weight.T + bias


def cross_entropy(logits: Array, labels: Array, /, ignore_index: int = -100) -> Array:
    """The mean of `-log_softmax(logits)[row, label]` over the rows whose label is not `ignore_index`."""
    op = "cross_entropy"
    logits = as_array(logits, op)
    if not (isinstance(labels, Array) and labels.dtype is dtypes.int64):
        labels = as_indices(labels, op)
    if logits.ndim != 2 or labels.shape != logits.shape[:1] or not logits.shape[1]:
        raise ValueError(
            f"{op}: expected shapes (rows, classes) and (rows,), not {logits.shape} and {labels.shape}"
        )
    wide = cast(logits, in_domain(logits.dtype, special.REAL, op))
    loss = entropy.cross_entropy(wide, labels, ignore=as_int(ignore_index, op, "ignore_index"))
    return cast(loss, logits.dtype) if logits.dtype in dtypes.INEXACT else loss


def _pool(
    op: str,
    prim: Primitive,
    x: Array,
    window: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
) -> Array:
    widths, steps = as_ints(window, op, "window"), as_ints(stride, op, "stride")
    gaps, ends = as_ints(dilation, op, "dilation"), [as_ints(pair, op, "padding") for pair in padding]
    rank = len(widths)
    if not 0 < rank <= x.ndim or not rank == len(steps) == len(gaps) == len(ends):
        raise ValueError(
            f"{op}: window, stride, padding and dilation need an entry for each pooled axis of shape {x.shape}"
        )
    if min(*widths, *steps, *gaps) < 1 or any(len(pair) != 2 or pair[0] < 0 or pair[1] < 0 for pair in ends):
        raise ValueError(
            f"{op}: window, stride and dilation must be positive, and padding pairs that are not negative"
        )
    geometry = Geometry(x.shape[-rank:], widths, steps, tuple((a, b) for a, b in ends), gaps, 1)
    if any(size < 1 for size in geometry.output):
        raise ValueError(
            f"{op}: the window {widths} with dilation {gaps} is larger than the padded input {geometry.padded}"
        )
    return rounded_once(lambda x: prim(x, geometry=geometry), x)


def max_pool(
    x: Array,
    /,
    window: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
) -> Array:
    """The largest element of each window over the last axes. Of equal ones, the first gets the gradient.

    The arguments have one entry for each of those axes. That of `padding` is the room before it and after it.
    """
    x = as_array(x, "max_pool")
    if x.dtype.kind == "c":
        raise TypeError(f"max_pool: {x.dtype.name} has no order")
    return _pool("max_pool", pooling.window_max, x, window, stride, padding, dilation)


def sum_pool(
    x: Array,
    /,
    window: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
) -> Array:
    """The sum of each window of a real floating array, with the arguments of `max_pool`."""
    (x,) = promoted("sum_pool", x, domain=REAL_FLOATING)
    return _pool("sum_pool", pooling.window_sum, x, window, stride, padding, dilation)


def gelu(x: Operand, /, approximate: str = "none") -> Array:
    """Each element times the normal probability below it, or with "tanh" an approximation of that."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    if approximate == "none" and isinstance(x, Array) and x.dtype.kind == "c":
        return x * special.ndtr(x)
    return _activated(gates.gelu if approximate == "none" else gates.tanh_gelu, x)


def silu(x: Operand, /) -> Array:
    """`x * sigmoid(x)`."""
    return _activated(gates.silu, x)


def _activated(prim: Pointwise, x: Operand) -> Array:
    (x,) = promoted(prim.name, x, domain=prim.domain)
    return unary(prim, x) if x.dtype in _NATIVE else rounded_once(prim, x)


def standardize(
    x: Array,
    /,
    axis: int | Sequence[int],
    weight: Array | None = None,
    bias: Array | None = None,
    eps: Operand = 1e-5,
) -> tuple[Array, Array, Array]:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, and the mean and variance over `axis`, which they keep.

    Half precision gives results in float32. The first is right even where the variance overflows.
    """
    op = "standardize"
    x = at_least_single(*promoted(op, x, domain=FLOATING))
    axes = tuple(sorted(as_axes(axis, x.ndim, op)))
    floor = cast(eps, x.dtype) if isinstance(eps, Array) else scalar(eps, x.dtype, x, op)
    if floor.ndim:
        raise ValueError(f"{op}: eps must be one number, not of shape {floor.shape}")
    if x.dtype.kind == "c":
        mean = x.mean(axes, keepdims=True)
        variance = ((x - mean) ** 2).mean(axes, keepdims=True)
        y = (x - mean) / (variance + floor).sqrt()
    else:
        y, _, mean, variance = standardizing.standardize.results_of(x, floor, axes=axes)
    if weight is not None or bias is not None:
        factor, offset = 1 if weight is None else weight, -0.0 if bias is None else bias
        y = standardizing.affine(*promoted(op, y, factor, offset))
    return y, mean, variance


def masked_softmax(
    scores: Array, /, mask: Array | None = None, is_causal: bool = False, divisor: Operand = 1
) -> Array:
    """`softmax(scores / divisor)` along the last axis, over the places where a boolean `mask` is true.

    With `is_causal`, row `i` also ends at column `i`. Other places get 0, and so does a row without any. The positive
    `divisor` is a constant for each row, and divides only after the row's largest score has been subtracted.
    """
    op = "masked_softmax"
    (scores,) = promoted(op, scores, domain=REAL_FLOATING)
    x, by = promoted(op, at_least_single(scores), divisor, domain=REAL_FLOATING)
    visible = scalar(True, dtypes.bool, x) if mask is None else as_array(mask, op)
    if visible.dtype is not dtypes.bool:
        raise TypeError(
            f"{op}: the mask must be boolean, not {visible.dtype.name}; add any other to the scores"
        )
    if x.ndim < 1 + is_causal or by.shape[-1:] not in ((), (1,)):
        raise ValueError(
            f"{op}: scores of shape {x.shape} must have rows, and a divisor of {by.shape} one number for each"
        )
    if is_causal:
        causal = tril(x.new_ones(x.shape[-2:], dtype=dtypes.bool))
        visible = causal if mask is None else causal & visible
    if (shape := broadcast(op, x.shape, visible.shape, by.shape)) != x.shape:
        x = layout.broadcast(x, shape=shape)
    covers = mask is None and (not is_causal or shape[-2] == shape[-1])
    return cast(
        (attention.covering_softmax if covers else attention.masked_softmax)(x, visible, by), scores.dtype
    )


def _store(prim: Primitive, x: Array, *operands: Array) -> None:
    """`x = prim(x, *operands)`, where the operands have the shape of `x` or none."""
    if not stored(x, prim, operands, {}):
        writes.take_over(x, bind(prim, (x, *operands), {}), "adam_")


@as_written
def adam_(
    states: Sequence[Sequence[Array]],
    /,
    step: Operand,
    lr: Operand,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
) -> None:
    """Take Adam's step number `step`, counted from 1, in place.

    Each of `states` is a parameter, its gradient, and the running means of that and of its square, perhaps followed
    by the largest such mean so far, for AMSGrad. They are on one device, and the means all float32 or all float64.
    """
    if not states:
        return
    like = states[0][2]
    work, count, (first, second) = like.dtype, as_array(step, "adam_"), betas
    for x, grad, *means in states:
        shape = x.shape
        fits = len(means) in (2, 3) and all(mean.dtype is work and mean.shape == shape for mean in means)
        if not (fits and work in _NATIVE and grad.shape == shape and x.dtype in dtypes.FLOATING):
            raise ValueError(
                f"adam_: a real parameter of shape {shape} needs a gradient and {work.name} means like it"
            )
    # Both corrections of the means' bias go into two numbers, which spares each parameter two operations.
    root = (1 - second**count).sqrt()
    size, floor = (placed(cast(x, work), like.device) for x in (root * lr / (first**count - 1), root * eps))
    fresh, fresh_square = scalar(1 - first, work, like), scalar(1 - second, work, like)
    for x, grad, mean, square, *largest in states:
        grad = converted(grad, work, "adam_")
        _store(updates.lerp, mean, grad, fresh)
        _store(updates.lerp_square, square, grad, fresh_square)
        if largest:
            square = largest[0].clip_(min=square)
        if x.dtype is work:
            _store(updates.add_scaled, x, mean, square, size, floor)
        else:
            x.copy_(updates.add_scaled(cast(x, work), mean, square, size, floor))

"""Convolutions in XLA. The host's take the channels last, and its results stay so for the operations after them."""

from __future__ import annotations

from typing import Any

from arrayx._base.primitive import Routine
from arrayx._base.shapes import Shape
from arrayx._prims.signals.geometry import Geometry, filter_shape, image_shape


def _turns(j: Any) -> bool:
    return bool(j.host and j.mesh is None)


def _convolved(j: Any, x: Any, w: Any, geometry: Geometry) -> Any:
    space = "ABDEFGHJKLM"[: len(geometry.space)]
    return j.lax.conv_general_dilated(
        x,
        w,
        geometry.stride,
        geometry.padding,
        rhs_dilation=geometry.dilation,
        dimension_numbers=(f"N{space}C", f"{space}IO", f"N{space}C") if _turns(j) else None,
        feature_group_count=geometry.groups,
        precision=j.precision,
    )


def _outputs_last(w: Any) -> Any:
    return w.transpose(*range(2, w.ndim), 1, 0)


def conv(j: Any, x: Any, w: Any, geometry: Geometry) -> Any:
    if not _turns(j):
        return _convolved(j, x, w, geometry)
    return j.layouts.restored(_convolved(j, j.layouts.turned(x), _outputs_last(w), geometry))


def _transposed(j: Any, function: Routine, shape: Shape, y: Any) -> Any:
    return j.jax.linear_transpose(function, j.jax.ShapeDtypeStruct(shape, y.dtype))(y)[0]


def conv_image(j: Any, y: Any, w: Any, geometry: Geometry) -> Any:
    count, channels, *space = image_shape(y.shape, w.shape, geometry)
    if not _turns(j):
        return _transposed(j, lambda x: _convolved(j, x, w, geometry), (count, channels, *space), y)
    filters = _outputs_last(w)
    return j.layouts.restored(
        _transposed(
            j, lambda x: _convolved(j, x, filters, geometry), (count, *space, channels), j.layouts.turned(y)
        )
    )


def conv_filter(j: Any, x: Any, y: Any, geometry: Geometry) -> Any:
    outputs, channels, *window = filter_shape(x.shape, y.shape, geometry)
    if not _turns(j):
        return _transposed(j, lambda w: _convolved(j, x, w, geometry), (outputs, channels, *window), y)
    x, y = j.layouts.turned(x), j.layouts.turned(y)
    filters = _transposed(j, lambda w: _convolved(j, x, w, geometry), (*window, channels, outputs), y)
    return filters.transpose(x.ndim - 1, x.ndim - 2, *range(len(window)))

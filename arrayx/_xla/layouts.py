"""Values of a program being lowered that are others with their axes in another order.

XLA copies such a value to use it, where a lowering that knows of the source could have taken that.
"""

from __future__ import annotations

from typing import Any

from arrayx._xla.runtime import load_jax


class Layouts:
    """Transposed matrices, and images that are *turned*: their channels lie last, as the host convolves them."""

    def __init__(self) -> None:
        # By the id of the first of each pair, which is kept so that no other value gets that id.
        self._transposes: dict[int, tuple[Any, Any]] = {}
        self._images: dict[int, tuple[Any, Any]] = {}

    def transpose(self, matrix: Any) -> Any:
        if (source := self.transposed_source(matrix)) is not None:
            return source
        result = matrix.T
        self._transposes[id(result)] = result, matrix
        return result

    def transposed_source(self, matrix: Any) -> Any:
        """What a matrix is the transpose of, or None."""
        return self._transposes.get(id(matrix), (None, None))[1]

    def is_turned(self, x: Any) -> bool:
        return id(x) in self._images

    def turned(self, x: Any, ndim: int = 0) -> Any:
        """Images, or what broadcasts to images with `ndim` axes, with the channels last."""
        if self.is_turned(x) and x.ndim >= ndim:
            return self._images[id(x)][1]
        return load_jax().numpy.moveaxis(x[(None,) * (ndim - x.ndim)], 1, -1) if x.ndim else x

    def restored(self, turned: Any) -> Any:
        """The images with their channels along axis 1 again."""
        x = load_jax().numpy.moveaxis(turned, -1, 1)
        self._images[id(x)] = x, turned
        return x

    @staticmethod
    def axes(x: Any, axes: tuple[int, ...]) -> tuple[int, ...]:
        """Where sorted axes of images lie when those are turned."""
        return tuple(sorted([x.ndim - 1 if axis == 1 else max(axis - 1, 0) for axis in axes]))

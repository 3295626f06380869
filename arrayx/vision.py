"""Turning images into arrays."""

from collections.abc import Callable as _Callable, Sequence as _Sequence
from typing import Any as _Any

import numpy as _np

import arrayx as _ax

__all__ = ["Compose", "Normalize", "ToTensor"]


def _pixels(image: _Any) -> _Any:
    """A Pillow image as an ndarray of grey or colour values, with alpha if it has any."""
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = _np.asarray(image)
    if image.mode == "1":
        return pixels.view(_np.uint8) != 0  # Pillow's true is the byte 255
    if image.mode == "I":  # Pillow opens several 16-bit formats in this mode, and saves it in 16 bits
        return pixels / (2**16 - 1)
    return pixels


class ToTensor:
    """A Pillow image, or an ndarray of (height, width[, channels]), as float32 of (channels, height, width).

    The mode or dtype alone sets the scale. One, 8 and 16 bits are scaled to [0, 1], and a palette is looked up.
    Mode "I" is divided by 65535 as 16 bits are, even where it holds more. Other numbers keep their values.
    """

    def __call__(self, image: _Any) -> _ax.Array:
        if not isinstance(image, _np.ndarray):
            if not (hasattr(image, "mode") and hasattr(image, "__array_interface__")):
                raise TypeError(
                    f"ToTensor: expected a Pillow image or an ndarray, not {type(image).__name__}"
                )
            image = _pixels(image)
        if image.ndim not in (2, 3) or image.dtype.kind not in "biuf":
            raise ValueError(
                f"ToTensor: expected real numbers of shape (height, width[, channels]), not {image.dtype} {image.shape}"
            )
        planes = (image[None] if image.ndim == 2 else image.transpose(2, 0, 1)).astype(_np.float32, order="C")
        if image.dtype.kind == "u" and image.itemsize <= 2:
            planes /= 256**image.itemsize - 1
        return _ax.as_tensor(planes)

    def __repr__(self) -> str:
        return "ToTensor()"


class Normalize:
    """`(x - mean) / std` for arrays of (..., channels, height, width), with one value or one for each channel."""

    def __init__(self, mean: float | _Sequence[float], std: float | _Sequence[float]) -> None:
        self.mean, self.std = mean, std
        if not _np.all(std):
            raise ValueError(f"Normalize: std must not be zero, and is {std}")

    def __call__(self, x: _ax.Array) -> _ax.Array:
        if not isinstance(x, _ax.Array) or not x.is_floating_point():
            found = x.dtype.name if isinstance(x, _ax.Array) else type(x).__name__
            raise TypeError(f"Normalize: expected a floating Array, not {found}; apply ToTensor first")
        wide = x.float() if x.dtype.itemsize == 2 else x
        mean, std = (
            _np.asarray(values, wide.dtype.name).reshape(-1, 1, 1) for values in (self.mean, self.std)
        )
        if x.ndim < 3 or not {len(mean), len(std)} <= {1, x.shape[-3]}:
            raise ValueError(
                f"{self}: shape {x.shape} is not (..., channels, height, width) with as many channels"
            )
        return ((wide - mean) / std).to(x.dtype)

    def __repr__(self) -> str:
        return f"Normalize(mean={self.mean}, std={self.std})"


class Compose:
    """Transforms that are applied one after another."""

    def __init__(self, transforms: _Sequence[_Callable[[_Any], _Any]]) -> None:
        self.transforms = list(transforms)

    def __call__(self, image: _Any) -> _Any:
        for transform in self.transforms:
            image = transform(image)
        return image

    def __repr__(self) -> str:
        return f"Compose({self.transforms})"

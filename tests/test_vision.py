"""Images as arrays."""

import io

import numpy as np
import pytest
from PIL import Image

import arrayx as ax
from arrayx.vision import Compose, Normalize, ToTensor
from tests.helpers import close

RGBA = np.array([[[255, 0, 51, 255], [0, 102, 255, 0]]], np.uint8)
PLANES = RGBA.transpose(2, 0, 1) / 255
DEEP = np.array([[39321, 65535]], np.uint16)


def palette(**options):
    image = Image.frombytes("P", (2, 1), bytes([1, 0]))
    image.putpalette([0, 102, 255, 255, 0, 51])
    return reopened(image, "PNG", **options)


def reopened(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return Image.open(stream)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.fromarray(RGBA), PLANES),
        (Image.fromarray(RGBA[..., :3]), PLANES[:3]),
        (Image.fromarray(RGBA[..., 2]), PLANES[2:3]),
        (palette(), PLANES[:3]),
        (palette(transparency=0), PLANES),
        (Image.fromarray(RGBA[..., 0]).convert("1"), [[[1, 0]]]),
        (reopened(Image.fromarray(DEEP), "PNG"), [[[0.6, 1]]]),
        (reopened(Image.fromarray(DEEP), "PPM"), [[[0.6, 1]]]),
        (Image.fromarray(DEEP.astype(">u2")), [[[0.6, 1]]]),
        (RGBA[:, ::-1], PLANES[..., ::-1]),
        (DEEP, [[[0.6, 1]]]),
        (np.array([[0.25, 2.0]]), [[[0.25, 2]]]),
    ],
)
def test_images_become_scaled_planes(image, expected):
    x = ToTensor()(image)
    assert x.dtype is ax.float32 and x.shape == np.shape(expected) and x.is_contiguous()
    close(x, expected, rtol=1e-6, dtype=ax.float32)


@pytest.mark.parametrize("mode", [mode for mode in Image.MODES if mode not in ("1", "P", "PA", "LAB")])
def test_the_scale_follows_from_the_mode_whatever_the_other_pixels_are(mode):
    bands = Image.getmodebands(mode)
    white = 1 if mode == "F" else 65535 if mode.startswith("I") else 255
    for other in (0, 1, 255, *((-1, 65535, 65536) if mode in ("I", "F") else ())):
        image = Image.new(mode, (2, 1), (51,) * bands if bands > 1 else 51)
        image.putpixel((1, 0), (other,) * bands if bands > 1 else other)
        close(
            ToTensor()(image),
            np.tile([51 / white, other / white], (bands, 1, 1)),
            rtol=1e-6,
            dtype=ax.float32,
        )


def test_normalize_rounds_halves_once():
    x = Normalize(0.4999, 0.001)(ax.full((1, 1, 1), 0.5, dtype=ax.float16))
    assert x.dtype is ax.float16 and x.item() == pytest.approx(0.1, rel=1e-3)


def test_normalize_works_by_channel_on_the_default_device(device):
    with ax.default_device(device):
        x = Compose([ToTensor(), Normalize([0.5, 0, 1], 0.5)])(RGBA[..., :3])
    assert (x.device, x.dtype) == (device, ax.float32)
    close(x, (PLANES[:3] - np.reshape([0.5, 0, 1], (3, 1, 1))) * 2, rtol=1e-6, dtype=ax.float32)


def test_bad_input_is_refused():
    with pytest.raises(TypeError, match="Pillow image or an ndarray"):
        ToTensor()("cat.png")
    with pytest.raises(ValueError, match="as many channels"):
        Normalize([0, 0, 0], [1, 1, 1])(ax.ones(1, 2, 2))
    with pytest.raises(ValueError, match="must not be zero"):
        Normalize(0, 0)

"""The parts of `fft` that the table does not reach."""

import numpy as np
import pytest

import arrayx as ax
from arrayx import fft


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies_match_numpy(name, kernel_device):
    for n in (1, 4, 5):
        result = getattr(fft, name)(n, d=0.3, device=kernel_device)
        assert (result.device, result.tolist()) == (kernel_device, getattr(np.fft, name)(n, 0.3).tolist())
    assert getattr(fft, name)(4, dtype=ax.float32).dtype == ax.float32


def test_frequencies_are_differentiable_in_the_spacing():
    assert ax.grad(lambda d: fft.rfftfreq(4, d=d)[2])(ax.asarray(0.5)).item() == -2


def test_empty_stacks_and_single_points(kernel_device):
    empty, single = ax.zeros((0, 4), device=kernel_device), ax.asarray([3 + 1j], device=kernel_device)
    assert [np.asarray(f(empty)).shape for f in (fft.fft, fft.rfft, fft.irfft)] == [(0, 4), (0, 3), (0, 6)]
    assert fft.irfft(single, n=1).tolist() == [3]
    assert fft.fft(empty, n=2, axis=0).tolist() == [[0] * 4] * 2


@pytest.mark.parametrize(("dtype", "expected"), [(ax.int8, ax.complex128), (ax.float16, ax.complex64)])
def test_other_dtypes_are_widened(dtype, expected):
    result = fft.fft(ax.ones(2, dtype=dtype))
    assert (result.dtype, result.tolist()) == (expected, [2, 0])


@pytest.mark.parametrize("place", ["cpu", "xla", "meta"])
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fft.fft(x, n=0), ValueError, r"fft: invalid number of data points \(0\)"),
        (lambda x: fft.irfft(x[:, :1]), ValueError, "irfft: invalid number"),
        (lambda x: fft.fft(x, norm="unit"), ValueError, "fft: norm"),
        (lambda x: fft.fftn(x, s=(2,), axes=(0, 1)), ValueError, "differ in length"),
        (lambda x: fft.fftn(x, axes=(0, 0)), ValueError, "twice"),
        (lambda x: fft.fft(x, axis=2), IndexError, "axis 2"),
        (lambda x: fft.rfft(x * 1j), TypeError, "rfft: the input must be real"),
        (lambda x: fft.fftfreq(0), ValueError, "fftfreq: n"),
        (lambda x: fft.fftfreq(2, dtype=ax.int32), TypeError, "fftfreq: dtype"),
    ],
)
def test_bad_arguments_raise_at_the_call(call, error, message, place):
    with pytest.raises(error, match=message):
        call(ax.ones((2, 3), device=place))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_large_irfft_gives_the_same_bits_on_every_call(dtype):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=(1024, 398))).astype(dtype)
    x = ax.asarray(spectrum, device="xla")
    first, *later = (ax.fft.irfft(x).numpy() for _ in range(20))
    expected = np.fft.irfft(spectrum)
    np.testing.assert_allclose(first, expected, rtol=0, atol=64 * np.finfo(dtype).eps, strict=True)
    assert all((result == first).all() for result in later)

"""What many tests do."""

import contextlib

import numpy as np

import arrayx as ax


def close(x, expected, rtol=1e-10, atol=1e-12, dtype=None):
    """`x` has the dtype of `expected` too, unless one is given. Python's numbers ask for 64 bits, and integers may
    stand for floats.
    """
    if dtype is None and hasattr(expected, "dtype"):
        dtype = expected.dtype
    elif dtype is None:
        dtype = np.asarray(expected).dtype
        dtype = np.float64 if dtype == np.int64 and x.dtype.kind == "f" else dtype
    assert x.dtype == dtype, f"{x.dtype} in the place of {np.dtype(dtype)}"
    expected = expected.tolist() if isinstance(expected, ax.Array) else expected
    np.testing.assert_allclose(np.array(x.tolist()), expected, rtol=rtol, atol=atol, equal_nan=False)


def leaf(data, device):
    return ax.tensor(data, device=device, requires_grad=True)


def gradient(f, data, device):
    x = leaf(data, device)
    f(x).backward()
    return x.grad


@contextlib.contextmanager
def counted():
    """Yields a dict that, after the block, holds how far each of the lazy device's counters moved."""
    before, moved = ax.xla.stats(), {}
    yield moved
    moved.update({name: count - before[name] for name, count in ax.xla.stats().items()})

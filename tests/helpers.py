"""What many tests do."""

import contextlib

import numpy as np

import arrayx as ax


def close(x, expected, rtol=1e-10, atol=1e-12):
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

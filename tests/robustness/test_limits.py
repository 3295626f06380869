"""Absurd input gets a quick exception, in a process with little memory and time."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import collections, resource, sys
import numpy as np, pytest
import arrayx as ax

device = sys.argv[1]
one = ax.ones(1, device=device)
assert (one + 1).tolist() == [2]
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

itself, twice, deep = [], [], 1.0
itself.append(itself)
twice += [twice, twice]
for _ in range(100_000):
    deep = [deep]
queue = collections.deque()
queue += [queue, queue]
HUGE = 2**50
ramp = ax.asarray(np.arange(2.0**15), device=device)

CASES = [
    (ValueError, "64", lambda: ax.zeros((1,) * 65, device=device)),
    (ValueError, "64", lambda: ax.reshape(one, (1,) * 65)),
    (ValueError, "64", lambda: ax.expand_dims(ax.zeros((1,) * 64, device=device), axis=0)),
    (ValueError, "64", lambda: ax.broadcast_to(one, (1,) * 65)),
    (IndexError, "64", lambda: one[(None,) * 64]),
    (ValueError, "itself", lambda: ax.asarray(itself, device=device)),
    (ValueError, "itself", lambda: ax.asarray(twice, device=device)),
    (ValueError, "itself", lambda: ax.asarray(queue, device=device)),
    (ValueError, "itself", lambda: ax.asarray([queue], device=device)),
    (MemoryError, "lists", lambda: ax.asarray([[[0.0] * 10**5] * 10**5] * 10**5, device=device)),
    (MemoryError, "lists", lambda: ax.asarray(range(HUGE), device=device)),
    (ValueError, "indexed", lambda: ax.repeat(ramp[:2], ax.asarray([2**62, 2**62]))),
    (ValueError, "nested", lambda: ax.tensor(deep, device=device)),
    ((ValueError, IndexError), "itself", lambda: one[twice]),
    (ValueError, "itself", lambda: one.__setitem__(0, twice)),
    (ValueError, "ragged", lambda: ax.asarray([[1], [1, 2]], device=device)),
    (ValueError, "ragged", lambda: ax.asarray([one, [1, 2]], device=device)),
    (ValueError, "negative", lambda: ax.zeros((2, -1), device=device)),
    (ValueError, "negative", lambda: ax.eye(-1, device=device)),
    (ValueError, "negative", lambda: ax.rand(-3, device=device)),
    (ValueError, "indexed", lambda: ax.zeros((HUGE, HUGE), device=device)),
    (ValueError, "indexed", lambda: ax.pad(ramp, (0, sys.maxsize - 2**15), "wrap")),
    (ValueError, "fftfreq", lambda: ax.fft.fftfreq(sys.maxsize, device=device)),
    (ValueError, "indexed", lambda: ax.nn.functional.interpolate(ramp[None, None], size=sys.maxsize)),
    (ValueError, "dimension", lambda: ax.bincount(ax.asarray([sys.maxsize]))),
    (ValueError, "dimension", lambda: ax.diag(ax.ones(2), sys.maxsize)),
    ((MemoryError, ValueError), "", lambda: ax.zeros(2**62, device=device).sum().item()),
    (MemoryError, "", lambda: ax.ones(HUGE, device=device).sum().item()),
    (MemoryError, "", lambda: ax.empty(HUGE, device=device)[0].item()),
    (MemoryError, "", lambda: ax.arange(HUGE, device=device)[-1].item()),
    (MemoryError, "", lambda: ax.eye(2**25, device=device).sum().item()),
    (MemoryError, "", lambda: ax.rand(HUGE, device=device).sum().item()),
    (MemoryError, "", lambda: ax.tile(one, (HUGE,)).sum().item()),
    (MemoryError, "", lambda: (ax.broadcast_to(one, (HUGE,)) + 1).sum().item()),
    (MemoryError, "", lambda: (ramp[:, None, None] + ramp[:, None] + ramp).numpy()),
    (MemoryError, "", lambda: (ramp[:, None] + ramp).numpy()),
    (MemoryError, "", lambda: ax.sort(ramp[:, None] + ramp)[0, 0].item()),
]
assert ax.diff(ramp[:2], n=HUGE).shape == (0,)
for k, (error, words, call) in enumerate(CASES):
    print("case", k, flush=True)
    with pytest.raises(error, match=words or None):
        call()
    assert (ramp[:2] + one).tolist() == [1, 2]
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.not_for_meshes("a new process does not know a mesh by its name")
def test_absurd_input_raises_and_the_next_operation_works(device):
    command = [sys.executable, "-c", SCRIPT, device]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-20:] + done.stderr[-2000:]

"""One of two processes: `python -m tests.sharding.worker SCENARIO PORT ID`."""

import gc
import os
import sys

import numpy as np
import pytest

import arrayx as ax

scenario, port, me = sys.argv[1], sys.argv[2], int(sys.argv[3])
ax.sharding.initialize(
    f"localhost:{port}", 2, me, timeout=120, heartbeat_timeout=10 if scenario == "death" else 100
)
mesh = ax.sharding.Mesh()


def place(rows):
    return ax.sharding.from_local(np.split(rows, 2)[me], mesh)


x = place(np.arange(8.0))
assert (x.shape, ax.sharding.local_shapes(x), (x + 1).tolist()) == ((8,), [(4,)], list(range(1, 9)))

if scenario == "death":
    if me == 1:
        os._exit(3)
    x.sum().item()
else:
    from tests.sharding import jobs

    for job in jobs.JOBS:
        jobs.check(job, mesh, place)

    gc.disable()
    doubled = x * 2
    total = doubled.sum()
    if me == 0:  # garbage that only one process still has
        cycle = [doubled]
        cycle.append(cycle)
        del cycle
    del doubled
    assert total.item() == 56

    with pytest.raises(RuntimeError, match="different programs"):
        (x.max() if me else x.sum()).item()
    with pytest.raises(RuntimeError, match="different programs"):
        ax.sharding.from_local(np.ones(2 + me), mesh)
print("finished")

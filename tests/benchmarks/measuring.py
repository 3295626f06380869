"""Clocks, memory gauges and tables."""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

WARM_UPS = 5


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def interleaved(calls, rounds, repeat=1):
    """The median seconds of each call, taking turns so that they meet the same machine.

    A turn starts with a pause and an untimed call: the threads of the library before spin for a while.
    """

    def batch(call):
        for _ in range(repeat):
            call()

    for call in calls.values():
        for _ in range(WARM_UPS):
            batch(call)
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.1 if rounds > 1 and repeat == 1 else 0)
            call()
            times[name] += [timed(lambda call=call: batch(call)) / repeat for _ in range(2)]
    return {name: statistics.median(seen) for name, seen in times.items()}


def _status(field):
    (line,) = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field)]
    return int(line.split()[1]) * 1024


def resident():
    return _status("VmRSS")


def peak_growth(call):
    """How far resident memory rises during a call, in bytes. NaN where the system does not tell."""
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return math.nan
    before = resident()
    call()
    return _status("VmHWM") - before


def copy_bandwidth(nbytes):
    """Bytes read and written in a second by one thread that copies between buffers in use."""
    source, target = np.ones(nbytes, np.uint8), np.ones(nbytes, np.uint8)
    return 2 * nbytes / min(timed(lambda: np.copyto(target, source)) for _ in range(5))


def in_new_process(function, *args):
    """`function(*args)` in a fresh interpreter without a disk cache. Arguments and result are JSON."""
    module = function.__globals__["__spec__"].name
    code = f"import json; from {module} import {function.__name__} as f; print(json.dumps(f(*{args!r})))"
    root, env = Path(__file__).parents[2], {**os.environ, "ARRAYX_CACHE_DIR": ""}
    done = subprocess.run([sys.executable, "-c", code], cwd=root, env=env, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def table(header, rows):
    """Markdown, with numbers to three digits."""

    def cell(value):
        return value if isinstance(value, str) else f"{value:.0f}" if value >= 100 else f"{value:.3g}"

    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines)

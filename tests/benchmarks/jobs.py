"""The library jobs, each from its first call in a new process."""

import importlib
import os
import statistics
import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np

import arrayx as ax
from tests.benchmarks import report
from tests.benchmarks.measuring import in_new_process, peak_growth, table, timed


def _jobs(peer="arrayx"):
    if peer == "arrayx":
        ax.enable_dispatch()
    elif peer != "NumPy":  # each peer has a process of its own
        os.environ["SCIPY_ARRAY_API"] = "1"
        importlib.import_module("sklearn").set_config(array_api_dispatch=True)
    return {job.__name__: job for job in importlib.import_module("tests.benchmarks.library_jobs").JOBS}


def calls_of(name, peer, device, calls):
    """The seconds of each call, the rise of resident memory over all, and a sample of the result."""
    warnings.simplefilter("ignore")  # some fits are cut short
    put = {"NumPy": np.asarray, "arrayx": partial(ax.asarray, device=device)}.get(peer)
    put = put or partial(
        importlib.import_module("torch").asarray, device=device if "cuda" in device else "cpu"
    )
    job, times, sample = _jobs(peer)[name](put), [], []

    def call():
        result = job()
        values = np.asarray(result.cpu() if peer == "PyTorch" and hasattr(result, "cpu") else result)
        sample[:] = values.flat[:: max(values.size // 100, 1)].tolist()

    try:
        peak = peak_growth(lambda: times.extend(timed(call) for _ in range(calls)))
    except Exception:
        if peer != "PyTorch":
            raise
        return None
    return times, peak, sample


def jobs(options):
    """Whole scikit-learn and SciPy jobs in a new process: NumPy's figures, and the others' as ratios to them"""
    others = [peer for peer in ("PyTorch", "arrayx") if peer in options.peers]
    calls, rows, speeds = 2 * options.rounds, [], {}
    for name in _jobs():
        if options.only and name not in options.only:
            continue
        times, peak, expected = in_new_process(calls_of, name, "NumPy", options.device, calls)
        warm = statistics.median(times[calls // 2 :])
        row = [name, 1e3 * times[0], 1e3 * warm, peak / 1e6]
        speeds[name] = dict.fromkeys(reversed(others), "fails")
        for peer in others:
            found = in_new_process(calls_of, name, peer, options.device, calls)
            if found is None:
                row += ["fails"] * 2
                continue
            theirs, rise, sample = found
            np.testing.assert_allclose(sample, expected, rtol=1e-4, atol=1e-6)
            speeds[name][peer] = times[0] / theirs[0], warm / statistics.median(theirs[calls // 2 :])
            row += speeds[name][peer]
        rows.append([*row, max(times) / max(theirs), rise / 1e6])
    if options.chart:
        report.chart(options.chart, speeds)
    header = ["Job", "NumPy first, ms", "warm, ms", "peak, MB"]
    header += [column for peer in others for column in (f"{peer} first, ×", "warm, ×")] + [
        "slowest, ×",
        "peak, MB",
    ]
    first, warm = ([row[k] for row in rows] for k in (-4, -3))
    lines = [
        f"- {what}: **{geometric_mean(ratios):.2f}× NumPy**, geometric mean; the lowest is {min(ratios):.2f}×."
        for what, ratios in (("First call", first), ("Warm", warm))
    ]
    return table(header, rows) + "\n\n" + "\n".join(lines)

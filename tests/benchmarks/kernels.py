"""The thirteen workloads on every peer."""

from statistics import geometric_mean

import numpy as np

from tests.benchmarks import peers
from tests.benchmarks.measuring import (
    WARM_UPS,
    copy_bandwidth,
    in_new_process,
    interleaved,
    peak_growth,
    table,
    timed,
)
from tests.benchmarks.workloads import FUSIBLE, WORKLOADS, inputs


def _arrays(name, scale, dtype):
    return [a.astype(dtype) for a in inputs(name, scale)]


def _chosen(options):
    return [name for name in WORKLOADS if not options.only or name in options.only]


def warm(options):
    """Warm times in milliseconds"""
    libraries = [peers.MAKERS[name](options.device) for name in options.peers]
    bandwidth = copy_bandwidth(int(min(options.scale, 1) * 2**28))
    rows, ratios = [], {}
    for name in _chosen(options):
        arrays = _arrays(name, options.scale, options.dtype)
        calls = {peer.name: peer.call(WORKLOADS[name][0], arrays) for peer in libraries}
        times = interleaved(calls, options.rounds)
        expected = calls["NumPy"]()
        for peer in libraries:
            tolerance = 2e-3 * np.abs(expected).max()
            np.testing.assert_allclose(peer.read(calls[peer.name]()), expected, rtol=0, atol=tolerance)
        ours = times["arrayx"]
        best = min(time for peer, time in times.items() if not peer.startswith("arrayx"))
        share = (sum(a.nbytes for a in arrays) + expected.nbytes) / ours / bandwidth
        ratios[name] = {peer: times["NumPy"] / time for peer, time in times.items()}, best / ours
        rows.append(
            [name, *(1e3 * t for t in times.values()), times["NumPy"] / ours, best / ours, f"{share:.0%}"]
        )
    header = ["Workload", *options.peers, "NumPy ÷ arrayx", "Best peer ÷ arrayx", "Share of copy bandwidth"]
    lines = [f"- One thread copies {bandwidth / 1e9:.0f} GB/s, counting bytes read and written."]
    if fusible := [by_peer["arrayx"] for name, (by_peer, _) in ratios.items() if name in FUSIBLE]:
        lines.append(f"- Fusible workloads: **{geometric_mean(fusible):.2f}× NumPy**, geometric mean.")
    versus = [best for _, best in ratios.values()]
    lines.append(
        f"- All: **{geometric_mean(versus):.2f}× the best peer** on each; the lowest is {min(versus):.2f}×."
    )
    if "arrayx cpu" in options.peers:
        eager = geometric_mean([1 / by_peer["arrayx cpu"] for by_peer, _ in ratios.values()])
        lines.append(f"- On `cpu`, arrayx takes {eager:.2f}× NumPy's time.")
    return table(header, rows) + "\n\n" + "\n".join(lines)


def first_and_peak(call):
    first = timed(call)
    for _ in range(WARM_UPS):
        call()
    return first, peak_growth(call)


def cold_run(name, peer, device, scale, dtype):
    return first_and_peak(peers.MAKERS[peer](device).call(WORKLOADS[name][0], _arrays(name, scale, dtype)))


def cold(options):
    """First call in a new process in milliseconds, and the rise of resident memory in a warm call in MB"""
    names = [name for name in options.peers if name not in ("JAX", "arrayx cpu")]
    rows = []
    for name in _chosen(options):
        runs = [
            in_new_process(cold_run, name, p, options.device, options.scale, options.dtype) for p in names
        ]
        rows.append([name, *(1e3 * first for first, _ in runs), *(max(peak, 0) / 1e6 for _, peak in runs)])
    return table(["Workload", *(f"{n} first" for n in names), *(f"{n} MB" for n in names)], rows)

"""The stages that time work beside `jax.jit`, PyTorch and CuPy. They record seconds, and check only results."""

import contextlib
import os
import statistics
import tempfile
from argparse import Namespace

import numpy as np
import pytest

import arrayx as ax
from tests.benchmarks import networks, npbench, peers
from tests.benchmarks.measuring import in_new_process, interleaved, timed
from tests.benchmarks.workloads import WORKLOADS, inputs

LIBRARY_JOBS = """logistic_regression gaussian_mixture discriminant cross_validated_pipeline distances t_tests roots
    quadrature convolution rotations""".split()  # noqa: SIM905
# NPBench's kernels that work on whole arrays. The others loop over elements, which no accelerator is for.
ARRAY_KERNELS = """arc_distance atax compute covariance2 doitgen fdtd_2d gemm gemver hdiff heat_3d jacobi_2d k3mm mlp
    softmax vadv""".split()  # noqa: SIM905


@pytest.fixture
def record(record_property, monkeypatch):
    """Takes, for each peer, the seconds of the first call and of a warm one."""

    def record(name, times):
        record_property("workload", name)
        for k, kind in enumerate(("first", "warm")):
            record_property(kind, {peer: pair[k] for peer, pair in times.items()})

    monkeypatch.delenv("ARRAYX_COMPILE", raising=False)
    return record


def _check(actual, expected, name):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-3 * np.abs(expected).max(), err_msg=name)


def test_pytorch_is_among_the_peers_of_a_workload(device):
    torch = pytest.importorskip("torch", reason="the comparison with PyTorch needs torch")
    pytest.importorskip("array_api_compat", reason="the comparison with PyTorch needs array-api-compat")
    assert "PyTorch" in peers.installed(device) and (
        torch.cuda.is_available() or not device.startswith("cuda")
    )


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name, device, record):
    function, arrays = WORKLOADS[name][0], inputs(name, float(os.environ["BENCHMARK_SCALE"]))
    names = [peer for peer in peers.installed(device) if peer in ("PyTorch", "CuPy", "jax.jit", "arrayx")]
    libraries = [peers.MAKERS[peer](device) for peer in names]
    calls = {peer.name: peer.call(function, arrays) for peer in libraries}
    first = {peer: timed(call) for peer, call in calls.items()}
    warm, expected = interleaved(calls, rounds=3), function(np, *arrays)
    for peer in libraries:
        _check(peer.read(calls[peer.name]()), expected, peer.name)
    record(name, {peer: (first[peer], warm[peer]) for peer in calls})


@pytest.mark.parametrize("name", LIBRARY_JOBS)
def test_library_job(name, device, record):
    sklearn = pytest.importorskip("sklearn", "1.9", reason="the library jobs need scikit-learn 1.9")
    from tests.benchmarks import library_jobs

    def measured(peer):
        call, results = job(peer.put), []
        seconds = [timed(lambda: results.append(read(peer, call()))) for _ in range(3)]
        _check(results[-1], expected, peer.name)
        return seconds[0], min(seconds[1:])

    def read(peer, result):
        return result if isinstance(result, np.ndarray) else peer.read(result)

    job = getattr(library_jobs, name)
    expected = job(np.asarray)()
    with ax.enable_dispatch():
        times = {"arrayx": measured(peers.MAKERS["arrayx"](device))}
    for other in {"PyTorch", "CuPy"}.intersection(peers.installed(device)):
        with (
            contextlib.suppress(Exception),
            sklearn.config_context(array_api_dispatch=True),
        ):  # not all jobs take it
            times[other] = measured(peers.MAKERS[other](device))
    record(name, times)


@pytest.mark.parametrize("name", networks.CASES)
def test_network(name, device, record):
    modes = {"jax.jit": "jax.jit", "arrayx": "no decorator", "arrayx compiled": "compile"}
    modes |= {"PyTorch": "PyTorch"} if "PyTorch" in peers.installed(device) else {}
    found = {peer: in_new_process(networks.calls_of, name, mode, device, 8) for peer, mode in modes.items()}
    for peer, (_, _, sample) in found.items():
        _check(sample, found["jax.jit"][2], peer)
    record(name, {peer: (times[0], statistics.median(times[4:])) for peer, (times, _, _) in found.items()})


@pytest.mark.parametrize("name", ARRAY_KERNELS)
def test_array_kernel(name, device, record):
    versions = {"NumPy": "numpy", "arrayx": "xla", "arrayx compiled": "compile", "jax.jit": "jax"}
    versions |= {"CuPy": "cupy"} if "CuPy" in peers.installed(device) else {}
    options = Namespace(preset="M" if float(os.environ["BENCHMARK_SCALE"]) >= 1 else "S", seconds=1, limit=40)
    with tempfile.TemporaryDirectory() as folder:
        found = {peer: npbench._measure(name, version, folder, options) for peer, version in versions.items()}
    assert not {"wrong", "fails"} & {found["arrayx"], found["arrayx compiled"]}, found
    record(name, {peer: times for peer, times in found.items() if not isinstance(times, str)})

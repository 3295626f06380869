"""Devices and tiers for the tests. `pytest --device cuda` points them all at another device."""

import functools
import importlib
import os
import random
import sys

import numpy as np
import pytest

import arrayx as ax
from arrayx._host.threads import set_thread_count

os.environ["ARRAYX_CACHE_DIR"] = ""  # so that every test compiles for itself
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")  # for meshes

# A configuration is a device and a value of ARRAYX_COMPILE.
CPU, INTERPRETED, COMPILED = ("cpu", "auto"), ("xla", "auto"), ("xla", "always")
FIXTURES = {
    "device": [CPU, INTERPRETED, COMPILED],
    "kernel_device": [CPU, COMPILED],
    "compiled": [COMPILED],
}


def pytest_addoption(parser):
    parser.addoption("--device", help="run the tests that take a device on this one only, or on a 'mesh'")


def pytest_configure():
    if os.environ.get("ARRAYX_TEST_NEEDS_TORCH"):
        try:
            importlib.import_module("torch")
        except ImportError as error:
            raise pytest.UsageError(
                f"ARRAYX_TEST_NEEDS_TORCH is set, and the comparisons with PyTorch would be skipped: {error}"
            ) from None


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("--device")
    for name, configurations in FIXTURES.items():
        if name in metafunc.fixturenames:
            if chosen and (chosen != "cpu" or CPU in configurations):
                configurations = [(chosen, "always")]
            ids = [device if device == "cpu" else f"{device}-{mode}" for device, mode in configurations]
            metafunc.parametrize(name, configurations, ids=ids, indirect=True)


@functools.cache
def _needs_pytorch(path):
    source = path.read_text()
    return "importorskip" in source and '"torch"' in source


def pytest_itemcollected(item):
    """Compiling takes half of all the time. CI has PyTorch only for the quick tier, so comparisons stay there."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if any(parameters.get(name) is COMPILED for name in FIXTURES) and not _needs_pytorch(item.path):
        item.add_marker("slow")


def _seed():
    ax.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_collectstart():
    _seed()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """A test draws the same numbers in every run and order, such as the first weights of a layer."""
    _seed()


@pytest.fixture
def use_threads():
    """`set_num_threads` until the end of the test."""
    yield ax.set_num_threads
    set_thread_count(0)


@pytest.fixture
def dispatch():
    with ax.enable_dispatch():
        yield


def _configured(request, monkeypatch):
    device, mode = request.param
    if device == "mesh" and (marker := request.node.get_closest_marker("not_for_meshes")):
        pytest.skip(*marker.args)
    monkeypatch.setenv("ARRAYX_COMPILE", mode)
    return str(ax.sharding.Mesh()) if device == "mesh" else device


@pytest.fixture
def device(request, monkeypatch):
    """cpu, xla as users get it, and xla with every graph compiled."""
    return _configured(request, monkeypatch)


@pytest.fixture
def kernel_device(request, monkeypatch):
    """cpu and compiled xla: the NumPy kernels, and the lowerings."""
    return _configured(request, monkeypatch)


@pytest.fixture
def compiled(request, monkeypatch):
    """xla with every graph compiled."""
    return _configured(request, monkeypatch)

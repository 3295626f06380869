"""Devices for the tests. `pytest --device cuda` points them all at another one."""

import os

import pytest

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it on import

# A configuration is a device and a value of ARRAYX_COMPILE.
CPU, INTERPRETED, COMPILED = ("cpu", "auto"), ("xla", "auto"), ("xla", "always")
FIXTURES = {
    "device": [CPU, INTERPRETED, COMPILED],
    "kernel_device": [CPU, COMPILED],
    "compiled": [COMPILED],
}


def pytest_addoption(parser):
    parser.addoption("--device", help="run the tests that take a device on this one only")


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("--device")
    for name, configurations in FIXTURES.items():
        if name in metafunc.fixturenames:
            if chosen and (chosen != "cpu" or CPU in configurations):
                configurations = [(chosen, "always")]
            ids = [device if device == "cpu" else f"{device}-{mode}" for device, mode in configurations]
            metafunc.parametrize(name, configurations, ids=ids, indirect=True)


def _configured(request, monkeypatch):
    device, mode = request.param
    monkeypatch.setenv("ARRAYX_COMPILE", mode)
    return device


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

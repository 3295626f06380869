"""Make the namespace under test the only backend of SciPy's ``xp`` fixture.

The fixture knows no device: its tests create arrays on the backend's default device, which the
runner sets as SciPy does for PyTorch and JAX. The ``devices`` fixture then visits every device
that the namespace lists. The backend joins neither the ``cpu_only`` nor the ``eager_only`` skip
list, because arrayx converts to NumPy and reads values on every device.
"""

import importlib
import sys

import pytest

from conformance.plugins.selection import keep_only

JAX_DEFAULTS = {"jax_enable_x64": False, "jax_default_matmul_precision": None, "jax_default_device": None}


def pytest_configure(config: pytest.Config) -> None:
    name = config.getoption("conformance_module")
    importlib.import_module("scipy.conftest").xp_known_backends.add(name)
    importlib.import_module(name)
    # SciPy's conftest reconfigures JAX globally. That would hide a missing 64-bit or precision
    # scope in arrayx, whose users run under JAX's defaults.
    if name == "arrayx" and "jax" in sys.modules:
        for option, value in JAX_DEFAULTS.items():
            sys.modules["jax"].config.update(option, value)


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "xp" in metafunc.fixturenames:
        name = metafunc.config.getoption("conformance_module")
        backend = pytest.param(sys.modules[name], id=name, marks=pytest.mark.array_api_backends)
        # A parametrize mark overrides the fixture's own params.
        metafunc.definition.add_marker(pytest.mark.parametrize("xp", [backend], indirect=True))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    keep_only(config, items, lambda item: "xp" in getattr(item, "fixturenames", ()))

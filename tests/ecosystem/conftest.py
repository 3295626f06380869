"""Dispatch is on in this folder, and cpu stays the default device."""

import pytest

import arrayx as ax


@pytest.fixture(autouse=True, scope="module")
def dispatch():
    with ax.enable_dispatch():
        yield


@pytest.fixture(params=["cpu", "xla"])
def place(request, pytestconfig):
    """Both devices as users get them: compiling every small graph of a whole library call takes too long."""
    return pytestconfig.getoption("--device") or request.param

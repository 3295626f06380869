"""scikit-learn's dispatch is on in this folder, and cpu stays the default device."""

import pytest
import sklearn


@pytest.fixture(autouse=True)
def dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


@pytest.fixture(params=["cpu", "xla"])
def place(request, pytestconfig):
    """Both devices as users get them: compiling every small graph of a whole library call takes too long."""
    return pytestconfig.getoption("--device") or request.param

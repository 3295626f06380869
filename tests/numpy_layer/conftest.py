"""On the host, NumPy's own functions take most calls. Tests of the formulas have to turn that off."""

import pytest

from arrayx._core.modes import switch


@pytest.fixture
def formulas():
    with switch.diverted():
        yield

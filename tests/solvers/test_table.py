"""Each rule against differences of SciPy's and scikit-learn's own results."""

import contextlib

import pytest

import arrayx as ax
from tests.solvers import checking, rows_fits, rows_matrices, rows_signals, rows_solvers, rows_stats

TABLES = rows_solvers, rows_matrices, rows_signals, rows_stats, rows_fits
CASES = {
    f"{module.__name__.partition('_')[2]}: {name}": case
    for module in TABLES
    for name, case in module.TABLE.items()
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def switch():
    """Dispatch comes on for the last table, since `arrayx.scipy` has to work without."""
    with contextlib.ExitStack() as stack:
        yield (
            lambda name: (
                stack.enter_context(ax.enable_dispatch()) if name.startswith("fits") else stack.close()
            )
        )


@pytest.mark.parametrize("name", CASES)
def test_gradient(name, switch, pytestconfig):
    switch(name)
    checking.check_gradient(CASES[name], pytestconfig.getoption("--device") or "cpu")


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_forward_mode_the_tape_and_second_derivatives_on_xla(name, switch, pytestconfig):
    switch(name)
    checking.check_other_modes(CASES[name], pytestconfig.getoption("--device") or "xla")

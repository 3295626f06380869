"""Make Hypothesis's verdict depend on neither the clock nor earlier runs.

The official suite builds its own profile later, on top of the one loaded here. Generating an
example runs array operations, so compiling them would trip the ``too_slow`` health check.
"""

import pytest
from hypothesis import HealthCheck, Phase, settings


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--conformance-no-shrink", action="store_true", help="stop at the first failing example")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    settings.register_profile(
        "untimed",
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
        phases=[Phase.explicit, Phase.generate] if config.getoption("conformance_no_shrink") else list(Phase),
    )
    settings.load_profile("untimed")

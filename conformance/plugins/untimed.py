"""Make Hypothesis's verdict depend on neither the clock nor earlier runs.

The official suite builds its own profile later, on top of the one loaded here. Generating an
example runs array operations, so compiling them would trip the ``too_slow`` health check.
"""

from hypothesis import HealthCheck, settings

settings.register_profile(
    "untimed", deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("untimed")

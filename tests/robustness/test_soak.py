from pathlib import Path

import pytest

from tests import soak


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's figure for resident memory")
def test_memory_stays_flat_over_short_runs():
    assert soak.main(0.01)

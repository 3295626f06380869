"""The commands for xarray's and NumPy's tests, on the real arrayx."""

import json
import textwrap

import pytest

from conformance.cli import main
from conformance.runner import Suite, Target, run


def outcomes(tmp_path, *argv):
    status = main([*argv, "--report", str(tmp_path / "report.json")])
    return status, json.loads((tmp_path / "report.json").read_text())


@pytest.mark.slow
def test_xarray_holds_arrays_on_the_device(tmp_path):
    status, report = outcomes(
        tmp_path, "xarray", "--device", "xla", "-k", "test_concat or test_rolling_reduce"
    )
    assert status == 0 and report["totals"].keys() == {"passed"}
    assert report["groups"].keys() == {"array_api", "duck_array_wrapping"}
    assert all("arrayx]" in test["id"] for test in report["tests"] if test["group"] != "array_api")
    assert report["counters"]["transfers"] > 0


@pytest.mark.slow
def test_numpy_s_tests_pass_or_fail_for_a_known_cause(tmp_path):
    status, report = outcomes(tmp_path, "numpy", "--only", "lib.test_shape_base", "--no-fast-paths")
    totals = report["totals"]
    assert status == 0 and totals["passed"] > 3 * totals["known failure"] > 0


@pytest.mark.parametrize(("fast_paths", "first"), [(False, "passed"), (True, "passed with host")])
def test_only_a_test_that_arrayx_computes_counts_as_passed(tmp_path, fast_paths, first):
    source = """
        import numpy as np
        from numpy._core import cumsum
        from numpy.testing import assert_equal

        TABLE = np.arange(3).astype(object)

        def test_native():
            assert type(cumsum([1, 2])).__module__ == "arrayx.numpy"
            assert_equal(np.flip(np.random.rand(2) * 0 + [1, 2]), [2, 1])
        def test_host(): assert_equal(np.hanning(3), [0, 1, 0])
        def test_objects(): assert np.sum(TABLE) == 3
        def test_wrong(): assert_equal(cumsum([1, 2]), [1, 2])
        """
    (tmp_path / "test_sample.py").write_text(textwrap.dedent(source))
    arguments = [str(tmp_path / "test_sample.py"), "-p", "conformance.plugins.numpy_backend"]
    report = run(Suite("numpy", arguments, {}, str), Target("arrayx", fast_paths=fast_paths))
    assert [test.outcome for test in report.tests] == [first, "passed with host", "no Array", "failed"]


@pytest.mark.parametrize("name", ["xarray", "numpy"])
def test_a_peer_is_refused(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--peer", "jax.numpy"])
    assert "only on arrayx" in capsys.readouterr().err

"""Running the tests that SciPy and scikit-learn ship, on miniatures of their test helpers."""

import sys

import pytest

from conformance import known_failures
from conformance.cli import main
from conformance.libraries import LIBRARIES, library_suite
from conformance.runner import Target


def fake_package(workspace, monkeypatch, name, files):
    # The runner looks the package up by name, and another test may have imported the real one.
    monkeypatch.delitem(sys.modules, name, raising=False)
    for file, source in files.items():
        workspace.write(f"{name}/{file}", source)
    for directory in [workspace.root / name, *(workspace.root / name).glob("**/")]:
        (directory / "__init__.py").touch()


@pytest.fixture
def scipy(workspace, monkeypatch):
    conftest = """
        import math, pytest
        xp_known_backends = {"math"}

        @pytest.fixture(params=[math])
        def xp(request):
            assert request.param.__name__ in xp_known_backends
            return request.param
        """
    stats = """
        import os, pytest
        def test_backend(xp):
            assert xp.__name__ == "arrayx"
            assert (os.environ["SCIPY_ARRAY_API"], os.environ["ARRAYX_DEVICE"]) == ("1", "xla")
        def test_numpy_only(): assert False
        @pytest.mark.slow
        def test_slow(xp): assert False
        """
    files = {
        "conftest.py": conftest,
        "stats/tests/test_a.py": stats,
        "stats/tests/test_unrelated.py": "raise SystemExit",
        "fft/tests/test_b.py": "def test_name(xp): raise ValueError('unknown backend')",
    }
    fake_package(workspace, monkeypatch, "scipy", files)


def test_scipy_runs_only_array_api_tests_on_the_default_device(workspace, scipy):
    status, report = workspace.run("scipy", "--device", "xla", "--only", "stats")
    assert status == 0
    assert [test["id"] for test in report["tests"]] == ["scipy/stats/tests/test_a.py::test_backend[arrayx]"]


def test_a_known_failure_is_reported_but_does_not_fail_the_run(workspace, scipy, monkeypatch, capsys):
    workspace.write(
        "known.toml",
        """
        [[failure]]
        tests = ["scipy/fft/tests/test_b.py::test_name"]
        message = "unknown backend"
        reason = "It asserts on the name."
        """,
    )
    known = known_failures.load(workspace.root / "known.toml")
    monkeypatch.setattr(known_failures, "load", lambda: known)
    status, report = workspace.run("scipy", "--device", "xla")
    assert (status, report["groups"]) == (0, {"fft": {"known failure": 1}, "stats": {"passed": 1}})
    assert "It asserts on the name." in capsys.readouterr().out


def test_an_unknown_module_lists_the_real_ones(scipy, capsys):
    assert main(["scipy", "--only", "stat"]) == 2
    assert "choose from fft, stats" in capsys.readouterr().err


def test_sklearn_gets_the_device_as_a_string_and_keeps_the_default(workspace, monkeypatch):
    tests = """
        import os
        from functools import partial
        import pytest
        from sklearn.conftest import yield_namespace_device_dtype_combinations as combinations
        from sklearn.utils._array_api import yield_mixed_namespace_input_permutations, yield_namespaces

        @pytest.mark.parametrize("name, device, dtype", combinations())
        def test_device(name, device, dtype):
            assert (name, device) == ("arrayx", "xla")
            assert "ARRAYX_DEVICE" not in os.environ

        @pytest.mark.parametrize("source, target, label", list(yield_mixed_namespace_input_permutations()))
        def test_mixed(source, target, label):
            assert {source, target} == {("numpy", None), ("arrayx", "xla")}

        @pytest.mark.parametrize("check", [partial(dict, xp=name) for name in [*yield_namespaces(), "torch"]])
        def test_estimator_check(check):
            assert check() == {"xp": "arrayx"}

        def test_numpy_only(): assert False
        """
    helpers = """
        from collections import namedtuple
        NamespaceAndDevice = namedtuple("NamespaceAndDevice", "xp device")
        yield_namespace_device_dtype_combinations = list
        """
    files = {
        "conftest.py": "from sklearn.utils._array_api import yield_namespace_device_dtype_combinations",
        "utils/_array_api.py": helpers,
        "tests/test_pipeline.py": tests,
    }
    fake_package(workspace, monkeypatch, "sklearn", files)
    monkeypatch.setenv("ARRAYX_DEVICE", "xla")
    status, report = workspace.run("sklearn")
    assert (status, report["groups"]) == (0, {"pipeline": {"passed": 5}})


@pytest.mark.parametrize("name", LIBRARIES)
def test_the_quick_subset_exists_in_the_installed_library(name):
    whole = library_suite(name, Target("arrayx")).arguments
    quick = library_suite(name, Target("arrayx"), modules=LIBRARIES[name].quick).arguments
    assert set(quick) < set(whole)


def test_arrayx_runs_under_the_jax_defaults_that_scipy_changes(workspace, scipy):
    workspace.write(
        "scipy/conftest.py",
        """
        import jax, pytest
        jax.config.update("jax_enable_x64", True)
        xp_known_backends = set()

        @pytest.fixture
        def xp(request):
            return request.param
        """,
    )
    workspace.write(
        "scipy/fft/tests/test_b.py", "import jax\ndef test_x(xp): assert not jax.config.jax_enable_x64"
    )
    status, report = workspace.run("scipy", "--only", "fft")
    assert (status, report["totals"]) == (0, {"passed": 1})

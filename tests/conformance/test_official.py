"""Running a checkout of the official suite."""

import pytest

from conformance.cli import main
from conformance.official import STANDARD_COMMIT, SUITE_COMMIT

PASSING = "def test_fine(): pass"


@pytest.mark.slow
def test_options_reach_the_suite_and_the_checkout_is_left_alone(workspace, monkeypatch):
    path = workspace.official(
        options="""
        import os
        import arrayx
        from hypothesis import HealthCheck, Phase, given, settings, strategies

        def test_environment(pytestconfig):
            assert os.environ["ARRAY_API_TESTS_MODULE"] == "arrayx"
            assert os.environ["ARRAY_API_TESTS_VERSION"] == "2023.12"
            assert os.environ["ARRAYX_DEVICE"] == "xla"
            assert os.environ["ARRAYX_COMPILE"] == "never"
            assert os.environ["ARRAYX_FAST_PATHS"] == "0"
            assert pytestconfig.getoption("hypothesis_seed") == "7"

        @given(strategies.text())
        def test_hypothesis(text):
            current = settings()
            assert (current.max_examples, current.deadline, current.database) == (3, None, None)
            assert HealthCheck.too_slow in current.suppress_health_check
            assert Phase.shrink not in current.phases

        def test_unwanted(): assert False
        def test_excluded(): assert False
        """,
        other="def test_other(): assert False",
    )
    monkeypatch.setenv("ARRAY_API_TESTS_DIR", path)
    before = set(workspace.checkout.rglob("*"))
    status, report = workspace.run(
        *("--device", "xla", "--compile", "never", "--no-fast-paths", "--api-version", "2023.12"),
        *("--examples", "3", "--seed", "7", "--no-shrink", "--only", "options", "-k", "not unwanted"),
        *("--", "--deselect", "array_api_tests/test_options.py::test_excluded"),
    )
    assert (status, report["groups"]) == (0, {"options": {"passed": 2}})
    assert report["versions"]["arrayx"] == "9.9"
    assert set(workspace.checkout.rglob("*")) == before


def test_every_kind_of_failure_is_recorded_with_its_message(workspace, capsys):
    path = workspace.official(
        broken="import no_such_module",
        mixed="""
        import pytest

        @pytest.fixture
        def bad_teardown():
            yield
            raise KeyError("late")

        def test_passes(): pass
        def test_skips(): pytest.skip("not here")
        def test_xfails(): pytest.xfail("theirs")
        def test_fails(): raise ValueError("two\\nlines")
        def test_group(): raise ExceptionGroup("found 2", [TypeError("first"), OSError()])
        def test_teardown(bad_teardown): pass
        """,
    )
    status, report = workspace.run(path)
    assert status == 1
    assert [(test["outcome"], test.get("message")) for test in report["tests"]] == [
        ("failed", "ModuleNotFoundError: No module named 'no_such_module'"),
        ("passed", None),
        ("skipped", "not here"),
        ("xfailed", "theirs"),
        ("failed", "ValueError: two lines"),
        ("failed", "TypeError: first"),
        ("failed", "KeyError: 'late'"),
    ]
    assert "FAILED: 4 of 7 tests failed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("workers", "outcomes"),
    [("0", ["passed", "not run", "not run"]), ("1", ["passed", "failed", "passed"])],
)
def test_a_process_that_dies_fails_the_run_even_with_status_zero(workspace, workers, outcomes):
    path = workspace.official(
        crash="""
        import os
        def test_before(): pass
        def test_dies(): os._exit(0)
        def test_after(): pass
        """
    )
    status, report = workspace.run(path, "--workers", workers)
    assert (status, [test["outcome"] for test in report["tests"]]) == (1, outcomes)
    assert report["tests"][1]["message"]


def test_an_empty_collection_fails(workspace):
    status, report = workspace.run(workspace.official(one=PASSING), "-k", "nothing_has_this_name")
    assert status == 1
    assert "no test was collected" in report["problems"]


def test_counters_are_summed_over_workers(workspace):
    path = workspace.official(
        counted="""
        import arrayx, pytest
        arrayx.counters["compiled_runs"] = 100

        @pytest.mark.parametrize("n", range(6))
        def test_runs(n):
            arrayx.counters["compiled_runs"] += 1
        """
    )
    status, report = workspace.run(path, "--compile", "always", "--workers", "2")
    assert (status, report["counters"]) == (0, {"compiled_runs": 206, "interpreted_runs": 0})


def test_a_peer_runs_without_arrayx_settings(workspace, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "always")
    path = workspace.official(
        peer="""
        import os
        def test_module(): assert os.environ["ARRAY_API_TESTS_MODULE"] == "numpy"
        """
    )
    status, report = workspace.run(path, "--peer", "numpy")
    assert (status, report["counters"]) == (0, None)


@pytest.mark.parametrize("argv", [[], ["no/such/directory"], ["."]])
def test_without_a_checkout_it_says_how_to_get_one(workspace, capsys, argv):
    assert main(argv) == 2
    error = capsys.readouterr().err
    assert SUITE_COMMIT in error
    assert STANDARD_COMMIT in error


def test_an_unknown_chapter_lists_the_real_ones(workspace, capsys):
    assert main([workspace.official(fft=PASSING), "--only", "ftt"]) == 2
    assert "no chapter named ftt; choose from fft" in capsys.readouterr().err


@pytest.mark.parametrize(
    "argv",
    [["--examples", "0"], ["--peer", "numpy", "--no-fast-paths"], ["--peer", "numpy", "--device", "xla"]],
)
def test_options_that_would_have_no_effect_are_refused(workspace, argv):
    with pytest.raises(SystemExit, match="2"):
        main([workspace.official(one=PASSING), *argv])

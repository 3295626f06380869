"""The benchmarks run, and their workloads compute the right values."""

import pytest

from tests.benchmarks.__main__ import SECTIONS, main
from tests.benchmarks.workloads import WORKLOADS

TINY = ["--scale", "0.001", "--rounds", "1", "--peers", "jax.jit", "arrayx cpu"]


@pytest.mark.slow
def test_every_section_runs_at_a_tiny_size(tmp_path):
    page, picture = tmp_path / "page.md", tmp_path / "chart.png"
    main(
        [
            *TINY,
            "--only",
            "softmax",
            "logsumexp",
            "many_small_tests",
            "lstm",
            "--write",
            str(page),
            "--chart",
            str(picture),
        ]
    )
    assert all(f"<!-- {name}, xla on JAX" in page.read_text() for name in SECTIONS)
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_every_workload_agrees_with_numpy_when_compiled(compiled, capsys):
    main(["warm", *TINY, "--device", compiled])
    printed = capsys.readouterr().out
    assert all(f"| {name} |" in printed for name in WORKLOADS)

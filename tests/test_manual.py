"""The README's and the manual's snippets, and the examples that no other test runs."""

import doctest
import functools
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import arrayx as ax

ROOT = Path(__file__).parents[1]

# A `python` block, and the `text` block that follows it at once, if there is one.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if EXAMPLE.search(page.read_text())
]

# A reader sees warnings among the output. JAX's log lines about the machine are no part of an example.
PRELUDE = "import logging, sys; logging.disable(); sys.stderr = sys.stdout\n"
END_OF_BLOCK = "\f"


def output_of(*arguments, cwd, **settings):
    """A script's output as a user would get it: in a new process, without the tests' switch for SciPy."""
    env = {name: value for name, value in os.environ.items() if name != "SCIPY_ARRAY_API"}
    env.update(settings, PYTHONPATH=str(Path(ax.__file__).parents[1]))
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def printed_by(blocks, folder):
    """What each block prints, when they run in order as one script, on four devices of the host."""
    script = "".join(f"{code}print(end={END_OF_BLOCK!r})\n" for code in blocks)
    (folder / "snippets.py").write_text(PRELUDE + script)
    output = output_of("snippets.py", cwd=folder, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4")
    return output.split(END_OF_BLOCK)[:-1]


def wrong_outputs(markdown, folder):
    """The examples that print something other than is shown. As in a doctest, `...` stands for any text."""
    examples = EXAMPLE.findall(markdown)
    outputs = printed_by([code for code, _ in examples], folder)
    return [
        f"{code}\nis shown to print\n\n{shown}\nbut prints\n\n{printed}"
        for (code, shown), printed in zip(examples, outputs, strict=True)
        if shown and not doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_examples_print_what_is_shown(page, tmp_path):
    markdown = page.read_text()
    assert "```text" not in EXAMPLE.sub("", markdown), "an output must follow its example at once"
    wrong = wrong_outputs(markdown, tmp_path)
    assert not wrong, "\n".join(wrong)


def test_a_wrong_output_is_noticed(tmp_path):
    example = "```python\nprint(12, 34)\n```\n\n```text\n{}\n```\n"
    (wrong,) = wrong_outputs("".join(map(example.format, ["12 34", "12 ...", "12 35"])), tmp_path)
    assert "12 35" in wrong


def test_the_ported_model_agrees_with_pytorch(tmp_path):
    pytest.importorskip("torch")
    markdown = (ROOT / "docs/pytorch.md").read_text()
    saving, comparison = re.findall(r"^```py\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)
    model = EXAMPLE.search(markdown)[1]
    printed_by([model.replace("arrayx.torch", "torch"), saving], tmp_path)
    printed_by([model, comparison, "assert 'torch' not in sys.modules\n"], tmp_path)


def test_the_main_job(tmp_path):
    output = output_of(ROOT / "docs/examples/quickstart.py", cwd=tmp_path)
    on_numpy, on_arrayx = map(float, re.findall(r"accuracy ([\d.]+)", output))
    assert on_arrayx == on_numpy > 0.9 and re.search(r"SVC.fit +NumPy", output)
    assert re.search(rf"PCA.fit_transform +{ax.device('xla')}", output)
    assert float(re.search(r"finite differences: (\S+)", output)[1]) < 1e-8


def test_a_fit_through_xarray_finds_the_parameters(tmp_path):
    found = re.findall(r"\d+\.\d+", output_of(ROOT / "docs/examples/seasonal_fit.py", cwd=tmp_path))
    assert list(map(float, found)) == pytest.approx([11, 8, 1.5], rel=0.02)


def test_the_data_parallel_example_learns():
    losses = runpy.run_path(str(ROOT / "docs/examples/data_parallel.py"))["train"](rows=256, steps=20)
    assert losses[-1] < losses[0] / 2


def test_the_report_names_versions_devices_and_settings(tmp_path):
    output = output_of("-m", "arrayx", cwd=tmp_path)
    assert all(part in output for part in (ax.__version__, "jaxlib", str(ax.device("xla")), "ARRAYX_COMPILE"))


def test_ci_runs_the_readme_s_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text()


def test_ci_fails_where_the_comparisons_with_pytorch_would_be_skipped(tmp_path):
    script = (ROOT / ".ci/run").read_text()
    assert script.index("install -q torch") < script.index("NEEDS_TORCH=1") < script.index("pytest -q -n 2")
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('no torch here')")
    env = {**os.environ, "PYTHONPATH": str(tmp_path), "ARRAYX_TEST_NEEDS_TORCH": "1"}
    command = [sys.executable, "-m", "pytest", "--collect-only", "tests/test_dependencies.py"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode and "would be skipped: no torch here" in done.stderr


def test_every_name_on_the_page_for_pytorch_users_exists():
    import arrayx.torch as torch

    roots = {"ax": ax, "torch": torch, "x": torch.ones(1), "F": torch.nn.functional}
    roots |= {name: getattr(torch, name) for name in ("nn", "optim", "autograd", "distributions", "amp")}
    page = re.sub(r"```.*?```", "", (ROOT / "docs/pytorch.md").read_text(), flags=re.DOTALL)
    names = re.findall(rf"`({'|'.join(roots)})\.([\w.]+)", page)
    assert len(names) > 50
    for root, path in names:
        functools.reduce(getattr, path.split("."), roots[root])


def test_the_tests_beside_the_guarantees_exist():
    rows = re.findall(r"^\| .* \| (`.*`) \|$", (ROOT / "docs/guarantees.md").read_text(), re.MULTILINE)
    paths = [path.strip("`") for row in rows for path in row.split(", ")]
    assert len(paths) > 20 and not [path for path in paths if not (ROOT / "tests" / path).exists()]

"""`enable_dispatch`, in a process of its own, and the example that uses it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.metrics import accuracy_score

import arrayx as ax

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd=ROOT):
    environment = {name: value for name, value in os.environ.items() if name != "SCIPY_ARRAY_API"}
    environment["PYTHONPATH"] = str(ROOT)
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )


def test_one_call_switches_both_libraries_on():
    done = python(
        "-c",
        "import arrayx as ax; ax.enable_dispatch(); ax.enable_dispatch();"
        "from scipy.special import logsumexp; from sklearn.preprocessing import normalize;"
        "x = ax.ones((2, 2)); print(type(logsumexp(x)) is type(normalize(x)) is ax.Array)",
    )
    assert done.stdout == "True\n", done.stderr


def test_it_says_what_to_do_if_scipy_came_first():
    done = python("-c", "import scipy.special, arrayx; arrayx.enable_dispatch()")
    assert re.search("RuntimeError: enable_dispatch: SciPy was imported too early.*Restart", done.stderr)


@pytest.mark.slow
def test_example_tunes_the_kernel_width(tmp_path):
    done = python(str(ROOT / "docs/examples/kernel_width.py"), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    errors = [float(number) for number in re.findall(r"validation error ([\d.]+)", done.stdout)]
    assert errors[-1] < errors[0] / 3
    assert (tmp_path / "kernel_width.png").read_bytes().startswith(b"\x89PNG")


def test_without_dispatch_an_array_is_taken_as_numpy_s(place):
    with sklearn.config_context(array_api_dispatch=False):
        assert accuracy_score(ax.asarray([2, 0, 1, 1], device=place).cpu(), np.array([2, 0, 1, 0])) == 0.75

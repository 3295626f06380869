"""What XLA's GPU compiler makes of arrayx's programs. `python -m tests.gpu --compile-only` compiles all the rest."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import arrayx as ax
from arrayx._xla.installation import has_cuda_plugin
from tests.gpu import compiling, offline
from tests.gpu.stages import ROOT


def _in_tf32(x):
    ax.set_float32_matmul_precision("high")
    ax.sync(x @ x)
    ax.set_float32_matmul_precision("highest")


def _scatter(x, deterministic):
    ax.use_deterministic_algorithms(deterministic)
    ax.sync(ax.scatter_add(x[0], 0, x[1].long(), x[2]))
    ax.use_deterministic_algorithms(False)


PROGRAMS = {
    "quotients": lambda x: ax.sync(
        *(x / x.T, x / 3, x / x[0], ax.reciprocal(x), ax.sqrt(x), ax.rsqrt(x), 2 / ax.sqrt(x + 1)),
        *(x.half() / 3, ax.sqrt(x.bfloat16()), ax.addcdiv(x, x.T, x), x.mean(0), x.std(0), x.softmax(0)),
    ),
    "arithmetic": lambda x: ax.sync(x * x.T + x - 1, x / x.T, ax.sqrt(x), x > x.T, x.double()),
    "extremes": lambda x: ax.sync(ax.maximum(x, x.T), ax.minimum(x, x.T), x.max(0), x.min(0)),
    "products": lambda x: ax.sync(x @ x, ax.conv2d(x[None], x[None, None, :3, :3])),
    "products in TF32": _in_tf32,
    "scatter": lambda x: _scatter(x, False),
    "deterministic scatter": lambda x: _scatter(x, True),
    "factorisations": lambda x: ax.sync(ax.linalg.eigvals(x), ax.linalg.svdvals(x), ax.linalg.eigvalsh(x)),
}


def print_listings():
    x = ax.asarray(np.ones((32, 32), np.float32), device="xla")
    print(json.dumps({name: offline.listings(lambda f=f: f(x)) for name, f in PROGRAMS.items()}))


@pytest.fixture(scope="module")
def listings():
    """The optimised HLO and the PTX of each program."""
    if not has_cuda_plugin():
        pytest.skip(offline.NO_PLUGIN)
    command = [sys.executable, "-c", "from tests.gpu.test_compiler import print_listings; print_listings()"]
    done = subprocess.run(command, cwd=ROOT, env=offline.environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def instructions(listing, pattern):
    return set(re.findall(rf"^\s+(?:@\S+ )?((?:{pattern})\.[\w.]+)", listing[1], re.MULTILINE))


def test_no_quotient_or_root_is_approximate(listings):
    found = instructions(listings["quotients"], "div|sqrt|rsqrt|rcp")
    assert {"div.rn.f64", "sqrt.rn.f64"} <= found <= {"div.rn.f64", "sqrt.rn.f64", "rcp.rn.f64"}


def test_arithmetic_keeps_subnormals_and_rounds_each_product(listings):
    found = instructions(listings["arithmetic"], r"\w+")
    assert {"mul.rn.f32", "add.rn.f32"} <= found
    assert not [name for name in found if ".ftz" in name or name.startswith("fma")]


def test_extremes_pass_nan_on(listings):
    assert {name for name in instructions(listings["extremes"], "max|min") if "f32" in name} == {
        "max.NaN.f32",
        "min.NaN.f32",
    }


def test_float32_products_avoid_tf32_unless_allowed(listings):
    hlo, ptx = listings["products"]
    products = [line for line in hlo.splitlines() if re.search(r" dot\(|__cublas|__cudnn", line)]
    assert len(products) >= 2 and all("highest" in line.lower() for line in products) and "tf32" not in ptx
    assert "highest" not in listings["products in TF32"][0].lower()


def test_deterministic_algorithms_add_without_atomics(listings):
    assert any("add" in name for name in instructions(listings["scatter"], "atom|red"))
    assert instructions(listings["deterministic scatter"], "add") and not instructions(
        listings["deterministic scatter"], "atom|red"
    )


def test_factorisations_stay_on_the_device_in_double_precision(listings):
    calls = re.findall(r"= (.*?) custom-call\(.*custom_call_target=\"(\w+)\"", listings["factorisations"][0])
    assert len(calls) == 3 and all(
        "f32" not in types and name.startswith("cusolver") for types, name in calls
    )


def test_an_abort_fails_one_job_and_the_rest_go_on():
    child = (
        "import os; from tests.gpu import compiling; from tests.gpu.compiling import work; "
        "compiling.everything = lambda: {'first': int, 'aborts': os.abort, 'raises': len, 'last': int}"
    )
    assert list(compiling.run(child=child).values()) == ["passed", "failed", "failed", "passed"]

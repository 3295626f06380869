"""What a user sets for their own JAX code does not reach arrayx."""

import contextlib
import subprocess
import sys
import textwrap

import jax
import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close

SETTINGS = [
    ("default_matmul_precision", "BF16_BF16_F32"),
    ("default_matmul_precision", "F32_F32_F32"),
    ("transfer_guard", "disallow"),
    ("transfer_guard", "disallow_explicit"),
    ("numpy_rank_promotion", "raise"),
    ("numpy_dtype_promotion", "strict"),
    ("default_prng_impl", "rbg"),
    ("threefry_partitionable", False),
    ("allow_f16_reductions", False),
    *[(name, True) for name in ("debug_nans", "debug_infs", "disable_jit", "no_tracing", "no_execution")],
]


@pytest.mark.parametrize(("name", "value"), SETTINGS)
def test_a_setting_changes_no_result(name, value, compiled, monkeypatch):
    def results(device):
        x = ax.asarray(np.random.default_rng(0).normal(size=(40, 40)), device=device)
        noise = ax.rand(3, generator=ax.Generator().manual_seed(0), device=device)
        return [x @ x + x[0], ax.log(x * 0)[x.argmax(0)], x[0].to(ax.float16).max(), noise]

    monkeypatch.setenv("ARRAYX_CACHE_DIR", "")
    ax.xla.clear_cache()
    for block in (getattr(jax, name)(value), contextlib.nullcontext()):  # then, from the cached programs
        with block:
            for found, expected in zip(results(compiled), results("cpu")):
                close(found, expected)


@pytest.mark.slow
def test_programs_run_beside_and_inside_a_mesh():
    code = """
        import jax, arrayx as ax
        jax.config.update("jax_num_cpu_devices", 2)
        jax.set_mesh(jax.make_mesh((2,), ("i",)))
        x = ax.ones(4, device="xla")
        program = ax.export(ax.sin, platforms=["cpu"])(x)
        assert ax.grad(lambda x: program(x).sum())(x * 0).tolist() == [1] * 4
        total = jax.jit(lambda y: y * ax.compile(lambda x: (x + 1).sum(), pure=True)(x).item())(jax.numpy.ones(2))
        assert total.tolist() == [8, 8] and not jax.sharding.get_abstract_mesh().empty
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

"""Transformed functions of a script in other processes."""

import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing, pickle, joblib, numpy
import arrayx as ax

@ax.compile(pure=True)
def double(x, *, by=2):
    return x * by

def total(x):
    return (x * x).sum()

if __name__ == "__main__":
    x, program = ax.asarray(numpy.ones(3)), ax.export(lambda x: x * 2, platforms=["cpu"])(ax.ones(3))
    functions = [double, program, ax.vmap(double), ax.grad(total), ax.jacobian(total), ax.hessian(total)]
    functions += [ax.compile(ax.grad(total), pure=True), ax.no_grad()(total)]
    expected = [f(x).tolist() for f in functions]
    assert [y.tolist() for y in joblib.Parallel(2)(joblib.delayed(f)(x) for f in functions)] == expected
    assert pickle.loads(pickle.dumps(double)) is double
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert [pool.apply(f, (x,)).tolist() for f in (double, program)] == [[2, 2, 2]] * 2
"""


@pytest.mark.slow
def test_workers_run_the_transformed_functions_of_a_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

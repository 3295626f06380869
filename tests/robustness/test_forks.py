import os
import subprocess
import sys

import pytest

import arrayx as ax

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and the names of threads"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


def in_children(setup, expression):
    """What an expression gives or raises in each of two forked children of a new process."""
    code = f"""
import os, signal, arrayx as ax
{setup}
for _ in range(2):
    if not os.fork():
        signal.alarm(60)
        try:
            print({expression}, flush=True)
        except RuntimeError as error:
            print(error, flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
"""
    root = os.path.dirname(os.path.dirname(ax.__file__))
    done = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


@pytest.mark.slow
def test_a_forked_child_has_threads_of_its_own_and_refuses_to_compile():
    setup = """
import os
ax.set_num_threads(2)
x = ax.ones(2_000_000, device="xla")
made, pending = ax.compile(lambda x: x * 2, pure=True)(x), ax.exp(x * 0) + 1
ax.sync(made, ax.exp(ax.ones(2_000_000)), x + 1)
"""
    work = "(pending + made).sum().item(), (ax.ones(2_000_000) * 2).sum().item(), "
    work += "len(os.listdir('/proc/self/task')) > 1"
    assert in_children(setup, work) == ["8000000.0 4000000.0 True"] * 2
    assert all("spawn" in line for line in in_children(setup, "ax.compile(ax.sin, pure=True)(x)"))


@pytest.mark.slow
def test_xla_is_refused_only_if_the_parent_s_own_jax_had_started():
    work = "ax.ones(2, device='xla').sum().item()"
    assert all("spawn" in line for line in in_children("import jax; jax.numpy.ones(2)", work))
    assert in_children("import jax", work) == ["2.0", "2.0"]


def test_children_draw_numbers_of_their_own_unless_a_seed_was_set():
    assert len(set(in_children("", "ax.rand(()).item()"))) == 2
    assert len(set(in_children("ax.manual_seed(0)", "ax.rand(()).item()"))) == 1

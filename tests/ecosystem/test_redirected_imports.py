"""`python -m arrayx run --redirect`: the script's own files get arrayx's modules, and libraries do not."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import arrayx as ax

ROOT = Path(__file__).parents[2]


def run(folder, files, *options, path=()):
    """What `project/job.py` prints, among these files."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, *path]))}
    environment.pop("ARRAYX_DEVICE", None)
    command = [sys.executable, "-m", "arrayx", "run", "project/job.py", *options]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


FORMS = """
import importlib, os, pickle, sys
import numpy
import numpy as np, numpy.linalg
import numpy.polynomial.chebyshev as chebyshev
from importlib import import_module
from numpy import fft, zeros
from numpy.random import *
import sibling, package.inner, library
sys.path.append(os.path.join(os.path.dirname(__file__), "..", "added"))
import beside

def late():
    import numpy.lib.stride_tricks
    return numpy

modules = numpy, np, late(), __import__("numpy.fft"), import_module("numpy"), sibling.np, package.inner.np, beside.np
print(*{module.__name__ for module in modules}, chebyshev.__name__, fft.__name__)
print(*{type(x).__module__ for x in (zeros(2), rand(2), numpy.linalg.inv([[2.0]]))}, zeros(2).device)
with open("saved.pickle", "rb") as file:
    print(library.np.__name__, type(pickle.load(file)).__module__, package.numpy.own)
"""


def test_every_form_of_import_is_redirected_in_the_script_s_own_files(tmp_path):
    (tmp_path / "saved.pickle").write_bytes(pickle.dumps(np.arange(3)))
    files = {
        "project/job.py": FORMS,
        "project/sibling.py": "import numpy as np",
        "project/package/__init__.py": "from .numpy import own",
        "project/package/numpy.py": "own = 'own'",
        "project/package/inner.py": "import numpy as np",
        "project/env/library.py": "import numpy as np",
        "project/env/library-1.0.dist-info/METADATA": "",
        "added/beside.py": "import numpy as np",
    }
    assert run(tmp_path, files, "--redirect", "numpy", path=[tmp_path / "project/env"]) == [
        *("arrayx.numpy", "arrayx.numpy.polynomial.chebyshev", "arrayx.numpy.fft"),
        *("arrayx.numpy", "cpu"),
        *("numpy", "numpy", "own"),
    ]


TRAINING = """
import sys
sys.modules["torch"] = None  # as if it were not installed
import importlib.util, numpy, torch, torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

model = nn.Linear(2, 1)
for x, y in DataLoader(TensorDataset(torch.ones(4, 2), torch.ones(4, 1)), batch_size=2):
    F.mse_loss(model(x), y).backward()
print(torch.__name__, numpy.__name__, model.weight.grad.dtype, importlib.util.find_spec("torch").name, *sys.argv[1:])
"""


def test_a_training_script_needs_no_pytorch(tmp_path):
    printed = run(tmp_path, {"project/job.py": TRAINING}, "--redirect", "torch", "--epochs", "1")
    assert printed == ["arrayx.torch", "numpy", "float32", "arrayx.torch", "--epochs", "1"]


WORKERS = """
import multiprocessing, subprocess, sys
import numpy as np

def seen():
    import sibling, sitecustomize, torch
    return f"{np.__name__},{sibling.np.__name__},{torch.__name__},{np.ones(1).device},{sitecustomize.mark}"

if sys.argv[1:]:
    print(seen())
elif __name__ == "__main__":
    import joblib
    for method in "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(seen))
    print(*joblib.Parallel(2)([joblib.delayed(seen)()]), flush=True)
    subprocess.run([sys.executable, __file__, "child"], check=True)
"""


@pytest.mark.slow
def test_workers_get_the_same_modules_and_device(tmp_path):
    files = {
        "project/job.py": WORKERS,
        "project/sibling.py": "import numpy as np",
        "site/sitecustomize.py": "mark = 'kept'",
    }
    options = "--redirect", "numpy", "--redirect", "torch", "--device", "xla"
    expected = f"arrayx.numpy,arrayx.numpy,arrayx.torch,{ax.device('xla')},kept"
    assert run(tmp_path, files, *options, path=[tmp_path / "site"]) == [expected] * 4

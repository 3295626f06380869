"""`enable_dispatch` and `python -m arrayx run`, in processes of their own."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import arrayx as ax
from tests.ecosystem.comparing import LABELS, X
from tests.helpers import close

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd=ROOT):
    environment = {name: value for name, value in os.environ.items() if name != "SCIPY_ARRAY_API"}
    environment["PYTHONPATH"] = str(ROOT)
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )


def printed(*arguments, **options):
    done = python(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


IMPORTS = "from scipy.special import erf, logsumexp; from sklearn.preprocessing import normalize;"


@pytest.mark.slow
@pytest.mark.parametrize("order", [("ax.enable_dispatch();", IMPORTS), (IMPORTS, "ax.enable_dispatch();")])
def test_it_works_before_and_after_the_imports_and_is_undone(order):
    show = "print(*(type(f(x)) is ax.Array for f in (erf, logsumexp, normalize)));"
    code = f"import arrayx as ax; x = ax.ones((2, 2)); {''.join(order)} {show} ax.disable_dispatch(); {show}"
    assert printed("-c", code) == ["True"] * 3 + ["False"] * 3


@pytest.mark.slow
def test_the_libraries_own_switches_work_beside_it():
    code = f"""if True:
        import os; os.environ["SCIPY_ARRAY_API"] = "1"
        import arrayx as ax, sklearn
        sklearn.set_config(array_api_dispatch=True)
        {IMPORTS}
        from scipy import signal, special
        from sklearn.svm import SVR
        x = ax.ones((2, 2), requires_grad=True)
        print(*(f(x).requires_grad for f in (erf, logsumexp, normalize)))
        ax.enable_dispatch()
        print(*(f(x).requires_grad for f in (erf, logsumexp, normalize)))
        x = x.detach()
        results = SVR().fit(x, x[0]).predict(x), signal.lfilter(*signal.butter(1, 0.2), x), special.j1(x)
        print(*(isinstance(y, ax.Array) for y in results))
    """
    assert printed("-c", code) == ["True"] * 9


@pytest.mark.slow
def test_a_private_name_that_is_gone_leads_to_numpy():
    code = f"""if True:
        import arrayx as ax, scipy._lib._array_api as scipy_s, sklearn.utils._array_api as sklearn_s
        {IMPORTS}
        del scipy_s.xp_capabilities_table
        sklearn_s._check_array_api_dispatch = bool
        ax.enable_dispatch()
        x = ax.ones((1, 4), device="xla")
        print(logsumexp(x, axis=1).round(3).tolist()[0], normalize(x).tolist()[0][0])
        print(*(row.route for row in ax.dispatch_report()))
    """
    assert printed("-c", code) == ["2.386", "0.5", "NumPy", "NumPy"]


@pytest.mark.slow
def test_importing_jax_leaves_numpy_s_generator_alone():
    code = "import arrayx as ax, numpy as np; np.random.seed(0); ax.ones(3, device='xla'); print(np.random.rand())"
    assert printed("-c", code) == [str(np.random.RandomState(0).rand())]


@pytest.mark.slow
def test_a_model_moved_to_numpy_is_served_without_arrayx(tmp_path):
    x = ax.asarray(X, device="xla")
    model = make_pipeline(StandardScaler(), PCA(2), LogisticRegression()).fit(x, ax.asarray(LABELS))
    (tmp_path / "model").write_bytes(pickle.dumps((ax.to_numpy(model), X)))
    assert isinstance(model[-1].coef_, ax.Array)
    code = """if True:
        import pickle, sys
        sys.modules["arrayx"] = None
        model, x = pickle.load(open("model", "rb"))
        print(*model.predict_proba(x)[:, 0])
    """
    close(model.predict_proba(x)[:, 0], list(map(float, printed("-c", code, cwd=tmp_path))))


SCRIPT = """
import sys
import numpy as np
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
import neighbour

x = np.random.default_rng(0).normal(size=(20_000, 8)) * np.arange(1, 9)
model = make_pipeline(PCA(2), DecisionTreeRegressor(max_depth=2)).fit(x, x[:, -1])
results = model[0].components_, model[0].transform(x), stats.zscore(x), stats.skew(x, axis=None), stats.skew(x[:9])
for result in results:
    print(type(result).__name__, result.flags.writeable, f"{np.abs(result).sum():.6g}")
print(__name__, *sys.argv[1:])
sys.exit(3)
"""


@pytest.mark.slow
def test_an_unchanged_script_runs_on_the_device_and_sees_ndarrays(tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").touch()
    plain = python(str(tmp_path / "job.py"), "-n", "5", "--device")
    ours = python("-m", "arrayx", "run", str(tmp_path / "job.py"), "--report", "-n", "5", "--", "--device")
    assert (ours.returncode, ours.stdout) == (3, plain.stdout), ours.stderr
    routes = dict(line.split()[:2] for line in ours.stderr.splitlines())
    assert routes["PCA.fit_transform"] == routes["zscore"] == routes["skew"] == str(ax.device("xla"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["no.py"], "no script 'no.py'"),
        ([__file__, "--device", "abacus"], "unknown device"),
    ],
)
def test_run_names_what_is_wrong(arguments, message):
    done = python("-m", "arrayx", "run", *arguments)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.slow
def test_example_tunes_the_kernel_width(tmp_path):
    done = python(str(ROOT / "docs/examples/kernel_width.py"), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    errors = [float(number) for number in re.findall(r"validation error ([\d.]+)", done.stdout)]
    assert errors[-1] < errors[0] / 3
    assert (tmp_path / "kernel_width.png").read_bytes().startswith(b"\x89PNG")

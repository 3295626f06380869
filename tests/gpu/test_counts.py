"""Ordinary jobs ask little of an accelerator, and give the host's answers."""

import numpy as np
import pytest

import arrayx as ax
from tests.gpu import ordinary


@pytest.fixture
def count(accelerator):
    def count(job, extra=0):
        result, moved = ordinary.counted(job, accelerator, extra)
        np.testing.assert_allclose(abs(result), abs(ordinary.counted(job, "cpu", extra)[0]), rtol=1e-6)
        return moved

    pytest.importorskip("sklearn", "1.9", reason="counting what jobs ask needs scikit-learn 1.9")
    ax.xla.clear_cache()
    return count


def test_a_stencil_compiles_little_for_any_number_of_steps(count):
    assert 0 < sum(count(ordinary.stencil, extra)["operations"] for extra in (0, 1, 800)) < 500


def test_decoding_compiles_a_few_programs(count):
    moved = count(ordinary.decoding)
    assert 0 < moved["compiles"] <= 6 and moved["waits"] == 24 and not moved["interpreted_runs"]


def test_a_smaller_last_batch_takes_the_program_of_the_others(count):
    first, again = count(ordinary.training), count(ordinary.training, 1)
    assert (first["compiles"], again["compiles"], first["waits"]) == (2, 0, 3)  # the step, and the loss


@pytest.mark.parametrize("job", [ordinary.components, ordinary.mixture, ordinary.logistic])
def test_a_fit_on_one_more_row_compiles_under_a_third(count, job):
    first, again = count(job), count(job, 1)
    assert all(3 * again[name] < first[name] for name in ("compiles", "operations"))
    assert first["waits"] < 60 and not first["host_fallbacks"]


def test_a_mixture_that_collapses_raises_the_error_of_scikit_learn(accelerator, count):
    from sklearn.mixture import GaussianMixture

    x = ax.asarray(np.repeat(np.eye(3), 10, 0), device=accelerator)
    with ax.enable_dispatch(), pytest.raises(ValueError, match="ill-defined empirical covariance"):
        GaussianMixture(3, reg_covar=0, init_params="random_from_data", random_state=0).fit(x)


def test_an_evaluation_of_a_loss_is_one_wait_and_one_upload(count, monkeypatch):
    from sklearn.linear_model._linear_loss import LinearModelLoss

    def loss_gradient(self, coef, X, *args, real=LinearModelLoss.loss_gradient, **kwargs):
        before = ax.xla.stats()
        result = real(self, coef, X, *args, **kwargs)
        if getattr(X, "device", "cpu") != "cpu":
            seen.append([ax.xla.stats()[name] - before[name] for name in ("waits", "uploads")])
        return result

    seen = []
    monkeypatch.setattr(LinearModelLoss, "loss_gradient", loss_gradient)
    count(ordinary.logistic)
    assert len(seen) > 5 and seen[3:] == [[1, 1]] * len(seen[3:])  # the first three show what follows what


def test_data_that_scipy_takes_to_numpy_is_counted_and_reported(accelerator, count):
    from scipy import signal

    moved = count(ordinary.welch)
    assert moved["host_fallbacks"] == 1 and moved["bytes_to_host"] >= 8 * 60_000 * 8
    ax.dispatch_report(clear=True)
    x, before = ax.ones(1000, device=accelerator), ax.xla.stats()["host_fallbacks"]
    np.asarray(x)  # which is the user's own doing
    signal.welch(x)
    assert [(row.name, row.route, row.bytes_to_numpy) for row in ax.dispatch_report()] == [
        ("welch", "NumPy", 8000)
    ]
    assert ax.xla.stats()["host_fallbacks"] == before + 1

"""Where a call runs under dispatch, what it refuses, and what it leaves as it is."""

import inspect
import pickle
import threading
import warnings

import joblib
import numpy as np
import pytest
import sklearn
from scipy import integrate, linalg, optimize, signal, special, stats
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import arrayx as ax
from tests.ecosystem.comparing import LABELS, X, Y
from tests.helpers import close


@pytest.fixture
def put(place):
    ax.dispatch_report(clear=True)
    return lambda values: ax.asarray(np.array(values), device=place)


def routes():
    return {row.name: row.route for row in ax.dispatch_report()}


class Centred(TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        self.seen_, self.mean_ = type(x), x.mean(axis=0)
        return self

    def transform(self, x):
        return x - self.mean_


def test_each_step_of_a_pipeline_takes_its_own_route(put):
    x = put(X)
    predicted = make_pipeline(StandardScaler(), Centred(), PCA(2), SVC()).fit(x, put(LABELS)).predict(x)
    found, device = routes(), str(x.device)
    assert predicted.device == device and found["Pipeline.fit"] == "steps"
    assert (found["StandardScaler.fit_transform"], found["PCA.transform"]) == (device, device)
    assert found["SVC.fit"] == found["Centred.transform"] == "NumPy"
    (row,) = [row for row in ax.dispatch_report() if row.name == "SVC.predict"]
    assert row[2:] == ("not written for the array API", 1, 60 * 2 * 8, 60 * 8)
    assert "SVC.predict" in str(ax.dispatch_report())


def test_large_steps_inside_an_estimator_that_needs_numpy_go_to_the_device(put):
    x = np.random.default_rng(0).normal(size=(20_000, 8))
    model = VotingRegressor([("ridge", Ridge()), ("lasso", Lasso())])
    predicted = clone(model).fit(put(x), put(x[:, 0])).predict(put(x))
    assert (routes()["Ridge.fit"], routes()["Lasso.fit"]) == (str(predicted.device), "NumPy")
    close(predicted, model.fit(x, x[:, 0]).predict(x))


@pytest.mark.slow
def test_worker_processes_route_their_calls_and_report_them(put):
    x = put(X)
    cross_val_score(make_pipeline(StandardScaler(), SVR()), x, put(Y), cv=3, n_jobs=2, error_score="raise")
    rows = {row.name: (row.route, row.calls) for row in ax.dispatch_report()}
    assert (rows["StandardScaler.fit_transform"], rows["SVR.fit"]) == ((str(x.device), 3), ("NumPy", 3))


def test_a_thread_of_the_user_s_has_dispatch_too(put):
    results = []
    thread = threading.Thread(target=lambda: results.append(PCA(2).fit_transform(put(X).requires_grad_())))
    thread.start(), thread.join()
    assert results[0].requires_grad


def test_numpy_reads_the_memory_of_a_host_array_without_a_copy(put):
    x = put(X)
    address = np.asarray(x).ctypes.data
    if x.device.type in ("cpu", "xla") and x.__dlpack_device__()[0] == 1:
        assert NearestNeighbors(algorithm="brute").fit(x)._fit_X.ctypes.data == address


REFUSED = {
    "SVC.fit": lambda x: SVC().fit(x, LABELS),
    "SVR.fit": lambda x: GridSearchCV(Pipeline([("m", Ridge())]), {"m": [Ridge(), SVR()]}, cv=2).fit(x, Y),
    "SVR": lambda x: cross_val_score(SVR(), x, Y, n_jobs=2),
    "silhouette_s": lambda x: silhouette_score(x, LABELS),
    "expm": lambda x: linalg.expm(x[:4]),
    "filtfilt": lambda x: signal.filtfilt(*signal.butter(2, 0.2), x[:, 0]),
    "airy": special.airy,
    "norm_gen.pdf": stats.norm.pdf,
    "quad": lambda x: integrate.quad(lambda t, a: a * t, 0, 1, args=(x[0, 0],)),
    "minimize": lambda x: optimize.minimize(lambda t: (t**2).sum(), x[0]),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", REFUSED)
def test_a_call_that_would_lose_a_gradient_raises_under_its_name(name, put):
    with pytest.raises(RuntimeError, match=f"{name}.*gradient would be lost"):
        REFUSED[name](put(X).requires_grad_())


def test_without_grad_mode_a_tracked_array_is_data(put):
    x = put(X).requires_grad_()
    with ax.no_grad():
        close(SVR().fit(x, Y).predict(x), SVR().fit(X, Y).predict(X))


def test_vmap_is_refused_where_numpy_needs_values(put):
    with pytest.raises(TypeError, match=r"expm runs on NumPy.*vmap"):
        ax.vmap(linalg.expm)(put(X.reshape(15, 4, 4)))


def test_a_model_from_numpy_has_a_gradient_by_its_input(put):
    model = make_pipeline(StandardScaler(), Centred(), Lasso(0.01)).fit(X, Y)
    slope = ax.grad(lambda x: model.predict(x).sum())(put(X))
    close(slope[0], model[-1].coef_ / model[0].scale_)


def test_a_tracked_fit_keeps_its_gradient_on_ndarrays_and_a_new_fit_forgets_it(put):
    model = Ridge()
    slope = ax.grad(lambda y: model.fit(X, y).predict(X[:1]).sum())(put(Y))
    close(slope @ put(Y), Ridge().fit(X, Y).predict(X[:1])[0], rtol=1e-8)
    assert type(model.fit(X, Y).coef_) is np.ndarray


def test_the_user_s_own_error_arrives_once_and_unchanged(put):
    calls = []

    class Failing(BaseEstimator):
        def fit(self, x):
            calls.append(type(x))
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        Failing().fit(put(X))
    assert calls == [np.ndarray]
    with pytest.raises(ValueError, match="3 features"):
        Ridge().fit(put(X), put(Y)).predict(put(X[:, :3]).requires_grad_())


def test_a_fit_keeps_the_hyperparameters_that_it_was_given(put):
    start = put(X[:2])
    model = KMeans(2, init=start, n_init=1)
    assert model.fit(put(X)) is model and model.init is start
    assert clone(model).fit(X).labels_.tolist() == model.labels_.tolist()


def test_arrays_get_no_warning_that_ndarrays_do_not(put):
    wide = np.random.default_rng(0).normal(size=(600, 510))
    with warnings.catch_warnings(action="error"):
        Ridge().fit(put(X), put(Y))
        model = PCA(3, random_state=0).fit(put(wide))
    close(model.components_, PCA(3, random_state=0).fit(wide).components_, atol=1e-8)
    assert model.power_iteration_normalizer == "auto" and isinstance(model.components_, ax.Array)


def test_the_default_dtype_does_not_reach_the_libraries(put):
    ax.set_default_dtype(ax.float32)
    try:
        assert StandardScaler().fit_transform(put(LABELS[:, None])).dtype == np.float64
    finally:
        ax.set_default_dtype(ax.float64)


def test_calls_without_arrays_are_left_as_they_are(put):
    assert type(GaussianMixture(2).fit(X).means_) is np.ndarray
    assert stats.zscore(np.ma.masked_less([1.0, -99.0, 3.0], 0)).tolist() == [-1, None, 1]
    assert isinstance(special.erf, np.ufunc) and not sklearn.get_config()["array_api_dispatch"]
    assert joblib.Parallel(2, "threading")(joblib.delayed(abs)(k) for k in (-1, 2)) == [1, 2]
    assert not ax.dispatch_report()


def test_a_diverted_function_keeps_its_identity_and_its_warnings_their_place(put):
    assert pickle.loads(pickle.dumps(stats.pearsonr)) is stats.pearsonr
    assert inspect.getfullargspec(stats.pearsonr).args == ["x", "y"]
    for make in (np.array, put):
        with pytest.warns(stats.ConstantInputWarning) as seen:
            stats.pearsonr(make([1.0, 1.0, 1.0]), make([1.0, 2.0, 3.0]))
        assert seen[0].filename == __file__


def test_the_end_of_a_block_puts_the_libraries_back(put):
    ax.disable_dispatch()
    try:
        before = SVR.fit.__code__, dict(vars(SVR.fit)), set(vars(BaseEstimator))
        with ax.enable_dispatch():
            with ax.enable_dispatch(numpy=True):
                assert isinstance(np.exp(put(X)), ax.Array)
            assert type(np.exp(put(X))) is np.ndarray
            assert isinstance(SVR().fit(X, Y).predict(put(X)), ax.Array)
        assert (SVR.fit.__code__, vars(SVR.fit), set(vars(BaseEstimator))) == before
        assert (
            type(SVR().fit(X, Y).predict(put(X))) is np.ndarray
            and Centred().fit(put(X)).seen_ is not np.ndarray
        )
    finally:
        ax.enable_dispatch()

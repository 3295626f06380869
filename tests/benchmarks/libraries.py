"""scikit-learn and SciPy, unchanged, on NumPy's arrays and on arrayx's."""

import warnings
from statistics import geometric_mean

import numpy as np

import arrayx as ax
from tests.benchmarks.measuring import in_new_process, interleaved, table, timed


def _cases():
    ax.enable_dispatch()
    from scipy import special, stats
    from sklearn import decomposition, metrics, mixture, preprocessing

    def gaussian_mixture(x):
        options = {"covariance_type": "diag", "init_params": "random_from_data", "random_state": 0}
        with warnings.catch_warnings(action="ignore"):  # ten iterations do not converge
            return mixture.GaussianMixture(8, max_iter=10, tol=0, **options).fit(x).means_

    def pca(x):
        return decomposition.PCA(10, svd_solver="covariance_eigh").fit_transform(x)

    return {
        "GaussianMixture": (gaussian_mixture, (50_000, 16)),
        "StandardScaler": (lambda x: preprocessing.StandardScaler().fit_transform(x), (100_000, 50)),
        "PCA": (pca, (100_000, 50)),
        "rbf_kernel": (metrics.pairwise.rbf_kernel, (3000, 32)),
        "logsumexp": (lambda x: special.logsumexp(x, axis=1), (2000, 2000)),
        "skew, kurtosis": (lambda x: stats.skew(x) + stats.kurtosis(x), (2000, 2000)),
    }


def calls_of(name, device, scale):
    function, (rows, columns) = _cases()[name]
    data = np.random.default_rng(0).normal(size=(max(60, int(rows * scale)), columns))
    ours = ax.asarray(data, device=device)
    return {"NumPy": lambda: function(data), "arrayx": lambda: np.asarray(function(ours))}


def first_call(name, device, scale):
    return timed(calls_of(name, device, scale)["arrayx"])


def libraries(options):
    """scikit-learn and SciPy on float64, in milliseconds"""
    rows = []
    for name in _cases():
        if options.only and name not in options.only:
            continue
        calls = calls_of(name, options.device, options.scale)
        numpy, ours = interleaved(calls, options.rounds).values()
        np.testing.assert_allclose(calls["arrayx"](), calls["NumPy"](), rtol=1e-6, atol=1e-6)
        first = in_new_process(first_call, name, options.device, options.scale)
        rows.append([name, 1e3 * numpy, 1e3 * ours, numpy / ours, 1e3 * first])
    mean = geometric_mean([row[3] for row in rows])
    header = ["Call", "NumPy", "arrayx", "NumPy ÷ arrayx", "arrayx, first call"]
    return table(header, rows) + f"\n\n- **{mean:.2f}× NumPy**, geometric mean."

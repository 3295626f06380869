"""scikit-learn, a gradient through SciPy, and fused array code, all on the xla device."""

import statistics
import time

import numpy as np

import arrayx as ax

ax.enable_dispatch()  # before SciPy and scikit-learn are imported

from scipy import stats  # noqa: E402
from sklearn.datasets import load_digits  # noqa: E402
from sklearn.decomposition import PCA  # noqa: E402
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis  # noqa: E402
from sklearn.model_selection import train_test_split  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402


def on_xla(array):
    return ax.asarray(array, device="xla")


def classify(digits):
    split = train_test_split(digits.data, digits.target, random_state=0)
    for name, convert in [("NumPy", np.asarray), ("arrayx", on_xla)]:
        x_train, x_test, y_train, y_test = map(convert, split)
        model = make_pipeline(PCA(30, svd_solver="full"), LinearDiscriminantAnalysis()).fit(x_train, y_train)
        components = model[0].components_
        print(
            f"  {name:<7} accuracy {model.score(x_test, y_test):.4f}; "
            f"the components are an {type(components).__name__} on {components.device}"
        )


def differentiate(digits):
    pixels = digits.data[0]
    gradient = ax.grad(stats.skew)(on_xla(pixels))
    step = 1e-5 * np.eye(len(pixels))
    estimate = (stats.skew(pixels + step, axis=1) - stats.skew(pixels - step, axis=1)) / 2e-5
    print(f"  first entries {np.round(gradient[:4].numpy(), 5)}, on {gradient.device}")
    print(f"  largest difference from finite differences: {np.abs(gradient.numpy() - estimate).max():.1e}")


def nearest_distance(points, centres):
    xp = points.__array_namespace__()
    offset = points[:, None, :] - centres[None, :, :]
    return xp.sqrt(xp.min(xp.sum(offset * offset, axis=2), axis=1))


def race(digits):
    operands = digits.data[:1500], digits.data[1500:]
    compiled_before = ax.xla.stats()["compiles"]
    seconds, results = {}, {}
    for name, convert in [("NumPy", np.asarray), ("arrayx", on_xla)]:
        points, centres = map(convert, operands)
        times = []
        for _ in range(11):
            start = time.perf_counter()
            results[name] = np.asarray(nearest_distance(points, centres))
            times.append(time.perf_counter() - start)
        seconds[name] = statistics.median(times)
    np.testing.assert_allclose(results["arrayx"], results["NumPy"])
    print(
        f"  NumPy {seconds['NumPy'] * 1e3:.1f} ms, arrayx {seconds['arrayx'] * 1e3:.1f} ms, with equal results"
    )
    print(f"  {seconds['NumPy'] / seconds['arrayx']:.1f} times faster")
    print(
        f"  programs compiled: {ax.xla.stats()['compiles'] - compiled_before} (none if they were cached on disk)"
    )


if __name__ == "__main__":
    data = load_digits()
    print("PCA and a linear discriminant on the digits:")
    classify(data)
    print("The gradient of scipy.stats.skew for one image:")
    differentiate(data)
    print("Each image's distance to the nearest of 297 others, as plain array code (median of 11 calls):")
    race(data)

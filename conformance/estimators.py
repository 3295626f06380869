"""Fit every scikit-learn estimator on xla arrays, and say where it computes, or what makes it work."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import sklearn
from sklearn.utils import all_estimators

import arrayx as ax
from conformance.estimator_samples import COLUMNS, ROWS, data_for, instance
from conformance.tables import compact_markdown

DEVICE = "xla"
_METHODS = ("predict", "predict_proba", "decision_function", "transform", "score_samples", "mahalanobis")
# Estimators whose array API support leaves out their defaults.
_SUPPORTED_WITH = {"GaussianMixture": {"init_params": "random_from_data"}}

STAYS, PARTLY, CONVERTS, FAILS, NO_ARRAYS = "stays", "partly", "converts", "fails", "takes no arrays"
DIFFERS = "differs"
OUTCOMES = {
    STAYS: "The results are on the device, and no floating value computed from `X` goes through NumPy",
    PARTLY: "The results are on the device, but a step goes through NumPy, so a gradient is refused",
    CONVERTS: "It works, and some result is a NumPy array, a sparse matrix or a `cpu` array",
    FAILS: "It raises an error",
    DIFFERS: "It raises no error, but its results are not those that NumPy arrays give",
    NO_ARRAYS: "Its input is text or dictionaries",
}
DEFAULT_DEVICE, DISPATCH_OFF, NUMPY, MOVE_BACK = "default device", "dispatch off", "pass NumPy", "move back"
ADVICE = {
    MOVE_BACK: "`ax.asarray(result, device=X.device)`, or `ax.sparse.from_scipy(result)` for a sparse one",
    DEFAULT_DEVICE: "Fit and use it inside `with ax.default_device(X.device):`",
    DISPATCH_OFF: "Fit and use it inside `with sklearn.config_context(array_api_dispatch=False):`",
    NUMPY: "Give it `np.array(X)` and `np.array(y)`",
}


class Verdict(NamedTuple):
    outcome: str
    advice: str = ""


def results_of(cls: type, data: Sequence[Any], **params: Any) -> list[Any]:
    """What a new estimator computes from `data`: its methods' results, or without any, what it learns."""
    estimator = instance(cls, data).set_params(**params)
    methods = [name for name in _METHODS if hasattr(estimator, name)]
    if "transform" not in methods and hasattr(estimator, "fit_transform"):
        return [estimator.fit_transform(*data)]
    estimator.fit(*data)
    if methods := [name for name in _METHODS if hasattr(estimator, name)]:
        return [getattr(estimator, name)(data[0]) for name in methods]
    learnt = [
        value for name, value in sorted(vars(estimator).items()) if name.endswith("_") and name[0] != "_"
    ]
    return [value for value in learnt if getattr(value, "ndim", 0)]


def _agree(results: Sequence[Any], expected: Sequence[Any]) -> bool:
    def dense(value: Any) -> np.ndarray:
        return np.asarray(value.toarray() if scipy.sparse.issparse(value) else value, float)

    return len(results) == len(expected) and all(
        a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True)
        for a, b in zip(map(dense, results), map(dense, expected))
    )


def _on_device(data: Sequence[np.ndarray]) -> list[ax.Array]:
    return [ax.tensor(part, device=DEVICE) for part in data]


def _goes_through_numpy(cls: type, data: Sequence[np.ndarray]) -> bool:
    """An array that requires grad refuses to be converted, which shows any step that tries."""
    x, *rest = _on_device(data)
    try:
        results_of(cls, [x.requires_grad_() * 1 if x.is_floating_point() else x, *rest])
    except Exception as error:  # a search reports its fits' errors inside one of its own
        if "gradient would be lost" not in str(error):
            raise
        return True
    return False


def _attempt(cls: type, data: Sequence[np.ndarray], context: Any, **params: Any) -> list[Any] | None:
    with context, contextlib.suppress(Exception):
        return results_of(cls, _on_device(data), **params)
    return None


def _remedy(cls: type, data: Sequence[np.ndarray], expected: Sequence[Any]) -> str:
    """The first piece of advice that gives the right results, in the order of how much they keep on the device."""
    if params := _SUPPORTED_WITH.get(cls.__name__):
        results = _attempt(cls, data, contextlib.nullcontext(), **params)
        if results is not None and _agree(results, results_of(cls, data, **params)):
            return ", ".join(f'`{name}="{value}"`' for name, value in params.items())
    contexts: dict[str, Callable[[], Any]] = {
        DEFAULT_DEVICE: lambda: ax.default_device(DEVICE),
        DISPATCH_OFF: lambda: sklearn.config_context(array_api_dispatch=False),
    }
    for advice, context in contexts.items():
        if (results := _attempt(cls, data, context())) is not None and _agree(results, expected):
            return advice
    copies = [np.array(part) for part in _on_device(data)]
    return NUMPY if _agree(results_of(cls, copies), expected) else "WRONG"


def verdict(cls: type) -> Verdict:
    """What happens to one estimator while dispatch is on. Results have to be those that NumPy arrays give."""
    with warnings.catch_warnings(action="ignore"):
        data = data_for(instance(cls))
        if data is None:
            return Verdict(NO_ARRAYS)
        with sklearn.config_context(array_api_dispatch=False):
            expected = results_of(cls, [part.copy() for part in data])

        results = _attempt(cls, data, contextlib.nullcontext())
        if results is None or not _agree(results, expected):
            return Verdict(FAILS if results is None else DIFFERS, _remedy(cls, data, expected))
        if not all(isinstance(result, ax.Array) and result.device == DEVICE for result in results):
            return Verdict(CONVERTS, MOVE_BACK)
        return Verdict(PARTLY if _goes_through_numpy(cls, data) else STAYS)


def page() -> str:
    """The whole of docs/estimators.md."""
    verdicts = {name: verdict(cls) for name, cls in all_estimators()}
    outcomes, advice = (Counter(column) for column in zip(*verdicts.values()))
    return "\n\n".join(
        [
            "# Every scikit-learn estimator",
            f"What each of the {len(verdicts)} estimators of scikit-learn {sklearn.__version__} does with `{DEVICE}` "
            f"arrays after `ax.enable_dispatch()`, with\nSciPy {scipy.__version__} and `cpu` as the default device. "
            "`python -m conformance survey estimators > docs/estimators.md` writes\nthis page from a run.",
            f"Each estimator is fitted with its default parameters on {ROWS} rows of {COLUMNS} features, and then "
            "predicts or transforms them.\nA meta-estimator wraps ones that have array API support. Every result, "
            "also after following the advice, is compared\nwith what NumPy arrays give. Other parameters, such as "
            "another `solver`, can take another path. For gradients, see\n[scikit-learn](scikit-learn.md#gradients).",
            compact_markdown(
                ["Outcome", "Estimators", "Meaning"], [(k, outcomes[k], v) for k, v in OUTCOMES.items()]
            ),
            compact_markdown(
                ["What to do", "Estimators", "How"],
                [(k, advice[k], v) for k, v in ADVICE.items() if advice[k]],
            ),
            "## By name",
            compact_markdown(
                ["Estimator", "Outcome", "What to do"], [(f"`{k}`", *v) for k, v in verdicts.items()]
            ),
        ]
    )

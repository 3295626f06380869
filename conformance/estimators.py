"""Fit every scikit-learn estimator on arrayx arrays after `enable_dispatch`, and say where it computes."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import all_estimators

import arrayx as ax
from conformance.estimator_samples import data_for, instance
from conformance.tables import compact_markdown

DEVICES = ("cpu", "xla")
_METHODS = ("predict", "predict_proba", "decision_function", "transform", "score_samples", "mahalanobis")

STAYS = "stays on the device"
TRACKED = "stays there if its input is tracked"
THROUGH_NUMPY = "has a step on NumPy"
NO_ARRAYS = "takes no arrays"
FAILS, DIFFERS, STRAYS = "WRONG: fails", "WRONG: differs", "WRONG: its results are elsewhere"


def results_of(cls: type, data: Sequence[Any]) -> list[Any]:
    """What a new estimator's methods give for `data`. Without any, one dict of what it learns."""
    estimator = instance(cls, data)
    methods = [name for name in _METHODS if hasattr(estimator, name)]
    if "transform" not in methods and hasattr(estimator, "fit_transform"):
        return [estimator.fit_transform(*data)]
    estimator.fit(*data)
    if methods := [name for name in _METHODS if hasattr(estimator, name)]:
        return [getattr(estimator, name)(data[0]) for name in methods]
    learnt = {name: value for name, value in vars(estimator).items() if name.endswith("_") and name[0] != "_"}
    return [{name: value for name, value in sorted(learnt.items()) if getattr(value, "ndim", 0)}]


def _agree(result: Any, expected: Any) -> bool:
    if isinstance(expected, dict):
        return result.keys() == expected.keys() and all(map(_agree, result.values(), expected.values()))
    a, b = (np.asarray(x.toarray() if scipy.sparse.issparse(x) else x) for x in (result, expected))
    return (a.shape, a.dtype) == (b.shape, b.dtype) and np.allclose(
        a, b, rtol=1e-4, atol=1e-6, equal_nan=True
    )


def _keeps_a_tracked_input(cls: type, data: Sequence[np.ndarray], device: str) -> bool:
    x, *rest = (ax.tensor(part, device=device) for part in data)
    if not x.is_floating_point():
        return False
    try:
        results_of(cls, [x.requires_grad_() * 1, *rest])
    except RuntimeError as error:
        if "gradient would be lost" not in str(error):
            raise
        return False
    return True


def verdict(cls: type, device: str) -> str:
    """What happens to one estimator. Results have to be those that NumPy's arrays give, and on the device."""
    with warnings.catch_warnings(action="ignore"), ax.enable_dispatch():
        data = data_for(instance(cls))
        if data is None:
            return NO_ARRAYS
        expected = results_of(cls, [part.copy() for part in data])
        ax.dispatch_report(clear=True)
        try:
            results = results_of(cls, [ax.asarray(part.copy(), device=device) for part in data])
        except Exception:
            return FAILS
        if not all(map(_agree, results, expected)):
            return DIFFERS
        for result, numpy in zip(results, expected):
            if type(numpy) is np.ndarray and not (isinstance(result, ax.Array) and result.device == device):
                return STRAYS
        used_numpy = any(row.route == "NumPy" and "split" not in row.name for row in ax.dispatch_report())
        if data[0].dtype.kind == "f" and not _keeps_a_tracked_input(cls, data, device):
            return THROUGH_NUMPY
        return STAYS if not used_numpy else TRACKED if data[0].dtype.kind == "f" else THROUGH_NUMPY


def table() -> str:
    """The count of each outcome on each device, and the names for all but the commonest."""
    found = {device: {name: verdict(cls, device) for name, cls in all_estimators()} for device in DEVICES}
    rows = []
    for outcome in (STAYS, TRACKED, THROUGH_NUMPY, NO_ARRAYS, FAILS, DIFFERS, STRAYS):
        names = [[name for name, seen in verdicts.items() if seen == outcome] for verdicts in found.values()]
        if any(names):
            shown = ", ".join(f"`{name}`" for name in sorted(set().union(*names)))
            rows.append([outcome, *map(len, names), "The others" if outcome == THROUGH_NUMPY else shown])
    return compact_markdown(["Outcome", *DEVICES, "Estimators"], rows)

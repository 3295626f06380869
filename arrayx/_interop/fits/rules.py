"""Which call has a rule, and running one: scikit-learn computes on NumPy, and a formula gives the derivatives."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from arrayx._api.arguments.default_dtype import as_written
from arrayx._api.standard.manipulation import concat
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.tracers import bottom
from arrayx._implicit.attached import beside, host, is_readable, is_tracked
from arrayx._implicit.formulas import (
    NoRule,
    checked,
    derived,
    floating,
    is_inexact,
    no_gradient,
    signature_of,
)
from arrayx._interop import routing
from arrayx._interop.contents import arrays_in, converted, with_state
from arrayx._interop.fits import clusters, covariances, kernels, linear, metrics
from arrayx._interop.sklearn_calls import SklearnCall, Switch, is_learnt, is_theirs

_ESTIMATORS = linear.ESTIMATORS | kernels.ESTIMATORS | covariances.ESTIMATORS | clusters.ESTIMATORS
_FUNCTIONS = metrics.FUNCTIONS | covariances.FUNCTIONS
# These already keep the gradient of their data on the device, unless a setting is tracked or an option is in the way.
_PORTED = ("Ridge", "RidgeClassifier")
# They call only other methods and metrics, each of which has its rule.
_COMPOSED = ("score", "fit_predict")
_CONSTANTS = ("classes_", "dual_gap_")


def _values(value: Any) -> Any:
    """It also reads what a finished transform has left in a model, from which a fit may start."""
    return host(bottom(live(value))) if isinstance(value, Array) else value


def _hosted(value: Any) -> Any:
    return converted(value, _values, _values)


@contextlib.contextmanager
def _on_numpy() -> Iterator[None]:
    with routing.inside(routing.Scope()), Switch.set_to(False):
        yield


def _plain(original: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with _on_numpy():
            return original(*first, *args, **kwargs)

    call.__signature__ = signature_of(functools.partial(original, *first))  # type: ignore[attr-defined]
    return call


@as_written
def _fit(call: SklearnCall, rule: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    settings = {name: value for name, value in vars(model).items() if not is_learnt(name)}
    sources, before = arrays_in([*args, *kwargs.values(), *settings.values()]), _hosted(dict(vars(model)))
    proxy = with_state(model, before)
    _plain(call.entry.original, proxy)(*_hosted(args), **_hosted(kwargs))
    given = {
        name: call.named.get(name)
        for name in signature_of(rule.fit).parameters
        if name not in ("model", "proxy")
    }
    try:
        with _on_numpy():
            found = rule.fit(model, proxy, **given | {"X": floating(given["X"], *sources)})
    except NoRule as lacking:
        raise no_gradient(call.title, lacking) from None
    for name in before.keys() - vars(proxy).keys():
        del vars(model)[name]
    for name, value in vars(proxy).items():
        if is_inexact(value) and name not in _CONSTANTS and is_learnt(name):
            # A part that is not tracked is a constant, which the rule has no need to confirm.
            if (formula := found.get(name)) is None or is_tracked(formula):
                value = checked(f"{type(model).__name__}.{name}", value, formula, sources)
            elif np.ndim(value):
                value = beside(value, *sources)
            vars(model)[name] = value
        elif is_learnt(name) or name not in before:
            vars(model)[name] = found.get(name, value)
    return model


def _method(call: SklearnCall, formula: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    original = _plain(call.entry.original, with_state(model, _hosted(dict(vars(model)))))
    sources = arrays_in(vars(model).values())
    return derived(call.title, original, functools.partial(formula, model), args, kwargs, sources)


def _function(call: SklearnCall, formula: Any, /, *args: Any, **kwargs: Any) -> Any:
    return derived(call.title, _plain(call.entry.original), formula, args, kwargs)


def _fit_transform(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    return model.fit(X, y, sample_weight).transform(X)


def _cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    method: str = "predict",
    **_: Any,
) -> Array:
    """scikit-learn's own joins the predictions with the library of `X`."""
    base, selection, utils = (sys.modules[f"sklearn.{name}"] for name in ("base", "model_selection", "utils"))

    def rows(data: Any, places: Any) -> Any:
        return (
            None
            if data is None
            else data[places]
            if isinstance(data, Array)
            else utils._safe_indexing(data, places)
        )

    with _on_numpy():
        splitter = selection.check_cv(_hosted(cv), _hosted(y), classifier=base.is_classifier(estimator))
        splits = list(splitter.split(*_hosted((X, y, groups))))
    order = np.concatenate([test for _, test in splits])
    if not np.array_equal(np.sort(order), np.arange(np.shape(X)[0])):
        raise ValueError("cross_val_predict only works for partitions")
    parts = []
    for train, test in splits:
        model = base.clone(estimator).fit(rows(X, train), rows(y, train))
        if method != "predict" and len(getattr(model, "classes_", ())) not in (0, len(np.unique(_hosted(y)))):
            raise no_gradient("cross_val_predict", "a fold that lacks a class")
        parts.append(getattr(model, method)(rows(X, test)))
    join: Any = concat if any(isinstance(part, Array) for part in parts) else np.concatenate
    return join(parts)[np.argsort(order)]  # type: ignore[no-any-return]


def rule_for(call: SklearnCall, arrays: list[Array]) -> Callable[..., Any] | None:
    """What to run in the place of a call that has a tracked array among `arrays`."""
    name, model = call.entry.name, call.estimator
    if call.subject is None:
        if (
            name == "cross_val_predict"
            and not isinstance(call.named["X"], Array)
            and not call.named.get("params")
        ):
            return _cross_val_predict
        has_tracked_setting = any(is_tracked(x) and not x.ndim for x in arrays)
        formula = _FUNCTIONS.get(name) or (kernels.FUNCTIONS.get(name) if has_tracked_setting else None)
        return formula and functools.partial(_function, call, formula)
    if model is None or not is_theirs(call.entry.owner):
        return None
    kind = next(cls.__name__ for cls in type(model).__mro__ if is_theirs(cls))
    rule, settings = (
        _ESTIMATORS.get(kind),
        [value for key, value in vars(model).items() if not is_learnt(key)],
    )
    if rule is None:
        return None
    if kind in _PORTED and name not in _COMPOSED and not any(map(is_tracked, arrays_in(settings))):
        has_arrays = name == "fit" or isinstance(call.named.get("X"), Array | np.ndarray)
        if has_arrays and not call.obstacle():
            return None
    if name == "fit":
        given = arrays_in([*call.named.values(), *settings])
        if not all(map(is_readable, given)) and call.obstacle() == routing.NOT_PORTED:
            raise TypeError(
                f"{call.title} needs values, and inside vmap or compile there are none; use a loop"
            )
        return functools.partial(_fit, call, rule) if all(map(is_readable, given)) else None
    if not all(map(is_readable, arrays)):
        return None
    if hasattr(rule, name := name.strip("_")):
        return functools.partial(_method, call, getattr(rule, name))
    if name == "fit_transform":
        return _fit_transform
    return call.entry.original if name in _COMPOSED else None

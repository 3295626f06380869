"""Carrying tracked arrays through scikit-learn's model selection, which copies settings and makes scores floats."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from types import FunctionType
from typing import Any

from arrayx._api.standard.manipulation import stack
from arrayx._base.call_sites import uncounted
from arrayx._core.array import Array
from arrayx._implicit.attached import beside, is_tracked
from arrayx._interop.contents import converted


def clone_keeping_gradients(original: FunctionType) -> Callable[..., Any]:
    """`clone`, whose copy of a tracked setting would be a new leaf."""

    @uncounted
    def clone(estimator: Any, **options: Any) -> Any:
        return estimator if is_tracked(estimator) else original(estimator, **options)

    return clone


class _Score(float):
    """A number that `cross_validate` accepts, and that knows its array."""

    array: Array


def _caller() -> str | None:
    """The innermost public function of model selection that is running. Its call may have shown no array."""
    for frame, _ in traceback.walk_stack(None):
        is_selecting = frame.f_globals.get("__name__", "").startswith("sklearn.model_selection")
        if is_selecting and not frame.f_code.co_name.startswith(("_", "<")):
            return frame.f_code.co_name
    return None


def _as_number(value: Any) -> Any:
    if not is_tracked(value):
        return value
    if _caller() != "cross_validate":
        return float(value)  # which makes a gradient that would lack it raise
    score = _Score(value.item())
    score.array = value
    return score


class _Scorer:
    def __init__(self, scorer: Any) -> None:
        self._scorer = scorer

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._scorer)

    @uncounted
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return converted(self._scorer(*args, **kwargs), _as_number)

    def __repr__(self) -> str:
        return repr(self._scorer)


def score_keeping_gradients(original: FunctionType) -> Callable[..., Any]:
    """`_score`, which takes `item()` of each."""

    @uncounted
    def score(estimator: Any, X_test: Any, y_test: Any, scorer: Any, *args: Any, **kwargs: Any) -> Any:
        return original(estimator, X_test, y_test, _Scorer(scorer), *args, **kwargs)

    return score


def table_keeping_gradients(original: FunctionType) -> Callable[..., Any]:
    """`_aggregate_score_dicts`, which makes a column of each kind of score."""

    def table(scores: Any) -> Any:
        columns = original(scores)
        for key in columns:
            if arrays := [row[key].array for row in scores if type(row[key]) is _Score]:
                columns[key] = stack(
                    [beside(getattr(row[key], "array", row[key]), *arrays) for row in scores]
                )
        return columns

    return table

"""What scikit-learn can do with Arrays, and which of its functions are diverted."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from arrayx._base.call_sites import uncounted
from arrayx._base.counters import count_routes
from arrayx._core.array import Array
from arrayx._core.escapes import LOST
from arrayx._implicit.attached import is_tracked
from arrayx._interop import routing, scores
from arrayx._interop.contents import SCALARS, arrays_in, converted, is_estimator, is_numeric, with_state
from arrayx._interop.diverting import divert, methods_of
from arrayx._interop.routing import NOT_PORTED, Call, Entry, Scope, arrays_win, obstacle_in


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These hand their data to other estimators, scorers or `_safe_indexing`, and compute little themselves.
_STEPS = _words("""Pipeline FeatureUnion GridSearchCV RandomizedSearchCV FrozenEstimator cross_val_score cross_validate
    cross_val_predict train_test_split shuffle resample""")
# Beyond those with the tag `array_api_support`: whole estimators, and methods by the class that defines them.
_ESTIMATORS = _words("""PCA RidgeClassifier MaxAbsScaler EmpiricalCovariance.fit GaussianRandomProjection
    LabelBinarizer FixedThresholdClassifier SelfTrainingClassifier SequentialFeatureSelector
    FunctionTransformer LinearModel.predict MultiOutputLinearModel.predict LinearClassifierMixin.decision_function
    LinearClassifierMixin.predict LogisticRegression.predict_proba _GeneralizedLinearRegressor.predict
    _BasePCA.transform _BasePCA.inverse_transform SelectorMixin.transform RobustScaler.transform
    RobustScaler.inverse_transform""")
_FUNCTIONS = _words("""accuracy_score additive_chi2_kernel balanced_accuracy_score binarize brier_score_loss
    calinski_harabasz_score chi2_kernel cohen_kappa_score confusion_matrix cosine_distances cosine_similarity
    d2_absolute_error_score d2_brier_score d2_log_loss_score d2_pinball_score d2_tweedie_score det_curve
    euclidean_distances explained_variance_score f1_score fbeta_score hamming_loss jaccard_score laplacian_kernel
    linear_kernel log_loss manhattan_distances max_error mean_absolute_error mean_absolute_percentage_error
    mean_gamma_deviance mean_pinball_loss mean_poisson_deviance mean_squared_error mean_squared_log_error
    mean_tweedie_deviance median_absolute_error multilabel_confusion_matrix normalize paired_cosine_distances
    paired_euclidean_distances paired_manhattan_distances pairwise_distances pairwise_kernels polynomial_kernel
    precision_recall_curve precision_recall_fscore_support precision_score r2_score rbf_kernel recall_score roc_curve
    root_mean_squared_error root_mean_squared_log_error sigmoid_kernel zero_one_loss check_array
    check_consistent_length column_or_1d softmax row_norms safe_sparse_dot""")
# The options with which those functions are known to work. Several others lead to code that needs NumPy.
_OPTIONS = _words("""gamma degree coef0 squared metric dense_output norm axis copy threshold multioutput average
    normalize power alpha beta zero_division dtype ensure_2d accept_sparse input_name force_finite return_norm warn""")
# Each of their many steps goes through NumPy anyway, which on a small table takes ten times as long as the step.
_BY_SCIPY_S_SOLVERS = ("LogisticRegression", "LogisticRegressionCV", "PoissonRegressor")
_SMALL = "its solver is faster there on small data"
_METRICS = _words(
    "cosine euclidean l2 manhattan linear rbf poly polynomial sigmoid laplacian chi2 additive_chi2"
)
# Arguments that describe the work and are no data. The library reads them with NumPy on every route.
_SETTINGS = _words("cv groups labels classes pos_label stratify multioutput")
# They take or give estimators and settings, and would be misled by a converted copy.
_NOT_DIVERTED = _words("""clone get_config set_config config_context get_params set_params set_output get_tags delayed
    get_metadata_routing check_is_fitted validate_data check_scoring make_scorer make_pipeline make_union
    make_column_transformer is_classifier is_regressor is_clusterer is_outlier_detector estimator_html_repr
    check_random_state check_cv available_if set_callbacks""")
_OF_ANY_ESTIMATOR = _words("""fit partial_fit fit_transform fit_predict fit_resample transform inverse_transform predict
    predict_proba predict_log_proba decision_function score score_samples split""")
_KERNELS = "sklearn.gaussian_process.kernels"
_OF_SPLITTERS = ("split", "get_n_splits")
_LEFT_ALONE = _words(
    "externals tests conftest estimator_checks metadata_routing exceptions callback parallel fixes"
)


def is_theirs(thing: Any) -> bool:
    return (getattr(thing, "__module__", None) or "").startswith("sklearn.")


def is_learnt(name: str) -> bool:
    return name.endswith("_") or name.startswith("_")


def _is_users_code(value: Any) -> bool:
    """A function that is not known to take Arrays as it takes ndarrays."""
    if isinstance(value, dict | list | tuple):
        return any(map(_is_users_code, value.values() if isinstance(value, dict) else value[:32]))
    value = getattr(value, "_score_func", value)
    if not callable(value) or isinstance(value, type) or is_estimator(value):
        return False
    return (getattr(value, "__module__", None) or "").partition(".")[0] not in ("sklearn", "arrayx")


def _overrides(estimator: Any) -> dict[str, Any]:
    """What scikit-learn would choose for Arrays by itself, with a warning that ndarrays do not get."""
    name, given = type(estimator).__name__, vars(estimator)
    if name == "PCA" and given["power_iteration_normalizer"] == "auto":
        return {} if given["iterated_power"] in (0, 1, 2) else {"power_iteration_normalizer": "QR"}
    if name in ("Ridge", "RidgeClassifier") and given["solver"] == "auto" and not given["positive"]:
        return {"solver": "svd"} if sys.modules["sklearn"].__version__.startswith("1.9.") else {}
    return {}


def _unsupported_setting(estimator: Any) -> str | None:
    """The hyperparameter with which an estimator cannot take Arrays, where its tag does not tell."""
    name, given = type(estimator).__name__, vars(estimator)
    refused: dict[str, Callable[[Any], bool]] = {
        "PCA.svd_solver": lambda value: value == "arpack",
        "PCA.power_iteration_normalizer": lambda value: value == "LU",
        "LinearDiscriminantAnalysis.solver": lambda value: value != "svd",
        "Ridge.solver": lambda value: value not in ("auto", "svd"),
        "Ridge.positive": bool,
        "RidgeClassifier.solver": lambda value: value not in ("auto", "svd"),
        "RidgeClassifier.positive": bool,
        "PolynomialFeatures.order": lambda value: value != "C",
        "LabelBinarizer.sparse_input_": bool,
        "LabelBinarizer.sparse_output": bool,
        "RidgeCV.scoring": lambda value: value is not None,
        "RidgeClassifierCV.scoring": lambda value: value is not None,
        "RidgeCV.cv": lambda value: value is not None,
        "RidgeClassifierCV.cv": lambda value: value is not None,
    }
    for key, value in given.items():
        if (is_refused := refused.get(f"{name}.{key}")) and is_refused(value):
            return f"{key}={value!r}"
    return None


class SklearnCall(Call):
    def __init__(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any], outer: Scope) -> None:
        super().__init__(entry, args, kwargs, outer)
        self.estimator = (
            self.subject if is_estimator(self.subject) and hasattr(self.subject, "__dict__") else None
        )
        self.learns = "fit" in entry.name
        self.has_steps = (entry.name if self.subject is None else type(self.subject).__name__) in _STEPS

    @functools.cached_property
    def has_estimators(self) -> bool:  # type: ignore[override]
        if self.estimator is None:
            return any(map(is_estimator, self.named.values()))
        return self.has_steps or not is_theirs(type(self.estimator)) or self._wraps_estimators()

    def _wraps_estimators(self) -> bool:
        names = ("estimator", "estimators", "regressor", "transformers")
        return any(vars(self.estimator).get(name) is not None for name in names)

    @staticmethod
    def is_concerned(scope: Scope, given: tuple[Any, ...]) -> bool:
        return scope.is_native or Call.is_concerned(
            scope, given
        )  # with its switch on, it refuses some ndarrays

    def __enter__(self) -> None:
        arrays = arrays_in([*self.named.values()]) + self.state(objects=True)
        if not any(map(is_tracked, arrays)):
            return super().__enter__()
        from arrayx._interop.fits.rules import rule_for

        if (rule := rule_for(self, arrays)) is not None:
            count_routes([(self.title, "NumPy", "its gradient comes from a rule", 1, 0, 0)])
            self.function = functools.partial(self._by_rule, rule)
            return None
        super().__enter__()
        if self.is_native and not self.has_steps and any(is_tracked(x) and not x.ndim for x in self.state()):
            self.reason = self.reason or "a setting has to be a number"
        if self.has_estimators:  # a worker would get a copy, without the history
            self.exits.enter_context(sys.modules["joblib"].parallel_config(backend="sequential"))
        return None

    @uncounted
    def _by_rule(self, rule: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return rule(*args, **kwargs)
        except RuntimeError as error:
            if LOST in str(error):
                self.tell_outer_calls(error)
            raise

    def is_transparent(self) -> bool:
        outer = self.outer.call
        if outer is None:
            return False
        if self.subject is not None:
            return self.subject is outer.used
        if not isinstance(outer, SklearnCall):
            return False
        return outer.computes_itself or self.entry.original.__module__.startswith("sklearn.utils")

    def _is_read(self, name: str) -> bool:
        """A fit from the start reads nothing that an earlier one has left, which may be of a finished transform."""
        starts_again = self.learns and self.entry.name != "partial_fit"
        return not (starts_again and is_learnt(name) and not vars(self.estimator).get("warm_start"))

    def state(self, objects: bool = False) -> list[Array]:
        if self.estimator is None:
            return []
        values = [value for name, value in vars(self.estimator).items() if self._is_read(name)]
        return arrays_in(values, objects)

    def is_decided_by_state(self) -> bool:
        return not any(
            hasattr(value, "shape") or isinstance(value, list | tuple) for value in self.named.values()
        )

    def obstacle(self) -> str | None:
        if not Switch.works:
            return "this version of scikit-learn is not known"
        if reason := self._unported() or self._unfit_data():
            return reason
        if self.learns and type(self.estimator).__name__ in _BY_SCIPY_S_SOLVERS:
            if getattr(self.named.get("X"), "nbytes", 0) < routing.LARGE_ENOUGH:
                return _SMALL
        settings = {} if self.estimator is None else vars(self.estimator)
        if any(_is_users_code(v) for k, v in (settings | self.named).items() if not is_learnt(k)):
            return "it calls a function of yours"
        output = settings.get("_sklearn_output_config", {}).get("transform")
        if "transform" in self.entry.name and not self.has_steps:
            if (output or sys.modules["sklearn"].get_config()["transform_output"]) != "default":
                return "its output is a data frame"
        metric = self.named.get("metric", "l2")
        return None if isinstance(metric, str) and metric in _METRICS else f"metric={metric!r}"

    def _unported(self) -> str | None:
        estimator, name, owner = self.estimator, self.entry.name, self.entry.owner
        if self.has_steps:
            return None
        if estimator is None or owner is None:
            if self.subject is not None or name not in _FUNCTIONS:
                return NOT_PORTED
            given = [
                k for k, v in self.named.items() if v is not None and (k in _SETTINGS or type(v) in SCALARS)
            ]
            return next((f"the option {key}" for key in given if key not in _OPTIONS), None)
        kind = type(estimator)
        if not is_theirs(kind) and not any(
            "__sklearn_tags__" in vars(c) for c in kind.__mro__ if not is_theirs(c)
        ):
            return NOT_PORTED
        if is_theirs(kind) and f"{owner.__name__}.{name}" in _ESTIMATORS:
            return None
        if name == "score" and getattr(getattr(estimator, "_base_loss", None), "xp", np) is None:
            return "its loss is NumPy's"
        if reason := _unsupported_setting(estimator):
            return reason
        if is_theirs(kind) and kind.__name__ in _ESTIMATORS:
            return None
        if kind.__name__ == "GaussianMixture" and not self.learns:
            return None
        tags = getattr(estimator, "__sklearn_tags__", None)
        return None if tags is not None and tags().array_api_support else NOT_PORTED

    def _unfit_data(self) -> str | None:
        data = [value for name, value in self.named.items() if name not in _SETTINGS]
        if self.has_steps:
            return None if self.estimator is None and not self.has_estimators else self._unfit_first(data)
        if type(self.named.get("sample_weight")) in (int, float):
            return "one weight for all samples"
        is_encoder = type(self.estimator).__name__ in ("LabelEncoder", "LabelBinarizer")
        if is_encoder and any(getattr(value, "dtype", None) == np.bool_ for value in data):
            return "boolean labels"  # it would look them up in a dict
        if self.estimator is not None and not self.learns:
            data += [value for name, value in vars(self.estimator).items() if name == "classes_"]
        return self._unfit_first(data) or next(filter(None, map(obstacle_in, map(_as_data, data))), None)

    def _unfit_first(self, data: list[Any]) -> str | None:
        first = next((value for value in data if not is_estimator(value)), None)
        return f"a {type(first).__name__}" if isinstance(first, list | tuple) else obstacle_in(first)

    def may_be_offloaded(self) -> bool:
        if self.estimator is None:
            return not self.entry.original.__module__.startswith("sklearn.utils")
        is_in_place = vars(self.estimator).get("copy") is False
        return is_theirs(type(self.estimator)) and not is_in_place and not hasattr(self.estimator, "func")

    def for_numpy(self, name: str, value: Any) -> Any:
        is_only_counted = name == "X" and self.entry.name in _OF_SPLITTERS and is_theirs(self.subject)
        return value if is_only_counted else super().for_numpy(name, value)

    def for_device(self, name: str, value: Any) -> Any:
        if name in _SETTINGS:
            return converted(value, self.border.constants_to_numpy)
        if isinstance(value, Array) and not value.ndim:
            return self.border.constants_to_numpy(value)
        if self.has_steps:
            return value
        return self.border.to_device(_as_data(value))

    def stand_in(self) -> Any:
        if self.estimator is None:
            return self.subject
        before = vars(self.estimator)
        state = {name: self._attribute(name, value) for name, value in before.items()}
        state |= (
            _overrides(self.estimator) if self.is_native and self.learns and is_theirs(self.estimator) else {}
        )
        keeps_arrays = self.is_offloaded or self.reason == _SMALL
        if not keeps_arrays and all(state[name] is value for name, value in before.items()):
            return self.estimator
        other = with_state(self.estimator, state)
        self.exits.callback(self._keep, other, state)
        return other

    def _attribute(self, name: str, value: Any) -> Any:
        border = self.border
        if not self._is_read(name):
            return value
        if self.is_native and is_learnt(name):
            return value if self.has_steps or not getattr(value, "ndim", 0) else border.to_device(value)
        # An estimator inside this one may be fitted in place, so only a frozen one can be replaced by a copy.
        is_kept = self.is_native or (self.learns and type(value).__name__ != "FrozenEstimator")
        return converted(value, border.constants_to_numpy, None if is_kept else border.constants_to_numpy)

    def _keep(self, other: Any, given: dict[str, Any]) -> None:
        """Give the estimator what its stand-in has learnt."""
        ours, theirs = vars(self.estimator), vars(other)
        for name in given.keys() - theirs.keys():
            ours.pop(name, None)
        for name, value in theirs.items():
            if name not in given or value is not given[name] or (self.learns and is_learnt(name)):
                if self.is_offloaded:
                    value = converted(value, self.border.result_to_numpy, self.border.result_to_numpy)
                elif self.reason == _SMALL and self.border.device is not None:
                    value = self.border.to_device(value)
                ours[name] = value

    def switched(self, is_native: bool) -> AbstractContextManager[Any]:
        return Switch.set_to(is_native)

    def brings_results_back(self) -> bool:
        return self.entry.name != "split"  # its indices are for any kind of data


def _as_data(value: Any) -> Any:
    """A Series or a flat list as an ndarray, since targets and weights often come so."""
    is_flat = type(value) is list and value and not isinstance(value[0], list | tuple | dict | Array)
    if is_flat or (getattr(value, "ndim", 0) == 1 and isinstance(getattr(value, "dtype", None), np.dtype)):
        if is_flat or hasattr(value, "iloc"):
            return host if is_numeric(host := np.asarray(value)) or host.dtype.kind in "UO" else value
    return value


class Switch:
    """scikit-learn's own `array_api_dispatch`, which is on only inside a native call."""

    works = False
    config_context: Callable[..., AbstractContextManager[Any]]

    @classmethod
    def set_to(cls, value: bool) -> AbstractContextManager[Any]:
        is_set = sys.modules["sklearn"].get_config()["array_api_dispatch"] == value
        return (
            nullcontext()
            if is_set or (value and not cls.works)
            else cls.config_context(array_api_dispatch=value)
        )

    @classmethod
    def around(cls, original: FunctionType) -> Callable[..., Any]:
        cls.config_context = original
        return _config_context


@contextmanager
def _config_context(**settings: Any) -> Iterator[None]:
    """scikit-learn's, where `array_api_dispatch=False` also means that results stay NumPy's."""
    scope = routing.current.get() or routing.Process.scope
    # Its workers repeat every setting of their caller's, which says nothing about this one.
    if (
        settings.get("array_api_dispatch") is not None
        and settings.keys() != sys.modules["sklearn"].get_config().keys()
    ):
        scope = (scope or Scope())._replace(is_declined=not settings["array_api_dispatch"])
    with routing.inside(scope), Switch.config_context(**settings):
        yield


def _divert_methods(cls: type) -> None:
    is_own = is_theirs(cls)
    for name, function, takes_instance in methods_of(cls):
        is_called = name == "__call__" or (name == "__init__" and not hasattr(cls, "get_params"))
        is_public = (is_called or not name.startswith("_")) and name not in _NOT_DIVERTED
        if is_public if is_own else name in _OF_ANY_ESTIMATOR:
            title = name if takes_instance else f"{cls.__name__}.{name}"
            divert(function, functools.partial(Entry, SklearnCall, title, cls if takes_instance else None))


def _subclasses(cls: Any) -> Iterator[type]:
    for child in cls.__subclasses__():
        yield child
        yield from _subclasses(child)


def _extensible() -> list[Any]:
    base = sys.modules.get("sklearn.base")
    return [getattr(base, name) for name in ("BaseEstimator", "TransformerMixin") if hasattr(base, name)]


def divert_other_estimators() -> None:
    """Those of users and of other packages, now and whenever one is defined."""
    for base in _extensible():
        for cls in _subclasses(base):
            if not is_theirs(cls):
                _divert_methods(cls)
        if "__init_subclass__" not in vars(base):
            base.__init_subclass__ = classmethod(functools.partial(_on_subclass, base))


def _on_subclass(base: Any, cls: type, /, **options: Any) -> None:
    super(base, cls).__init_subclass__(**options)
    if not is_theirs(cls):
        _divert_methods(cls)


def forget() -> None:
    Switch.works = False
    kernel: Any = getattr(sys.modules.get(_KERNELS), "Kernel", object)
    if "__array_ufunc__" in vars(kernel):
        del kernel.__array_ufunc__
    for base in _extensible():
        if isinstance(getattr(vars(base).get("__init_subclass__"), "__func__", None), functools.partial):
            del base.__init_subclass__


def loaded(module: ModuleType) -> None:
    """Divert what a module of scikit-learn's makes public."""
    name, members = module.__name__, vars(module)
    if (
        name == "sklearn.utils._array_api"
        and type(check := members.get("_check_array_api_dispatch")) is FunctionType
    ):
        divert(check, lambda original: lambda enabled: None)  # it asks for SciPy's switch, which stays off
        Switch.works = True
    elif (
        name.endswith("compat.common._helpers")
        and type(seam := members.get("array_namespace")) is FunctionType
    ):
        divert(seam, arrays_win)
    elif name == "sklearn":
        divert(module.config_context, Switch.around)
    elif name == _KERNELS:
        module.Kernel.__array_ufunc__ = (
            None  # so that in `amplitude * RBF()` an array gives way to the kernel
        )
    elif name == "sklearn.base":
        divert_other_estimators()
        divert(module.clone, scores.clone_keeping_gradients)
    elif (
        name == "sklearn.model_selection._validation"
        and {"_score", "_aggregate_score_dicts"} <= members.keys()
    ):
        divert(module._score, scores.score_keeping_gradients)
        divert(module._aggregate_score_dicts, scores.table_keeping_gradients)
    if "._" in name or not _LEFT_ALONE.isdisjoint(name.split(".")):
        return
    for key, value in list(members.items()):
        if key.startswith("_") or key in _NOT_DIVERTED or not isinstance(value, FunctionType | type):
            continue
        if not is_theirs(value) or (key not in members.get("__all__", ()) and value.__module__ != name):
            continue
        if isinstance(value, FunctionType):
            divert(value, functools.partial(Entry, SklearnCall, key, None))
        elif hasattr(value, "get_params") or not value.__module__.startswith("sklearn.utils"):
            for cls in filter(is_theirs, value.__mro__):
                _divert_methods(cls)

"""Make scikit-learn parametrise its array API tests with the namespace under test.

Tests pass the device as a string when they create their inputs. The default device stays the
host, so an estimator that loses its input's device fails.
"""

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import pytest
from sklearn.utils import _array_api

from conformance.plugins.selection import keep_only


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # scikit-learn's conftest imports modules that bind these generators by name.
    name = early_config.known_args_namespace.conformance_module
    device = early_config.known_args_namespace.conformance_device
    # scikit-learn would skip every test of a namespace that does not import.
    importlib.import_module(name)

    def namespaces(include_numpy_namespaces: bool = True) -> Iterator[str]:
        if include_numpy_namespaces or name != "numpy":
            yield name

    def combinations(include_numpy_namespaces: bool = True) -> Iterator[tuple[str, str | None, str]]:
        for namespace in namespaces(include_numpy_namespaces):
            yield namespace, device, "float64"
            yield namespace, device, "float32"

    def mixed_inputs() -> Iterator[tuple[Any, Any, str]]:
        ours = _array_api.NamespaceAndDevice(name, device)
        numpy = _array_api.NamespaceAndDevice("numpy", None)
        if name != "numpy":
            yield numpy, ours, f"numpy to {name}"
            yield ours, numpy, f"{name} to numpy"

    _array_api.yield_namespaces = namespaces
    _array_api.yield_namespace_device_dtype_combinations = combinations
    _array_api.yield_mixed_namespace_input_permutations = mixed_inputs


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    name = config.getoption("conformance_module")

    def is_parametrised_with_namespace(item: pytest.Item) -> bool:
        return hasattr(item, "callspec") and _mentions(tuple(item.callspec.params.values()), name)

    keep_only(config, items, is_parametrised_with_namespace)


def _mentions(value: object, name: str) -> bool:
    """Whether `name` is a parameter: alone, paired with a device, or bound to an estimator check."""
    if isinstance(value, partial):
        value = tuple(value.keywords.values())
    if isinstance(value, tuple):
        return any(_mentions(member, name) for member in value)
    return isinstance(value, str) and value == name

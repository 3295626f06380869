"""Where the private names in pickles from before 0.2 are now. Later pickles name only paths that stay.

Objects whose attributes have changed since bring them up to date in their own `__setstate__`.
"""

from __future__ import annotations

import functools
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_MOVED = {
    "_api.conversion": "_api.interop.conversion",
    "_api.coo": "_api.extensions.sparse",
    "_api.creation": "_api.standard.creation",
    "_api.data_types": "_api.standard.data_types",
    "_api.dlpack": "_api.interop.dlpack",
    "_api.ecosystem": "_interop.switching",
    "_api.interop.ecosystem": "_interop.switching",
    "_api.einsum": "_api.extensions.einsum",
    "_api.elementwise": "_api.standard.elementwise",
    "_api.execution": "_api.extensions.execution",
    "_api.export": "_api.interop.pickling _api.interop.to_python",
    "_api.extras": "_api.extensions.numpy_functions",
    "_api.foreign": "_api.interop.foreign",
    "_api.fused": "_api.extensions.fused",
    "_api.hooks": "_api.extensions.hooks",
    "_api.in_place": "_api.operators",
    "_api.inspection": "_api.standard.inspection",
    "_api.logic": "_api.standard.logic",
    "_api.manipulation": "_api.standard.manipulation",
    "_api.methods": "_kinds.torch_methods _kinds.ndarray_methods",
    "_api.networks": "_api.extensions.networks _api.extensions.convolutions",
    "_api.numpy_protocols": "_kinds.numpy_protocols",
    "_api.interop.numpy_protocols": "_kinds.numpy_protocols",
    "_api.printing": "_api.interop.printing",
    "_api.products": "_api.standard.linear_algebra",
    "_api.searching": "_api.standard.searching",
    "_api.selecting": "_api.extensions.torch_functions _kinds.ndarray_methods",
    "_api.sets": "_api.standard.sets",
    "_api.sorting": "_api.standard.sorting",
    "_api.statistics": "_api.standard.statistics",
    "_api.taking": "_api.standard.indexing",
    "_api.tolerant": "_api.extensions.nan_reductions _api.extensions.value_checks",
    "_api.utility": "_api.standard.utility",
    "_api.to_numpy": "_api.interop.to_numpy _kinds.numpy_protocols",
    "_api.extensions.torch_methods": "_kinds.torch_methods",
    "_api.extensions.nans_and_closeness": "_api.extensions.nan_reductions _api.extensions.value_checks",
    "_api.extensions.networks": "_api.extensions.convolutions",
    "_api.extensions.torch_functions": "_kinds.ndarray_methods",
    "_api.extensions.padding": "_kinds.ndarray_methods",
    "_alias.indexing": "_api.aliasing.indexing",
    "_exporting.programs": "_transforms.export.programs",
    "_exporting.recording": "_transforms.export.recording",
    "_ndarray_methods": "_kinds.ndarray_methods _kinds.torch_methods _kinds.ambiguous",
    "_saving": "_api.interop.saving",
    "_shorthands": "_kinds.shorthands linalg._distances",
    "_backends.xla.dimensions": "_xla.dimensions",
    "_array": "_kinds.array",
    "_transforms.compiling": "_transforms.compiled.functions _transforms.compiled.following",
    "_transforms.compiled.functions": "_transforms.compiled.following",
    "nn._distances": "nn nn.functional",
    "nn._transposed": "nn nn._convolutions",
    "nn._functions": "nn.functional",
    "nn._layers": "nn._linear nn._convolutions nn._pooling nn._norms nn._embeddings",
}


class LostGradientWarning(UserWarning):
    """Nothing gives this warning, but a stored record of a run may hold one."""

    __module__ = "arrayx"


REMOVED = {"LostGradientWarning": LostGradientWarning}


def _find(former: str, name: str) -> Any:
    if not name.startswith("__"):
        for home in _MOVED[former].split():
            if hasattr(module := import_module(f"arrayx.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'arrayx.{former}' has no attribute {name!r}")


def register() -> None:
    """Those of the modules that still exist have been imported by now, and have lost only some names."""
    for former in _MOVED:
        module = sys.modules.setdefault(f"arrayx.{former}", ModuleType(f"arrayx.{former}"))
        vars(module)["__getattr__"] = functools.partial(_find, former)

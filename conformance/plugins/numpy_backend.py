"""Run NumPy's tests on `arrayx.numpy`, and tell apart the passes that say little about arrayx.

Only the test modules see other names. NumPy itself is unchanged, and its functions are not dispatched, so
it alone compares the results.
"""

import builtins
import sys
from collections.abc import Generator
from types import FrameType, ModuleType
from typing import Any

import pytest

import arrayx as ax
from arrayx._api.interop import host_calls
from arrayx._core.modes import switch
from conformance.plugins.numpy_names import collected, stand_in
from conformance.plugins.selection import keep_only
from conformance.report import NO_ARRAY, WITH_HOST


def pytest_configure(config: pytest.Config) -> None:
    patch, plain_import = pytest.MonkeyPatch(), builtins.__import__
    config.add_cleanup(patch.undo)

    def bound_import(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> ModuleType:
        module = plain_import(name, globals, *args, **kwargs)
        importer = (globals or {}).get("__name__", "").rpartition(".")[2]
        return stand_in(module) if name.split(".")[0] == "numpy" and importer.startswith("test_") else module

    patch.setattr(builtins, "__import__", bound_import)
    witness = Witness()
    config.pluginmanager.register(witness)
    for name, module in list(sys.modules.items()):
        if name.startswith("arrayx.") and vars(module).get("on_host") is witness.plain:
            patch.setattr(module, "on_host", witness.on_host)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    # It calls NumPy's C wrapper of LAPACK in a fork, which on an error would run the remaining tests again.
    keep_only(config, items, lambda item: item.name != "test_xerbla_override")


def pytest_collection_finish(session: pytest.Session) -> None:
    collected.set()
    # Most tests of linalg ask this helper whether a result's type is exactly ndarray.
    if linalg := sys.modules.get("numpy.linalg.tests.test_linalg"):
        vars(linalg)["consistent_subclass"] = lambda result, given: isinstance(result, ax.Array)


class Witness:
    """Sees whether a test meets an Array, and whether `arrayx.numpy` leaves any of its calls to NumPy.

    The fast paths do that in compiled code, unseen, and for nearly every small call. So with them each test counts.
    """

    def __init__(self) -> None:
        self.plain = host_calls.on_host
        self.met_array = self.used_host = False

    def on_host(self, function: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        self.used_host |= not name.startswith("numpy.random")  # drawing a test's input is not what it tests
        return self.plain(function, name, *args, **kwargs)

    def watch(self, frame: FrameType, event: str, value: Any) -> None:
        if event == "return" and isinstance(value, ax.Array):
            self.met_array = True
            sys.setprofile(None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self.met_array, self.used_host = False, switch.fast
        sys.setprofile(self.watch)
        try:
            return (yield)
        finally:
            sys.setprofile(None)
            if self.used_host or not self.met_array:
                item.user_properties.append(("outcome", WITH_HOST if self.met_array else NO_ARRAY))

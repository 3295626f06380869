"""Results of a recording that share memory with an outside array or with each other. A call derives them again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from arrayx._api.aliasing import views
from arrayx._api.aliasing.strides import can_view_as
from arrayx._core.array import Array, Steps, alias_of
from arrayx._core.dispatch import live
from arrayx._core.modes import setting
from arrayx._core.tracers import set_traits
from arrayx._core.tracing import Trace, whole_of
from arrayx._prims.structure import layout


class View(NamedTuple):
    """How a result follows from its source."""

    steps: Steps
    is_detached: bool
    is_frozen: bool
    traits: int

    def of(self, source: Array) -> Array:
        x = views.detached(source) if self.is_detached else source
        with setting("grad", True):
            for prim, params in self.steps:
                if prim is layout.reshape and not can_view_as(live(x), params["shape"]):
                    x = layout.copy(x)  # as `reshape` does for an argument that is laid out so
                x = views.view(x, prim, params)
        if self.is_frozen:
            alias = alias_of(x)
            (alias if alias.base is None else alias_of(alias.base)).frozen = True
        return set_traits(x, self.traits)


def sources(results: Sequence[Array], trace: Trace) -> tuple[list[Array], dict[int, View]]:
    """For each result, itself or the array that it is a view of; and those views, by position."""
    found, derived = [live(y) for y in results], {}
    proxies = {id(e.proxy) for e in trace.externals if e.array is not None}
    wholes = {e.alias.storage: e.proxy for e in trace.externals if e.array is not None and e.owns_storage}
    counts = Counter([alias_of(y).storage for y in {id(y): y for y in found}.values()])
    for y in found:
        alias = alias_of(y)
        top = y if alias.base is None else alias.base
        if counts[alias.storage] > 1 and not (alias_of(top).steps or alias_of(top).detached):
            wholes.setdefault(alias.storage, top)
    for k, y in enumerate(found):
        alias = alias_of(y)
        if counts[alias.storage] > 1 and alias.storage not in wholes:
            wholes[alias.storage] = live(whole_of(y))
        whole = wholes.get(alias.storage, y)
        if y is whole or id(y) in proxies:
            continue
        if alias.base is not None and (alias.base is whole or id(alias.base) in proxies):
            found[k], derived[k] = alias.base, View(alias.path, False, False, y._traits)
        elif y._edge is None:
            is_frozen = (alias if alias.base is None else alias_of(alias.base)).frozen
            found[k], derived[k] = whole, View(alias.steps, True, is_frozen, y._traits)
    return found, derived

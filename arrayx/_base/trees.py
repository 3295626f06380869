"""Nested tuples, lists and dicts, taken apart into leaves and put together again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

# Hashable. A leaf is `...`, None is itself, and a container is (its type, its keys, its children).
Structure: TypeAlias = Any


def _children(tree: Any) -> tuple[tuple[Any, ...] | None, Iterable[Any]] | None:
    if isinstance(tree, dict):
        return tuple(tree), tree.values()
    if type(tree) in (tuple, list) or (isinstance(tree, tuple) and hasattr(tree, "_fields")):
        return None, tree
    return None


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves of a tree, and its structure. None is an empty container."""
    leaves: list[Any] = []
    return leaves, _walk(tree, leaves)


def _walk(tree: Any, leaves: list[Any]) -> Structure:
    if tree is None:
        return None
    found = _children(tree)
    if found is None:
        leaves.append(tree)
        return ...
    return type(tree), found[0], tuple([_walk(child, leaves) for child in found[1]])


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return None
    if structure is ...:
        return next(leaves)
    kind, names, children = structure
    values = [_build(child, leaves) for child in children]
    if names is not None:
        return (dict if hasattr(kind, "default_factory") else kind)(dict(zip(names, values)))
    return kind(values) if kind in (tuple, list) else kind(*values)


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, map(function, leaves))


def paths(structure: Structure, name: str) -> list[str]:
    """How Python would spell each leaf of a tree called `name`."""
    if structure is None or structure is ...:
        return [name] * _count(structure)
    kind, keys, children = structure
    steps = [f".{field}" for field in getattr(kind, "_fields", ())] or [
        f"[{key!r}]" for key in keys or range(len(children))
    ]
    return [path for child, step in zip(children, steps) for path in paths(child, name + step)]


def containers(tree: Any) -> list[Any]:
    """The lists and dicts in a tree, outermost first."""
    found = _children(tree)
    inside = [] if found is None else [container for child in found[1] for container in containers(child)]
    return inside if found is None or isinstance(tree, tuple) else [tree, *inside]


def _count(structure: Structure) -> int:
    return 0 if structure is None else 1 if structure is ... else sum(map(_count, structure[2]))


def matching(structure: Structure, tree: Any, what: str, prefix: bool = False) -> list[Any]:
    """The entry of `tree` for each leaf of `structure`. With `prefix`, one entry may stand for a whole subtree."""
    found = _children(tree)
    if found is None and (prefix or structure is ... or (structure is None and tree is None)):
        return [tree] * _count(structure)
    if found is not None and structure is not None and structure is not ...:
        _, names, children = structure
        entries = None
        if names is None and found[0] is None:
            entries = list(tree)
        elif names is not None and found[0] is not None and set(names) == set(found[0]):
            entries = [tree[name] for name in names]
        if entries is not None and len(entries) == len(children):
            return [
                leaf
                for child, entry in zip(children, entries)
                for leaf in matching(child, entry, what, prefix)
            ]
    expected = _build(structure, iter(lambda: "*", None))
    raise ValueError(f"{what} do not have the structure {expected!r}".replace("'*'", "*"))

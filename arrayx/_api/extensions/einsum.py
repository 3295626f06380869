"""Einstein summation, as a sequence of matrix products."""

from __future__ import annotations

import importlib
import itertools
import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from arrayx._api.arguments.operands import as_array, converted, promoted
from arrayx._base import dtypes
from arrayx._base.caches import memo
from arrayx._base.dtypes import DTypeLike, as_dtype
from arrayx._base.estimates import nominal
from arrayx._base.shapes import as_int
from arrayx._core.array import Array
from arrayx._prims.elementwise.casts import at_least_single, cast
from arrayx._prims.linear_algebra import products
from arrayx._prims.structure import layout

# A letter is its code, and the axes under an ellipsis are -1, -2, ... from the right.
Labels: TypeAlias = tuple[int, ...]
Path: TypeAlias = Sequence[Sequence[int]]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    x: Array
    labels: Labels


def _spelled(sublist: Any) -> str:
    if not isinstance(sublist, Sequence) or isinstance(sublist, str):
        raise TypeError(
            "einsum: give a string of subscripts first, or a list of axis numbers after each array"
        )
    numbers = [item if item is Ellipsis else as_int(item, "einsum", "a subscript") for item in sublist]
    if any(number is not Ellipsis and not 0 <= number < len(_LETTERS) for number in numbers):
        raise ValueError(f"einsum: subscripts {sublist} are not all in the range 0 to {len(_LETTERS) - 1}")
    return "".join("..." if number is Ellipsis else _LETTERS[number] for number in numbers)


def _from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    pairs = len(arguments) // 2 * 2
    output = f"->{_spelled(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(_spelled, arguments[1:pairs:2])) + output, arguments[:pairs:2]


def _labels(text: str, hidden: int) -> Labels:
    before, dots, after = text.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise ValueError(f"einsum: subscripts {text!r} may hold only letters and one '...'")
    return (*map(ord, before), *(range(-hidden, 0) if dots else ()), *map(ord, after))


def _parse(subscripts: str, operands: Sequence[Array]) -> tuple[list[Labels], Labels]:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(operands):
        raise ValueError(
            f"einsum: {subscripts!r} is for {len(texts)} operands, but there are {len(operands)}"
        )
    inputs = [_labels(text, x.ndim - len(text) + 3) for text, x in zip(texts, operands)]
    for text, labels, x in zip(texts, inputs, operands):
        if len(labels) != x.ndim:
            raise ValueError(f"einsum: subscripts {text!r} do not fit an operand of shape {x.shape}")
    counts = Counter(itertools.chain(*inputs))
    if not arrow:
        return inputs, tuple(sorted(label for label, count in counts.items() if label < 0 or count == 1))
    hidden = sum(label < 0 for label in counts)
    output = _labels(right, hidden)
    if hidden and "..." not in right:
        raise ValueError(f"einsum: the output of {subscripts!r} needs '...' for the axes that it stands for")
    if len(set(output)) != len(output) or not set(output) <= counts.keys():
        raise ValueError(f"einsum: each output subscript of {subscripts!r} must be unique, and in an input")
    return inputs, output


def _name(label: int) -> str:
    return "'...'" if label < 0 else repr(chr(label))


def _sizes(terms: Sequence[_Term]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for x, labels in terms:
        own: dict[int, int] = {}
        for label, size in zip(labels, x.shape):
            known = sizes.get(label, 1)
            if own.setdefault(label, size) != size or (known != size and 1 not in (known, size)):
                shapes = ", ".join(str(term.x.shape) for term in terms)
                raise ValueError(
                    f"einsum: shapes {shapes} disagree on the size of subscript {_name(label)}; "
                    "give axes of different sizes different letters"
                )
            sizes[label] = size if known == 1 else known
    return sizes


def _arranged(term: _Term, labels: Sequence[int]) -> Array:
    axes = tuple(map(term.labels.index, labels))
    return term.x if axes == tuple(range(len(axes))) else layout.permute(term.x, axes=axes)


def _simplified(term: _Term, sizes: dict[int, int]) -> _Term:
    """A term with each label once, and without the axes that only broadcast."""
    x, labels = term
    for label in set(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            others = [axis for axis in range(x.ndim) if axis not in (first, second)]
            x = layout.diagonal(layout.permute(x, axes=(*others, first, second)), offset=0)
            labels = (*[labels[axis] for axis in others], label)
    full = tuple(label for label, size in zip(labels, x.shape) if size == sizes[label])
    return _Term(
        x if full == labels else layout.reshape(x, shape=tuple(sizes[label] for label in full)), full
    )


def _summed(term: _Term, needed: set[int]) -> _Term:
    x, labels = term
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    if not axes:
        return term
    x = x.any(axes) if x.dtype is dtypes.bool else x.sum(axes, dtype=x.dtype)
    return _Term(x, tuple(label for label in labels if label in needed))


def _contracted(a: _Term, b: _Term, needed: set[int], sizes: dict[int, int]) -> _Term:
    shared = [label for label in a.labels if label in b.labels]
    stack = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))

    def matrices(term: _Term, *groups: list[int]) -> Array:
        merged = [math.prod(sizes[label] for label in group) for group in groups]
        arranged = _arranged(term, [*stack, *itertools.chain(*groups)])
        return layout.reshape(arranged, shape=(*arranged.shape[: len(stack)], *merged))

    x, y = matrices(a, rows, inner), matrices(b, inner, columns)
    labels = (*stack, *rows, *columns)
    product = products.matmul(x, y) if inner else x * y
    return _Term(layout.reshape(product, shape=tuple(sizes[label] for label in labels)), labels)


def _needed(terms: Sequence[_Term], output: Labels, *left_out: int) -> set[int]:
    return set(output).union(*[term.labels for k, term in enumerate(terms) if k not in left_out])


@memo
def _searched(inputs: tuple[Labels, ...], output: Labels, sizes: Any, strategy: Any, limit: Any) -> Path:
    search = importlib.import_module("opt_einsum").paths  # on first use, which keeps `import arrayx` light
    try:
        method = search.get_path_fn(strategy) if isinstance(strategy, str) else strategy
    except KeyError:
        raise ValueError(
            f"einsum: optimize={strategy!r} is not one of opt_einsum's strategies, such as 'greedy' or 'optimal'"
        ) from None
    return method([set(labels) for labels in inputs], set(output), dict(sizes), limit)  # type: ignore[no-any-return]


def _path(terms: Sequence[_Term], output: Labels, sizes: dict[int, int], optimize: Any) -> Path:
    """The positions of the terms that each step takes out of the list, whose end gets their product."""
    limit = None
    if isinstance(optimize, list | tuple):
        if len(optimize) != 2 or not isinstance(optimize[1], int | float):
            return _checked([step for step in optimize if step != "einsum_path"], len(terms))
        optimize, limit = optimize[0], int(optimize[1])
    if len(terms) < 3:
        return [range(len(terms))]
    strategy = optimize if isinstance(optimize, str) or callable(optimize) else "auto"
    least = tuple((label, max(nominal(size), 1)) for label, size in sizes.items())
    search = _searched if isinstance(strategy, str) else _searched.__wrapped__
    return search(tuple(term.labels for term in terms), output, least, strategy, limit)


def _checked(path: Path, count: int) -> Path:
    for step in path:
        if not step or len(set(step)) != len(step) or not set(step) <= set(range(count)):
            raise ValueError(f"einsum: step {step} of the path does not pick from {count} operands")
        count -= len(step) - 1
    if count != 1:
        raise ValueError(f"einsum: the path {path} leaves {count} operands, not one")
    return path


def einsum(
    subscripts: str | Array, /, *operands: Any, dtype: DTypeLike | None = None, optimize: Any = True
) -> Array:
    """Sums of products, written as in NumPy: `einsum("...ij,...jk->...ik", a, b)`, or `einsum(a, [0, 1], ...)`.

    A subscript that is not in the output is summed over, and one repeated in an operand takes a diagonal.
    Without `->`, the output has the subscripts that occur once, in alphabetical order. The result is never a
    view. opt_einsum orders the products. `optimize` may name its strategy, or be a path such as `einsum_path` gives.
    """
    given: Sequence[Any] = operands
    if not isinstance(subscripts, str):
        subscripts, given = _from_sublists((subscripts, *operands))
    elif len(operands) == 1 and isinstance(operands[0], list | tuple):
        given = operands[0]
    if not given:
        raise ValueError("einsum: there must be at least one operand")
    if dtype is None:
        arrays = promoted("einsum", *given)
    else:
        arrays = [converted(as_array(x, "einsum"), as_dtype(dtype, "einsum"), "einsum") for x in given]
    wanted = arrays[0].dtype
    inputs, output = _parse(subscripts, arrays)
    terms = [_Term(at_least_single(x), labels) for x, labels in zip(arrays, inputs)]
    sizes = _sizes(terms)
    terms = [_simplified(term, sizes) for term in terms]
    terms = [_summed(term, _needed(terms, output, k)) for k, term in enumerate(terms)]
    for step in _path(terms, output, sizes, optimize):
        group = [terms.pop(k) for k in sorted(step, reverse=True)]
        product = group.pop()
        while group:
            product = _contracted(product, group.pop(), _needed([*terms, *group], output), sizes)
        terms.append(product)
    result = _arranged(terms[0], output)
    fresh = len(arrays) > 1 and result is terms[0].x
    return cast(result if fresh else layout.copy(result), wanted)

"""Calls of a compiled function that differ only in the sizes of their arrays, and the recordings that they share.

After a recording for the sizes at hand, the function is rehearsed with symbolic sizes that have those as their
example. The rehearsal serves other sizes only if it came out the same, and only those for which each comparison that it
made has the same answer. Nothing else of it is kept, so its failure costs only time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from arrayx._backends.xla.dimensions import algebra
from arrayx._base.examples import Abandoned, Example
from arrayx._base.shapes import Shape
from arrayx._base.sizes import Size, size
from arrayx._transforms.compiled.variants import Variant

_PLAIN_RECORDINGS = 2  # a last, short batch is no reason for a rehearsal
_MAX_TEMPLATES, _MAX_FAILURES = 8, 3


class _Template:
    def __init__(self, model: Variant, rehearsal: Variant, shapes: Sequence[Shape], example: Example) -> None:
        self._model, self._rehearsal, self._example = model, rehearsal, example
        self._pattern = [n.text if isinstance(n, Size) else n for shape in shapes for n in shape]

    def variant(self, sizes: Sequence[int]) -> Variant | None:
        values: dict[str, int] = {}
        for due, given in zip(self._pattern, sizes):
            if (values.setdefault(due, max(given, 1)) if isinstance(due, str) else due) != given:
                return None
        try:
            if not self._example.readings and self._example.holds_for(values):
                return self._model.resized(self._rehearsal, values)
        except (ArithmeticError, ValueError, TypeError, IndexError):  # a recording raises it in its place
            pass
        return None


class Family:
    """Its calls have arrays with the same numbers of axes. Their `sizes` are those of all axes in a row."""

    def __init__(self) -> None:
        self._seen: list[tuple[int, ...]] = []
        self._templates: list[_Template] = []
        self._failures = 0

    def variants(self, shapes: Sequence[Shape]) -> list[Variant]:
        """What the rehearsals give for these shapes. Each still has its guards."""
        sizes = [n for shape in shapes for n in shape]
        found = next(filter(None, (template.variant(sizes) for template in self._templates)), None)
        return [] if found is None else [found]

    def learn(
        self, shapes: Sequence[Shape], model: Variant, rehearse: Callable[[list[Shape]], Variant]
    ) -> None:
        """Note a recording, and if the sizes keep changing, try to make it serve for others."""
        sizes = tuple([n for shape in shapes for n in shape])
        if self._failures >= _MAX_FAILURES or not model.has_program:
            return
        self._seen = [*[old for old in self._seen[-2 * _MAX_TEMPLATES :] if old != sizes], sizes]
        # Axes that have always been equally long are taken to be one size.
        histories = list(zip(*self._seen))
        names = {history: f"n{histories.index(history)}" for history in histories if len(set(history)) > 1}
        example = Example({name: history[-1] for history, name in names.items()})
        if len(self._seen) <= _PLAIN_RECORDINGS or min(example.values.values()) < 2:
            return
        axes = iter([size(names.get(history, history[-1]), (), algebra, example) for history in histories])
        symbolic: list[Any] = [tuple([next(axes) for _ in shape]) for shape in shapes]
        try:
            with example:
                rehearsal = rehearse(symbolic)
            is_same = not example.readings and model.is_instance_of(rehearsal, example.values)
        except (Exception, Abandoned):
            is_same = False
        if is_same:
            self._templates = [_Template(model, rehearsal, symbolic, example), *self._templates][
                :_MAX_TEMPLATES
            ]
        self._failures += not is_same

"""The record that says everything about one primitive operation."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, TypeAlias

Routine: TypeAlias = Callable[..., Any]
Params: TypeAlias = dict[str, Any]


class Forward(enum.Enum):
    """How a primitive's forward-mode rule follows from the rest of its record."""

    LINEAR = enum.auto()  # the primitive itself, applied to the tangents
    MULTILINEAR = enum.auto()  # the sum of that over operands, one at a time
    POINTWISE = enum.auto()  # the Jacobian is diagonal, so the reverse rule pushes forward too
    TRANSPOSE = enum.auto()  # the reverse rule, which is linear in `g`, differentiated with respect to `g`


class Wants(enum.IntEnum):
    """Which masks of used elements matter to a rule."""

    NONE = 0
    CHOSEN = 1  # those that begin at `where`, an index or a write
    ALL = 2  # also those that begin at a maximum, a `relu` or a step, which networks are full of


class Rule:
    """A derivative rule. The names of its parameters say what it needs, and so what the tape saves.

    `g` is the cotangent; an operand's name is that operand; `out` is the result; `i` is the position of the
    operand being differentiated and `operand_shape` its shape; `shapes` are those of all operands; `used` is
    the cotangent's mask, or None; `wants` has, for each operand, None or the masks that its history wants.
    Any other name is a static parameter of the primitive.
    """

    __slots__ = ("function", "sources", "saved_operands", "saves_out")

    def __init__(self, function: Routine, operands: Sequence[str]) -> None:
        places: dict[str, int | slice] = {
            name.lstrip("*"): slice(i, None) if name[0] == "*" else i for i, name in enumerate(operands)
        }
        self.function = function
        self.sources = tuple(places.get(name, name) for name in inspect.signature(function).parameters)
        self.saved_operands = tuple(source for source in self.sources if not isinstance(source, str))
        self.saves_out = "out" in self.sources

    def saved(self, count: int) -> list[int]:
        """The positions of the operands that it needs, among so many."""
        return [
            k
            for source in self.saved_operands
            for k in ([source] if isinstance(source, int) else range(count)[source])
        ]


class View(NamedTuple):
    """What makes a primitive a view step."""

    # (old source, new view, **params) -> new source. None if the view cannot be written to.
    write_back: Routine | None
    # (params of this step, params of the same primitive applied next) -> params of one step, or None.
    merge: Callable[[Params, Params], Params | None] | None = None
    # Whether the view holds every element of its source exactly once.
    bijective: bool = False
    # Whether NumPy makes it by changing strides, so that a program would have to copy the result.
    strided: bool = True


class Nested(NamedTuple):
    """What makes a primitive one that runs functions: its parameter `body`, or one of its `branches`."""

    reach: Routine  # (whether a cotangent flows on from each operand, **params) -> the same for results
    work: Routine  # (**params) -> about how many nanoseconds NumPy's kernels take
    # (the results that are used, **params) -> parameters that compute fewer, and which results those are.
    narrow: Routine | None = None


# By name. Exported files hold the names of primitives and of their parameters, so those are a stored format.
DEFINITIONS: dict[str, PrimitiveDef] = {}


@dataclass(eq=False, repr=False)
class PrimitiveDef:
    """One primitive. Operands are arrays; parameters are static, hashable, and never floats.

    docs/architecture.md explains each field.
    """

    name: str
    _: KW_ONLY
    operands: Sequence[str] = ("x",)  # a last name that starts with * takes the rest
    multiple: bool = False  # whether it has a tuple of results

    # (*operand specs, **params) -> Spec, or a tuple of them. Raises for operands that do not fit.
    spec: Routine
    # (*ndarrays, **params) -> fresh memory, unless the primitive is a view.
    numpy: Routine
    # (Lowering, *jax arrays, **params). None where XLA cannot express it.
    xla: Routine | None
    # Like `numpy`, but leaves the result in the first operand's memory.
    in_place: Routine | None = None
    # (*operand specs, **params) -> (static params, ints that reach the lowering at run time as `starts`).
    runtime: Routine | None = None
    # (*payloads, **params) -> payloads, for primitives that do not wait in the pending graph.
    at_once: Routine | None = None
    # (Builder, *operand numbers, **params) -> the results' numbers, for primitives that only derivatives can see.
    expand: Routine | None = None
    # (*operands, **params) -> the primitive, operands and parameters that a recording gets in its place.
    recorded_as: Routine | None = None
    nested: Nested | None = None
    view: View | None = None
    # Whether the NumPy kernel takes `out=` and `order=` as a ufunc does, and reads each element once.
    ufunc: bool = False
    # Whether each element comes from the operands' elements in its place, after broadcasting. With a
    # parameter `shape`, it is the operand's element itself.
    elementwise: bool = False
    # Whether a NumPy kernel that is no ufunc takes `out=`, memory apart from the operands.
    takes_out: bool = False
    # (result spec, *operand specs, **params) -> each `Tiling` by which it can run in blocks. Else, `elementwise` says.
    tilings: Routine | None = None
    # The executor's inner loops for it: `Kernels`, or a parameter's name and the `Kernels` for its values.
    kernels: Any = None
    # For a reduction by those, (its result, the number of terms) -> the primitive's. True if that is the same.
    folds: Routine | bool = False
    stored: bool = False  # whether XLA keeps the result in memory, whatever uses it
    free: bool = False  # whether it costs a program nothing, and so is never worth storing
    # (*operand specs, **params) -> how each error that depends on values starts, with `{}` for any text.
    failures: Routine | None = None
    # (*operand specs, **params) -> for the position of each operand that can make it fail, a test of its ndarray.
    accepts: Routine | None = None
    # (primitive, nodes, params) -> a cheaper pending node for the same value, or None.
    rewrite: Routine | None = None

    # One rule for each operand (the last serves a starred one), None where there is no derivative. With
    # `joint`, a single rule returns every operand's cotangent.
    vjp: Sequence[Routine | None] = ()
    joint: bool = False
    # Or a rule: (operands, their tangents or None, **params) -> the results, and their tangents or None.
    forward: Forward | Routine = Forward.TRANSPOSE
    # Rules that map the mask of a cotangent to those of the operands. Without any, the mask stops here.
    mask: Sequence[Routine | None] = ()
    selects: bool = False  # whether it leaves operand elements unused, and so starts a mask
    singular: bool = False  # whether a rule can turn a zero cotangent into NaN, which the mask then clears
    # The masks that its rules take as `used`. If there are any, it passes on no others.
    uses: Wants = Wants.NONE
    # (operands, which of them have a leading batch axis, **params) -> results with a leading batch axis.
    # None if no operand can have one.
    batch: Routine | None = None

    cost: float = 0.4  # nanoseconds that NumPy takes for four bytes of the largest operand or result

    vjp_rules: tuple[Rule | None, ...] = field(init=False)
    mask_rules: tuple[Rule | None, ...] = field(init=False)
    starts: Wants = field(init=False)  # the least that has to be wanted for it to start a mask
    takes_wants: bool = field(init=False)

    def __post_init__(self) -> None:
        DEFINITIONS.setdefault(self.name, self)
        self.vjp_rules = tuple(rule and Rule(rule, self.operands) for rule in self.vjp)
        self.mask_rules = tuple(rule and Rule(rule, self.operands) for rule in self.mask)
        self.starts = Wants.CHOSEN if self.forward is Forward.LINEAR else Wants.ALL
        self.takes_wants = any(rule and "wants" in rule.sources for rule in self.vjp_rules)

    def vjp_rule(self, i: int) -> Rule | None:
        rules = self.vjp_rules
        return rules[i] if i < len(rules) else rules[-1] if rules else None

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

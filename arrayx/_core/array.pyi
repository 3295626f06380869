from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, final

from typing_extensions import disjoint_base

from arrayx._base.devices import Device
from arrayx._base.dtypes import DType
from arrayx._base.primitive import Params
from arrayx._base.shapes import Shape
from arrayx._core.dispatch import Primitive
from arrayx._core.tape import Edge
from arrayx._kinds.array import Array as Array

class ViewStep(NamedTuple):
    """One view primitive in the chain from a storage to an array."""

    prim: Primitive
    params: Params

Steps: TypeAlias = tuple[ViewStep, ...]

@final
class Storage:
    """The value that aliases share. A write changes `data`, or on the host the memory inside it."""

    data: Any
    epoch: int  # moves whenever aliases have to look again, at the value or at its history
    writes: int
    replaced: bool  # whether `data` was ever swapped for another payload
    tally: bool  # whether it counts random draws, so that the rows of a vmap leave their highest count
    def __init__(self, data: Any) -> None: ...

@final
class Alias:
    """How an array relates to a storage, and to the base array whose history it follows."""

    storage: Storage
    base: Array | None  # None for an array with a history of its own
    path: Steps  # from the base
    epoch: int  # the array's payload and edge are current while this matches the storage's
    detached: bool  # cut off from the derivatives of the storage's payload
    frozen: bool  # taken under no_grad from an array that requires grad
    owns_data: bool  # a view whose base only serves to lay it out
    # Set when the array became a view of itself: the epoch then, and what its older views now have as base.
    former: tuple[int, Array] | None
    def __init__(self, storage: Storage, steps: Steps, base: Array | None, path: Steps) -> None: ...
    @property
    def steps(self) -> Steps:
        """From the storage. Most views die before anything asks, so theirs are found only then."""
    @property
    def is_indexed(self) -> bool:
        """Whether the array is `base[key]`, where the base is all of the storage."""

def index_with(function: Callable[[Any, Any, Steps, Steps | None, Shape], tuple[Steps, Steps]]) -> None:
    """Say how steps and path follow from a key or a step, the storage, and the parent's steps, path and shape."""

@disjoint_base
class ArrayState:
    """The fields of `arrayx.Array`, which adds the methods once the layers above exist."""

    # An ndarray on the host, else a lazy node, a tracer or a bare shape. Asking for it finishes work that was put off.
    _payload: Any
    @property
    def _held(self) -> Any:
        """The payload, or the `Pending` that stands for it."""
    _device: Device
    _edge: Edge | None  # where the tape takes this array's cotangent
    _alias: Alias | None  # None until the array has a view or is written to
    _traits: int
    _committed: bool
    shape: Shape
    ndim: int
    size: int
    @property
    def dtype(self) -> DType: ...
    @property
    def device(self) -> Device: ...

CLASSES: list[Any]  # by traits

def construct_as(finished: type[ArrayState], *dialects: int) -> None: ...
def wrap(data: Any, traits: int, device: Device) -> Array: ...
def bare(x: Array) -> Array: ...
def is_in_memory(x: Array) -> bool: ...
def alias_of(x: Array) -> Alias: ...

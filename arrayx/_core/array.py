"""The state of an array, and the storage that aliases share."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from numpy import ndarray

from arrayx._base.devices import CPU, Device
from arrayx._base.dtypes import BY_NUMPY, DType
from arrayx._base.primitive import Params
from arrayx._base.shapes import Shape
from arrayx._base.traits import COMMITTED, DIALECT

if TYPE_CHECKING:
    from arrayx._core.dispatch import Primitive
    from arrayx._core.tape import Edge

__all__ = ["Alias", "Array", "ArrayState", "Step", "Steps", "Storage", "alias_of", "construct_as", "wrap"]


class Step(NamedTuple):
    """One view primitive in the chain from a storage to an array."""

    prim: Primitive
    params: Params


Steps: TypeAlias = tuple[Step, ...]


class Storage:
    """The value that aliases share. A write changes `data`, or on cpu the memory inside it."""

    __slots__ = ("data", "epoch", "writes", "replaced", "loan", "tally")

    def __init__(self, data: Any) -> None:
        self.data = data
        self.epoch = 0  # moves whenever aliases have to look again, at the value or at its history
        self.writes = 0
        self.replaced = False  # whether `data` was ever swapped for another payload
        self.loan: Any = None  # the ndarray that has borrowed the memory; see `loans`
        self.tally = (
            False  # whether it counts random draws, so that the rows of a vmap leave their highest count
        )


class Alias:
    """How an array relates to a storage, and to the base array whose history it follows."""

    detached = False  # cut off from the derivatives of the storage's payload
    frozen = False  # taken under no_grad from an array that requires grad
    # If the short path made the array by indexing its base: the user's key, and that as NumPy took it.
    key: Any = ...
    index: Any = None
    # Set when the array became a view of itself: the epoch then, and what its older views now have as base.
    former: tuple[int, Array]

    def __init__(self, storage: Storage, steps: Steps, base: Array | None, path: Steps) -> None:
        self.storage = storage
        self.steps = steps  # from the storage
        self.base = base  # None for an array with a history of its own
        self.path = path  # from the base
        self.epoch = storage.epoch  # the array's payload and edge are current while this matches


def _of_payload(name: str, doc: str) -> Any:
    return property(attrgetter(f"_payload.{name}"), doc=doc)  # twice as fast as a getter in Python


class ArrayState:
    """The fields of `arrayx.Array`, which adds the methods once the layers above exist."""

    __slots__ = ("_payload", "_edge", "_alias", "_traits", "_grad", "__weakref__")

    # An ndarray on cpu, else a lazy node, a tracer or a bare shape. `numpy.ma` would take a `_data` for its own.
    _payload: Any
    _edge: Edge | None  # where the tape takes this array's cotangent
    _alias: Alias | None  # None until the array has a view or is written to
    _traits: int
    _grad: Array | None  # unset until first assigned

    shape: Shape = _of_payload("shape", "The size of each axis.")
    ndim: int = _of_payload("ndim", "The number of axes.")
    size: int = _of_payload("size", "The number of elements.")

    @property
    def _committed(self) -> bool:
        return bool(self._traits & COMMITTED)

    @_committed.setter
    def _committed(self, value: bool) -> None:
        self._traits = self._traits & DIALECT | value

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        data = self._payload
        return BY_NUMPY[data.dtype] if type(data) is ndarray else data.dtype

    @property
    def device(self) -> Device:
        """Where the data lives."""
        data = self._payload
        return CPU if type(data) is ndarray else data.device


# The package's one cycle. The layers below `arrayx._kinds` are typed against the finished class, test
# against its base, and construct it through `wrap`.
if TYPE_CHECKING:
    from arrayx._kinds.array import Array
else:
    Array = ArrayState

CLASSES: list[Any] = [ArrayState] * (DIALECT + 2)  # by traits
_new = object.__new__


def construct_as(finished: type[ArrayState], *dialects: int) -> None:
    for dialect in dialects:
        CLASSES[dialect] = CLASSES[dialect | COMMITTED] = finished


def wrap(data: Any, traits: int) -> Array:
    """A new untracked array around a payload."""
    array: Array = _new(CLASSES[traits])
    array._payload = data
    array._edge = array._alias = None
    array._traits = traits
    return array


def alias_of(x: Array) -> Alias:
    """The array's alias record, made on first need."""
    alias = x._alias
    if alias is None:
        made = Alias(Storage(x._payload), (), None, ())
        alias = x._alias = x._alias or made  # another thread may have been first
    return alias

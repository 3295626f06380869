from collections.abc import Callable
from typing import Any, final

from arrayx._base.devices import Device
from arrayx._base.dtypes import DType
from arrayx._core.array import Array
from arrayx._core.checkpoints import CheckpointScope
from arrayx._core.tape import PrimitiveNode
from arrayx._core.tracing import Trace

@final
class Modes:
    grad: bool
    inference: bool
    autocast: tuple[tuple[str, DType | None], ...]  # types of device and their dtypes, innermost last
    as_written: bool  # whether the default dtype is set aside
    neutral: bool  # whether a library is running that was written for the standard, and for no dialect
    device: Device | None
    trace: Trace | None  # the innermost recording, of `compile`, a loop or a branch
    scope: CheckpointScope | None  # the innermost `checkpoint`
    hooks: tuple[Callable[..., Any], ...]  # users' dispatch hooks, innermost last
    # Told of each new tape node, with its operands and its result.
    observers: tuple[Callable[[PrimitiveNode, Any, Any], None], ...]
    transforms: int  # how many of grad, jvp and vmap are running
    batching: bool  # whether one of them is vmap
    row: Array | None  # under vmap, a number for each row, if the rows draw random numbers of their own
    draws_refused: bool
    unrecorded: bool  # whether a function of `compile` is running as it is
    anomaly: bool
    screening: bool  # whether each write by itself is kept from storing a late error
    earlier_grad: tuple[Any, ...]  # what the innermost `GradScope` will put back

@final
class Switch:
    @property
    def fast(self) -> bool: ...
    def diverted(self) -> Switch: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

modes: Modes
switch: Switch

@final
class setting:
    def __init__(self, name: str, value: object) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

class GradScope:
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

def wants_dialect() -> bool: ...
def in_transform() -> bool: ...
def current_device() -> Device: ...
def is_recorded(device: Device) -> bool: ...

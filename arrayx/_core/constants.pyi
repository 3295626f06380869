from typing import Any

from arrayx._base.devices import Device
from arrayx._base.dtypes import DType
from arrayx._core.array import Array

def scalar(value: Any, dtype: DType, like: Array | Device = ..., op: str = "scalar") -> Array: ...

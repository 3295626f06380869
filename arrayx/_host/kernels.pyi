from collections.abc import Container
from typing import Any, final

from arrayx._base.dtypes import DType

@final
class Kernels:
    @property
    def ufunc(self) -> Any: ...
    @property
    def name(self) -> str: ...
    def __init__(self, ufunc: Any, dtypes: Container[DType] = ...) -> None: ...

COPY: Kernels
WHERE: Kernels
CASTS: dict[DType, Kernels]  # by the dtype of the result
POWERS: dict[int, Kernels]  # by the exponent

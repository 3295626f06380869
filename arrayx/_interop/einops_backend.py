"""What einops needs to know about arrays."""

from __future__ import annotations

from typing import Any

from einops._backends import AbstractBackend

from arrayx._api.extensions.einsum import einsum
from arrayx._api.standard import manipulation
from arrayx._base.dtypes import FLOATING
from arrayx._core.array import Array


# einops 0.8 has no way to register a back end: it looks only among the subclasses of this private class.
class Backend(AbstractBackend):  # type: ignore[misc]
    framework_name = "arrayx"
    stack_on_zeroth_dimension = staticmethod(manipulation.stack)
    add_axis = staticmethod(manipulation.expand_dims)
    tile = staticmethod(manipulation.tile)
    concat = staticmethod(manipulation.concat)
    einsum = staticmethod(einsum)

    def is_appropriate_type(self, tensor: Any) -> bool:
        return isinstance(tensor, Array)

    def is_float_type(self, x: Array) -> bool:
        return x.dtype in FLOATING

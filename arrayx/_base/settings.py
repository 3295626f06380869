"""Settings that come from the environment."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

# `os.environ[...]` costs 0.5 µs in encoding and decoding, and ARRAYX_COMPILE is read for every
# operation on xla. Where the mapping exposes its table, the raw entry tells at a tenth of that whether it changed.
ENVIRONMENT = getattr(os.environ, "_data", os.environ)
_encode = getattr(os.environ, "encodekey", str)


class Variable:
    """An environment variable whose current value is cheap to read."""

    def __init__(self, name: str, default: str, choices: tuple[str, ...] = ()) -> None:
        self._name, self.key, self._default, self._choices = name, _encode(name), default, choices
        self._last: tuple[object, str] = (None, default)

    def get(self) -> str:
        raw = ENVIRONMENT.get(self.key)
        seen, value = self._last
        if raw is not seen:
            value = os.environ.get(self._name) or self._default
            if self._choices and value not in self._choices:
                raise ValueError(f"{self._name} is {value!r}; it must be one of {', '.join(self._choices)}")
            self._last = raw, value
        return value


DEVICE = Variable("ARRAYX_DEVICE", "cpu")
COMPILE = Variable("ARRAYX_COMPILE", "auto", ("auto", "always", "never", "record"))
LOG_RECORDINGS = Variable("ARRAYX_LOG_RECORDINGS", "0", ("0", "1"))
FAST_PATHS = Variable("ARRAYX_FAST_PATHS", "1", ("0", "1"))

# With less, threads wait for the interpreter's lock; with more, a block's values leave the cache.
_block = Variable("ARRAYX_BLOCK_BYTES", str(1 << 20)).get()
if not _block.isdecimal() or not 64 <= int(_block) <= 1 << 26:
    raise ValueError(f"ARRAYX_BLOCK_BYTES is {_block!r}; it must be a whole number from 64 to {1 << 26}")
BLOCK_BYTES = int(_block)


class Options:
    """Settings that the user's code changes."""

    matmul_precision = "highest"  # anything lower lets a GPU multiply float32 in TF32
    deterministic = False
    numpy_dispatch = False
    # While `enable_dispatch` is on: given a ufunc of another library, what takes its calls, or None.
    library_ufunc: Callable[[Any], Callable[..., Any] | None] | None = None

    @classmethod
    def of_programs(cls) -> tuple[object, ...]:
        """All that a compiled program depends on."""
        return cls.matmul_precision, cls.deterministic

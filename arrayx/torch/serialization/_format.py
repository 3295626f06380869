"""The names and numbers in PyTorch's files.

A file is a zip archive with one folder. `data.pkl` is a pickle of the object, in which a tensor is a call that
rebuilds it from a storage, and `data/<key>` has the bytes of each storage. The legacy format is a row of pickles (a
magic number, a version, facts about the machine, the object, the keys), followed by each storage after its length.
"""

from typing import Any

import arrayx as ax

MAGIC, LEGACY_VERSION = 0x1950A86A20F9469CFC6C, 1001
ON_XLA = (
    ".arrayx_on_xla"  # our own record: the keys of storages that were on XLA, though their location says cpu
)

STORAGES: dict[str, Any] = {
    "BoolStorage": ax.bool,
    "ByteStorage": ax.uint8,
    "CharStorage": ax.int8,
    "ShortStorage": ax.int16,
    "IntStorage": ax.int32,
    "LongStorage": ax.int64,
    "HalfStorage": ax.float16,
    "BFloat16Storage": ax.bfloat16,
    "FloatStorage": ax.float32,
    "DoubleStorage": ax.float64,
    "ComplexFloatStorage": ax.complex64,
    "ComplexDoubleStorage": ax.complex128,
}
# The last three have no class of storage. Theirs is one of bytes, and the tensor names the dtype.
DTYPES = {dtype.name: dtype for dtype in (*STORAGES.values(), ax.uint16, ax.uint32, ax.uint64)}

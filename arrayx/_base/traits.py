"""What a result takes from its operands besides values: bits, which are joined with `|`.

One says that the array is committed to its device. The others are its *dialect*, which decides its class and whose
meaning its methods have. Each dialect has the bits of those before it, so the later one wins.
"""

from typing import Final

COMMITTED: Final = 0b00001

BASE: Final = 0
NDARRAY: Final = 0b00010  # NumPy's methods. An element is a 0-d array, as the standard requires
NUMPY: Final = (
    0b00110  # from `arrayx.numpy`: an element is NumPy's scalar where it can be, and `errstate` holds
)
TENSOR: Final = 0b01110  # PyTorch's methods, with arrayx's default dtype and promotion
TORCH: Final = 0b11110  # from `arrayx.torch`: PyTorch's defaults and promotion too

DIALECT: Final = TORCH  # the mask

from arrayx._base.dtypes import NDArray
from arrayx._host.kernels import Kernels

def reduce(kernels: Kernels, x: NDArray, axes: tuple[int, ...]) -> NDArray | None: ...

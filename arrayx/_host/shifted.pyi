from arrayx._base.dtypes import NDArray

POSITIONS: int  # of one tile
WIDTHS: list[int]  # in bits, of this processor's vectors for which there is a loop. The first is used

def multiply(
    w: NDArray, x: NDArray, offsets: NDArray, rows: NDArray, pitch: int, width: int, out: NDArray
) -> None: ...

from typing import final

from arrayx._base.primitive import Record

@final
class Route:
    def __init__(self, prim: Record) -> None: ...

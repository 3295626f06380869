from typing import final

from arrayx._base.primitive import PrimitiveDef

@final
class Route:
    def __init__(self, prim: PrimitiveDef) -> None: ...

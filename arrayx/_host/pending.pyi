from typing import final

from arrayx._base.dtypes import NDArray
from arrayx._host.layouts import Value

@final
class Pending(Value):
    def steps_as_text(self) -> list[str]: ...

def finish_readers(memory: NDArray) -> None: ...
def finish_all() -> None: ...

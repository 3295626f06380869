from typing import final

from arrayx._base.dtypes import NDArray

@final
class Pending:
    def steps_as_text(self) -> list[str]: ...

def finish_readers(memory: NDArray) -> None: ...
def finish_all() -> None: ...

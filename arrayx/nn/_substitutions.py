"""Which thread has put other arrays into which modules, so that no other thread computes with them."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator, Sequence

holders: dict[int, int] = {}  # by the id of a module, the thread whose arrays it has now
count = 0  # of the substitutions that have ended
_ended: dict[int, dict[int, int]] = {}  # by module and by thread, `count` after the latest one
_released = threading.Condition()


@contextlib.contextmanager
def exclusively(modules: Sequence[object]) -> Iterator[None]:
    """Hold some modules for this thread, as soon as no other holds any of them."""
    global count
    me, taken = threading.get_ident(), []
    try:
        with _released:
            _released.wait_for(lambda: all(holders.get(id(module), me) == me for module in modules))
            taken = [module for module in modules if id(module) not in holders]
            holders.update(dict.fromkeys(map(id, taken), me))
        yield
    finally:
        with _released:
            count += 1
            for module in taken:
                if id(module) not in _ended:
                    weakref.finalize(module, _ended.pop, id(module))
                _ended[id(module)] = {**_ended.get(id(module), {}), me: count}
                holders.pop(id(module), None)
            _released.notify_all()


def check(module: object, since: int) -> None:
    """Raise if another thread holds a module, or has held it since `count` had a certain value."""
    me = threading.get_ident()
    if holders.get(id(module), me) != me or any(
        thread != me and ended > since for thread, ended in _ended.get(id(module), {}).items()
    ):
        raise RuntimeError(
            f"{type(module).__name__}: functional_call in another thread has replaced this module's parameters "
            "during the call; write functional_call(module, {}, args), which waits, or give each thread a copy"
        )

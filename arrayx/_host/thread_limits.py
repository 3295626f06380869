"""The executor's threads as one of the pools that threadpoolctl lists and limits."""

from __future__ import annotations

import threadpoolctl

from arrayx._host import threads


class Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """threadpoolctl finds it by the file of the compiled module."""

    user_api = internal_api = "arrayx"
    filename_prefixes = ("threads.",)
    check_symbols = ("PyInit_threads",)

    def get_num_threads(self) -> int:
        return threads.thread_count()

    def set_num_threads(self, count: int) -> None:
        threads.set_thread_count(max(count, 0))

    def get_version(self) -> None:
        return None


threadpoolctl.register(Controller)

"""Leave no process, and no memory, behind."""

import ctypes
import os
import threading
from collections.abc import Callable


def exit_after(wait: Callable[[], object]) -> None:
    """End this process when `wait` returns, even while its main thread is stuck."""

    def watch() -> None:
        wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def release_memory() -> None:
    """glibc keeps freed tensors' pages, so without this a run's peak adds up over its jobs."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

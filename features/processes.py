"""Leave no process, and no memory, behind."""

import ctypes
import os
import threading
import time


def exit_with_parent(parent: int) -> None:
    """End this process when `parent` ends, even by SIGKILL and even while this one is stuck."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def release_memory() -> None:
    """glibc keeps freed tensors' pages, so without this a run's peak adds up over its jobs."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

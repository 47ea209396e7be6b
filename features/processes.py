"""Leave no process behind."""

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

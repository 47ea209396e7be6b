"""Set up a process that exists to run our tasks. A host program that imports them gets none of this."""

import io
import logging
import multiprocessing
import sys
from functools import cache
from pathlib import Path
from typing import Any

from luigi.retcodes import run_with_retcodes
from luigi.task_register import TaskClassNotFoundException

from features.errors import UserError
from pipeline.interface import config_file
from pipeline.runtime.devices import set_up_libraries
from pipeline.runtime.messages import explain_failure, log

LAUNCHERS = (("luigi",), ("luigi", "__main__.py"), ("fewshot-video",))


def is_ours() -> bool:
    """Spawned workers inherit the arguments of their parent."""
    program = Path(sys.argv[0]).parts if sys.argv else ()
    return any(program[-len(launcher) :] == launcher for launcher in LAUNCHERS)


def is_set_up() -> bool:
    return bool(set_up.cache_info().currsize)


def run_task(task: str, flags: list[str]) -> None:
    set_up()
    run_with_retcodes(["--module", "tasks", task, *flags])


@cache
def set_up() -> None:
    """Must come before Luigi reads its own settings."""
    try:
        config_file.take_over()
    except UserError as error:
        raise SystemExit(str(error)) from None
    set_up_libraries()
    # With --workers each task is a new process, which would spend seconds on importing these.
    multiprocessing.set_forkserver_preload(["pipeline.interface.scheduling", "torch"])
    logging.getLogger("luigi-interface").addFilter(_without_traceback)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a batch job's locale may lack ±
    show = sys.excepthook

    def briefly(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if kind is KeyboardInterrupt:
            log.info("Interrupted. Run the same command to carry on.")
        elif kind is TaskClassNotFoundException:
            log.error("%s", error)
        else:
            show(kind, error, traceback)

    sys.excepthook = briefly


def _without_traceback(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, UserError | OSError | SystemExit):
        record.msg, record.args, record.exc_info = explain_failure(error), None, None
    return True

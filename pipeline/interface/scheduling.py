"""The bridge to Luigi: flags from settings, a task for each job, and failures without tracebacks."""

import dataclasses
import errno
import io
import logging
import multiprocessing
import os
import signal
import sys
import uuid
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, TypeVar

import luigi
from luigi.parameter import ParameterVisibility

from features.errors import UserError
from features.processes import exit_with_parent
from pipeline.interface.config_file import SECTION, Sections, set_luigi_defaults, take_sections
from pipeline.runtime.jobs import Job
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace, log

T = TypeVar("T")
_sections: Sections = {}


class Flag(luigi.Parameter):
    """Passes any value through; `resolve` checks it, and None means that the user did not give it."""

    def serialize(self, value: object) -> str:
        return "" if value is None else str(value)


def flags(*groups: Any, leave_out: tuple[str, ...] = ()) -> Callable[[type[T]], type[T]]:
    """Give a task a parameter for each setting of `groups`."""

    def decorate(task: type[T]) -> type[T]:
        for field in (field for group in groups for field in dataclasses.fields(group)):
            default = (
                "" if field.default in (None, "") or field.type is bool else f" Default: {field.default}."
            )
            kind = luigi.BoolParameter if field.type is bool else Flag
            if field.name not in leave_out:
                parameter = kind(default=None, description=field.metadata["description"] + default)
                parameter.__set_name__(task, field.name)
                setattr(task, field.name, parameter)
        return task

    return decorate


class JobTask(luigi.Task):
    job: Job

    def complete(self) -> bool:
        try:
            return self.job.done()
        except (UserError, OSError) as error:
            raise SystemExit(_explain(error)) from None

    def requires(self) -> list[luigi.Task]:
        return [step(job) for job in self.job.needs()]

    def run(self) -> None:
        if parent := multiprocessing.parent_process():
            exit_with_parent(parent.pid or 0)
        self.job.run()


class Step(JobTask):
    task_namespace = "fewshot"
    workdir = luigi.Parameter()
    key = luigi.Parameter()
    job = Flag(significant=False, visibility=ParameterVisibility.PRIVATE)


def step(job: Job) -> Step:
    return _step_class(type(job).__name__)(workdir=str(job.space.root), key=job.key, job=job)


@cache
def _step_class(name: str) -> type[Step]:
    return type(name, (Step,), {})


@flags(Machine)
class Command(JobTask):
    """A task that users name. It resolves its settings once, into the job that does the work."""

    def plan(self) -> Job:
        raise NotImplementedError

    @classmethod
    def get_param_values(cls, params: Any, args: Any, kwargs: Any) -> Any:
        # Every invocation is its own task: it sees the videos as they are now, and ends with its own report.
        return super().get_param_values(params, args, {"invocation": uuid.uuid4().hex} | kwargs)

    invocation = luigi.Parameter(default="", visibility=ParameterVisibility.HIDDEN)

    @cached_property
    def job(self) -> Job:  # type: ignore[override]
        return self.plan()

    @cached_property
    def space(self) -> Workspace:
        return Workspace(self.resolved(Machine), max(1, luigi.interface.core().workers))

    @cached_property
    def given(self) -> dict[str, Any]:
        """The settings that the user chose; flags beat luigi.cfg."""
        chosen = {name: value for name, value in self.param_kwargs.items() if value is not None}
        return _sections.get(SECTION, {}) | chosen

    @property
    def model_sections(self) -> Sections:
        return {name: values for name, values in _sections.items() if name != SECTION}

    def resolved(self, group: type[T]) -> T:
        return resolve(group, self.given)


@Command.event_handler(luigi.Event.SUCCESS)
@Command.event_handler(luigi.Event.DEPENDENCY_PRESENT)
def _report(task: Command) -> None:
    task.job.report()


@JobTask.event_handler(luigi.Event.FAILURE)
def _stop_after_failure(_task: JobTask, _error: BaseException) -> None:
    """A full disk or missing weights would otherwise fail every remaining task in turn."""
    if callable(signal.getsignal(signal.SIGUSR1)):  # Luigi's own way to wind a worker down
        parent = multiprocessing.parent_process()
        os.kill(parent.pid if parent and parent.pid else os.getpid(), signal.SIGUSR1)


def _explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "The disk is full. Free some space and run the same command again; finished work is kept."
    return str(error)


def _without_traceback(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, UserError | OSError | SystemExit):
        record.msg, record.args, record.exc_info = _explain(error), None, None
    return True


def start() -> None:
    """Run when `tasks` is imported, which is before Luigi reads its own settings."""
    try:
        _sections.update(take_sections())
    except UserError as error:
        raise SystemExit(str(error)) from None
    set_luigi_defaults()
    os.environ.setdefault(
        "THP_MEM_ALLOC_ENABLE", "1"
    )  # huge pages spare torch's large tensors most page faults
    logging.getLogger("luigi-interface").addFilter(_without_traceback)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a batch job's locale may lack ±
    show = sys.excepthook

    def quiet_interrupt(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if kind is KeyboardInterrupt:
            log.info("Interrupted. Run the same command to carry on.")
        else:
            show(kind, error, traceback)

    sys.excepthook = quiet_interrupt

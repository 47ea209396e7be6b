"""The bridge to Luigi: a task for each command, and a step for each job that it needs."""

import hashlib
import multiprocessing
import os
import signal
import threading
from typing import Any, ClassVar

import luigi
from luigi.parameter import ParameterVisibility
from luigi.worker import KeepAliveThread

from features.errors import UserError
from features.processes import exit_after
from features.storage import digest
from pipeline.interface import luigi_process
from pipeline.interface.commands import COMMANDS, SPELLINGS, explain
from pipeline.interface.config_file import SECTION, Sections, our_sections
from pipeline.runtime.jobs import Job, OneOff
from pipeline.runtime.messages import explain_failure
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace

# A parameter called `run` would hide the task's method. Luigi takes --run as short for --run-name.
PARAMETERS = SPELLINGS | {"run_name": "run"}


class Flag(luigi.Parameter):
    """Passes any value through; `resolve` checks it, and None means that the user did not give it."""

    def serialize(self, value: object) -> str:
        return "" if value is None else str(value)


class JobTask(luigi.Task):
    job: Job

    def requires(self) -> list[luigi.Task]:
        return [Step.of(job) for job in self.job.needs()]

    def output(self) -> dict[str, luigi.LocalTarget]:
        return {name: luigi.LocalTarget(path) for name, path in self.job.outputs().items()}

    def complete(self) -> bool:
        """That an output exists is not enough: it must be whole, and made from today's inputs."""
        try:
            return self.job.done()
        except (UserError, OSError) as error:
            if luigi_process.is_set_up():
                raise SystemExit(explain_failure(error)) from None
            raise

    def run(self) -> None:
        if parent := multiprocessing.parent_process():
            exit_after(parent.join)  # not by getppid, which would name the fork server
        self.job.run()


class Step(JobTask):
    """One job. tasks.py has a subclass, of the same name, for each of the main kinds."""

    task_namespace = "fewshot"
    workdir = luigi.Parameter()
    kind = luigi.Parameter()
    key = luigi.Parameter()
    job = Flag(significant=False, visibility=ParameterVisibility.PRIVATE)

    @staticmethod
    def of(job: Job) -> Step:
        kind = type(job).__name__
        step = next((step for step in Step.__subclasses__() if step.__name__ == kind), Step)
        return step(workdir=str(job.space.root), kind=kind, key=job.key, job=job)


class CommandTask(JobTask):
    """A task that users name. It resolves its settings into the job that does the work."""

    read_only: ClassVar[bool] = False
    invocation = luigi.Parameter(default="")  # not hidden: Luigi would leave it out of the task's id
    _planned_in: str | None = None
    _job: Job | None = None

    def __init_subclass__(cls) -> None:
        """Give the task a parameter for each flag of the command of its name."""
        if cls.__module__ != "tasks" or not (command := COMMANDS.get(cls.__name__)):
            return
        cls.__doc__ = command.summary
        for field in command.fields():
            kind = luigi.BoolParameter if field.type is bool else Flag
            others = [other for other, usual in PARAMETERS.items() if usual == field.name]
            for name in others if field.name == "run" else (field.name, *others):
                parameter = kind(default=None, description=explain(field))
                if hasattr(parameter, "__set_name__"):  # in Luigi 3.8, and not in 3.6
                    parameter.__set_name__(cls, name)
                setattr(cls, name, parameter)

    @classmethod
    def get_param_values(cls, params: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A command is this process's own task, even under a central scheduler: it ends with its report."""
        key = multiprocessing.current_process().authkey  # random, and shared with this process's workers
        invocation = hashlib.sha256(key).hexdigest()[:16]
        return super().get_param_values(params, args, {"invocation": invocation} | kwargs)

    def plan(self, space: Workspace) -> Job:
        raise NotImplementedError

    @property
    def job(self) -> Job:  # type: ignore[override]
        """Planned once in each `luigi.build`, so that the next one sees the files as they are by then."""
        build = _current_build()
        if self._job is None or build not in (None, self._planned_in):
            workers = max(1, luigi.interface.core().workers)
            self._job = self.plan(Workspace(self.resolved(Machine), workers, read_only=self.read_only))
            self._planned_in = build
            if isinstance(self._job, OneOff):
                # A worker that runs a user's task plans its requirements again, and must find them done.
                self._job.receipt = self._job.space.lock(f"ran-{digest(self.task_id)}")
                if build:
                    self._job.receipt.unlink(missing_ok=True)
        return self._job

    @property
    def given(self) -> dict[str, Any]:
        """The settings that the user chose; flags beat luigi.cfg."""
        chosen = {PARAMETERS.get(name, name): v for name, v in self.param_kwargs.items() if v is not None}
        return our_sections().get(SECTION, {}) | chosen

    @property
    def model_sections(self) -> Sections:
        return {name: values for name, values in our_sections().items() if name != SECTION}

    def resolved[T](self, group: type[T]) -> T:
        return resolve(group, self.given)


def _current_build() -> str | None:
    """Luigi reuses task objects from build to build, but each build has a thread of its own."""
    return next(
        (thread.name for thread in threading.enumerate() if isinstance(thread, KeepAliveThread)), None
    )


@CommandTask.event_handler(luigi.Event.SUCCESS)
@CommandTask.event_handler(luigi.Event.DEPENDENCY_PRESENT)
def _report(task: CommandTask) -> None:
    task.job.report()


@JobTask.event_handler(luigi.Event.FAILURE)
def _stop_after_failure(_task: JobTask, _error: BaseException) -> None:
    """A full disk or missing weights would otherwise fail every remaining task in turn."""
    if luigi_process.is_set_up() and callable(signal.getsignal(signal.SIGUSR1)):  # Luigi's way to wind down
        parent = multiprocessing.parent_process()
        os.kill(parent.pid if parent and parent.pid else os.getpid(), signal.SIGUSR1)

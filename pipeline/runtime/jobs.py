"""A job is one resumable unit of work. Luigi schedules jobs; the Python API runs them in place."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from features.storage import locked
from pipeline.runtime.workspace import Workspace


class Job(ABC):
    space: Workspace
    key: str  # the same in every process that means the same work

    def needs(self) -> Sequence[Job]:
        return []

    @abstractmethod
    def done(self) -> bool:
        """Must not load torch: every command calls this, even one with nothing to do."""

    @abstractmethod
    def work(self) -> None: ...

    def outputs(self) -> dict[str, Path]:
        """What a Luigi task that requires this job finds in `self.input()`."""
        return {}

    def lock_name(self) -> str:
        return f"{type(self).__name__}-{self.key}"

    def report(self) -> None:  # noqa: B027
        """Tell the user the outcome, if this is the job they asked for."""

    def run(self) -> None:
        # Another run on this work folder may be doing the same job.
        with locked(self.space.lock(self.lock_name())):
            if not self.done():
                self.work()

    def run_with_needs(self) -> None:
        if not self.done():
            for job in self.needs():
                job.run_with_needs()
            self.run()


class OneOff(Job):
    """A job with no output to check: it runs whenever it is asked for."""

    def __init__(self, space: Workspace) -> None:
        self.space, self.key = space, ""
        self.receipt = space.lock(f"ran-{uuid.uuid4().hex}")  # a file, so that every worker sees it

    def done(self) -> bool:
        return self.receipt.exists()

    def run(self) -> None:
        super().run()
        self.receipt.touch()

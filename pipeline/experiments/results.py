"""A stage-2 job whose outcome is one record, named by everything that determines it."""

from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

from features.processes import release_memory
from features.storage import digest, read_record, write_record
from pipeline.experiments.corpus import Corpus
from pipeline.runtime.jobs import Job


class ResultJob(Job):
    def __init__(self, corpus: Corpus, recipe: object, *inputs: "ResultJob") -> None:
        """`recipe` is all that the result depends on, other than `inputs` and the data."""
        self.corpus, self.space, self.inputs = corpus, corpus.space, inputs
        self._recipe = digest(type(self).__name__, recipe)
        self.key = digest(self._recipe, corpus.key, [job.key for job in inputs])

    @abstractmethod
    def data_key(self) -> object:
        """A digest of the features read. Known only after stage 1, unlike `key`."""

    @abstractmethod
    def compute(self) -> dict[str, Any]: ...

    @cached_property
    def result_key(self) -> str:
        return digest(self._recipe, self.data_key(), [job.result_key for job in self.inputs])

    @property
    def path(self) -> Path:
        return self.space.root / "scores" / f"{self.result_key}.json"

    @property
    def stored(self) -> Path:
        """All that this job keeps on disk."""
        return self.path

    def needs(self) -> list[Job]:
        return [*self.corpus.needs(), *self.inputs]

    def is_ready(self) -> bool:
        return self.corpus.is_ready() and all(job.is_ready() for job in self.inputs)

    def done(self) -> bool:
        return self.is_ready() and self.path.exists()

    def lock_name(self) -> str:
        return self.result_key

    def work(self) -> None:
        write_record(self.path, **self.compute())
        release_memory()

    @cached_property
    def result(self) -> dict[str, Any]:
        return read_record(self.path)

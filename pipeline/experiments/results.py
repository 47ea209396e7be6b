"""A stage-2 job whose outcome is one record, named by everything that determines it."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from features.errors import DamagedError
from features.fingerprints import fingerprint
from features.processes import release_memory
from features.storage import digest, read_record, to_json, write_record
from pipeline.caching.dataset import Dataset
from pipeline.evaluation.sources import code_digest
from pipeline.runtime.jobs import Job
from pipeline.runtime.messages import log


class ResultJob(Job):
    """Its record holds `slot`, a digest of all that determines it but the code, and `code`.

    So a record is superseded by a later one with the same slot.
    """

    def __init__(self, datasets: Sequence[Dataset], settings: object, code: str, *inputs: ResultJob) -> None:
        """`settings` and `code` are all that the result depends on, other than `inputs` and the data."""
        self.datasets, self.space, self.inputs = datasets, datasets[0].space, inputs
        self._settings = digest(type(self).__name__, settings)
        self.code: str = digest(code, code_digest(type(self).__module__), [job.code for job in inputs])
        self.key = digest(self._settings, self.code, [job.key for job in (*datasets, *inputs)])

    @abstractmethod
    def data_key(self) -> object:
        """A digest of the features read. Known only after stage 1, unlike `key`."""

    @abstractmethod
    def compute(self) -> dict[str, Any]: ...

    @cached_property
    def slot(self) -> str:
        return digest(self._settings, self.data_key(), [job.slot for job in self.inputs])

    @property
    def result_key(self) -> str:
        return digest(self.slot, self.code)

    @property
    def path(self) -> Path:
        return self.space.root / "scores" / f"{self.result_key}.json"

    @property
    def stored(self) -> Path:
        """All that this job keeps on disk: its record, or a folder of that and other files."""
        return self.path

    def needs(self) -> list[Job]:
        return [*self.datasets, *self.inputs]

    def is_ready(self) -> bool:
        return all(data.is_cached() for data in self.datasets) and all(job.is_ready() for job in self.inputs)

    def done(self) -> bool:
        return self.is_ready() and self._is_sound(trust_dates=True)

    def lock_name(self) -> str:
        return self.result_key

    def work(self) -> None:
        if self.path.exists():
            log.warning("%s is damaged, so it is computed again.", self.stored)
        for job in self.inputs:
            job.mend()
        result = json.loads(to_json(self.compute()))  # as it will be read back
        others = [path for path in self.stored.glob("[!.]*") if path != self.path and path.is_file()]
        files = {path.name: [_date(path), fingerprint(path)] for path in others}
        record = result | {"slot": self.slot, "code": self.code, "files": files}
        write_record(self.path, **record, checksum=digest(record))
        vars(self).pop("result", None)
        release_memory()

    def mend(self) -> None:
        """Before its files are read: damage that left their size and date alone is found here."""
        if not self._is_sound(trust_dates=False):
            self.path.unlink(missing_ok=True)
            self.run_with_needs()

    @cached_property
    def result(self) -> dict[str, Any]:
        record = read_record(self.path)
        if record.pop("checksum", None) != digest(record):
            raise DamagedError(self.path, "Run the same command again to rebuild it.")
        return record

    def _is_sound(self, trust_dates: bool) -> bool:
        vars(self).pop("result", None)  # another process may have written it since
        try:
            return all(
                (trust_dates and _date(self.stored / name) == date)
                or fingerprint(self.stored / name) == known
                for name, (date, known) in self.result["files"].items()
            )
        except DamagedError, FileNotFoundError:
            return False


def _date(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"

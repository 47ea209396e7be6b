"""A run's record: its command, settings and versions, and what each row scored on each episode."""

import itertools
import platform
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from features.errors import DamagedError, UserError
from features.storage import read_record, record_text
from pipeline.evaluation.statistics import Outcomes, pack, unpack
from pipeline.report.settings import LATEST
from pipeline.runtime.messages import log
from pipeline.runtime.outputs import Outputs
from pipeline.tables.cells import Cell

RUN_FILE, OUTCOMES_FILE = "run.json", "outcomes.json"
LIBRARIES = ("fewshot-video", "torch", "torchvision", "onnxruntime", "decord", "av", "timm", "transformers")


@dataclass(frozen=True)
class RunFolder:
    path: Path
    is_kept: bool  # under a name, rather than until the next run

    @classmethod
    def named(cls, workdir: Path, name: str) -> RunFolder:
        if not re.fullmatch(r"\w[\w.+=-]{0,99}", name):
            raise UserError(
                f"{name!r} cannot name a run. Use letters, digits and . _ + = -, as in before-fix."
            )
        return cls(workdir / "results", False) if name == LATEST else cls(workdir / "runs" / name, True)

    def holds(self, key: str) -> bool:
        return self._outputs.is_intact() and self._key() == key

    def write(self, files: dict[str, str | bytes], key: str) -> None:
        if self.is_kept and self._key() not in (None, key):
            names = (self.path.with_name(f"{self.path.name}.kept-{n}") for n in itertools.count(1))
            kept = shutil.copytree(self.path, next(name for name in names if not name.exists()))
            log.warning("There was another run called %s. It is kept as %s.", self.path.name, kept.name)
        self._outputs.make_way(self._of_first_release())
        self._outputs.replace(files)

    def file(self, name: str) -> Path:
        return self._outputs.path(name)

    def exists(self) -> bool:
        return self.file(OUTCOMES_FILE).exists()

    def record(self) -> dict[str, Any]:
        return read_record(self.file(RUN_FILE))

    def cells(self) -> list[Cell]:
        cells = []
        for values in read_record(self.file(OUTCOMES_FILE))["cells"]:
            shares = unpack(values.pop("shares")).reshape(values["seeds"] or 1, -1)
            outcomes = Outcomes(values.pop("episodes_key"), shares, values["protocol"] == "draws")
            cells.append(Cell(**values, outcomes=outcomes))
        return cells

    @property
    def _outputs(self) -> Outputs:
        return Outputs(self.path, "results")

    def _of_first_release(self) -> list[Path]:
        """Its run.json lists them, and was written last: any that is much newer has been edited."""
        marker = self.path / RUN_FILE
        with suppress(FileNotFoundError, DamagedError):
            if (record := read_record(marker)).keys() == {"key", "files"}:
                listed = filter(Path.exists, (self.path / Path(name).name for name in record["files"]))
                return [
                    *(path for path in listed if path.stat().st_mtime < marker.stat().st_mtime + 2),
                    marker,
                ]
        return []

    def _key(self) -> str | None:
        with suppress(FileNotFoundError, DamagedError):
            return self.record().get("key")
        return None


def kept_runs(workdir: Path) -> list[str]:
    return sorted(path.parent.name for path in workdir.glob(f"runs/*/{OUTCOMES_FILE}"))


def outcomes_text(cells: Sequence[Cell]) -> str:
    return record_text(
        cells=[
            {name: value for name, value in vars(cell).items() if name != "outcomes"}
            | {"episodes_key": cell.outcomes.episodes, "shares": pack(cell.outcomes.shares)}
            for cell in cells
            if cell.outcomes
        ]
    )


def versions() -> dict[str, str]:
    found = {"Python": platform.python_version()}
    for name in (*LIBRARIES, "h5py", "numpy", "luigi"):
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found

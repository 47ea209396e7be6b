"""A record, beside a labels or events file, of the run that wrote it: all that Review needs to reopen it."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.storage import read_record, to_json, write_record
from pipeline.evaluation.specs import Layer
from pipeline.runtime.settings import Machine, absolute, names_of
from pipeline.runtime.workspace import Workspace

PLACES = ("workdir", "examples", "unlabelled", "descriptions", "weights", "model", "method_file", "sort_into")


@dataclass(frozen=True)
class Run:
    kind: str  # "classify" or "locate"
    given: dict[str, Any]
    model_sections: Layer


def run_path(sheet: Path) -> Path:
    return sheet.with_suffix(".run.json")


def check_replaceable(sheet: Path) -> None:
    path = run_path(sheet)
    if path.exists() and b'"format_version"' not in path.read_bytes():
        raise UserError(f"{path} exists and was not written by this program. Choose another --csv.")


def write_run(
    sheet: Path, kind: str, space: Workspace, given: Mapping[str, Any], model_sections: Layer | None = None
) -> None:
    settings = {name: value for name, value in given.items() if name not in (*names_of(Machine), "csv")}
    settings = json.loads(to_json(settings | {"workdir": space.root}))
    places = {name: absolute(settings[name]) for name in PLACES if settings.get(name)}
    places = {name: path for name, path in places.items() if name != "model" or _is_path(settings[name])}
    relative = {name: os.path.relpath(path, sheet.parent) for name, path in places.items()}
    write_record(
        run_path(sheet), kind=kind, given=settings | places, relative=relative, models=model_sections or {}
    )


def read_run(sheet: Path) -> Run:
    if not sheet.is_file():
        raise UserError(f"{sheet} does not exist. Give --csv the file that Classify or Locate wrote.")
    if not run_path(sheet).exists():
        raise UserError(
            f"{run_path(sheet).name} is not beside {sheet}, so its videos are unknown. "
            "Run Classify or Locate again with this --csv: that keeps your corrections."
        )
    record = read_record(run_path(sheet))
    given = record["given"] | {"csv": str(sheet)}
    # What moved along with the file is preferred; what stayed behind is still found.
    for name, relative in record["relative"].items():
        if (moved := absolute(sheet.parent / relative)).exists():
            given[name] = str(moved)
    return Run(record["kind"], given, record["models"])


def _is_path(model: str) -> bool:
    return model.endswith(".py") or (absolute(model) / "training.json").exists()

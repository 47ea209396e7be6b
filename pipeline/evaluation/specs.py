"""A model's name and the user's overrides, resolved into exactly what will be built."""

import dataclasses
import importlib
import importlib.util
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.fingerprints import fingerprint
from models.registry import METHODS, Entry
from pipeline.runtime.settings import absolute, names_of, resolve, unknown

# Clips of every stage-2 key. Raise it when a change to the code changes what is trained or scored.
RESULTS_REVISION = 1
Layer = Mapping[str, Mapping[str, Any]]  # settings, by model


@dataclass(frozen=True)
class ModelSpec:
    name: str
    entry: Entry
    settings: Any
    search: dict[str, tuple[float, ...]]  # what validation is to choose

    @property
    def identity(self) -> object:
        file, _, _ = self.entry.target.rpartition(":")
        source = fingerprint(file) if file.endswith(".py") else self.entry.target
        return RESULTS_REVISION, source, self.settings, self.search


class Catalogue:
    """The built-in methods and the user's own, with layers of settings of which the last wins."""

    def __init__(self, models: tuple[str, ...] = (), layers: tuple[Layer, ...] = ()) -> None:
        self.entries = dict(METHODS)
        for file in (absolute(model) for model in models if model.endswith(".py")):
            if model_name(file.name) in self.entries:
                raise UserError(f"There is already a model called {model_name(file.name)}. Rename {file}.")
            self.entries[model_name(file.name)] = _entry_from_file(file)
        for model in models:
            if model_name(model) not in self.entries:
                raise unknown("model", model, self.entries)
        self._given: dict[str, dict[str, Any]] = {}
        for layer in layers:
            for model, values in layer.items():
                if model_name(model) in self.entries:
                    self._given.setdefault(model_name(model), {}).update(values)
                elif not model.endswith(".py"):  # settings may wait for a file that this run leaves out
                    raise unknown("model", model, self.entries)
        for name in self._given:
            if like := self.entries[name].like:
                raise UserError(f"{name} always has the settings of {like}. Set them there.")
            self.spec(name)

    def spec(self, name: str, **variant: Any) -> ModelSpec:
        entry = self.entries[name]
        given = self._given.get(entry.like or name, {}) | entry.fixed | variant
        for key in given:
            if key not in names_of(entry.settings):
                raise unknown(f"setting of {name}", key, names_of(entry.settings))
        search = {
            field.name: field.metadata["search"]
            for field in dataclasses.fields(entry.settings)
            if "search" in field.metadata and field.name not in given
        }
        return ModelSpec(name, entry, resolve(entry.settings, given, f"{name}."), search)


def model_name(model: str) -> str:
    return (Path(model).stem if model.endswith(".py") else model).lower().replace("_", "-")


def method_class(target: str) -> Any:
    module, _, name = target.rpartition(":")
    loaded = (
        _import_file(Path(module)) if module.endswith(".py") else importlib.import_module(f"models.{module}")
    )
    return getattr(loaded, name)


def _entry_from_file(file: Path) -> Entry:
    from models.episodic import EpisodicMethod
    from models.fitted import FittedMethod, GradientMethod

    module = _import_file(file)
    found = [
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, EpisodicMethod | FittedMethod)
        and value.__module__ == module.__name__
    ]
    if len(found) != 1:
        raise UserError(
            f"{file} must define one subclass of EpisodicMethod or FittedMethod; it has {len(found)}."
        )
    method = found[0]
    kind = "episodic" if issubclass(method, EpisodicMethod) else "fitted"
    external = "given" if issubclass(method, GradientMethod) else "none"
    return Entry(f"{file}:{method.__name__}", method.Settings, kind, external=external)  # type: ignore[arg-type]


@cache
def _import_file(file: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"user_method_{file.stem}", file)
    if not (file.is_file() and spec and spec.loader):
        raise UserError(f"--models names {file}, which is not a file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

"""A model's name and the user's overrides, resolved into exactly what will be built."""

import copyreg
import dataclasses
import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.storage import digest
from models.registry import Registration
from pipeline.evaluation.method_files import method_file
from pipeline.evaluation.methods import built_in
from pipeline.evaluation.sources import code_digest, digest_of, is_users
from pipeline.runtime.settings import absolute, names_of, resolve, unknown

RUNNERS = ("pipeline.evaluation.trainer", "pipeline.evaluation.evaluator", "models.fitted")
Layer = Mapping[str, Mapping[str, Any]]  # settings, by model


@dataclass(frozen=True)
class ModelSpec:
    name: str
    method: Registration
    settings: Any
    search: dict[str, tuple[float, ...]]  # what validation is to choose

    @property
    def code(self) -> str:
        """A digest of the method's file, all that it imports, the trainer and the evaluator."""
        method, module = self.method, self.method.target.rpartition(":")[0]
        own = (method.own_code, method.shared_code) if method.file else code_digest(module)
        return digest(own, code_digest(*RUNNERS))

    def __reduce__(self) -> tuple[Any, ...]:
        return _spec_from_values, (self.name, self.method, vars(self.settings), self.search)


class Catalogue:
    """The built-in methods and the user's own, with layers of settings of which the last wins."""

    def __init__(self, models: tuple[str, ...] = (), layers: tuple[Layer, ...] = ()) -> None:
        self.methods = dict(built_in())
        for file in (absolute(model) for model in models if model.endswith(".py")):
            if model_name(file.name) in self.methods:
                raise UserError(f"There is already a model called {model_name(file.name)}. Rename {file}.")
            self.methods[model_name(file.name)] = users_method(file)
        for model in models:
            if model_name(model) not in self.methods:
                raise unknown("model", model, self.methods)
        self._given: dict[str, dict[str, Any]] = {}
        for layer in layers:
            for model, values in layer.items():
                if model_name(model) in self.methods:
                    self._given.setdefault(model_name(model), {}).update(values)
                elif not model.endswith(".py"):  # settings may wait for a file that this run leaves out
                    raise unknown("model", model, self.methods)
        for name in self._given:
            if like := self.methods[name].like:
                raise UserError(f"{name} always has the settings of {like}. Set them there.")
            self.spec(name)

    def spec(self, name: str, **variant: Any) -> ModelSpec:
        method = self.methods[name]
        given = self._given.get(method.like or name, {}) | method.fixed | variant
        for key in given:
            if key not in names_of(method.settings):
                raise unknown(f"setting of {name}", key, names_of(method.settings))
        search = {
            field.name: field.metadata["search"]
            for field in dataclasses.fields(method.settings)
            if "search" in field.metadata and field.name not in given
        }
        return ModelSpec(name, method, resolve(method.settings, given, f"{name}."), search)


def model_name(model: str) -> str:
    return (Path(model).stem if model.endswith(".py") else model).lower().replace("_", "-")


def method_class(target: str) -> Any:
    module, _, name = target.rpartition(":")
    loaded = method_file(Path(module)).module if module.endswith(".py") else importlib.import_module(module)
    return getattr(loaded, name)


def users_method(file: Path) -> Registration:
    """Imports the file as it is now."""
    from models.episodic import EpisodicMethod
    from models.fitted import FittedMethod, GradientMethod

    loaded = method_file(file, afresh=True)
    found = {
        value
        for value in vars(loaded.module).values()
        if isinstance(value, type)
        and issubclass(value, EpisodicMethod | FittedMethod)
        and value.__module__ == loaded.module.__name__
    }
    if len(found) != 1:
        raise UserError(
            f"{file} must define one subclass of EpisodicMethod or FittedMethod; it has {len(found)}."
        )
    method, name = found.pop(), model_name(file.name)
    return Registration(
        name,
        vars(method).get("title", name),
        method.Settings,
        "episodic" if issubclass(method, EpisodicMethod) else "fitted",
        external="given" if issubclass(method, GradientMethod) else "none",
        transductive=getattr(method, "transductive", False),
        target=f"{file}:{method.__name__}",
        shared_code=digest_of(path for path in loaded.sources if not is_users(path)),
        own_code=digest_of(path for path in loaded.sources if is_users(path) or path == file.resolve()),
    )


def _spec_from_values(name: str, method: Registration, values: dict[str, Any], search: Any) -> ModelSpec:
    return ModelSpec(name, method, method.settings(**values), search)


def _find_method(name: str, file: str) -> Registration:
    return users_method(Path(file)) if file else built_in()[name]


# A spawned worker cannot import a settings class by name, so it finds the method again.
copyreg.pickle(Registration, lambda method: (_find_method, (method.name, method.file)))

"""Every flag, with its type, limits, default and reason. luigi.cfg lists the same."""

import dataclasses
import difflib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from features.errors import UserError
from models.settings import setting


def absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _names(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [name.strip(" '\"\n") for name in value.strip().strip("[]").split(",") if name.strip()]


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


Location = Annotated[Path, AfterValidator(absolute)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names), Field(min_length=1)]
AnyCase = BeforeValidator(_lower)
Json = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)


@dataclass(frozen=True)
class Machine:
    """Where and how to run. None of it is part of a result's key."""

    workdir: Location = setting("work", "Holds everything written.", validate_default=True)
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = setting("auto", "auto uses CUDA if present.")
    cores: int | None = setting(None, "Cores to share among this process's workers; all by default.", ge=1)
    timeout: float = setting(120, "Seconds a video may take, for each 32 frames cached.", gt=0, le=86_400)
    shard_size: int = setting(64, "Videos in a shard: the most that a kill can cost a worker.", ge=1)
    checkpoint_seconds: float = setting(60, "Least time between training checkpoints.", ge=0)
    mirror: str | None = setting(None, "A URL that stands in for GitHub (lists) and CVDF (archives).")


@dataclass(frozen=True)
class Overrides:
    settings: Annotated[dict[str, dict[str, Any]] | None, Json] = setting(
        None, 'Model settings as JSON, such as {"cmn": {"slots": 128}}.'
    )


def names_of(*groups: Any) -> list[str]:
    return [field.name for group in groups for field in dataclasses.fields(group)]


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    options = sorted(known)
    close = difflib.get_close_matches(name.lower(), options, 1)
    advice = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(options) or 'none'}."
    return UserError(f"Unknown {kind}: {name}. {advice}")


def resolve[T](group: type[T], given: Mapping[str, object], owner: str = "") -> T:
    """Build a group of settings from those of `given` that belong to it."""
    values = {key: given[key] for key in names_of(group) if key in given}
    paths = {key: os.fspath(value) for key, value in values.items() if isinstance(value, os.PathLike)}
    try:
        return TypeAdapter(group).validate_python(values | paths)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise UserError(f"Bad setting {owner}{name} = {given.get(name)!r}: {problem['msg']}.") from None

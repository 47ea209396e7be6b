"""Every flag, with its type, limits, default and reason. luigi.cfg lists the same."""

import dataclasses
import difflib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from features.errors import UserError
from features.recipe import MAX_FRAMES, RESNET50
from models.settings import setting

T = TypeVar("T")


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
class Extraction:
    """What is cached for each file."""

    frames: int = setting(10, "Frames a video, as in the CMN paper's ablations.", ge=1, le=MAX_FRAMES)
    fps: float | None = setting(None, "Frames a second instead, for variable lengths.", gt=0, le=1000)
    backbone: str = setting(RESNET50, "torchvision's ImageNet V1 ResNet-50, or any timm model name.")
    weights: Location | None = setting(None, "A safetensors file to use instead of the hub's weights.")
    image_size: int | None = setting(
        None, "Input side in pixels; the backbone's own by default.", ge=32, le=1024
    )
    precision: Annotated[Literal["fp32", "fp16", "int8"], AnyCase] = setting(
        "fp32", "fp32 is exact; fp16 needs CUDA; int8 is the fastest on a CPU."
    )
    decoder: Annotated[Literal["decord", "pyav"], AnyCase] = setting(
        "decord", "PyAV reads whatever decord gets wrong in either case."
    )


@dataclass(frozen=True)
class Source:
    """Which videos, and how they are split."""

    videos: Location | None = setting(None, "A folder of class folders, or a Kinetics tree.")
    annotations: Location | None = setting(None, "A CSV that names the class of each video in a flat folder.")
    split: str = setting("random", "random, kinetics100, ssv2-small, ucf101, hmdb51, or a folder of lists.")
    split_seed: int = setting(0, "Draws the random split.", ge=0)
    classes: int | None = setting(None, "Draw this many classes first; the paper draws 100.", ge=1)
    videos_per_class: int | None = setting(None, "Draw this many videos a class; the paper draws 100.", ge=1)
    views: int = setting(0, "Extra random crops of each training video.", ge=0, le=32)


@dataclass(frozen=True)
class Images:
    images: Location | None = setting(None, "Class folders of novel images, for the second paper's tables.")
    external: Location | None = setting(None, "The images of the external memory.")


@dataclass(frozen=True)
class Sampling:
    episodes: int = setting(20_000, "Episodes a cell, as in the CMN paper.", ge=2, le=1_000_000)
    seed: int = setting(0, "Draws episodes and starts training; never changes the split.", ge=0, lt=2**31)
    demo: bool = setting(False, "Use the generated demo set, whatever the work folder holds.")


@dataclass(frozen=True)
class Evaluation(Sampling):
    models: Names | None = setting(None, "Only these models' rows; a .py file adds your own method.")
    tables: Names | None = setting(None, "Only these tables.")
    part: Annotated[Literal["test", "val"], AnyCase] = setting(
        "test", "val keeps off the test classes while you tune."
    )
    repeats: int = setting(1, "Train each episodic model with this many seeds.", ge=1, le=100)
    draws: int = setting(3, "Support sets for methods that train on each one.", ge=1, le=1000)
    all_rows: bool = setting(False, "Also fill the abstraction-memory rows that are costly on videos.")
    text_model: str = setting("sentence-transformers/all-MiniLM-L6-v2", "Embeds class names.")


@dataclass(frozen=True)
class Overrides:
    settings: Annotated[dict[str, dict[str, Any]] | None, Json] = setting(
        None, 'Model settings as JSON, such as {"cmn": {"slots": 128}}.'
    )


@dataclass(frozen=True)
class Schedule:
    """Fine-tuning, after section 5.3 of the CMN paper."""

    epochs: int = setting(30, "Passes over the training videos; the rate drops tenfold every 10.", ge=1)
    batch_size: int = setting(128, "Frames a step, as in the paper.", ge=2, le=4096)
    learning_rate: float = setting(0.01, "Of SGD with momentum 0.9, as in the paper.", gt=0)


@dataclass(frozen=True)
class Labelling:
    examples: Location | None = setting(None, "Classify: class folders with a few videos each.")
    unlabelled: Location | None = setting(None, "Classify: the videos to label.")
    csv: Location | None = setting(None, "Classify: where the labels go; a page is written beside it.")
    model: str = setting("best", "Classify: a model's name, or the path of a trained model's folder.")


@dataclass(frozen=True)
class Importing:
    features: Location | None = setting(None, "ImportFeatures: a folder of .npy files, one for each video.")
    suffix: str = setting("", "ImportFeatures: the end of the file stems to use, such as _resnet50.")


@dataclass(frozen=True)
class Consent:
    yes: bool = setting(False, "Prune: really delete, rather than list.")


GROUPS = (Machine, Source, Extraction, Images, Evaluation, Overrides, Schedule, Labelling, Importing, Consent)


def names_of(*groups: Any) -> list[str]:
    return [field.name for group in groups for field in dataclasses.fields(group)]


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    options = sorted(known)
    close = difflib.get_close_matches(name.lower(), options, 1)
    advice = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(options) or 'none'}."
    return UserError(f"Unknown {kind}: {name}. {advice}")


def resolve(group: type[T], given: Mapping[str, object], owner: str = "") -> T:
    """Build a group of settings from those of `given` that belong to it."""
    try:
        return TypeAdapter(group).validate_python(
            {key: given[key] for key in names_of(group) if key in given}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise UserError(f"Bad setting {owner}{name} = {given.get(name)!r}: {problem['msg']}.") from None

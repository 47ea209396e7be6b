"""What is trained and scored."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from models.settings import setting
from pipeline.runtime.settings import AnyCase, Location, Names


def _items(value: object) -> object:
    """`5,10`, `[5, 10]`, a number or a list."""
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return text.lower().replace(",", " ").translate(str.maketrans("", "", "[]()'\"")).split()


def _once(values: tuple) -> tuple:
    return tuple(dict.fromkeys(values))


def _way(value: str) -> int | str:
    if value != "all" and not (value.isdecimal() and 2 <= int(value) <= 10_000):
        raise ValueError("each must be a number from 2 to 10,000, or all")
    return value if value == "all" else int(value)


Listed = (BeforeValidator(_items), Field(min_length=1, max_length=50), AfterValidator(_once))
Ways = Annotated[tuple[Annotated[int | Literal["all"], BeforeValidator(_way)], ...], *Listed]
Shots = Annotated[tuple[Annotated[int, Field(ge=1, le=10_000)], ...], *Listed]


@dataclass(frozen=True)
class Sampling:
    episodes: int = setting(20_000, "Episodes a cell, as in the CMN paper.", ge=2, le=1_000_000)
    seed: int = setting(0, "Draws episodes and starts training; never changes the split.", ge=0, lt=2**31)
    ways: Ways | None = setting(None, "Classes an episode, such as 5,10,all; each table's own by default.")
    shots: Shots | None = setting(None, "Supports a class, such as 1,5,10; each table's own by default.")
    groups: str | None = setting(None, "A regex for the part of a name that tells a clip's source, or none.")
    test_videos: Location | None = setting(None, "Score on these videos instead of the split's test part.")
    test_split: str | None = setting(None, "A split or list that names the test videos; all by default.")
    backbones: Names | None = setting(None, "Compare these backbones in one table, on the same episodes.")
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
class Schedule:
    """Fine-tuning, after section 5.3 of the CMN paper."""

    epochs: int = setting(30, "Passes over the training videos; the rate drops tenfold every 10.", ge=1)
    batch_size: int = setting(128, "Frames a step, as in the paper.", ge=2, le=4096)
    learning_rate: float = setting(0.01, "Of SGD with momentum 0.9, as in the paper.", gt=0)

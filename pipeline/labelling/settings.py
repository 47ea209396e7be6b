"""The flags of Classify."""

from dataclasses import dataclass

from models.settings import setting
from pipeline.runtime.settings import Location, Names

DEFAULT_MODEL = "best"


@dataclass(frozen=True)
class Labelling:
    """What goes in, and where the labels go."""

    examples: Location | None = setting(None, "Class folders, or a CSV or .xlsx sheet of video,label.")
    unlabelled: Location | None = setting(None, "The videos to label: a folder, or one file.")
    csv: Location | None = setting(None, "Where the results go, as .csv or .xlsx; your edits there are kept.")


@dataclass(frozen=True)
class Classes:
    names: Names | None = setting(None, 'Classes known by name alone, such as "diving,juggling".')
    descriptions: Location | None = setting(None, "A sheet of label,description: what each class looks like.")
    closed: bool = setting(False, "Every video has one of the classes, so none is left unlabelled.")
    groups: str | None = setting(
        None, "A regex for the part of a name that clips of one source share, or none."
    )


@dataclass(frozen=True)
class Choosing:
    model: str = setting(
        DEFAULT_MODEL, "A model's name, your method's .py file, or a trained model's folder."
    )
    method_file: Location | None = setting(None, "Your method's .py file, if --model is a folder of its.")


@dataclass(frozen=True)
class Sorting:
    sort_into: Location | None = setting(None, "A folder to fill with links to the videos, by class.")

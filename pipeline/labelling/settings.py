"""The flags of Classify."""

from dataclasses import dataclass

from models.settings import setting
from pipeline.runtime.settings import Location


@dataclass(frozen=True)
class Labelling:
    examples: Location | None = setting(None, "Classify: class folders with a few videos each.")
    unlabelled: Location | None = setting(None, "Classify: the videos to label.")
    csv: Location | None = setting(None, "Classify: where the labels go; a page is written beside it.")
    model: str = setting("best", "Classify: a model's name, or the path of a trained model's folder.")

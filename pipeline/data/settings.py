"""Which videos and images a command is given."""

from dataclasses import dataclass

from models.settings import setting
from pipeline.runtime.settings import Location


@dataclass(frozen=True)
class Source:
    """Which videos, and how they are split."""

    videos: Location | None = setting(None, "Class folders, a Kinetics tree, or a folder that lists name.")
    annotations: Location | None = setting(
        None, "A sheet or list of videos' classes, and any spans and groups."
    )
    split: str = setting("random", "random, kinetics100, ssv2-small, ucf101, hmdb51, or a folder of lists.")
    split_seed: int = setting(0, "Draws the random split.", ge=0)
    classes: int | None = setting(None, "Draw this many classes first; the paper draws 100.", ge=1)
    videos_per_class: int | None = setting(None, "Draw this many videos a class; the paper draws 100.", ge=1)
    views: int = setting(0, "Extra random crops of each training video.", ge=0, le=32)


@dataclass(frozen=True)
class Images:
    images: Location | None = setting(None, "Class folders of novel images, for the second paper's tables.")
    external: Location | None = setting(None, "The images of the external memory.")

"""Every command, once. The fewshot-video command, the Luigi tasks and luigi.cfg are all built from this."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from pipeline.caching.settings import Extraction, Importing
from pipeline.data.settings import Images, Source
from pipeline.experiments.settings import Evaluation, Sampling, Schedule
from pipeline.housekeeping.settings import Pruning
from pipeline.labelling.settings import Choosing, Classes, Labelling, Sorting
from pipeline.locating.settings import Locating
from pipeline.report.settings import Comparison, Keeping
from pipeline.review.settings import Reviewing
from pipeline.runtime.settings import Machine, Overrides

SPELLINGS = {"unlabeled": "unlabelled"}


@dataclass(frozen=True)
class Command:
    task: str
    summary: str
    example: str  # its flags
    own: tuple[type, ...] = ()  # groups of settings that its help explains
    shared: tuple[type, ...] = ()  # groups that its help only names
    leave_out: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return re.sub(r"(?<=.)(?=[A-Z])", "-", self.task).lower()

    @property
    def groups(self) -> tuple[type, ...]:
        return (*self.own, *self.shared, Machine)

    def fields(self, *groups: Any) -> list[dataclasses.Field[Any]]:
        """Each setting of `groups`, or of all its groups, once."""
        named = {field.name: field for group in groups or self.groups for field in dataclasses.fields(group)}
        return [field for name, field in named.items() if name not in self.leave_out]


COMMANDS = {
    command.task: command
    for command in (
        Command(
            "Classify",
            "Label clips from a few examples of each class.",
            "--examples examples/ --unlabelled new/ --csv labels.csv",
            own=(Labelling, Classes, Sorting, Choosing),
            shared=(Extraction, Overrides),
        ),
        Command(
            "Locate",
            "Find events in long recordings.",
            "--examples examples.csv --unlabelled recordings/ --csv events.csv",
            own=(Labelling, Classes, Locating),
            shared=(Extraction,),
            leave_out=("frames", "decoder"),
        ),
        Command(
            "Review",
            "Watch, check and correct labels or events in a browser.",
            "--csv labels.csv",
            own=(Reviewing,),
        ),
        Command(
            "ExtractFeatures",
            "Stage 1: cache the features of videos or images.",
            "--videos /data/kinetics --split kinetics100",
            own=(Source, Extraction, Images),
        ),
        Command(
            "EvaluateAll",
            "Stage 2: train, score, and write the tables and report.",
            "--tables main,modern",
            own=(Evaluation, Overrides, Keeping),
            shared=(Source, Images, Extraction),
        ),
        Command(
            "Compare",
            "Compare two runs, or two rows, by paired difference.",
            "--first before --second after",
            own=(Comparison,),
        ),
        Command(
            "FineTune",
            "Build the fine-tuned caches for four rows of table main.",
            "--epochs 30",
            own=(Schedule,),
            shared=(Source, Extraction),
        ),
        Command(
            "ImportFeatures",
            "Make a cache from one .npy file for each video.",
            "--features arrays/ --split kinetics100",
            own=(Importing, Source),
            leave_out=("videos", "views"),
        ),
        Command(
            "ExportEpisodes",
            "Write the episodes that the tables score, as CSV.",
            "--episodes 10000",
            own=(Sampling,),
            shared=(Source, Extraction),
        ),
        Command(
            "DownloadKinetics",
            "Fetch Kinetics-100's clips from CVDF into --videos.",
            "--videos /data/k100",
            own=(Source,),
            leave_out=("annotations", "split_seed", "classes", "videos_per_class", "views"),
        ),
        Command("ShowWorkdir", "Show what a work folder holds, and its size.", "--workdir work"),
        Command("Prune", "List what can be removed; with --yes, remove it.", "--yes", own=(Pruning,)),
    )
}
GROUPS = tuple(dict.fromkeys(group for command in COMMANDS.values() for group in (Machine, *command.groups)))


def explain(field: dataclasses.Field[Any]) -> str:
    has_default = field.default not in (None, "") and field.type is not bool
    return field.metadata["description"] + (f" Default: {field.default}." if has_default else "")

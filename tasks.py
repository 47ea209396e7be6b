"""The Luigi graph. `luigi --module tasks TASK` runs a command, and a task of your own can require one.

    PrepareBackbone ─► ExtractShard ─► FillStore ─► Dataset ─► ExtractFeatures
    weights, once      decode, embed   all shards   the split
                                                       │
                        ┌──────────────────────────────┼────────────────────────┐
                        ▼                              ▼                        ▼
                      Train ─► Score          BuildMemory ─► Tune ─► Draw    Classify, Locate
                                 └───────► EvaluateAll ◄──────────────┘
                                           publishes the tables

A command plans a job from its flags (pipeline/interface/commands.py lists them). Each job that it needs
becomes the step of the same name, whose `requires` and `output` are the job's own.
"""

from pipeline.caching.dataset import Stage1
from pipeline.caching.images import select_images, wants_images, wants_videos
from pipeline.caching.selection import import_features, select_videos
from pipeline.data.settings import Source
from pipeline.data.splits import canonical_split
from pipeline.experiments.finetuning import FineTuning
from pipeline.experiments.settings import Schedule
from pipeline.housekeeping.settings import Pruning
from pipeline.interface import luigi_process
from pipeline.interface.scheduling import CommandTask, Step
from pipeline.runtime.jobs import Job
from pipeline.runtime.workspace import Workspace

if luigi_process.is_ours():
    luigi_process.set_up()


# Stage 1: decode and extract, then split.


class PrepareBackbone(Step):
    """Fetch and check the weights, and export them for the CPU."""


class ExtractShard(Step):
    """Decode some videos once, and write each stream's features to a shard."""


class FillStore(Step):
    """Every shard that one recipe still lacks."""


class Dataset(Step):
    """Record which cached clips make up the train, val and test classes."""


class ExtractFeatures(CommandTask):
    def plan(self, space: Workspace) -> Job:
        datasets = [select_videos(space, self.given)] if wants_videos(self.given) else []
        if wants_images(self.given):
            images = select_images(space, self.given)
            datasets += [images.novel, images.external]
        return Stage1(space, datasets, use="image-features" if wants_images(self.given) else "features")


class ImportFeatures(CommandTask):
    def plan(self, space: Workspace) -> Job:
        return Stage1(space, [import_features(space, self.given)], use="features")


class DownloadKinetics(CommandTask):
    def plan(self, space: Workspace) -> Job:
        from pipeline.data.kinetics100 import FetchClips

        split = canonical_split(self.given.get("split", "kinetics100"))
        return FetchClips(space, self.resolved(Source).videos, split)


# Stage 2: train, score and publish.


class FineTuneBackbone(Step):
    """Fine-tune the backbone on the training videos, as RGB or as flow."""


class Train(Step):
    """Train an episodic method, stopping early on the validation classes."""


class Score(Step):
    """Score a trained method on the episodes that all rows share."""


class BuildMemory(Step):
    """Lay out the external memory and embed its labels."""


class Tune(Step):
    """Choose the settings of a method that trains on each support set."""


class Draw(Step):
    """Fit and score a method on one support set."""


class FineTune(CommandTask):
    def plan(self, space: Workspace) -> Job:
        return FineTuning(select_videos(space, self.given, need_files=True), self.resolved(Schedule))


class EvaluateAll(CommandTask):
    def plan(self, space: Workspace) -> Job:
        from pipeline.report.publish import Publish

        return Publish(space, self.given, self.model_sections)


class ExportEpisodes(CommandTask):
    def plan(self, space: Workspace) -> Job:
        from pipeline.tables.export import WriteEpisodes

        return WriteEpisodes(space, self.given)


class Compare(CommandTask):
    def plan(self, space: Workspace) -> Job:
        from pipeline.report import compare

        return compare.Compare(space, self.given)


# Labelling.


class Classify(CommandTask):
    def plan(self, space: Workspace) -> Job:
        from pipeline.labelling.classify_job import LabelVideos

        return LabelVideos(space, self.given, self.model_sections)


class Locate(CommandTask):
    def plan(self, space: Workspace) -> Job:
        from pipeline.locating.job import LocateEvents

        return LocateEvents(space, self.given, self.model_sections)


class Review(CommandTask):
    read_only = True  # it opens the work folder that its file came from

    def plan(self, space: Workspace) -> Job:
        from pipeline.review.job import ServeReview

        return ServeReview(space, self.given, self.model_sections)


# The work folder.


class ShowWorkdir(CommandTask):
    read_only = True

    def plan(self, space: Workspace) -> Job:
        from pipeline.housekeeping.showing import ShowContents

        return ShowContents(space)


class Prune(CommandTask):
    def plan(self, space: Workspace) -> Job:
        from pipeline.housekeeping.pruning import RemoveUnused

        return RemoveUnused(space, self.resolved(Pruning))

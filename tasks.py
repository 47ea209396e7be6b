"""The tasks that users name: `luigi --module tasks TASK --help` lists each one's flags.

Each resolves its settings into a job, and Luigi runs that job and all it needs as tasks of their own.
"""

from pipeline.caching.dataset import Stage1
from pipeline.caching.images import select_images, wants_images, wants_videos
from pipeline.caching.selection import import_features, select_videos
from pipeline.caching.settings import Extraction, Importing
from pipeline.data.settings import Images, Source
from pipeline.data.splits import canonical_split
from pipeline.experiments.corpus import Corpus
from pipeline.experiments.finetuning import FineTuning
from pipeline.experiments.settings import Evaluation, Sampling, Schedule
from pipeline.interface import scheduling
from pipeline.interface.scheduling import Command, flags
from pipeline.labelling.classify_job import LabelVideos
from pipeline.labelling.settings import Labelling
from pipeline.report.publish import Publish
from pipeline.runtime.jobs import Job
from pipeline.runtime.settings import Consent, Overrides

scheduling.start()


@flags(Source, Extraction, Images)
class ExtractFeatures(Command):
    """Stage 1: videos, or images, to cached features."""

    def plan(self) -> Job:
        datasets = [select_videos(self.space, self.given)] if wants_videos(self.given) else []
        if wants_images(self.given):
            images = select_images(self.space, self.given)
            datasets += [images.novel, images.external]
        return Stage1(self.space, datasets, use="image-features" if wants_images(self.given) else "features")


@flags(Source, Extraction, Images, Evaluation, Overrides)
class EvaluateAll(Command):
    """Every table and figure, after stage 1 if that is needed."""

    def plan(self) -> Job:
        return Publish(self.space, self.given, self.model_sections)


@flags(Labelling, Extraction, Overrides)
class Classify(Command):
    """Label new videos from a few examples of each class."""

    def plan(self) -> Job:
        return LabelVideos(self.space, self.given, self.model_sections)


@flags(Source, Extraction, Schedule)
class FineTune(Command):
    """Build the fine-tuned caches that four rows of table `main` need."""

    def plan(self) -> Job:
        schedule = self.resolved(Schedule)
        return FineTuning(select_videos(self.space, self.given, need_files=True), schedule)


@flags(Importing, Source, leave_out=("videos", "views"))
class ImportFeatures(Command):
    """Make a cache of per-video .npy files."""

    def plan(self) -> Job:
        return Stage1(self.space, [import_features(self.space, self.given)], use="features")


@flags(Source, Extraction, Sampling)
class ExportEpisodes(Command):
    """Write the episodes that EvaluateAll scores, as CSV."""

    def plan(self) -> Job:
        from pipeline.experiments.export import WriteEpisodes

        sampling = self.resolved(Sampling)
        return WriteEpisodes(Corpus(select_videos(self.space, self.given, sampling.demo)), sampling)


@flags(Source, leave_out=("annotations", "split_seed", "classes", "videos_per_class", "views"))
class DownloadKinetics(Command):
    """Fetch the clips of Kinetics-100, or of other lists, from CVDF into --videos."""

    def plan(self) -> Job:
        from pipeline.data.kinetics100 import FetchClips

        split = canonical_split(self.given.get("split", "kinetics100"))
        return FetchClips(self.space, self.resolved(Source).videos, split)


class ShowWorkdir(Command):
    """What a work folder holds, and its size."""

    def plan(self) -> Job:
        from pipeline.housekeeping import Show

        return Show(self.space)


@flags(Consent)
class Prune(Command):
    """List what no current run uses, and with --yes remove it."""

    def plan(self) -> Job:
        from pipeline.housekeeping import Remove

        return Remove(self.space, self.resolved(Consent).yes)

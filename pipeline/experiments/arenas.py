"""The second paper's setting: novel classes, an external memory, and classes to tune on."""

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

from features.storage import digest
from pipeline.caching.dataset import Dataset
from pipeline.caching.images import ImageSets
from pipeline.experiments.corpus import Corpus
from pipeline.experiments.pool_job import BuildPool, synonyms
from pipeline.experiments.settings import Evaluation
from pipeline.runtime.jobs import Job

if TYPE_CHECKING:
    from pipeline.evaluation.clips import Clips

HELD_OUT_CLASSES, MAX_CLASSES, IMAGES_PER_CLASS = 100, 1100, 20


class Arena:
    """On videos: the test classes are novel, and the training videos are the external memory."""

    def __init__(self, corpus: Corpus, pool: BuildPool) -> None:
        self.corpus, self.pool = corpus, pool

    @classmethod
    def of_videos(cls, corpus: Corpus, evaluation: Evaluation) -> "Arena":
        return cls(corpus, BuildPool(corpus, "train", evaluation.text_model))

    @classmethod
    def of_images(cls, sets: ImageSets, evaluation: Evaluation) -> "Arena":
        pool = BuildPool(Corpus(sets.external), "", evaluation.text_model, sets.labels)
        return cls(ImageCorpus(sets.novel, pool), pool)

    @property
    def label_source(self) -> str:
        return "given" if self.pool.has_given_labels else "machine"

    def tuning_rows(self) -> list[int]:
        """Rows of the pool that play the novel classes while settings are chosen."""
        return self.corpus.rows["val"][1] if isinstance(self.corpus, ImageCorpus) else []

    def overlapping_classes(self) -> list[str]:
        known = synonyms(self.pool.result["vocabulary"][self.label_source])
        return sorted(
            {entry.label for entry in self.corpus.entries("test") if synonyms([entry.label]) & known}
        )


class ImageCorpus(Corpus):
    """The novel images are the test part; the other two are classes of the external pool."""

    def __init__(self, novel: Dataset, pool: BuildPool) -> None:
        super().__init__(novel)
        self._pool = pool
        self.key = digest(self.key, pool.key)

    def needs(self) -> list[Job]:
        return [self.dataset, self._pool]

    def is_ready(self) -> bool:
        return super().is_ready() and self._pool.is_ready()

    def content(self, *parts: str) -> str:
        return digest([self.dataset.content_keys[p] if p == "test" else self._pool.result_key for p in parts])

    @cached_property
    def rows(self) -> dict[str, tuple[list[list[int]], list[int]]]:
        """For train and val: the pool's rows class by class, cut to size, and all of them uncut."""
        from pipeline.experiments.external_pool import ExternalPool

        pool = ExternalPool(self._pool, Arena(self, self._pool).label_source)
        frequency = pool.labels.sum(0)
        members = defaultdict(list)
        for row in pool.rows.tolist():  # of several labels, the rarest says the most
            labels = pool.labels.indices[pool.labels.indptr[row] : pool.labels.indptr[row + 1]]
            members[pool.names[labels[frequency[labels].argmin()]]].append(row)
        ranked = sorted(members, key=lambda name: (-min(len(members[name]), IMAGES_PER_CLASS), digest(name)))
        held_out = min(HELD_OUT_CLASSES, len(ranked) // 3)
        return {
            part: (
                [members[name][:IMAGES_PER_CLASS] for name in names],
                [r for name in names for r in members[name]],
            )
            for part, names in (("val", ranked[:held_out]), ("train", ranked[held_out:MAX_CLASSES]))
        }

    def _load(self, name: str) -> "Clips":
        from pipeline.evaluation.clips import Clips

        if name == "test":
            return super()._load(name)
        entries, classes = self._pool.entries, self.rows[name][0]
        chosen = [
            entries[row]._replace(label=str(number)) for number, rows in enumerate(classes) for row in rows
        ]
        return Clips.load(self._pool.corpus.dataset.cache, chosen)

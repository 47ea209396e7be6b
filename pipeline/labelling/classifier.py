"""Classify, as a Python object."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from features.errors import UserError
from features.fingerprints import fingerprint
from features.storage import PARTIAL_SUFFIX
from pipeline.caching.dataset import Dataset
from pipeline.data.collection import Collection, Item
from pipeline.data.examples import read_examples, read_pile
from pipeline.labelling import arrays, labels_file, links
from pipeline.labelling.examples import Clip, check_example_count, distinct, load_examples
from pipeline.labelling.model import SETTINGS, Classifier
from pipeline.labelling.pile import Pile
from pipeline.labelling.predictions import Predictions
from pipeline.labelling.settings import DEFAULT_MODEL
from pipeline.labelling.summary import estimate_lines
from pipeline.labelling.verdicts import Estimate
from pipeline.runtime.settings import Machine, absolute, names_of, resolve, unknown
from pipeline.runtime.workspace import Workspace

if TYPE_CHECKING:
    import pandas

Videos = Any  # a file, a folder, an array (frames, height, width, 3), or several of them
ARRAY_RATE = 25.0


class VideoClassifier:
    """Takes the settings of Classify as keywords: workdir, names, closed, backbone and so on.

    `descriptions` may also be {class: text}. `array_rate` is the frames a second of videos given as arrays.
    """

    def __init__(self, model: str | Path = DEFAULT_MODEL, **settings: Any) -> None:
        space, given = self._prepare(settings)
        self._core = Classifier(space, given | {"model": str(model)})
        self._core.descriptions |= self._described

    @classmethod
    def load(cls, path: str | Path, model: str | Path = "", **settings: Any) -> Self:
        """If it was saved with a method of your own, name that .py file as `model`."""
        from pipeline.labelling import saving

        self = cls.__new__(cls)
        space, given = self._prepare(settings)
        file = str(absolute(model)) if str(model).endswith(".py") else str(given.get("method_file", ""))
        self._core = saving.load(space, absolute(path), given, file)
        self._core.descriptions |= self._described
        return self

    def save(self, path: str | Path) -> None:
        """One safetensors file. It holds the examples' features, so it needs none of their videos."""
        from pipeline.labelling import saving

        self._core.check()
        saving.save(self._core, absolute(path))

    @property
    def classes(self) -> list[str]:
        return self._core.classes()

    def fit(
        self, examples: str | Path | Mapping[str, Videos] | Videos, labels: Iterable[str] | None = None
    ) -> Self:
        """Start over from class folders, a sheet, {class: videos}, or videos and a label for each."""
        if labels is not None:
            videos, labels = list(examples), list(labels)  # type: ignore[arg-type]
            if len(videos) != len(labels):
                raise UserError(
                    f"There are {len(videos):,} videos and {len(labels):,} labels. Give one for each."
                )
            return self._learn(zip(labels, videos, strict=True), [])
        if isinstance(examples, Mapping):
            return self._learn(examples.items(), [])
        if not isinstance(examples, str | Path):
            raise UserError("These videos have no labels. Use fit(videos, labels), or fit({class: videos}).")
        return self._learn(read_examples(absolute(examples), self._core.space.root), [])

    def add_class(self, name: str, videos: Videos) -> Self:
        """Add a class, or more examples of a known one."""
        return self._learn([(name, videos)], self._core.examples)

    def predict(
        self, videos: Videos, csv: str | Path | None = None, sort_into: str | Path | None = None
    ) -> Predictions:
        """One for each video, in order. One that has no label says why in `problem`.

        With `csv` the labels are written there as by Classify, and the answers in that file are used.
        """
        videos = _each(videos)
        if sort_into:
            paths = [absolute(video) for video in videos if not arrays.is_array(video)]
            links.check_apart(absolute(sort_into), paths)
        if not (pile := self._pile(videos, absolute(csv) if csv else None)):
            return Predictions()
        outcome = pile.update() if csv else pile.label()
        if sort_into:
            links.sort_into(absolute(sort_into), pile.links(outcome))
        return outcome.rows

    def predict_proba(self, videos: Videos) -> pandas.DataFrame:
        """A row for each video and a column for each class; NaN for a file that cannot be read.

        A row sums to 1, given that the video is of one of the classes. With one class it is its likeness.
        """
        import pandas

        if not (pile := self._pile(videos)):
            return pandas.DataFrame(columns=self.classes, dtype=float)
        outcome = pile.label()
        chances = outcome.judged.verdicts.chances(len(self.classes), given_known=len(self.classes) > 1)
        frame = pandas.DataFrame(chances, [clip.id for clip in outcome.judged.pile], self.classes)
        return (
            frame[~frame.index.duplicated()].reindex([row.video for row in outcome.rows]).rename_axis("video")
        )

    def estimate(self) -> Estimate | None:
        """Has `accuracy`, `low` and `high`, from 0 to 1. None unless some class has two sources."""
        self._core.check()
        return self._core.judge([]).verdicts.estimate()

    def leave_one_out_accuracy(self) -> float | None:
        return estimate.accuracy if (estimate := self.estimate()) else None

    def summary(self) -> str:
        """The estimate in words, with the confused classes and the doubtful examples."""
        self._core.check()
        return "\n".join(estimate_lines(self._core.judge([])))

    def _prepare(self, settings: Mapping[str, Any]) -> tuple[Workspace, dict[str, Any]]:
        given = {name: value for name, value in settings.items() if value is not None}
        self._rate = given.pop("array_rate", ARRAY_RATE)
        self._described = given.pop("descriptions") if isinstance(given.get("descriptions"), Mapping) else {}
        for name in given.keys() - names_of(Machine, *SETTINGS):
            raise unknown("setting", name, names_of(Machine, *SETTINGS))
        self.skipped: dict[str, str] = {}  # examples that could not be read, with the reasons
        return Workspace(resolve(Machine, given)), given

    def _learn(self, examples: Collection | Iterable[tuple[str, Videos]], known: list[Clip]) -> Self:
        if not (dataset := self._cached(examples, len(known))):
            raise UserError("No example videos were given.")
        self._core.examples = distinct([*known, *load_examples(dataset)])
        self.skipped = (self.skipped if known else {}) | dataset.cache.skipped
        return self

    def _pile(self, videos: Videos, csv: Path | None = None) -> Pile | None:
        self._core.check()
        if csv:
            labels_file.open_sheet(csv)  # refuses a file that is not ours
        dataset = self._cached([(None, videos)])
        return Pile(self._core, dataset, csv) if dataset else None

    def _cached(
        self, videos: Collection | Iterable[tuple[str | None, Videos]], n_known: int | None = None
    ) -> Dataset | None:
        """`n_known` is given for examples: how many there are already."""
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", self._core.space.root) as scratch:
            collection = videos if isinstance(videos, Collection) else self._collection(videos, Path(scratch))
            if not collection.items:
                return None
            if n_known is not None:
                check_example_count(n_known + len(collection.items))
            dataset = self._core.dataset(collection)
            for job in dataset.needs():
                job.run_with_needs()
            return dataset

    def _collection(self, labelled: Iterable[tuple[str | None, Videos]], scratch: Path) -> Collection:
        items: list[Item] = []
        for label, videos in labelled:
            name = "" if label is None else str(label).strip() or "none"
            for video in _each(videos):
                if arrays.is_array(video):
                    file, called = scratch / f"{len(items)}.mkv", f"array {len(items)}"
                    arrays.write_video(file, arrays.as_pixels(video, called), self._rate)
                    items.append(
                        Item(f"{name}/array {fingerprint(file)[:6]}" if name else called, name, str(file))
                    )
                elif (path := absolute(video)).is_dir():
                    found = read_pile(path, self._core.space.root).items
                    items += [item._replace(id=item.path, label=name) for item in found]
                else:
                    items.append(Item(str(path), name, str(path)))
        return Collection("the given videos", Path("/"), items)


def _each(videos: Videos) -> list[Any]:
    is_one = isinstance(videos, str | Path) or (arrays.is_array(videos) and len(videos.shape) < 5)
    return [videos] if is_one else list(videos)

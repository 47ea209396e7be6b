"""Classify, as a Python object."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from features.errors import UserError
from features.recipe import Recipe
from pipeline.caching.dataset import Dataset, recipe_for
from pipeline.caching.selection import plain_dataset, remembered_extraction
from pipeline.caching.settings import Extraction
from pipeline.data.collection import Collection, Item
from pipeline.data.folders import VIDEO_TYPES, find_files
from pipeline.evaluation import checkpoints
from pipeline.evaluation.clips import Clips
from pipeline.labelling.classify_job import check_example_count, example_collection, example_part, with_unread
from pipeline.labelling.labeller import Labeller, Prediction
from pipeline.labelling.model_choice import choose_model
from pipeline.runtime.settings import Machine, absolute, names_of, resolve, unknown
from pipeline.runtime.workspace import Workspace

Videos = str | Path | Iterable[str | Path]  # a file, a folder, or several of either


class VideoClassifier:
    """Takes the settings of Classify as keywords: workdir, backbone, frames, precision and so on."""

    def __init__(self, model: str | Path = "best", **settings: Any) -> None:
        for name in settings:
            if name not in names_of(Machine, Extraction):
                raise unknown("setting", name, names_of(Machine, Extraction))
        self._space = Workspace(resolve(Machine, settings))
        self._choice = choose_model(self._space, str(model))
        self._extraction = remembered_extraction(self._space, settings, self._choice.extraction_settings())
        self._choice.check(recipe_for(self._extraction))
        self._device = self._space.device()
        self._method: Any = None
        self._examples = Clips([], [], [])
        self._labeller: Labeller | None = None
        self.skipped: dict[str, str] = {}  # examples that could not be read, with the reasons

    @property
    def classes(self) -> list[str]:
        return list(self._examples.class_names)

    def fit(self, examples: str | Path | Mapping[str, Videos]) -> Self:
        """Start over from a folder of class folders, or from {class: videos}."""
        if isinstance(examples, Mapping):
            collection = self._collection(examples)
        else:
            collection = example_collection(absolute(examples), self._space.root)
        return self._learn(collection, Clips([], [], []))

    def add_class(self, name: str, videos: Videos) -> Self:
        """Add a class, or more examples of a known one."""
        return self._learn(self._collection({name: videos}), self._examples)

    def predict(self, videos: Videos) -> list[Prediction]:
        """One for each file, in order. An unreadable file has no label, and says why in `problem`."""
        labeller = self._fitted()
        collection = self._collection({"": videos})
        if not collection.items:
            return []
        dataset = self._cached(collection)
        readable = [entry for entry in dataset.manifest.entries if entry.id in dataset.cache]
        return with_unread(dataset, labeller.predict(Clips.load(dataset.cache, readable)))

    def leave_one_out_accuracy(self) -> float | None:
        """From 0 to 1; None if every class has one example."""
        right, tried = self._fitted().leave_one_out()
        return right / tried if tried else None

    def save(self, path: str | Path) -> None:
        """One safetensors file. It holds the examples' features, so it needs none of their videos."""
        self._fitted()
        examples = self._examples
        tensors = checkpoints.with_prefix("model", self._method.state_dict())
        tensors["frames"] = torch.from_numpy(np.concatenate(examples.clips))
        tensors["lengths"] = torch.tensor([len(clip) for clip in examples.clips])
        about = {
            "extraction": self._extraction,
            "recipe": recipe_for(self._extraction),
            "model": self._method.record,
        }
        checkpoints.save_tensors(absolute(path), tensors, ids=examples.ids, labels=examples.labels, **about)

    @classmethod
    def load(cls, path: str | Path, **settings: Any) -> Self:
        tensors, record = checkpoints.load_tensors(absolute(path))
        if "extraction" not in record:
            raise UserError(
                f"{path} is not a saved VideoClassifier. Pass a trained model's folder as `model`."
            )
        saved = {name: value for name, value in record["extraction"].items() if value is not None}
        saved.pop("frames" if "fps" in saved else "fps", None)
        self = cls(**saved | settings)
        self._extraction = resolve(Extraction, saved | settings)
        if recipe_for(self._extraction).backbone != Recipe.from_record(record["recipe"]).backbone:
            raise UserError(f"{path} holds features of another backbone. Load it without changing that.")
        self._method = checkpoints.rebuild(
            checkpoints.under_prefix("model", tensors), record["model"], self._device
        )
        clips = [clip.numpy() for clip in tensors["frames"].split(tensors["lengths"].tolist())]
        self._examples = Clips(record["ids"], record["labels"], clips)
        return self

    def _learn(self, collection: Collection, known: Clips) -> Self:
        check_example_count(len(known) + len(collection.items))
        if not collection.items:
            raise UserError("No example videos were given.")
        dataset = self._cached(collection)
        new = example_part(dataset)
        rows: dict[bytes, tuple[str, str, np.ndarray]] = {}  # by features, so that a repeat counts once
        for part in (known, new):
            for video, label, clip in zip(part.ids, part.labels, part.clips, strict=True):
                if (first := rows.setdefault(clip.tobytes(), (video, label, clip)))[1] != label:
                    raise UserError(f"{video} is already an example of {first[1]}. Keep it in one class.")
        ordered = sorted(rows.values(), key=lambda row: (row[1], row[0]))
        self._examples = Clips(*map(list, zip(*ordered, strict=True)))
        self.skipped = (self.skipped if len(known) else {}) | dataset.cache.skipped
        self._labeller = None
        return self

    def _fitted(self) -> Labeller:
        if len(self.classes) < 2:
            raise UserError("Give examples of two or more classes first, with fit or add_class.")
        if self._method is None:
            self._method = self._choice.load(self._examples.dim, self._device)
        self._labeller = self._labeller or Labeller(self._method, self._examples, self._device)
        return self._labeller

    def _collection(self, by_label: Mapping[str, Videos]) -> Collection:
        items = []
        for label, videos in by_label.items():
            for path in map(absolute, [videos] if isinstance(videos, str | Path) else videos):
                files = (
                    [file.path for file in find_files(path, VIDEO_TYPES)] if path.is_dir() else [str(path)]
                )
                items += [Item(file, label, file) for file in files]
        return Collection("the given videos", Path("/"), items)

    def _cached(self, collection: Collection) -> Dataset:
        dataset = plain_dataset(self._space, collection, self._extraction, "video")
        for job in dataset.needs():
            job.run_with_needs()
        return dataset

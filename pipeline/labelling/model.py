"""Examples and class names to labels. Classify, Review and VideoClassifier all come through here."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from features.catalogue import RESNET50, open_clip_repository, uses_transformers
from features.errors import UserError
from features.text import embed_classes
from models.head.defaults import FEATURES
from pipeline.caching.dataset import Dataset, recipe_for
from pipeline.caching.remembered import on_top_of
from pipeline.caching.selection import plain_dataset
from pipeline.caching.settings import Extraction
from pipeline.data.collection import Collection
from pipeline.data.groups import groups_of
from pipeline.evaluation.specs import Layer
from pipeline.labelling.class_names import NONE, ClassNames, is_none
from pipeline.labelling.examples import Clip, as_clips, read_descriptions
from pipeline.labelling.model_choice import choose_model
from pipeline.labelling.predictions import NONE_OF_THESE, Prediction
from pipeline.labelling.settings import Choosing, Classes
from pipeline.labelling.verdicts import Verdicts
from pipeline.runtime.settings import Overrides, names_of, resolve, unknown
from pipeline.runtime.workspace import Workspace

SETTINGS = (Classes, Choosing, Extraction, Overrides)


@dataclass(frozen=True)
class Judged:
    classes: list[str]  # with NONE among them if it has examples
    examples: list[Clip]  # with the answers
    pile: Sequence[Clip]
    verdicts: Verdicts
    predictions: list[Prediction]  # one for each of the pile


class Classifier:
    def __init__(
        self,
        space: Workspace,
        given: Mapping[str, Any],
        model_sections: Layer | None = None,
        features: Extraction | None = None,
    ) -> None:
        self.space = space
        classes, overrides = resolve(Classes, given), resolve(Overrides, given).settings or {}
        self.names, self.closed = list(classes.names or ()), classes.closed
        self.descriptions = read_descriptions(classes.descriptions) if classes.descriptions else {}
        self.group_rule = classes.groups
        self.model = choose_model(space, resolve(Choosing, given), model_sections or {}, overrides)
        own = self.model.extraction_settings(space) if self.model.folder else FEATURES
        if "weights" in given and not self.model.folder:  # of ResNet-50, as in every other command
            own = {**own, "backbone": RESNET50}
        self.extraction = features or extraction_on(own, given)
        self.recipe = recipe_for(space, self.extraction)
        self.model.check(self.recipe)
        self.examples: list[Clip] = []

    def dataset(self, collection: Collection) -> Dataset:
        return plain_dataset(self.space, collection, self.extraction, "video")

    def classes(self, labels: Iterable[str] = ()) -> list[str]:
        """Of the examples, of `labels` and known by name, without the class of negative examples."""
        shown = {clip.label for clip in self.examples} | set(labels)
        shown |= set(map(ClassNames(shown).meant_by, self.names))
        return sorted(name for name in shown if name and not is_none(name))

    def check(self, labels: Iterable[str] = ()) -> None:
        """Whether these classes can be told apart. Cheap, so it comes before any video is read."""
        labels = {*labels, *(clip.label for clip in self.examples)} - {""}
        classes = self.classes(labels)
        if not classes:
            raise UserError("There are no classes yet. Give examples of one or more classes, or their names.")
        for name in map(ClassNames(classes).meant_by, self.descriptions):
            if name and name not in classes:
                raise unknown("class among the descriptions", name, classes)
        by_name = [name for name in classes if name not in labels]
        if not self.model.is_default and (by_name or len(labels) < 2):
            raise UserError(
                "This model needs examples of every class, and two or more classes. "
                "Only the default, best, works from names or from one class."
            )
        streams = [stream.backbone.name for stream in self.recipe.streams()]
        if by_name and not any(uses_transformers(name) or open_clip_repository(name) for name in streams):
            raise self._illiterate(by_name[0])

    def _illiterate(self, name: str) -> UserError:
        return UserError(
            f"{name} has no example, and {self.extraction.backbone} cannot read class names. "
            "Give examples of it, or use the default --backbone."
        )

    def judge(self, pile: Sequence[Clip], answered: Sequence[Clip] = ()) -> Judged:
        """`answered` are further examples, and have the last word on a video that is among the others."""
        latest = {clip.fingerprint or clip: clip for clip in [*self.examples, *answered]}
        examples = [
            replace(clip, label=NONE) if is_none(clip.label or NONE) else clip for clip in latest.values()
        ]
        classes = self.classes(clip.label for clip in examples)
        if closed := self.closed and len(classes) > 1:  # one class is still ranked against the rest
            examples = [clip for clip in examples if clip.label != NONE]
        classes += [NONE] * any(clip.label == NONE for clip in examples)
        number = {name: place for place, name in enumerate(classes)}
        examples.sort(key=lambda clip: (number[clip.label], clip.id))
        labels = np.array([number[clip.label] for clip in examples], int)
        # With the pile, since a rule may fit only its names, and a source may have a clip on each side.
        named = {clip.id: clip.group for clip in (*examples, *pile) if clip.group}
        groups = groups_of([clip.id for clip in (*examples, *pile)], named, self.group_rule)[: len(examples)]
        if self.model.is_default:
            from pipeline.labelling import default_method

            names = self.name_vectors(classes)
            if not names and (by_name := set(classes) - {clip.label for clip in examples}):
                raise self._illiterate(min(by_name))
            verdicts = default_method.judge(classes, names, examples, labels, groups, pile, closed)
        else:
            from pipeline.labelling.labeller import Labeller

            known = replace(as_clips(examples), groups=groups, embed_classes=self.name_vectors)
            device = self.space.start_torch()
            if len(known.class_names) < len(classes):
                raise UserError("Your answers leave a class with no example. Give it one, or drop it.")
            none = number.get(NONE)
            verdicts = Labeller(self.model.load(known, device), known, device).judge(as_clips(pile), none)
        return Judged(classes, examples, pile, verdicts, self._predict(classes, examples, pile, verdicts))

    def name_vectors(self, classes: Sequence[str]) -> dict[str, np.ndarray]:
        """(classes, dim) for each stream that reads text. The class of negative examples has zeros."""
        meant = ClassNames(classes).meant_by
        described = {meant(name): text for name, text in self.descriptions.items()}
        texts = [described.get(name, name) for name in classes if name != NONE]
        vectors = {
            stream.backbone.name: embed_classes(stream.backbone, texts, self.space.root)
            for stream in self.recipe.streams()
        }
        padding = ((0, len(classes) - len(texts)), (0, 0))
        return {name: np.pad(rows, padding) for name, rows in vectors.items() if rows is not None}

    def _predict(
        self, classes: list[str], examples: list[Clip], pile: Sequence[Clip], said: Verdicts
    ) -> list[Prediction]:
        named = [name for name in classes if name != NONE]
        chances = said.chances(len(named))
        ranked = np.argsort(-said.probabilities[:, : len(named)], axis=1, kind="stable")[:, :2]
        nearest = np.take_along_axis(said.nearest, ranked[:, :1], 1)[:, 0]
        # Where a class is made of still or blank clips, being so is no fault.
        still = Counter((clip.label, clip.stillness) for clip in examples if clip.label != NONE)
        sizes = Counter(clip.label for clip in examples)
        usual = {"", *(kind for (label, kind), count in still.items() if 2 * count >= sizes[label])}
        columns = (ranked, np.take_along_axis(chances, ranked, 1), nearest, said.is_none, 1 - said.known)
        predictions = []
        for clip, top, shares, example, is_none_, doubt in zip(
            pile, *(c.tolist() for c in columns), strict=True
        ):
            pairs: list[tuple[str, float | None]] = [
                *zip((named[n] for n in top), shares, strict=True),
                ("", None),
            ]
            problem = "" if clip.stillness in usual else f"{clip.stillness} video"
            if problem and not self.closed:
                pairs.insert(0, ("", None))
            elif is_none_ and not self.closed:
                problem = NONE_OF_THESE
                pairs.insert(0, ("", doubt if len(named) > 1 else shares[0]))
            like = examples[example].id if example >= 0 else ""
            predictions.append(Prediction(clip.id, *pairs[0], *pairs[1], like, problem))
        return predictions


def extraction_on(own: Mapping[str, Any], given: Mapping[str, Any]) -> Extraction:
    """The flags given, on top of a model's own features."""
    if "frames" in given and "fps" in given:
        raise UserError("frames and fps are both set. Keep one: a count, or a rate.")
    return resolve(
        Extraction, on_top_of(own, {name: given[name] for name in names_of(Extraction) if name in given})
    )

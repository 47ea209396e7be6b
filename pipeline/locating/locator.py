"""Examples and cached recordings to events."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import numpy as np

from features.errors import UserError
from pipeline.data.collection import Item
from pipeline.data.groups import groups_of
from pipeline.labelling.answers import Answer
from pipeline.labelling.class_names import NONE, is_none
from pipeline.labelling.events_file import Event, outside
from pipeline.labelling.examples import Clip
from pipeline.labelling.model import Classifier
from pipeline.locating import search
from pipeline.locating.judging import Judge
from pipeline.locating.recordings import Footage, Span, Stretch
from pipeline.locating.settings import FPS, Locating
from pipeline.locating.tracks import Tracks, Windows
from pipeline.runtime.settings import resolve
from pipeline.runtime.workspace import Workspace

WINDOW_SHARE = 0.5  # of an example, so that an event as short as the examples holds whole windows
WINDOW_RANGE = (1.5, 16.0)  # seconds
NOMINAL_SECONDS = 6.0  # of a class known by name alone, or an example of unknown length
EXAMPLE_WINDOWS, ALL_WINDOWS = 12, 3000  # the most that are learnt from


def classifier_for(space: Workspace, given: Mapping[str, Any]) -> Classifier:
    """Classify's features and classes, with frames taken at a rate."""
    if given.get("frames"):
        raise UserError("Locate takes frames at a rate. Give --fps instead of --frames.")
    return Classifier(space, {"fps": FPS, **given, "decoder": "pyav"})


@dataclass(frozen=True)
class Example:
    id: str
    label: str
    group: str
    seconds: float
    source: Stretch | Clip


class Locator:
    """`footage` must be cached. `clips` are further examples, whose rows are used as they are."""

    def __init__(
        self,
        classifier: Classifier,
        footage: Footage,
        settings: Locating | None = None,
        examples: Sequence[Stretch] | None = None,
        clips: Sequence[Clip] = (),
    ) -> None:
        self._classifier, self._footage = classifier, footage
        self._settings = settings or resolve(Locating, {})
        self._tracks = Tracks(classifier.space.root, footage.recipe)
        self._given = self._readable(footage.examples if examples is None else examples)
        self._given += [
            Example(c.id, _class_of(c.label), c.group, c.seconds or NOMINAL_SECONDS, c) for c in clips
        ]
        if examples is None:
            footage.check_classes({one.label for one in self._given}, footage.dataset.cache.skipped)
        self._width = self._tracks.steps(self._settings.window or _window_for(self._given))
        self._search = search.Search(self._tracks, self._width)
        self._windows: dict[tuple[object, int], Windows] = {}  # of examples
        self.example_items: dict[str, Item] = _items(self._given)

    @property
    def window(self) -> float:
        return self._width / self._tracks.rate

    def classes(self, answers: Iterable[Answer] = ()) -> list[str]:
        return self._classifier.classes([one.label for one in self._given] + [one.label for one in answers])

    def unread(self) -> dict[str, list[Span]]:
        return {
            one.item.id: outside((one.start, one.end), [(run.start, run.end) for run in runs])
            for one in self._footage.recordings
            for runs in [self._tracks.readable(one)]
        }

    def find(
        self, answers: Sequence[Answer] = (), recordings: Sequence[Stretch] | None = None
    ) -> list[Event]:
        """What is predicted, everywhere. `answers` are further examples."""
        examples = [*self._given, *self._answered(answers)]
        self.example_items = _items(examples)
        classes = self._classifier.classes(one.label for one in examples)
        closed = self._classifier.closed and len(classes) > 1
        examples = [one for one in examples if not (closed and one.label == NONE)]
        judge, owners = self._learn(examples, classes, closed)
        searched = self._footage.recordings if recordings is None else recordings
        stretches = [run for recording in searched for run in self._tracks.readable(recording)]
        events = []
        for stretch, found in self._search.events(stretches, judge):
            like = examples[owners[found.nearest]].id if found.nearest >= 0 else ""
            events.append(Event(stretch.item.id, *found.span, classes[found.label], found.confidence, like))
        return [event for event in events if event.end - event.start >= self._settings.shortest]

    def _learn(self, examples: list[Example], real: list[str], closed: bool) -> tuple[Judge, np.ndarray]:
        """The judge, and the example that each of its windows is cut from."""
        classes = real + [NONE] * any(one.label == NONE for one in examples)
        most = int(np.clip(ALL_WINDOWS // max(1, len(examples)), 1, EXAMPLE_WINDOWS))
        windows = [self._windows_of(one, most) for one in examples]
        owners = np.repeat(np.arange(len(examples)), [len(one.motion) for one in windows])
        ids, named = [one.id for one in examples], {one.id: one.group for one in examples if one.group}
        groups = groups_of(ids, named, self._classifier.group_rule)
        labels = np.array([classes.index(one.label) for one in examples], int)[owners]
        sources = [groups[owner] or f"example {owner}" for owner in owners]
        names = self._classifier.name_vectors(classes)
        return Judge(classes, Windows.stacked(windows), labels, sources, names, closed), owners

    def _windows_of(self, example: Example, most: int) -> Windows:
        source = example.source
        if (source, most) not in self._windows:
            self._windows[source, most] = self._search.example_windows(source, example.seconds, most)
        return self._windows[source, most]

    def _readable(self, stretches: Iterable[Stretch]) -> list[Example]:
        """Of an example that is damaged in part, the longest part that is not."""
        examples = []
        for item, runs in ((one.item, self._tracks.readable(one)) for one in stretches):
            if run := max(runs, key=lambda run: run.seconds, default=None):
                examples.append(Example(item.id, _class_of(item.label), item.group, run.seconds, run))
        return examples

    def _answered(self, answers: Sequence[Answer]) -> list[Example]:
        present, stretches = {one.fingerprint: one for one in self._footage.recordings}, []
        labelled: dict[str, list[Span]] = defaultdict(list)
        for answer in answers:
            labelled[answer.fingerprint] += [answer.span] if answer.label and answer.span else []
        for answer in answers:
            whole = present.get(answer.fingerprint) or self._footage.recall(answer.video, answer.fingerprint)
            if not (whole and answer.span):
                continue
            # The sliver left when an event's end is nudged says nothing of how "no event" looks.
            spans = [answer.span] if answer.label else outside(answer.span, labelled[answer.fingerprint], 0)
            for start, end in spans:
                if start < min(end, whole.end) and (answer.label or end - start >= self.window / 2):
                    name = f"{whole.item.id}@{start:g}-{end:g}"
                    item = Item(name, answer.label, whole.item.path, span=(start, end))
                    stretches.append(replace(whole.within(start, end), item=item))
        return self._readable(stretches)


def _class_of(label: str) -> str:
    return NONE if is_none(label or NONE) else label


def _window_for(examples: Sequence[Example]) -> float:
    """It suits the class whose examples are typically the shortest."""
    lengths = defaultdict(list)
    for one in examples:
        if one.label != NONE:
            lengths[one.label].append(one.seconds)
    typical = min(map(median, lengths.values()), default=NOMINAL_SECONDS)
    return float(np.clip(WINDOW_SHARE * typical, *WINDOW_RANGE))


def _items(examples: Iterable[Example]) -> dict[str, Item]:
    return {one.id: one.source.item for one in examples if isinstance(one.source, Stretch)}

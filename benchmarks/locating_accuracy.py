"""How well Locate finds events: `python -m benchmarks.locating_accuracy DATA WORKDIR`.

DATA holds `actions/` and `falls/` (docs/development.md). Each video is extracted once, into WORKDIR.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from features.decoding.video import Video, read_video
from pipeline.data.collection import Collection, Item
from pipeline.data.demo import write_clip
from pipeline.data.examples import read_examples, read_pile
from pipeline.labelling.events_file import Event
from pipeline.locating.locator import Locator, classifier_for
from pipeline.locating.recordings import Footage
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace

RATE, SHOTS, DRAWS = 25, 3, 20
# Places among each class's clips. Every UCF101 clip has its own source, and a Weizmann place is one person.
JOINED, EXAMPLES, DEVELOPMENT = (0, 1, 2), (3, 4, 5, 6), (7, 8, 9, 10, 11)
FAMILIES = {"UCF101": (str.isupper, (320, 240)), "Weizmann": (str.islower, (180, 144))}
Truth = list[tuple[float, float, str]]


def join(path: Path, clips: list[Path], size: tuple[int, int]) -> Truth:
    """Write the clips one after another, and give the time of each."""

    def frames(video: Video) -> Iterator[list[np.ndarray]]:
        wanted = video.sample(0, RATE)
        pixels = {picture.index: picture.scaled(size) for picture in video.read(wanted)}
        yield [pixels[index] for index in wanted]

    record = path.with_name(f".{path.stem}.json")
    if not record.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        pieces = [list(read_video(str(clip), frames))[-1] for clip in clips]
        write_clip(path, (np.ascontiguousarray(frame) for piece in pieces for frame in piece), RATE, crf="18")
        ends = np.cumsum([0, *map(len, pieces)]) / RATE
        record.write_text(
            json.dumps([(ends[n], ends[n + 1], clip.parent.name) for n, clip in enumerate(clips)])
        )
    return json.loads(record.read_text())


def joined_footage(
    space: Workspace, data: Path, family: str, places: tuple[int, ...]
) -> tuple[Footage, dict]:
    belongs, size = FAMILIES[family]
    classes = [sorted(folder.iterdir()) for folder in sorted((data / "actions").iterdir())]
    classes = [clips for clips in classes if belongs(clips[0].parent.name[0])]
    folder, truth = space.root / "joined" / family, {}
    for place in (place for place in places if place < max(map(len, classes))):
        clips = [clips[place] for clips in classes if place < len(clips)]
        order = np.random.default_rng(place).permutation(len(clips))
        truth[f"{place}.mp4"] = join(folder / f"{place}.mp4", [clips[n] for n in order], size)
    examples = [
        Item(clip.name, clip.parent.name, str(clip))
        for clips in classes
        for clip in clips[EXAMPLES[0] : EXAMPLES[-1] + 1]
    ]
    pile = Collection(family, folder, [Item(name, "", str(folder / name)) for name in truth])
    return cached(space, pile, examples), truth


def cached(space: Workspace, pile: Collection, examples: list[Item]) -> Footage:
    footage = Footage(space, classifier_for(space, {}).extraction, pile, examples)
    footage.dataset.run_with_needs()
    return footage


def labels_at(times: np.ndarray, spans: Truth) -> np.ndarray:
    labels = np.full(len(times), "", object)
    for start, end, label in spans:
        labels[(times >= start) & (times < end)] = label
    return labels


def score(events: list[Event], truth: dict[str, Truth], known: set[str]) -> tuple[float, ...]:
    """Shares of seconds right (all, of classes, of none), the median boundary's miss, and events found."""
    right, is_class, misses = [], [], []
    for video, spans in truth.items():
        times = np.arange(0.02, spans[-1][1], 0.04)
        true = labels_at(times, [span for span in spans if span[2] in known])
        said = labels_at(times, [(one.start, one.end, one.label) for one in events if one.video == video])
        right += list(true == said)
        is_class += list(true != "")
        real, found = (times[1:][labels[1:] != labels[:-1]] for labels in (true, said))
        misses += [np.abs(found - time).min(initial=np.inf) for time in real]
    hits, of_class = np.array(right), np.array(is_class)
    n_true = sum(span[2] in known for spans in truth.values() for span in spans)
    return hits.mean(), hits[of_class].mean(), hits[~of_class].mean(), np.median(misses), len(events) / n_true


def joined(space: Workspace, footage: Footage, truth: dict[str, Truth], draws: int = DRAWS) -> np.ndarray:
    classes, scores = sorted({one.item.label for one in footage.examples}), []
    for draw in range(draws):
        rng = np.random.default_rng(draw)
        known = sorted(rng.choice(classes, round(len(classes) * 2 / 3), replace=False).tolist())
        pools = [[one for one in footage.examples if one.item.label == label] for label in known]
        examples = [pool[n] for pool in pools for n in rng.permutation(len(pool))[:SHOTS]]
        locator = Locator(classifier_for(space, {}), footage, examples=examples)
        scores.append(score(locator.find(), truth, set(known)))
    return np.array(scores)


def falls(space: Workspace, footage: Footage, only_falls: bool) -> tuple[int, int, int, float]:
    """Falls found, falls, false alarms and minutes. An event finds the fall that it overlaps."""
    found = alarms = 0
    true = [one for one in footage.examples if one.item.label == "fall"]
    for person in sorted({one.item.group for one in footage.examples}):
        others = [one for one in (true if only_falls else footage.examples) if one.item.group != person]
        own = [one for one in footage.recordings if one.item.id.startswith(f"{person}_")]
        events = Locator(classifier_for(space, {}), footage, examples=others).find(recordings=own)
        said = [event for event in events if event.label == "fall"]
        touch = np.array(
            [
                [fall.item.path.endswith(e.video) and e.start < fall.end and e.end > fall.start for e in said]
                for fall in true
            ],
            bool,
        )
        found, alarms = found + int(touch.any(1).sum()), alarms + int((~touch.any(0)).sum())
    return found, len(true), alarms, sum(one.seconds for one in footage.recordings) / 60


def falls_footage(space: Workspace, data: Path) -> Footage:
    return cached(
        space, read_pile(data / "falls", space.root), read_examples(data / "falls/events.csv").items
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("workdir")
    parser.add_argument("--development", action="store_true", help="the clips that settings were chosen on")
    flags = parser.parse_args()
    space, data = Workspace(resolve(Machine, {"workdir": flags.workdir})), flags.data.resolve()
    print("| Recordings | Seconds right | Of the classes | Of none | Median boundary | Events / true |")
    for family in FAMILIES:
        footage, truth = joined_footage(space, data, family, DEVELOPMENT if flags.development else JOINED)
        *shares, boundaries, events = joined(space, footage, truth).T
        cells = [
            f"{family}, {sum(one.seconds for one in footage.recordings):.0f} s",
            *(f"{100 * one.mean():.1f} ± {196 * one.std(ddof=1) / DRAWS**0.5:.1f}" for one in shares),
            f"{np.median(boundaries):.2f} s",
            f"{events.mean():.2f}",
        ]
        print(f"| {' | '.join(cells)} |")
    if flags.development:
        return
    footage = falls_footage(space, data)
    print("\n| Examples | Falls found | False alarms |")
    for name, only_falls in {"Every activity": False, "Falls alone": True}.items():
        found, total, alarms, minutes = falls(space, footage, only_falls)
        print(f"| {name} | {found} of {total} | {alarms} in {minutes:.1f} minutes |")


if __name__ == "__main__":
    main()

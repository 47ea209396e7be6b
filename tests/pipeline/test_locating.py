"""Locate, on drawn recordings in which a patch slides, bounces, swells or rests. Only motion is used."""

import csv
import itertools
import shutil

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from features.errors import UserError
from pipeline.data.collection import Item
from pipeline.data.demo import write_clip
from pipeline.labelling.events_file import Event
from pipeline.locating import exports, recordings, search
from pipeline.locating.classifier import VideoClassifier
from pipeline.locating.job import LocateEvents
from pipeline.locating.segments import best_path
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace
from tests.features.footage import spoil
from tests.running import written

RATE, SIDE = 12, 64
STORY = [("rest", 4), ("slide", 5), ("bounce", 4), ("rest", 3), ("swell", 5), ("slide", 7), ("rest", 4)]
EVENTS = [("slide", 4, 9), ("bounce", 9, 13), ("slide", 21, 28)]


def acted(action, seconds, seed):
    rng = np.random.default_rng(seed)
    scene = Image.fromarray(rng.integers(90, 130, (8, 8, 3), np.uint8)).resize((SIDE, SIDE))
    patch = Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8))
    for phase in rng.uniform(0, 6) + np.arange(seconds * RATE) * rng.uniform(0.45, 0.55):
        x, y, size = (np.sin(phase) * (action == name) for name in ("slide", "bounce", "swell"))
        frame, half = scene.copy(), round(10 + 7 * size)
        frame.paste(
            patch.resize((2 * half, 2 * half)), (round(32 + 10 * x) - half, round(32 + 10 * y) - half)
        )
        yield np.asarray(frame)


def record(path, story):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_clip(
        path, (frame for action, seconds in story for frame in acted(action, seconds, 0)), RATE, g="12"
    )


def plan(root, **flags):
    defaults = {"examples": root / "examples", "unlabelled": root / "pile", "csv": root / "events.csv"}
    space = Workspace(resolve(Machine, {"workdir": root / "work", "cores": 1, "shard_size": 2}))
    return LocateEvents(space, defaults | {"backbone": "motion"} | flags, {})


def locate(root, **flags):
    plan(root, **flags).run_with_needs()
    with (root / "events.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def save(root, rows):
    with (root / "events.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def spans(rows):
    return [(row["label"], float(row["start"]), float(row["end"])) for row in rows]


def near(events):
    return [(label, pytest.approx(start, abs=1), pytest.approx(end, abs=1)) for label, start, end in events]


@pytest.fixture(scope="module", autouse=True)
def short_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recordings, "CHUNK_SECONDS", 8)
        yield


@pytest.fixture(scope="module")
def searched(tmp_path_factory, short_chunks):
    root = tmp_path_factory.mktemp("searched")
    for label, action in {"slide": "slide", "bounce": "bounce", "None": "swell"}.items():
        (root / "examples" / label).mkdir(parents=True)
        for seed in (1, 2, 3):
            write_clip(root / f"examples/{label}/{seed}.mp4", acted(action, 4, seed), RATE)
    record(root / "pile/day 1/cage.mp4", STORY)
    locate(root)
    return root


@pytest.fixture
def root(searched, tmp_path):
    """A copy elsewhere, so every test is also one of a moved folder."""
    return shutil.copytree(searched, tmp_path / "moved")


def test_one_row_for_each_event_with_totals_and_exports(root, capsys):
    rows = locate(root)
    assert list(rows[0])[:5] == ["video", "start", "end", "label", "confidence"]
    assert spans(rows) == near(EVENTS)
    assert all(row["video"] == "day 1/cage.mp4" and 0.5 < float(row["confidence"]) <= 1 for row in rows)
    assert "Found 3 events in 1 recording of 00:00:32, with a window of 2 s." in capsys.readouterr().out
    folder = root / "events-exports"
    bounce, slide = csv.DictReader((folder / "totals.csv").read_text().splitlines())
    assert (bounce["events"], slide["events"]) == ("1", "2")
    assert float(slide["seconds"]) == sum(
        end - start for label, start, end in spans(rows) if label == "slide"
    )
    with av.open(folder / "day 1/cage.mp4.vtt") as subtitles:
        cues = [
            (bytes(p).decode(), p.pts / 1000, (p.pts + p.duration) / 1000)
            for p in subtitles.demux()
            if p.size
        ]
    assert cues == spans(rows)
    table = [line.split("\t") for line in (folder / "day 1/cage.mp4.elan.txt").read_text().splitlines()]
    assert table == [[label, f"{start:.3f}", f"{end:.3f}", label] for label, start, end in spans(rows)]
    colours = {colour[:3] for _, colour in Image.open(folder / "timeline.png").getcolors(1 << 20)}
    assert any(r > b + 80 for r, _, b in colours) and any(b > r + 80 for r, _, b in colours)


def test_new_examples_of_another_length_need_no_decoding(root):
    shards = written(root / "work", "*.h5")
    spans_text = "".join(
        f"pile/day 1/cage.mp4,{row}\n" for row in ("swell,16,19", "swell,0:18,0:21", "none,0,13")
    )
    (root / "spans.csv").write_text(
        "video,label,start,end\n" + spans_text + "pile/day 1/cage.mp4,none,28,32\n"
    )
    assert plan(root, examples=root / "spans.csv").locator.window == 1.5
    assert spans(locate(root, examples=root / "spans.csv")) == near([("swell", 16, 21)])
    assert written(root / "work", "*.h5") == shards


@pytest.mark.parametrize("shots", [1, 2])
def test_a_rare_activity_without_examples_gets_no_event(root, shots):
    shutil.rmtree(root / "examples/None")
    for path in root.glob("examples/*/*.mp4"):
        if int(path.stem) > shots:
            path.unlink()
    story = [("slide", 5), ("bounce", 4), ("swell", 3), ("slide", 7), ("bounce", 9)]
    record(root / "pile/day 1/cage.mp4", story)
    events = [("slide", 0, 5), ("bounce", 5, 9), ("slide", 12, 19), ("bounce", 19, 28)]
    assert spans(locate(root)) == near(events)


def test_a_killed_run_resumes_part_way(root):
    def shards():
        return plan(root).footage.dataset.needs()[0].needs()

    record(root / "pile/new.mp4", STORY[::-1])
    first, second = shards()
    first.run_with_needs()
    assert [shard.key for shard in shards()] == [second.key]


def test_how_much_is_held_at_once_does_not_change_the_events(root, monkeypatch):
    whole = locate(root)
    monkeypatch.setattr(search, "BLOCK_STEPS", 7)
    monkeypatch.setattr(search, "PILE_STEPS", 32)
    monkeypatch.setattr(search, "REMEMBERED_BYTES", 0)
    assert spans(locate(root)) == near(spans(whole))


def test_typed_answers_are_kept_and_become_examples_even_once_their_recording_is_gone(root):
    rows = locate(root)
    shutil.rmtree(root / "examples/None")
    typed = {"video": "day 1/cage.mp4", "start": "16", "end": "21", "label": "swell"}
    save(root, [rows[0], rows[2], typed])
    rows = locate(root)
    assert spans(rows) == near([EVENTS[0], ("swell", 16, 21), EVENTS[2]])
    assert [row["label_source"] for row in rows] == ["prediction", "answer", "prediction"]
    shutil.rmtree(root / "pile")
    record(root / "pile/next.mp4", [("slide", 4), ("swell", 5)])
    new = [row for row in locate(root) if row["video"] == "next.mp4"]
    assert spans(new) == near([("slide", 0, 4), ("swell", 4, 9)])


def test_closed_leaves_no_gap_and_shortest_drops_events(root):
    found = spans(locate(root, closed=True))
    assert (found[0][1], found[-1][2]) == (0, 32)
    assert all(before[2] == after[1] for before, after in itertools.pairwise(found))
    assert spans(locate(root, shortest=6)) == near(EVENTS[2:])


def test_damage_costs_only_its_own_stretch_and_is_named(root, capsys):
    spoil(root / "pile/day 1/cage.mp4", range(8 * RATE, 15 * RATE))
    (root / "pile/broken.mp4").write_text("not a video")
    assert spans(locate(root)) == near([("slide", 4, 8), EVENTS[2]])
    said = capsys.readouterr().out
    assert "Skipped: day 1/cage.mp4 at 8–16 s (damaged" in said and "Skipped: broken.mp4" in said


def test_bad_requests_are_refused_before_any_decoding(root):
    (root / "late.csv").write_text("video,label,start,end\npile/day 1/cage.mp4,slide,40,44\n")
    with pytest.raises(UserError, match=r"No example of slide .* past the end of the video, at 32\.0 s"):
        plan(root, examples=root / "late.csv")
    with pytest.raises(UserError, match="--fps instead"):
        plan(root, frames=8)
    (root / "mine.csv").write_text("animal,weight\nrat,3\n")
    with pytest.raises(UserError, match=r"mine\.csv"):
        plan(root, csv=root / "mine.csv")


def test_python_gives_the_same_events_also_from_a_saved_classifier(root):
    classifier = VideoClassifier(workdir=root / "work", backbone="motion", cores=1).fit(root / "examples")
    frame = classifier.locate(root / "pile")
    assert list(frame[["label", "start", "end"]].itertuples(index=False)) == spans(locate(root))
    classifier.save(root / "saved.safetensors")
    shutil.rmtree(root / "examples")
    loaded = VideoClassifier.load(root / "saved.safetensors", workdir=root / "work", array_rate=RATE)
    frame = loaded.locate(np.stack([*acted("bounce", 4, 0), *acted("slide", 4, 0)]))
    assert list(frame[["label", "start", "end"]].itertuples(index=False)) == near(
        [("bounce", 0, 4), ("slide", 4, 8)]
    )


@given(steps=st.integers(1, 6), seed=st.integers(0, 999))
def test_the_path_is_the_best_of_all(steps, seed):
    rng = np.random.default_rng(seed)
    scores, costs = rng.normal(size=(steps, 3)), rng.uniform(0, 2, steps)

    def worth(path):
        return scores[range(steps), path].sum() - costs[1:] @ (np.diff(path) != 0)

    best = max(map(worth, itertools.product(range(3), repeat=steps)))
    assert worth(best_path(scores, costs)) == pytest.approx(best)


@given(hundredths=st.tuples(st.integers(0, 10_000), st.integers(1, 3_000_000)))
def test_chunks_cover_a_stretch_once_and_none_is_long(hundredths):
    start, seconds = np.divide(hundredths, 100)
    chunks = np.array(recordings.stretch_of(Item("", "", ""), "", start, start + seconds).chunks)
    assert (chunks[0, 0], chunks[-1, 1]) == (start, start + seconds)
    assert (chunks[1:, 0] == chunks[:-1, 1]).all()
    assert 0 < np.diff(chunks).min() <= np.diff(chunks).max() <= 1.501 * recordings.CHUNK_SECONDS


def test_labels_stay_text_in_the_exports():
    events = [Event("a", 59.9996, 36_000, "<b>x\t-->\n\ny")]
    assert exports.webvtt(events) == "WEBVTT\n\n00:01:00.000 --> 10:00:00.000\n&lt;b&gt;x --&gt;  y\n"
    assert exports.elan(events).count("\t") == 3
    assert "'=1+1" in exports.totals_text([], ["=1+1"], {"a": 1})

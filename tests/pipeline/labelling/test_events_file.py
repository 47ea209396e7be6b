"""The events file, as users and their spreadsheets treat it."""

import csv

import pytest

from features.errors import UserError
from pipeline.labelling.answers import Answers
from pipeline.labelling.events_file import Event, EventsFile, with_answers
from tests.running import read_csv

FOUND = [(1.24, 3.5, "run"), (10.12, 14.57, "jump"), (20.33, 22, "run")]


def rerun(path, found=FOUND, name="day.mp4"):
    recordings, answers = {name: "content"}, Answers(path)
    file = EventsFile(path, recordings)
    file.collect(answers, ["run", "jump"])
    events = with_answers([Event(name, *event, 0.5) for event in found], answers.current.values(), recordings)
    assert file.write(events)
    return [(*event.span, event.label, event.label_source[0]) for event in events]


def save(path, rows):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, dict.fromkeys(name for row in rows for name in row), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def path(tmp_path):
    rerun(tmp_path / "events.csv")
    return tmp_path / "events.csv"


def test_moved_deleted_relabelled_and_added_events_are_kept(path):
    first, _, third = read_csv(path)
    added = {"video": "day.mp4", "start": "1:00", "end": "1:02,5", "label": "Run"}
    save(path, [first | {"start": "2", "end": "5"}, third | {"label": "jump"}, added])
    expected = [(2, 5, "run", "a"), (20.33, 22, "jump", "a"), (60, 62.5, "run", "a")]
    assert rerun(path) == rerun(path) == rerun(path, name="renamed.mp4") == expected
    save(path, read_csv(path)[1:])
    assert rerun(path, name="renamed.mp4") == expected[1:]


def test_a_copied_row_adds_a_second_label_to_the_same_span(path):
    first, *rest = read_csv(path)
    save(path, [first | {"label_source": "answer"}, first | {"label": "jump"}, *rest])
    for _ in range(2):
        assert sorted(rerun(path)[:2]) == [(1.24, 3.5, "jump", "a"), (1.24, 3.5, "run", "a")]


def test_rounding_by_a_spreadsheet_moves_nothing(path):
    rows = [row | {edge: f"{float(row[edge]):.1f}" for edge in ("start", "end")} for row in read_csv(path)]
    save(path, rows[::-1])
    assert rerun(path) == [(*event, "p") for event in FOUND]


def test_an_old_copy_deletes_nothing(path):
    old = path.read_text()
    more = [*FOUND, (30, 31, "run")]
    rerun(path, more)
    path.write_text(old)
    assert len(rerun(path, more)) == 4


def test_notes_follow_their_event_or_stay_behind(path):
    save(path, [row | {"notes": f"note {number}"} for number, row in enumerate(read_csv(path))])
    for _ in range(2):
        rerun(path, [(11, 15, "jump"), (20.33, 22, "run")])
        assert [(row["start"], row["label"], row["notes"]) for row in read_csv(path)] == [
            ("11", "jump", "note 1"),
            ("20.33", "run", "note 2"),
            ("1.24", "", "note 0"),
        ]


def test_a_time_that_is_none_is_named(path):
    save(path, [row | {"end": "soon"} for row in read_csv(path)])
    with pytest.raises(UserError, match=r"row 2: '1\.24' to 'soon'"):
        rerun(path)

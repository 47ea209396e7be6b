"""The labels file and the journal, as users and their spreadsheets treat them."""

import csv
import io
import os

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from features.errors import UserError
from features.manifest import Entry
from pipeline.labelling import links
from pipeline.labelling.answers import Answer, Answers
from pipeline.labelling.labels_file import GONE, LabelsFile, row_keys
from pipeline.labelling.predictions import Prediction
from pipeline.labelling.shared_sheet import ANSWER
from tests.running import read_csv

PREDICTED = {"a.mp4": "jump", "=b.mp4": "=1+1", "007": "01", "d.mp4": "1-2"}
RELEASED = """video,label,confidence,runner_up,runner_up_confidence,nearest_example,problem
a.mp4,jump,0.9,01,0.1,jump/0,
'=b.mp4,'=1+1,0.8,jump,0.2,'=1+1/0,
007,01,0.7,jump,0.3,01/0,
d.mp4,1-2,0.6,jump,0.4,1-2/0,
"""


def pile_of(names):
    return [Entry(name, "", "", f"content of {name}") for name in names]


def rerun(path, pile=None, predicted=PREDICTED, earlier=()):
    """What Classify does with the file. Gives the answers, by video."""
    pile, answers = pile or pile_of(PREDICTED), Answers(path)
    file = LabelsFile(path, pile, earlier)
    file.collect(answers, PREDICTED.values())
    rows = []
    for key, entry in zip(row_keys(pile), pile, strict=True):
        label = predicted.get(entry.id, "jump")
        rows.append(
            Prediction(entry.id, answers.current[key].label, label_source=ANSWER)
            if key in answers.current
            else Prediction(entry.id, label, 0.87654, "run", 0.1, f"{label}/0")
        )
    assert file.write(rows, answers.current.values())
    return {answer.video: answer.label for answer in answers.current.values()}


def save(path, rows, delimiter=",", encoding="utf-8"):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, dict.fromkeys(name for row in rows for name in row), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    path.write_text(buffer.getvalue(), encoding, newline="")


def edit(path, video, **cells):
    save(path, [row | cells if row["video"] == video else row for row in read_csv(path)])


@pytest.fixture
def path(tmp_path):
    assert rerun(tmp_path / "labels.csv") == {}
    return tmp_path / "labels.csv"


@pytest.mark.parametrize("is_released", [False, True])
def test_edits_outlive_a_spreadsheet_and_reruns(path, is_released):
    if is_released:
        path.write_text(RELEASED)
    rows = read_csv(path)
    rows[0] |= {"label": " Run fast ", "notes": "-5; or so"}
    rows.append({"video": "elsewhere.mp4", "label": "jump", "notes": "mine"})
    mangled = {"007": "7", "01": "1"}
    for row in rows:
        row |= {name: mangled.get(cell, cell.lstrip("'")) for name, cell in row.items()}
        row["confidence"] = row.get("confidence", "")[:3].replace(".", ",")
    save(path, rows[::-1], ";", "utf-8-sig")
    for _ in range(2):
        assert rerun(path, predicted={}) == {"a.mp4": "Run fast"}
        assert [(r["video"], r["label"], r["label_source"], r["notes"]) for r in read_csv(path)] == [
            ("elsewhere.mp4", "jump", "", "mine"),
            ("d.mp4", "jump", "prediction", ""),
            ("007", "jump", "prediction", ""),
            ("'=b.mp4", "jump", "prediction", ""),
            ("a.mp4", "Run fast", "answer", "-5; or so"),
        ]


def test_a_label_that_a_spreadsheet_took_for_a_date_is_no_answer(path):
    edit(path, "d.mp4", label="02-Jan", predicted_label="02-Jan")
    assert rerun(path) == {}


def test_a_correction_between_classes_spelt_nearly_alike_counts(path):
    rerun(path, predicted={"a.mp4": "1"})
    edit(path, "a.mp4", label="01")
    answers = Answers(path)
    LabelsFile(path, pile_of(PREDICTED)).collect(answers, ["1", "01"])
    assert [answer.label for answer in answers.current.values()] == ["01"]


def test_accepting_clearing_and_withdrawing(path):
    edit(path, "a.mp4", label_source="Ana")
    edit(path, "007", label="")
    edit(path, "d.mp4", label="JUMP")
    assert rerun(path) == {"a.mp4": "jump", "007": "", "d.mp4": "jump"}
    assert [row["label_source"] for row in read_csv(path)] == ["Ana", "prediction", "answer", "answer"]
    assert read_csv(path)[3]["predicted_label"] == "1-2"
    edit(path, "007", label_source="")
    edit(path, "d.mp4", label="None")
    assert rerun(path) == {"a.mp4": "jump", "d.mp4": ""}


def test_an_old_copy_saved_over_the_file_undoes_nothing_and_invents_nothing(path):
    old = path.read_text()
    Answers(path).record([Answer(row_keys(pile_of(PREDICTED))[0], "a.mp4", "content of a.mp4", "01")])
    rerun(path, predicted={})
    answered = path.read_text()
    path.write_text(old)
    assert rerun(path) == {"a.mp4": "01"}
    Answers(path).undo()
    path.write_text(answered)
    assert rerun(path) == {}


def test_the_file_alone_or_the_journal_alone_keeps_the_answers(path, tmp_path):
    edit(path, "a.mp4", label="01")
    rerun(path)
    assert rerun(path.rename(tmp_path / "copy.csv")) == rerun(path) == {"a.mp4": "01"}


def test_answers_and_notes_follow_renamed_videos_and_outlive_missing_ones(path):
    edit(path, "a.mp4", label="01", notes="renamed")
    edit(path, "007", label="jump")
    edit(path, "d.mp4", notes="deleted")
    rerun(path, [Entry("new/z.mp4", "", "", "content of a.mp4"), Entry("007", "", "", "another video")])
    assert [
        (r["video"], r["label"], r["label_source"], r["problem"], r["notes"]) for r in read_csv(path)
    ] == [
        ("new/z.mp4", "01", "answer", "", "renamed"),
        ("007", "jump", "answer", GONE, ""),
        ("d.mp4", "", "prediction", GONE, "deleted"),
        ("007", "01", "prediction", "", ""),
    ]
    rerun(path)
    assert [(row["video"], row["label"]) for row in read_csv(path)][:3] == [
        ("a.mp4", "01"),
        ("007", "jump"),
        ("d.mp4", "1-2"),
    ]


def test_a_released_file_follows_a_rename_through_the_last_run(path):
    path.write_text(RELEASED.replace("a.mp4,jump", "a.mp4,01").replace("d.mp4,1-2", "d.mp4,jump"))
    rerun(path, [Entry("z.mp4", "", "", "content of a.mp4")], earlier=pile_of(["a.mp4"]))
    assert [(row["video"], row["label"]) for row in read_csv(path)] == [("z.mp4", "01"), ("d.mp4", "jump")]


def test_copies_of_a_video_keep_their_own_answers(tmp_path):
    path, pile = tmp_path / "labels.csv", [Entry(name, "", "", "same") for name in "ab"]
    rerun(path, pile)
    edit(path, "a", label="x")
    edit(path, "b", label="y")
    assert rerun(path, pile) == {"a": "x", "b": "y"}


def test_a_file_saved_since_it_was_read_is_not_written_over(path):
    file = LabelsFile(path, pile_of(PREDICTED))
    edit(path, "a.mp4", label="01")
    assert not file.write([Prediction(name, "jump") for name in PREDICTED], [])
    assert rerun(path) == {"a.mp4": "01"}


def test_a_workbook_holds_text_and_keeps_what_she_added(tmp_path):
    rerun(path := tmp_path / "labels.xlsx")
    book = openpyxl.load_workbook(path)
    sheet = book.active
    assert [(cell.value, cell.data_type) for cell in sheet[3][:3]] == [
        ("=b.mp4", "s"),
        ("=1+1", "s"),
        (0.8765, "n"),
    ]
    sheet["B4"], sheet["K1"], sheet["K4"] = "jump", "double", "=C4*2"
    sheet["A4"].font = openpyxl.styles.Font(bold=True)
    book.create_sheet("mine", 0)["A1"] = "plan"
    book.save(path)
    assert rerun(path, pile_of(["007", "d.mp4"])) == {"007": "jump"}
    book = openpyxl.load_workbook(path)
    sheet = book[sheet.title]
    assert [row[:2] for row in sheet.values] == [("video", "label"), ("007", "jump"), ("d.mp4", "1-2")]
    assert (sheet["K2"].value, sheet["A2"].font.bold, book["mine"]["A1"].value) == ("=C2*2", True, "plan")


def test_a_title_above_the_header_stays(path):
    path.write_text("Season 3\n\n" + path.read_text().replace("a.mp4,jump", "a.mp4,01"))
    assert rerun(path) == {"a.mp4": "01"}
    assert path.read_text().startswith("Season 3,")


@pytest.mark.parametrize(
    "text", ["my own notes", "video,label\na.mp4,jump\n", "video,label,runner_up\na,b,c\n"]
)
@pytest.mark.parametrize("name", ["mine.csv", "mine.xlsx"])
def test_a_file_that_is_not_ours_is_left_alone(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=name):
        rerun(path)
    assert path.read_text() == text


def test_a_line_cut_short_by_a_kill_costs_no_other_answer(path):
    answers = Answers(path)
    answers.record([Answer("a", "a", "1", "x")])
    with answers.path.open("a") as file:
        file.write('{"format_version": 1, "give": [{"ke')
    Answers(path).record([Answer("b", "b", "2", "y")])
    assert list(Answers(path).current) == ["a", "b"]


@given(
    st.lists(
        st.none() | st.tuples(st.sampled_from("abc"), st.sampled_from(["x", "y", "", None])), max_size=12
    )
)
def test_undo_retraces_every_step(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("journal") / "labels.csv"
    history = [{}]
    for step in steps:
        if step is None:
            Answers(path).undo()
            history = history[:-1] or history
        else:
            key, label = step
            Answers(path).record(*(([], [key]) if label is None else ([Answer(key, key, key, label)], [])))
            now = {name: value for name, value in (history[-1] | {key: label}).items() if value is not None}
            history += [now] * (now != history[-1])
        assert {key: answer.label for key, answer in Answers(path).current.items()} == history[-1]


@given(
    st.lists(
        st.text(max_size=4) | st.sampled_from(["..", "../up", "/", "A", "a", "é" * 300]),
        unique=True,
        max_size=5,
    )
)
def test_no_class_name_leads_out_of_the_folder_of_links(tmp_path_factory, labels):
    root = tmp_path_factory.mktemp("links")
    (root / "a.mp4").write_text("video")
    assert links.sort_into(
        root / "sorted", [("a.mp4", label, str(root / "a.mp4")) for label in labels]
    ) == len(labels)
    assert sorted(os.listdir(root)) == ["a.mp4", "sorted"]
    assert [link.read_text() for link in root.glob("sorted/*/a.mp4")] == ["video"] * len(labels)


def test_a_rerun_tidies_only_our_own_links(tmp_path):
    folder, video = tmp_path / "sorted", tmp_path / "a.mp4"
    video.write_text("video")
    links.sort_into(folder, [("a.mp4", "run", str(video)), ("b.mp4", "jump", str(video))])
    (folder / "run/hers.mp4").symlink_to(video)
    (folder / "none").mkdir()
    (folder / "none/b.mp4").write_text("hers")
    links.sort_into(folder, [("a.mp4", "walk", str(video)), ("b.mp4", "", str(video))])
    assert {str(path.relative_to(folder)): path.read_text() for path in folder.glob("*/*")} == {
        "run/hers.mp4": "video",
        "walk/a.mp4": "video",
        "none/b.mp4": "hers",
    }
    assert not (folder / "jump").exists()

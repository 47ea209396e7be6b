"""Sheets of videos and labels: their columns, paths, spans and groups."""

import datetime
import json
import unicodedata

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from features.errors import UserError
from pipeline.data.demo import write_clip
from pipeline.data.examples import read_examples
from pipeline.data.lists import read_annotations
from pipeline.data.sheets import read_sheet, seconds
from tests.pipeline.data.layouts import annotated, collected, labels_by_file, touch

KINETICS = "label,youtube_id,time_start,time_end\n"


@pytest.fixture
def videos(tmp_path):
    return touch(tmp_path / "videos", "1.mp4", "2.mp4", "unlisted.mp4")


@pytest.mark.parametrize(
    "text",
    [
        'video,label\n1.mp4,"a, b"\n2,c\n',
        "\ufeffMy clips;\r\n;\r\nClass; File Name\r\na, b;1.mp4\r\n;\r\nc;2.mp4",
        "label\tnotes\tvideo\na, b\t\t1\nc\tx\t2\n",
        "id;video_path;label\n2;1.mp4;a, b\n1;2.mp4;c",
        "id;footage;label\n2;1.mp4;a, b\n1;2.mp4;c",
        "clip;file;label\n2;1.mp4;a, b\n1;2.mp4;c",
        "video;path;label;class\n1.mp4;/gone/1.mp4;a, b;0\n2.mp4;/gone/2.mp4;c;1",
    ],
)
def test_annotations_as_people_save_them(videos, text):
    found = annotated(videos, text)
    assert [item.id for item in found] == ["a, b/1", "c/2"]
    assert labels_by_file(videos, found) == {"1.mp4": "a, b", "2.mp4": "c"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,a\n", "header row"),
        ("video,seconds\n1.mp4,10\n2.mp4,12", "header row"),
        ("1.mp4,ann,run\n", "header row"),
        ("video,label\n1,a,b\n", "line 2"),
        ("video,label\n1,\n", "line 2: the label is empty"),
        ("video,label\n", "names no video"),
        ("video,path,label\n1.mp4,2.mp4,a", "columns video and path"),
        ("id,name,label\n1,2,a", "columns id and name"),
        ("video,label,class\n1,a,x\n2,b,x", "columns label and class"),
        ("video,label,Label\n1,a,b", "two columns headed label"),
        ("video,label\n1,a\n1.mp4,b", "both name"),
        ("video,label,start\n1,a,3", "both start and end"),
        ("video,label,start_frame,end_frame\n1,a,3,9", "start_frame"),
        ("video,label,start,end\n1,a,3,", "line 2: the end is empty"),
        ("video,label,start,end\n1,a,1:75,9", "line 2: the start is '1:75'"),
        ('video,label,start,end\n1,a,0,"1,250"', "could mark thousands"),
        ("video,label,start,end\n1,a,3,3", "not after the start"),
    ],
)
def test_ambiguous_annotations_are_explained(videos, text, cause):
    with pytest.raises(UserError, match=cause):
        annotated(videos, text)


@pytest.mark.parametrize(
    ("name", "cause"), [("a.csv", "UTF-8"), ("a.xlsx", "not an .xlsx"), ("a.xls", "Save it as .xlsx")]
)
def test_unreadable_sheets_are_explained(tmp_path, name, cause):
    (tmp_path / name).write_bytes("video,label".encode("utf-16"))
    with pytest.raises(UserError, match=cause):
        read_annotations([tmp_path / name])


def test_something_something_is_classed_by_template(videos):
    records = [{"id": n, "label": f"opening box {n}", "template": "Opening [something]"} for n in (1, 2)]
    table = "id,label,template\n" + "\n".join(",".join(map(str, record.values())) for record in records)
    for found in (annotated(videos, json.dumps(records), "train.json"), annotated(videos, table)):
        assert labels_by_file(videos, found) == dict.fromkeys(["1.mp4", "2.mp4"], "Opening [something]")
    with pytest.raises(UserError, match=r"use train\.json"):
        annotated(videos, '{"Opening something": "0"}', "labels.json")


def test_a_path_is_matched_whole(tmp_path):
    cards = touch(tmp_path / "cards", "mon/DCIM/1.MP4", "tue/DCIM/1.MP4", "tue/DCIM/1.avi")
    for path in ("tue/DCIM/1.MP4", "./Tue\\dcim\\1.mp4", "cards/tue/DCIM/1.MP4", "E:/old/tue/DCIM/1.MP4"):
        assert labels_by_file(cards, annotated(cards, f"path,label\n{path},a")) == {"tue/DCIM/1.MP4": "a"}
    found = annotated(cards, "path,label\ntue/DCIM/1.avi,a\nwed/DCIM/1.MP4,b")
    assert [item.path for item in found] == [str(cards / "tue/DCIM/1.avi"), ""]
    for path in ("1.MP4", "DCIM/1.MP4", "tue/DCIM/1"):
        with pytest.raises(UserError, match=r"could be .*1\.\w+ or .*1\."):
            annotated(cards, f"path,label\n{path},a")
    with pytest.raises(UserError, match="not its namesake"):
        annotated(cards / "mon", "path,label\ntue/DCIM/1.MP4,a")


def test_folders_that_differ_in_punctuation_are_different(tmp_path):
    videos = touch(tmp_path / "v", "2024-1-11/1.mp4", "2024-1-11/2.mp4")
    found = annotated(videos, "video,label\n2024-11-1/1.mp4,a\n2024-1-11/2.mp4,a")
    assert [item.problem for item in found] == ["not found", ""]


def test_accents_match_in_either_form(tmp_path):
    videos = touch(tmp_path / "v", unicodedata.normalize("NFD", "été/é1.mp4"), "2.mp4")
    found = annotated(videos, f"video,label\nété/é1.mp4,café\n2.mp4,{unicodedata.normalize('NFD', 'café')}")
    assert [(item.label, item.problem) for item in found] == [("café", "")] * 2


@pytest.mark.parametrize("start", ["417", "417.0", "000417", "４１７"])
def test_seconds_name_the_same_clip_however_they_are_typed(videos, start):
    touch(videos, f"{'x' * 11}_000417_000427.mp4")
    [item] = annotated(videos, f"{KINETICS}a,{'x' * 11},{start},427")
    assert (item.id, item.span, item.problem) == (f"a/{'x' * 11}_000417_000427", None, "")


def test_times_are_spans_unless_the_file_is_already_cut(videos):
    for name, length in {"recording01": 9, "alreadycut1": 2}.items():
        write_clip(videos / f"{name}.mp4", np.zeros((length, 16, 16, 3), np.uint8), rate=1)
    touch(videos, "othertimes1_000050_000052.mp4")
    rows = ["a,recording01,3,5", "b,recording01,5,7", "c,alreadycut1,3,5", "d,1,3,5", "e,othertimes1,3,5"]
    assert [(item.id, item.span, item.problem) for item in annotated(videos, KINETICS + "\n".join(rows))] == [
        ("a/recording01@3-5", (3, 5), ""),
        ("b/recording01@5-7", (5, 7), ""),
        ("c/alreadycut1_000003_000005", None, ""),
        ("d/1@3-5", (3, 5), ""),
        ("e/othertimes1_000003_000005", None, "not found"),
    ]


@given(st.integers(0, 10**8))
def test_seconds_and_clock_times_agree(milliseconds):
    whole, fraction = divmod(milliseconds, 1000)
    for text in (
        f"{whole}",
        f"{whole // 60}:{whole % 60:02}",
        f"{whole // 3600}:{whole // 60 % 60}:{whole % 60}",
    ):
        assert seconds(f"{text}.{fraction:03}") == seconds(f"{text},{fraction:03}") == milliseconds / 1000


@pytest.mark.parametrize(
    "text", ["1,250.5", "1.250,5", "1\xa0250,5", "1.2505E+03", "１２５０．５", "1250.5 s"]
)
def test_seconds_as_spreadsheets_write_them(text):
    assert seconds(text) == 1250.5


def test_examples_leave_out_rows_that_are_not_labelled_yet(videos, caplog):
    sheet = touch(videos, "s.csv", content="video,label\n1.mp4,a\n2.mp4,") / "s.csv"
    assert [item.id for item in read_examples(sheet).items] == ["a/1"]
    assert "no label (1, from line 3)" in caplog.text


def test_a_workbook_is_read_as_it_is_shown(videos):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Events")
    for row in (
        ["Otters"],
        [],
        ["Video", "Label", "Start (s)", "End (s)", "Group"],
        [1, 7, 0, 2.5, 1.0],
        ["2.mp4", "b", datetime.time(0, 1, 2, 500_000), datetime.timedelta(hours=25), None, "a note"],
        ["2.mp4", "c", datetime.time(1, 30), "1:45"],
    ):
        sheet.append(row)
    sheet["C6"].number_format = "h:mm"  # what typing 1:30 gives
    book.save(path := videos / "events.xlsx")
    expected = [("7/1", (0, 2.5), "1"), ("b/2", (62.5, 90_000), ""), ("c/2", (90, 105), "")]
    for found in (read_examples(path).items, collected(videos, annotations=path)):
        assert [(item.id.split("@")[0], item.span, item.group) for item in found] == expected
    grid = list(read_sheet(path, ["video"]).grid)
    assert grid[0] == (1, ["Otters"]) and grid[4][1][-1] == "a note"
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(UserError, match="Events and Events Copy"):
        read_examples(path)


def test_examples_are_found_from_their_sheet(tmp_path):
    touch(tmp_path, "study/mon/x.mp4", "study/tue/x.mp4", "study/deep/y.avi", "far.mp4", "study/-z.mp4")
    rows = [
        "mon/x.mp4,a,0,1,Ann",
        "mon/x.mp4,a,0.5,2,",
        "tue/x.mp4,a,0,1,",
        "y,b,,,ann",
        "../far.mp4,b,,,Ann",
    ]
    text = "\n".join(["video,label,start,end,group", *rows, rows[0], "'-z.mp4,b,,,"])
    sheet = touch(tmp_path, "study/s.csv", content=text) / "study/s.csv"
    assert [
        (item.id, item.path.removeprefix(f"{tmp_path}/"), item.group) for item in read_examples(sheet).items
    ] == [
        ("a/mon/x@0-1", "study/mon/x.mp4", "Ann"),
        ("a/mon/x@0.5-2", "study/mon/x.mp4", "Ann"),
        ("a/tue/x@0-1", "study/tue/x.mp4", ""),
        ("b/-z", "study/-z.mp4", ""),
        ("b/far", "far.mp4", "Ann"),
        ("b/y", "study/deep/y.avi", "Ann"),
    ]
    sheet.write_text(f"{text}\nwed/x.mp4,a,0,1,")
    with pytest.raises(UserError, match="wed/x@0-1 is not found"):
        read_examples(sheet)


def test_real_sheets(data):
    events = read_examples(data / "falls/events.csv").items
    assert len({item.id for item in events}) == 42 and {item.group for item in events} == {
        "s1",
        "s2",
        "s3",
        "s4",
    }
    [item] = collected(
        data / "reported/sheets/cards/cards", annotations=data / "reported/sheets/cards/labels.csv"
    )
    assert "/tue/" in item.path

"""Classify, from examples to the file, the summary and the page."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from features.errors import UserError
from features.storage import read_record
from pipeline.data.demo import write_clip
from pipeline.labelling.pile import Pile
from tests.pipeline.labelling.footage import CHEAP, CLASSES, labels_in, type_into
from tests.running import read_csv, run, written

RIGHT = dict(zip(("50.mp4", "51.mp4", "52.mp4"), CLASSES, strict=True))


def classify(root, **flags):
    places = {"examples": root / "examples", "unlabelled": root / "new", "csv": root / "labels.csv"}
    return run("Classify", root / "work", **places | CHEAP | flags)


def rows_of(root):
    return {row["video"]: row for row in read_csv(root / "labels.csv")}


def test_every_file_gets_a_label_or_a_reason(root, capsys):
    (root / "new/notes.txt").write_text("notes")
    shards = written(root / "work", "*.h5")
    job = classify(root)
    assert written(root / "work", "*.h5") == shards and not (root / "work/current.json").exists()
    assert job.outputs() == {"labels": root / "labels.csv", "page": root / "labels.html"}
    assert (
        (root / "labels.csv")
        .read_text()
        .startswith("video,label,confidence,runner_up,runner_up_confidence,nearest_example,problem,")
    )
    assert labels_in(root / "labels.csv") == RIGHT | {"60.mp4": "", "61.mp4": "", "junk.mp4": ""}
    rows = rows_of(root)
    assert rows["50.mp4"]["label"] == "'=1+1" and rows["52.mp4"]["nearest_example"].startswith("plain/")
    assert all(1 >= float(rows[v]["confidence"]) > float(rows[v]["runner_up_confidence"]) for v in RIGHT)
    assert rows["60.mp4"]["problem"] == "none of these classes" and rows["60.mp4"]["runner_up"]
    assert "not a readable video" in rows["junk.mp4"]["problem"]
    said = capsys.readouterr().out
    for words in (
        "Labelled 3 of 6 videos from 9 examples.",
        "1  plain",
        "2  (none of these classes)",
        "Estimated accuracy: 100%",
        "95% interval",
        "Skipped 1 file;",
        "1 file is not a video",
    ):
        assert words in said
    assert len(read_record(root / "work/uses/classify.json")["paths"]) == 2


def test_closed_labels_every_video_and_negative_examples_refuse_their_like(root):
    classify(root, closed=True)
    assert [video for video, label in labels_in(root / "labels.csv").items() if not label] == ["junk.mp4"]
    (root / "examples/plain").rename(root / "examples/None")
    classify(root)
    assert (rows_of(root)["52.mp4"]["label"], rows_of(root)["52.mp4"]["problem"]) == (
        "",
        "none of these classes",
    )


def test_blank_frozen_and_long_videos_are_named(root, capsys):
    picture = (
        np.random.default_rng(0).integers(256, size=(1, 4, 4, 3), dtype=np.uint8).repeat(12, 1).repeat(12, 2)
    )
    write_clip(root / "new/black.mp4", np.zeros((4, 48, 48, 3), np.uint8))
    write_clip(root / "new/frozen.mp4", picture.repeat(4, 0))
    write_clip(root / "new/long.mp4", np.concatenate([picture, ~picture]).repeat(400, 0))
    classify(root)
    assert [
        (rows_of(root)[video]["label"], rows_of(root)[video]["problem"])
        for video in ("black.mp4", "frozen.mp4")
    ] == [
        ("", "blank video"),
        ("", "frozen video"),
    ]
    assert "one label: long.mp4. Locate" in capsys.readouterr().out


def test_one_class_ranks_the_pile_and_one_file_is_a_pile(root):
    classify(root, examples=root / "examples/plain")
    rows = read_csv(root / "labels.csv")
    assert (rows[0]["video"], rows[0]["label"], rows[-1]["video"]) == ("52.mp4", "plain", "junk.mp4")
    likeness = [float(row["confidence"]) for row in rows[:-1]]
    assert likeness == sorted(likeness, reverse=True)
    classify(root, unlabelled=root / "new/51.mp4")
    assert labels_in(root / "labels.csv") == {"51.mp4": "<b>"}


def test_examples_from_a_sheet_are_held_out_by_group(root, capsys):
    rows = [f"examples/{name}/{n}.mp4;{name};{name}" for name in ("<b>", "plain") for n in range(3)]
    (root / "sheet.csv").write_text("\n".join(["video;label;group", *rows]))
    classify(root, examples=root / "sheet.csv")
    assert "no estimate of accuracy" in capsys.readouterr().out
    classify(root, examples=root / "sheet.csv", groups="none")
    assert (
        "Estimated accuracy" in capsys.readouterr().out
        and labels_in(root / "labels.csv")["52.mp4"] == "plain"
    )


def test_a_mislabelled_example_is_named(root, capsys):
    (root / "examples/plain/3.mp4").rename(root / "examples/<b>/stray.mp4")
    classify(root)
    said = capsys.readouterr().out
    assert "<b>/stray looks like plain" in said and "Confused: <b> and plain" in said


def test_an_answer_becomes_an_example_and_outlives_a_move_and_its_video(root, capsys):
    type_into(root / "labels.csv", "60.mp4", label="wave", notes="mine")
    classify(root, sort_into=root / "sorted")
    assert "New from your answers: wave" in capsys.readouterr().out
    assert (root / "sorted/wave/61.mp4").samefile(root / "new/61.mp4")
    root = root.rename(root.with_name("moved"))
    (root / "new/60.mp4").unlink()
    classify(root)
    assert [
        (row["label"], row["label_source"], row["notes"])
        for row in map(rows_of(root).get, ("60.mp4", "61.mp4"))
    ] == [
        ("wave", "answer", "mine"),
        ("wave", "prediction", ""),
    ]
    assert "Kept 1 answer" in capsys.readouterr().out


def test_an_edit_made_during_a_run_is_kept(root, monkeypatch):
    label, edits = Pile.label, ["50.mp4"]

    def slow_label(pile):
        if edits:
            type_into(root / "labels.csv", edits.pop(), label="plain")
        return label(pile)

    monkeypatch.setattr(Pile, "label", slow_label)
    classify(root)
    assert (rows_of(root)["50.mp4"]["label"], rows_of(root)["50.mp4"]["label_source"]) == ("plain", "answer")


@pytest.mark.parametrize(
    ("mine", "flags", "words"),
    [
        ("out.csv", {"csv": "out.csv"}, "not written by Classify"),
        ("out.html", {"csv": "out.csv"}, "not written by Classify"),
        ("out.run.json", {"csv": "out.csv"}, "not written by this program"),
        ("out.answers.jsonl", {"csv": "out.csv"}, "not a file of answers"),
        ("examples/empty/notes.txt", {}, "holds no video"),
        ("new/sorted/notes.txt", {"sort_into": "new/sorted"}, "one inside the other"),
    ],
)
def test_what_stops_a_run_costs_nothing(root, mine, flags, words):
    (root / mine).parent.mkdir(exist_ok=True)
    (root / mine).write_text("my own notes")
    with pytest.raises(UserError, match=words):
        classify(root, **{name: root / path for name, path in flags.items()})
    assert (root / mine).read_text() == "my own notes"


def test_names_need_a_backbone_that_reads_them(root):
    with pytest.raises(UserError, match="wave has no example, and resnet50 cannot read"):
        classify(root, names="plain,wave")
    (root / "about.csv").write_text("label,description\nplane,nothing special\n")
    with pytest.raises(UserError, match="Did you mean plain"):
        classify(root, descriptions=root / "about.csv")


def test_a_rerun_loads_nothing_heavy(root):
    flags = {"examples": "examples", "unlabelled": "new", "csv": "labels.csv"} | CHEAP
    script = f"""import sys
from pipeline.labelling.classify_job import LabelVideos
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace
LabelVideos(Workspace(resolve(Machine, dict(device="cpu"))), {json.dumps(flags)}, {{}}).run_with_needs()
assert not {{"torch", "pandas", "matplotlib"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], cwd=root, check=True)


def test_the_page_puts_the_least_sure_first(root, browser):
    page = browser.new_page(viewport={"width": 375, "height": 800})
    page.goto((root / "labels.html").as_uri())
    sureness = page.evaluate("[...document.querySelectorAll('meter')].map(meter => meter.value)")
    assert sureness == sorted(sureness) and set(page.locator("strong").all_text_contents()) == set(CLASSES)
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 10
    assert page.evaluate("document.documentElement.scrollWidth") <= 375 and "95% interval" in page.content()
    page.close()


def test_the_defaults_label_real_clips_from_examples_and_from_names(data, tmp_path):
    names = sorted(folder.name for folder in (data / "actions").iterdir() if folder.name[0].isupper())[:3]
    for name in names:
        first, second = sorted((data / "actions" / name).iterdir())[:2]
        for clip, place in ((first, f"examples/{name}/0"), (second, f"new/{name}")):
            (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(clip, tmp_path / f"{place}{clip.suffix}")
    for classes in ({"examples": tmp_path / "examples"}, {"names": ",".join(names)}):
        job = run("Classify", tmp_path / "work", unlabelled=tmp_path / "new", closed=True, **classes)
        assert {Path(video).stem: label for video, label in labels_in(job.csv).items()} == {
            n: n for n in names
        }
    assert "xclip" in job.classifier.recipe.describe() and job.classifier.recipe.framing == "whole"

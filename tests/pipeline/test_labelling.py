"""Classify, and the same from Python."""

import json

import pytest

from features.errors import UserError
from pipeline import VideoClassifier
from tests.running import BRIEF, QUICK, luigi, make_clip, read_csv, written

CLASSES = {"=1+1": 1, "<b>": 2, "plain": 4}  # examples of each


@pytest.fixture
def folders(tmp_path):
    for kind, (name, count) in enumerate(CLASSES.items(), 50):
        for number in range(count):
            make_clip(tmp_path / "examples" / name / f"{number}.mp4", kind, number)
        make_clip(tmp_path / f"new/{kind}.mp4", kind, 9)
    (tmp_path / "new/junk.mp4").write_text("junk")
    return [
        "--examples",
        tmp_path / "examples",
        "--unlabelled",
        tmp_path / "new",
        "--csv",
        tmp_path / "out.csv",
    ]


def test_classify_labels_every_file(work, folders, tmp_path):
    current = (work / "current.json").read_text()
    assert "(6 of 6)" in luigi("Classify", work, *folders)
    rows = read_csv(tmp_path / "out.csv")
    assert [(row["video"], row["label"]) for row in rows] == [
        ("50.mp4", "'=1+1"),
        ("51.mp4", "<b>"),
        ("52.mp4", "plain"),
        ("junk.mp4", ""),
    ]
    assert all(1 > float(row["confidence"]) > float(row["runner_up_confidence"]) for row in rows[:3])
    assert "not a readable video" in rows[3]["problem"]
    shards = written(work, "*.h5")
    luigi("Classify", work, *folders)
    assert written(work, "*.h5") == shards and (work / "current.json").read_text() == current

    (tmp_path / "out.csv").write_text("my own notes")
    assert "not written by Classify" in luigi("Classify", work, *folders, fails=True)


def test_the_page_puts_the_least_sure_first(work, folders, tmp_path, browser):
    luigi("Classify", work, *folders)
    page = browser.new_page(viewport={"width": 375, "height": 800})
    page.goto((tmp_path / "out.html").as_uri())
    confidences = page.evaluate("[...document.querySelectorAll('meter')].map(meter => meter.value)")
    assert confidences == sorted(confidences) and set(page.locator("strong").all_inner_texts()) == set(
        CLASSES
    )
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 6


def test_classify_can_use_a_trained_cmn(work, folders, tmp_path):
    flags = [*folders, "--model", "cmn", "--settings", json.dumps(BRIEF)]
    assert "trained no cmn" in luigi("Classify", work, *flags, fails=True)
    luigi("EvaluateAll", work, *QUICK, "--tables", "main", "--models", "cmn")
    luigi("Classify", work, *flags)
    assert [row["label"] for row in read_csv(tmp_path / "out.csv")][1:3] == ["<b>", "plain"]


def test_python_fit_add_save_load(work, folders, tmp_path):
    classifier = VideoClassifier(workdir=work)
    with pytest.raises(UserError, match="two or more classes"):
        classifier.predict(tmp_path / "new")
    classifier.fit({name: tmp_path / "examples" / name / "0.mp4" for name in ("=1+1", "plain")})
    assert classifier.leave_one_out_accuracy() is None
    assert 0.5 < classifier.predict(tmp_path / "new/52.mp4")[0].confidence < 1
    predictions = classifier.add_class("<b>", tmp_path / "examples/<b>").predict(tmp_path / "new")
    assert [row.label for row in predictions] == [*CLASSES, ""]
    with pytest.raises(UserError, match="already an example"):
        classifier.add_class("other", tmp_path / "examples/<b>")
    classifier.save(tmp_path / "saved.safetensors")
    assert (
        VideoClassifier.load(tmp_path / "saved.safetensors", workdir=work).predict(tmp_path / "new")
        == predictions
    )

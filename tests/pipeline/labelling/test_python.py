"""VideoClassifier."""

import av
import numpy as np
import pytest

from features.errors import UserError
from pipeline import VideoClassifier
from tests.pipeline.labelling.footage import CHEAP, CLASSES, type_into
from tests.running import read_csv, written


@pytest.fixture
def classifier(root):
    return VideoClassifier(workdir=root / "work", **CHEAP)


def pixels(path):
    with av.open(path) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def test_it_agrees_with_the_command(classifier, root):
    frame = classifier.fit(root / "examples").predict(root / "new", sort_into=root / "sorted").to_frame()
    rows = read_csv(root / "labels.csv")
    assert list(frame.label) == [row["label"].lstrip("'") for row in rows]
    assert list(frame.confidence[:5]) == pytest.approx(
        [float(row["confidence"]) for row in rows[:5]], abs=1e-4
    )
    assert (root / "sorted/none/60.mp4").is_symlink()
    chances = classifier.predict_proba(root / "new")
    assert list(chances.index) == list(frame.video) and list(chances.columns) == classifier.classes
    assert list(chances[:3].idxmax(axis=1)) == list(CLASSES) and chances.iloc[-1].isna().all()
    assert list(chances[:5].sum(axis=1)) == pytest.approx([1] * 5)
    estimate = classifier.estimate()
    assert estimate.low < estimate.accuracy == classifier.leave_one_out_accuracy() == 1


def test_it_takes_answers_from_a_labels_file(classifier, root):
    type_into(root / "labels.csv", "60.mp4", label="wave")
    rows = classifier.fit(root / "examples").predict(root / "new", csv=root / "labels.csv")
    assert [(row.label, row.label_source) for row in rows[3:5]] == [
        ("wave", "answer"),
        ("wave", "prediction"),
    ]
    assert read_csv(root / "labels.csv")[4]["label"] == "wave"


def test_fit_add_save_load(classifier, root, tmp_path):
    with pytest.raises(UserError, match="no classes yet"):
        classifier.predict(root / "new")
    classifier.fit(
        {
            "=1+1": root / "examples/=1+1/0.mp4",
            "plain": [root / "examples/plain/0.mp4", root / "new/junk.mp4"],
        }
    )
    assert classifier.leave_one_out_accuracy() is None and list(classifier.skipped) == [
        str(root / "new/junk.mp4")
    ]
    assert 0.5 < classifier.predict(root / "new/52.mp4")[0].confidence <= 1
    predictions = classifier.add_class("<b>", root / "examples/<b>").predict(root / "new")
    assert [row.label for row in predictions[:3]] == list(CLASSES) and classifier.predict([]) == []
    assert len(classifier.predict([root / "new/junk.mp4"] * 3)) == 3
    assert classifier.predict_proba([root / "new/50.mp4"] * 3).shape == (3, 3)
    with pytest.raises(UserError, match="already an example"):
        classifier.add_class("other", root / "examples/<b>")
    classifier.save(tmp_path / "saved.safetensors")
    loaded = VideoClassifier.load(tmp_path / "saved.safetensors", workdir=root / "work")
    assert loaded.predict(root / "new") == predictions
    with pytest.raises(UserError, match="another backbone"):
        VideoClassifier.load(tmp_path / "saved.safetensors", workdir=root / "work", backbone="motion")


def test_arrays_are_videos_too(root, tmp_path):
    classifier = VideoClassifier(
        workdir=root / "work", closed=True, **CHEAP | {"backbone": "resnet50+motion"}
    )
    files = sorted(root.glob("examples/*/*"))
    classifier.fit(map(pixels, files), [file.parent.name for file in files])
    batch = np.stack([pixels(root / f"new/{kind}.mp4") for kind in (50, 51, 52)])
    predictions, shards = classifier.predict(batch), written(root / "work", "*.h5")
    assert [(row.video, row.label) for row in predictions] == [
        (f"array {n}", name) for n, name in enumerate(CLASSES)
    ]
    classifier.save(tmp_path / "saved")
    assert VideoClassifier.load(tmp_path / "saved", workdir=root / "work").predict(batch / 255) == predictions
    assert written(root / "work", "*.h5") == shards
    for wrong, words in ((batch[0].transpose(0, 3, 1, 2), "shape"), (batch[0] * 1.0, "outside 0 to 1")):
        with pytest.raises(UserError, match=words):
            classifier.predict(wrong)

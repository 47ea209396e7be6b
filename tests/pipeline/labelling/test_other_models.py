"""--model: built-in methods, trained ones and the user's own."""

import json
import os
import shutil

import pytest
import torch

from features.errors import UserError
from features.storage import read_record, write_record
from pipeline import VideoClassifier
from pipeline.labelling.examples import as_clips
from tests.pipeline.labelling.footage import CHEAP, labels_in
from tests.running import BRIEF, run

HER_METHOD = """
import torch
from models.episodic import EpisodicMethod
from models.pooling import mean_pool, unit
from models.settings import Training

class Mine(EpisodicMethod):
    Settings = Training

    def __init__(self, dim, settings):
        super().__init__(dim, settings)
        self.scale = torch.nn.Parameter(torch.ones(dim))

    def embed(self, frames, mask):
        return unit(mean_pool(frames, mask) * self.scale)

    def score(self, bank, episodes):
        return episodes.class_mean(bank.compare(episodes.query, episodes.support))
"""
TRAINING = {"episodes": 20, "tables": "main", "shots": "1"}


def classify(work, root, **flags):
    return run("Classify", work, examples=root / "examples", unlabelled=root / "new", **flags)


def test_simpleshot_centres_on_the_examples_also_after_loading(root, tmp_path):
    saved = VideoClassifier("simpleshot", workdir=root / "work", **CHEAP)
    saved.fit({name: root / "examples" / name for name in ("=1+1", "<b>")}).save(tmp_path / "saved")
    loaded = VideoClassifier.load(tmp_path / "saved", workdir=root / "work").add_class(
        "plain", root / "examples/plain"
    )
    job = classify(root / "work", root, model="simpleshot", **CHEAP)
    examples = as_clips(job.classifier.examples)
    centre = torch.stack([torch.from_numpy(clip).float().mean(0) for clip in examples.clips]).mean(0)
    torch.testing.assert_close(
        job.classifier.model.load(examples, "cpu").centre, centre, atol=1e-3, rtol=1e-3
    )
    frame = loaded.predict(root / "new").to_frame()
    assert list(frame.label) == list(labels_in(job.csv).values()) and frame.label[2] == "plain"
    assert list(frame.confidence[:5]) == pytest.approx(
        [row.confidence for row in job.open_pile().label().rows[:5]], abs=1e-3
    )


def test_cmn_is_found_without_its_settings_and_after_a_run_that_left_it_out(work, root):
    with pytest.raises(UserError, match="trained no cmn"):
        classify(work, root, model="cmn")
    run("EvaluateAll", work, models="cmn", settings=json.dumps(BRIEF), **TRAINING)
    run("EvaluateAll", work, models="nearest-pretrain", **TRAINING)
    job = classify(work, root, model="cmn")
    assert [labels_in(job.csv)[video] for video in ("51.mp4", "52.mp4")] == ["<b>", "plain"]
    with pytest.raises(UserError, match="with these settings"):
        classify(work, root, model="cmn", settings=json.dumps({"cmn": {"steps": 5}}))

    # As the first release leaves a folder: no note of the latest model, and newer ablations beside it.
    main = job.classifier.model.folder
    shutil.rmtree(work / "uses")
    for number, change in enumerate([{"steps": 9}, {"slots": 64}, {"slots": 128}, {"descriptors": 1}]):
        record = read_record(main / "training.json")
        other = shutil.copytree(main, main.with_name(f"cmn-{number:016x}"))
        write_record(other / "training.json", **record | {"settings": record["settings"] | change})
    os.utime(main.with_name(f"cmn-{0:016x}") / "training.json", (0, 0))
    assert classify(work, root, model="cmn").classifier.model.folder == main


def test_her_trained_method_labels_and_is_saved_and_loaded(work, root, tmp_path):
    (file := tmp_path / "mine.py").write_text(HER_METHOD)
    run("EvaluateAll", work, models=str(file), settings=json.dumps({"mine": BRIEF["cmn"]}), **TRAINING)
    job = classify(work, root, model=str(file))
    assert labels_in(job.csv)["52.mp4"] == "plain"
    classify(work, root, model=str(job.classifier.model.folder), method_file=file)
    classifier = VideoClassifier(file, workdir=work).fit(root / "examples")
    classifier.save(tmp_path / "saved")
    with pytest.raises(UserError, match=r"mine\.py"):
        VideoClassifier.load(tmp_path / "saved", workdir=work)
    loaded = VideoClassifier.load(tmp_path / "saved", model=file, workdir=work)
    assert loaded.predict(root / "new") == classifier.predict(root / "new")

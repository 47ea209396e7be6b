"""What release a63699a stored opens whole, and predicts as it did.

That commit wrote `format-1/` from generated clips and features; `expected.json` holds its own predictions.
The exported network and the figures are left out for their size. Never write these files again.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch

from features import FeatureCache
from features.recipe import Backbone, Recipe
from features.storage import digest
from models.episodic import Episodes
from pipeline import VideoClassifier
from pipeline.evaluation.checkpoints import load_model
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips, score_episodes
from tests.running import SMALL, luigi, read_csv, run, written

RELEASED = Path(__file__).with_name("format-1")
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released")


@pytest.mark.parametrize(
    ("recipe", "key"),
    [
        (Recipe(), ("e415001386eebc12", "4ad1490ead9ddb1a")),
        (
            Recipe(precision="int8", decoder="pyav", frames=0, fps=2.0, view=1),
            ("47e57ce53e752408", "4ad1490ead9ddb1a"),
        ),
        (
            Recipe(Backbone("resnet18", "abc", 64, flow=True), "image", decoder="pillow", frames=1),
            ("e608c9bf51689609", "8909120b518647aa"),
        ),
        (
            Recipe(Backbone("imported"), "imported", decoder="npy", frames=0),
            ("d7e8e4a7fe70bb0b", "355183aff7f64b19"),
        ),
    ],
)
def test_the_keys_of_caches_never_change(recipe, key):
    assert (digest(recipe), digest(recipe.backbone)) == key


def test_the_shards_open_whole_and_nothing_is_extracted_again(released):
    work = released / "video-work"
    cache, shards = FeatureCache.open(work), written(work, "*.h5")
    assert {video: float(clip.sum()) for video, clip in cache.items()} == pytest.approx(EXPECTED["sums"])
    assert list(cache.skipped) == ["a/junk"]
    luigi("ExtractFeatures", work, "--videos", released / "videos", *SMALL)
    assert shards.items() <= written(work, "*.h5").items()
    assert all((FeatureCache.open(work)[video] == cache[video]).all() for video in cache)


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_trained_models_predict_as_before(name):
    model = load_model(RELEASED / "trained-work/trained" / name)
    if name.startswith("abstraction"):
        scores = model.predict(torch.eye(model.dim)[:4])
    else:
        cache = FeatureCache.open(RELEASED / "trained-work")
        test = Clips.load(cache, [entry for entry in cache.manifest.entries if entry.part == "test"])
        support, query = map(torch.tensor, EXPECTED["episodes"])
        episodes = Episodes(support, torch.arange(5).repeat(3), query)
        scores = score_episodes(model, embed_clips(model, test, "cpu"), episodes)
    torch.testing.assert_close(scores, torch.tensor(EXPECTED["scores"][name]), atol=1e-3, rtol=1e-3)


def test_the_saved_classifier_predicts_as_before(released):
    classifier = VideoClassifier.load(released / "classifier.safetensors", workdir=released / "video-work")
    for row, (label, confidence, second) in zip(
        classifier.predict(released / "new"), EXPECTED["labels"], strict=True
    ):
        assert (row.label, row.confidence, row.runner_up) == (
            label,
            pytest.approx(confidence, abs=0.01),
            second,
        )


def test_its_results_make_way_for_new_ones_and_none_is_lost(released):
    results = released / "trained-work/results"
    for path in results.iterdir():
        os.utime(path, (0, 0))
    (results / "main.tex").write_text("hers")
    old = (results / "results.csv").read_text()
    run("EvaluateAll", released / "trained-work", models="nearest-pretrain", episodes=200)
    assert (
        (results / "earlier-release/results.csv").read_text() == old != (results / "results.csv").read_text()
    )
    assert (results / "main.tex").read_text() == "hers" and "tabular" in (
        results / "main.new.tex"
    ).read_text()
    before, after = (read_csv(results / name) for name in ("earlier-release/results.csv", "results.csv"))
    figures = [
        [row["accuracy"] for row in rows if row["model"] == "nearest-pretrain"][:5]
        for rows in (before, after)
    ]
    assert figures[0] == figures[1]

"""What decoding and the shards put right reaches the user, through whole commands."""

import csv
import logging

import numpy as np

from features import FeatureCache
from tests.features.footage import encode, spoil
from tests.running import run


def test_a_lost_frame_is_named_in_the_summary_of_every_run(tmp_path, caplog):
    (tmp_path / "videos/a").mkdir(parents=True)
    spoil(encode(tmp_path / "videos/a/dented.mp4", range(32), options={"g": "1"}), [15])
    for _ in range(2):
        caplog.clear()
        with caplog.at_level(logging.INFO):
            run("ExtractFeatures", tmp_path / "work", videos=tmp_path / "videos", backbone="motion")
        assert "a/dented (1 of 32 frames cannot be decoded)" in caplog.text


def test_imported_features_score_the_same_at_any_scale(tmp_path):
    rng = np.random.default_rng(0)
    clips = rng.normal(size=(25, 1, 1, 16)) + 2 * rng.normal(size=(25, 7, 3, 16))
    accuracies = []
    for scale in (1, 1e-8, 1e6):
        arrays, work = tmp_path / f"arrays-{scale}", tmp_path / f"work-{scale}"
        for label, video in np.ndindex(clips.shape[:2]):
            (arrays / f"c{label}").mkdir(parents=True, exist_ok=True)
            np.save(arrays / f"c{label}/{video}.npy", (scale * clips[label, video]).astype(np.float32))
        run("ImportFeatures", work, features=arrays)
        np.testing.assert_allclose(FeatureCache.open(work)["c0/0"], scale * clips[0, 0], rtol=1e-3)
        run("EvaluateAll", work, tables="main", models="nearest-pretrain", episodes=200, shots="1")
        rows = csv.DictReader((work / "results/results.csv").read_text().splitlines())
        accuracies.append([float(row["accuracy"]) for row in rows if row["accuracy"]])
    assert accuracies[0][0] > 30
    np.testing.assert_allclose(accuracies, [accuracies[0]] * 3, atol=1)

"""Groups, ways and shots, other test sets, backbones and exported episodes, on imported features."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from features import FeatureCache
from features.errors import UserError
from features.manifest import Manifest, current_path
from pipeline.caching.dataset import Dataset
from pipeline.experiments.split import Split
from tests.pipeline.tabling import assert_fits_two_columns, evaluate, results
from tests.running import BRIEF, linked_copy, make_arrays, read_csv, run

METHOD = """
from models.episodic import EpisodicMethod

class Mine(EpisodicMethod):
    title, transductive = {title!r}, {transductive}

    def embed(self, frames, mask):
        return frames.amax(1)

    def score(self, bank, episodes):
        return episodes.class_mean(bank.compare(episodes.query, episodes.support))
"""


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """50 classes of 12, so that the test part has 12 classes."""
    root = tmp_path_factory.mktemp("large")
    run("ImportFeatures", root / "work", features=make_arrays(root / "arrays", 50, 12))
    return root


@pytest.fixture
def work(large, tmp_path):
    return linked_copy(large / "work", tmp_path / "work")


@pytest.fixture
def sources(tmp_path):
    """Named as UCF101's clips are, with features that know only the source video."""
    rng = np.random.default_rng(0)
    for name in "ABCDEFGHIJKLMNO":
        (tmp_path / "arrays" / name).mkdir(parents=True)
        for group, source in enumerate(rng.standard_normal((8, 64))):
            for clip in range(3):
                features = source + 0.1 * rng.standard_normal((2, 64))
                np.save(tmp_path / f"arrays/{name}/v_{name}_g{group:02}_c{clip:02}.npy", features)
    run("ImportFeatures", tmp_path / "sources", features=tmp_path / "arrays")
    return tmp_path / "sources"


def accuracies(work, **where):
    return [float(row["accuracy"]) for row in results(work, shot="5", **where) if row["accuracy"]]


def test_features_that_know_only_the_group_score_chance_by_default(sources):
    flags = {
        "models": "nearest-pretrain,knn-l2,plain-cmn,soft-k-means",
        "shots": 5,
        "draws": 20,
        "episodes": 1000,
    }
    for groups, low, high in ((None, 8, 30), ("none", 33, 100), (r"_(\w_g\d+)", 8, 30)):
        job = evaluate(sources, groups=groups, **flags)
        validation = [
            train.result["curve"][0]["accuracy"]
            for _, train in job.plan.trainings()
            if "curve" in train.result
        ]
        assert {row["protocol"] for row in results(sources)} == {
            "episodes",
            "draws",
            "balanced",
            "unbalanced",
        }
        assert all(
            low < figure < high
            for figure in accuracies(sources, model="knn-l2") + accuracies(sources, table="main")
        )
        assert groups == "none" or max(*accuracies(sources), *validation) < 35
        assert {row["groups"] for row in results(sources)} == {"ignored" if groups == "none" else "apart"}


def test_a_published_split_also_shows_and_exports_its_published_protocol(sources, tmp_path):
    manifest = Manifest.read(current_path(sources))
    current_path(sources).write_text(replace(manifest, split="ucf101").text())
    evaluate(sources, models="nearest-pretrain", episodes=1000)
    assert accuracies(sources, table="main", groups="apart")[0] < 30
    assert accuracies(sources, table="main-published", groups="ignored")[0] > 40
    assert "published protocol" in (sources / "results/main-published.tex").read_text()

    run("ExportEpisodes", sources, episodes=200, shots=5)
    groups = np.array([row["group"] for row in read_csv(sources / "episodes/test-videos.csv")])
    for name, leaks in (("test-5way-5shot", False), ("test-5way-5shot-published", True)):
        table = np.loadtxt(sources / f"episodes/{name}.csv", int, delimiter=",", skiprows=1)
        assert (groups[table[:, :25]] == groups[table[:, 25:26]]).any() == leaks
    assert_fits_two_columns(sources / "results", tmp_path)


def test_any_ways_and_shots_serve_every_kind_of_method_and_fit_a_page(work, tmp_path):
    (tmp_path / "mine.py").write_text(METHOD.format(title="WMW_" * 25 + "跑 100% & co", transductive=False))
    (tmp_path / "together.py").write_text(METHOD.format(title="Together", transductive=True))
    models = f"{tmp_path}/mine.py,{tmp_path}/together.py,knn-l2,cmn"
    tables = "main,modern,ways,abstraction,transductive"
    evaluate(work, models=models, tables=tables, ways="2, 10,ALL", shots="[1,2,3,4,5,10,12]", episodes=20)
    for table, model in (
        ("main", "mine"),
        ("main", "cmn"),
        ("abstraction", "knn-l2"),
        ("transductive", "together"),
    ):
        filled = {
            (row["way"], row["shot"]) for row in results(work, table=table, model=model) if row["accuracy"]
        }
        assert filled == {
            (way, shot) for way in ("2", "10", "12") for shot in ("1", "2", "3", "4", "5", "10")
        }
    assert {row["table"] for row in results(work, model="together")} == {"transductive"}
    assert {row["model"] for row in results(work, table="transductive")} == {"together"}
    assert [row["variant"] for row in results(work, table="ways", shot="1")] == ["2-way", "10-way", "all-way"]
    assert "published 60.5" not in (work / "results/report.html").read_text()  # that is 5-way
    assert_fits_two_columns(work / "results", tmp_path)


@pytest.mark.parametrize(("flag", "value"), [("ways", "1"), ("ways", "five"), ("shots", "0"), ("shots", ",")])
def test_a_bad_protocol_is_refused_by_name(work, flag, value):
    with pytest.raises(UserError, match=f"Bad setting {flag}"):
        evaluate(work, **{flag: value})


def test_exported_episodes_reproduce_a_score(work):
    flags = {"ways": 10, "shots": 1, "episodes": 300}
    evaluate(work, models="nearest-pretrain", **flags)
    (work / "episodes").mkdir()
    (work / "episodes/my-5way-1shot.csv").write_text("mine")
    assert run("ExportEpisodes", work, **flags).outputs()["episodes"] == work / "episodes"
    cache = FeatureCache.open(work)
    means = np.array([cache[row["video"]].mean(0) for row in read_csv(work / "episodes/test-videos.csv")])
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    table = np.loadtxt(work / "episodes/test-10way-1shot.csv", int, delimiter=",", skiprows=1)
    right = (means @ means.T)[table[:, 10:11], table[:, :10]].argmax(1) == table[:, 11]
    assert float(results(work)[0]["accuracy"]) == pytest.approx(100 * right.mean(), abs=0.001) != 100
    assert (work / "episodes/my-5way-1shot.csv").read_text() == "mine"
    assert "answer_49" in read_csv(work / "episodes/test-10way-1shot-unbalanced.csv")[0]


def test_a_model_trained_on_one_data_set_is_scored_on_another(large, work, tmp_path, capsys):
    evaluate(work, models="plain-cmn")
    trained, current = list(work.glob("trained/*")), current_path(work).read_text()
    known = next(entry for entry in Manifest.read(current_path(work)).entries if entry.part == "train")
    other = make_arrays(tmp_path / "other", 6, seed=1)
    for number, folder in enumerate(sorted(other.iterdir())):
        folder.rename(other / (f"new {number}" if number else known.label.title()))
    evaluate(work, models="plain-cmn", test_videos=other, ways="all")
    assert {(r["dataset"], r["train_dataset"], r["way"]) for r in results(work)} == {("other", "arrays", "6")}
    assert f"training classes of arrays, and so not novel: {known.label.title()}." in capsys.readouterr().out
    assert list(work.glob("trained/*")) == trained and current_path(work).read_text() == current

    shutil.copy(large / f"arrays/{known.id}.npy", other / "new 1/copy.npy")
    split = evaluate(work, models="plain-cmn", test_videos=other).plan.splits[0]
    assert known not in split.entries("train") + split.memory.entries


def test_a_test_list_alone_serves_the_methods_that_need_no_training(large, tmp_path):
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/test.list").write_text("".join(f"class {c}/{n}\n" for c in range(6) for n in range(7)))
    run(
        "ImportFeatures", work := tmp_path / "alone", features=large / "arrays", split=str(tmp_path / "lists")
    )
    evaluate(work, models="protonet,simpleshot,otam,cmn,knn-l2,kv-memnn", shots=1)
    filled = {row["model"] for row in results(work) if row["accuracy"]}
    assert filled == {"nearest-pretrain", "protonet", "simpleshot", "otam", "knn-l2"}
    assert all("train" in row["note"] for row in results(work) if not row["accuracy"])
    assert {row["part"] for row in results(work)} == {"test"}


def test_a_video_that_one_backbone_cannot_read_is_left_out_under_both(work):
    whole = evaluate(work, models="protonet", settings=BRIEF).plan.splits[0]
    lost = whole.entries("test")[3]
    entries = [
        e._replace(fingerprint="", problem="junk") if e == lost else e for e in whole.manifest("test").entries
    ]
    other = Split(Dataset(whole.space, replace(whole.manifest("test"), entries=entries)))
    first, second = (split.beside([whole, other]) for split in (whole, other))
    assert first.entries("test") == second.entries("test") == [e for e in whole.entries("test") if e != lost]
    assert first.content("test") != whole.content("test") and first.content("train") == whole.content("train")

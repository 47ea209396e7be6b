"""What a run leaves: the user's files, mended results, kept runs, and comparisons."""

import json
import os

import numpy as np
import pytest

from features.errors import UserError
from pipeline.evaluation.statistics import Outcomes
from pipeline.tables.cells import Cell
from pipeline.tables.sheets import is_clearly_above
from tests.pipeline.tabling import evaluate, results
from tests.running import BRIEF, linked_copy, make_arrays, read_csv, run

FLAGS = {"tables": "modern", "models": "protonet,simpleshot", "shots": "1,5"}


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    root = tmp_path_factory.mktemp("imported")
    run("ImportFeatures", root / "work", features=make_arrays(root / "arrays"))
    return root / "work"


@pytest.fixture
def work(imported, tmp_path):
    return linked_copy(imported, tmp_path / "work")


def texts(folder):
    return [path.read_bytes() for path in folder.rglob("*") if path.is_file()]


def test_the_users_own_and_edited_files_outlive_every_run(work):
    names = ("main.tex", "modern.tex", "figure-mine.pdf", "results.csv", "run.json", "notes.txt")
    (work / "results").mkdir()
    for name in names:
        (work / "results" / name).write_text(f"my {name}")
    job = evaluate(work, **FLAGS)
    assert all((work / "results" / name).read_text() == f"my {name}" for name in names)
    assert all(path.exists() for path in job.outputs().values()) and read_csv(job.outputs()["results"])
    (work / "results/modern.md").write_text("my edit")
    evaluate(work, tables="main", models="nearest-pretrain")
    assert {f"my {name}".encode() for name in (*names, "edit")} <= set(texts(work / "results"))
    assert not (work / "results/tabular/modern.tex").exists()


def cut(path):
    path.write_bytes(path.read_bytes()[:-9])


def flip(path):
    content = bytearray(path.read_bytes())
    content[content.rfind(b'"slot": "') + 9 if path.suffix == ".json" else -1] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [cut, flip, os.remove])
def test_whatever_is_damaged_is_computed_again(work, damage, monkeypatch):
    monkeypatch.setattr(
        "pipeline.experiments.memory_job.embed_names", lambda names, _: np.eye(len(names), dtype="f")
    )
    flags = {"tables": "main,abstraction", "models": "plain-cmn,kv-memnn", "shots": 1}
    evaluate(work, **flags)
    expected = results(work)
    for pattern in ("scores/*.json", "trained/*/*.json", "trained/*/*.safetensors", "memories/*/*.f16"):
        before = {path: path.stat().st_size for path in work.glob(pattern)}
        for path in before:
            damage(path)
        damaged = texts(work / pattern.partition("/")[0])
        assert before and evaluate(work, **flags).done() and results(work) == expected
        assert texts(work / pattern.partition("/")[0]) != damaged and all(path.exists() for path in before)


def test_damage_that_keeps_the_size_and_date_is_found_before_the_model_is_used(work):
    evaluate(work, tables="main", models="plain-cmn")
    (model,) = work.glob("trained/*/*.safetensors")
    expected, status = results(work, shot="1"), model.stat()
    flip(model)
    os.utime(model, ns=(status.st_atime_ns, status.st_mtime_ns))
    evaluate(work, tables="main", models="plain-cmn", shots=1)
    assert results(work) == expected


def test_new_code_gives_a_new_result_in_the_same_slot(work, monkeypatch):
    evaluate(work, tables="main", models="nearest-pretrain")
    monkeypatch.setattr("pipeline.experiments.results.code_digest", lambda _: "edited")
    evaluate(work, tables="main", models="nearest-pretrain")
    old, new = (json.loads(path.read_text()) for path in work.glob("scores/*"))
    assert old["slot"] == new["slot"] and old["code"] != new["code"]


def test_a_named_run_is_kept_with_its_settings_and_never_lost(work):
    evaluate(work, run="first", **FLAGS)
    first, record = results(work), json.loads((work / "runs/first/run.json").read_text())
    assert record["command"] and record["versions"]["torch"] and record["settings"]["shots"] == [1, 5]
    assert record["given"]["models"] == "protonet,simpleshot" and "simpleshot" in record["models"]
    evaluate(work, run="first", **FLAGS)
    evaluate(work, seed=1, **FLAGS)
    assert read_csv(work / "runs/first/results.csv") == first != results(work)
    evaluate(work, run="first", seed=1, **FLAGS)
    assert sorted(path.name for path in work.glob("runs/*")) == ["first", "first.kept-1"]
    assert read_csv(work / "runs/first.kept-1/results.csv") == first
    for name in ("../out", "", "latest"):
        with pytest.raises(UserError, match="run"):
            evaluate(work, run=name, **FLAGS)


def compare(work, first, second=None):
    return read_csv(run("Compare", work, first=first, second=second).outputs()["comparison"])


def test_two_runs_or_two_rows_are_compared_by_paired_difference(work, capsys):
    flags = FLAGS | {"tables": "main,modern,abstraction", "models": "protonet,plain-cmn,knn-l1,knn-l2"}
    evaluate(work, run="before", **flags)
    changed = BRIEF | {"plain-cmn": BRIEF["plain-cmn"] | {"slots": 3}}
    evaluate(work, run="after", **flags, settings=changed, episodes=300)
    rows = compare(work, "after", "before")
    assert len(rows) == 10 and {row["episodes"] for row in rows} == {"200", "2"}
    assert {row["first"] for row in rows if float(row["difference"])} == {"plain-cmn"}
    assert "after minus before" in capsys.readouterr().out

    paired = compare(work, "ProtoNet", "nearest-pretrain")
    expected = [(row["gain"], row["gain_ci95"]) for row in results(work, model="protonet")]
    assert [(row["difference"], row["ci95"]) for row in paired] == expected
    assert len(compare(work, "before:knn-l1", "after:knn-l2@imported")) == 2

    evaluate(work, seed=1, **FLAGS)
    for first, second, message in (
        ("before", None, "different episodes.*--seed was 0 and 1"),
        ("before:knn-l1", "before:protonet", "no cell in common"),
        ("befor", "after", "Did you mean before"),
        (None, None, "after, before, latest"),
    ):
        with pytest.raises(UserError, match=message):
            compare(work, first, second)


def test_a_winner_is_clear_of_the_intervals_and_of_the_seeds():
    def cell(*chances):
        outcomes = Outcomes("same", 1.0 * (np.linspace(0, 1, 20_000) < np.array(chances)[:, None]))
        return Cell("", "", "", "", "", 5, 1, outcomes.accuracy, outcomes.ci95, outcomes=outcomes)

    assert is_clearly_above(cell(0.72), cell(0.7)) and not is_clearly_above(cell(0.7), cell(0.72))
    assert not is_clearly_above(cell(0.71), cell(0.7))
    assert not is_clearly_above(cell(0.66, 0.72, 0.78), cell(0.7))

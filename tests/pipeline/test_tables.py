"""EvaluateAll from end to end, and everything that it writes."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from features import FeatureCache
from pipeline.evaluation.checkpoints import load_model
from pipeline.tables.definitions import TABLES
from tests.running import (
    AWKWARD_NAMES,
    BRIEF,
    QUICK,
    SMALL,
    linked_copy,
    luigi,
    read_csv,
    start,
    wait_for,
    written,
)

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def evaluated(cached, tmp_path_factory):
    """A whole run, on videos of which one in each test class is missing, so that the notes name them."""
    root = tmp_path_factory.mktemp("evaluated")
    work, videos = (
        linked_copy(cached / "work", root / "work"),
        shutil.copytree(cached / "videos", root / "videos"),
    )
    for name in AWKWARD_NAMES:
        (videos / name / "6.mp4").unlink()
    luigi("EvaluateAll", work, "--videos", videos, "--split", cached / "lists", *SMALL, *QUICK)
    shutil.rmtree(videos)
    return work


def results(work, **where):
    return [row for row in read_csv(work / "results/results.csv") if row.items() >= where.items()]


def test_every_cell_has_a_figure_or_a_reason(evaluated):
    rows = results(evaluated)
    assert ",".join(rows[0]).startswith(
        "table,dataset,part,model,variant,way,shot,accuracy,ci95,episodes,note"
    )
    assert len(rows) == sum(len(table.rows) * len(table.shots) for table in TABLES)
    reasons = {re.sub(r"\d+", "N", row["note"]) for row in rows if not row["accuracy"]}
    assert reasons == {
        "needs a fine-tuned backbone: run `luigi --module tasks FineTune`",
        "left out for time: pass --all-rows",
        "N-way needs N classes, and there are N",
        "N-way N-shot needs N classes of N or more, and there are N",
    }
    assert all(float(row["accuracy"]) > 22 for row in rows if row["episodes"] == "200")
    assert (
        np.mean([float(row["accuracy"]) for row in rows if row["episodes"] == "2"]) > 25
    )  # few queries each
    assert (
        len(list(evaluated.glob("trained/cmn-[0-9a-f]*"))) == 6
    )  # 4 sizes and 3 descriptor counts share one
    (best,), (nearest,) = (
        results(evaluated, table="modern", model=m, shot="1") for m in ("best", "nearest-pretrain")
    )
    assert float(best["gain"]) == pytest.approx(
        float(best["accuracy"]) - float(nearest["accuracy"]), abs=0.002
    )


def test_a_moved_folder_does_no_work_and_one_setting_retrains_one_model(evaluated, tmp_path):
    work = linked_copy(evaluated, tmp_path / "work")
    before = written(work)
    assert "nearest-pretrain" in luigi("EvaluateAll", work, *QUICK)
    assert written(work) == before

    changed = BRIEF | {"maml": BRIEF["maml"] | {"hidden": 8}}
    luigi("EvaluateAll", work, *QUICK, "--settings", json.dumps(changed), "--tables", "main")
    new = {path.parent.name.rpartition("-")[0] for path in written(work / "trained").keys() - before.keys()}
    assert new == {"maml"} and not (work / "results/modern.md").exists()
    assert results(work, model="cmn") == results(evaluated, model="cmn", table="main")


def test_the_same_seed_gives_the_same_table_under_any_workers(evaluated, tmp_path):
    work = linked_copy(evaluated, tmp_path / "work")
    for folder in ("trained", "scores"):
        shutil.rmtree(work / folder)
    flags = [*QUICK, "--tables", "main", "--models", "nearest-pretrain,plain-cmn"]
    luigi("EvaluateAll", work, *flags, "--workers", 2)
    assert results(work) == [
        row for row in results(evaluated, table="main") if row["model"] in flags[-1].split(",")
    ]
    first = results(work)
    luigi("EvaluateAll", work, *flags, "--seed", 1, "--repeats", 2)
    assert [row["accuracy"] for row in first] != [row["accuracy"] for row in results(work)]
    assert {row["seeds"] for row in results(work, model="plain-cmn")} == {"2"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_compile(evaluated, tmp_path):
    inputs = "".join(rf"\input{{{path}}}\clearpage " for path in evaluated.glob("results/*.tex"))
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{inputs}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout[-1000:]
    assert r"a\_b \& 50\%" in (evaluated / "results/main.tex").read_text()


def test_class_names_stay_text_in_markdown_and_csv(evaluated):
    assert r"&lt;b&gt; 6/7, =1+1 6/7, a\_b &amp; 50%" in (evaluated / "results/main.md").read_text()
    assert "'=1+1/6" in [row["video"] for row in read_csv(evaluated / "skipped.csv")]


@pytest.mark.parametrize("width", [375, 1280])
def test_the_report_in_a_browser(evaluated, browser, width):
    page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((evaluated / "results/report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 5
    assert len(list(evaluated.glob("results/figure-*.pdf"))) == 5
    text = page.inner_text("#main")
    assert all(name in text for name in AWKWARD_NAMES) and not page.query_selector("b")
    assert "published 60.5" in text and "not on the same split" in text


def test_part_val_scores_no_test_class(work):
    luigi("EvaluateAll", work, *QUICK, "--part", "val", "--models", "best,knn-l2")
    assert {(row["table"], row["part"]) for row in results(work)} == {("modern", "val")}


def test_the_saved_abstraction_memory_names_its_classes(evaluated):
    model = load_model(next(evaluated.glob("trained/abstraction-memory-*")))
    assert sorted(model.record["classes"]) == sorted(AWKWARD_NAMES)


def test_the_docs_method_runs_and_exported_episodes_reproduce_a_score(work, tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)[1]
    assert len(code.splitlines()) < 30
    (tmp_path / "max_pool.py").write_text(code)
    luigi("EvaluateAll", work, "--models", '["max_pool.py"]', "--episodes", 300)
    assert all(
        float(row["accuracy"]) > 22 and row["gain_ci95"]
        for row in results(work, table="modern", model="max-pool")
    )
    assert len(results(work, model="max-pool")) == 10

    luigi("ExportEpisodes", work, "--episodes", 300)
    cache = FeatureCache.open(work)
    means = np.array(
        [cache[row["video"].lstrip("'")].mean(0) for row in read_csv(work / "episodes/test-videos.csv")]
    )
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    table = np.loadtxt(work / "episodes/test-5way-1shot.csv", int, delimiter=",", skiprows=1)
    right = (means @ means.T)[table[:, 5:6], table[:, :5]].argmax(1) == table[:, 6]
    (reported,) = results(work, model="nearest-pretrain", shot="1")
    assert float(reported["accuracy"]) == pytest.approx(100 * right.mean(), abs=0.001) != 100


def test_fine_tuning_fills_its_four_rows_and_resumes(work):
    current, flags = (
        (work / "current.json").read_text(),
        ["--epochs", 2, "--batch-size", 35, "--checkpoint-seconds", 0],
    )
    process = start("FineTune", work, *flags)
    wait_for(lambda: list(work.glob("finetuned/*.checkpoint")))
    process.kill()
    assert process.communicate()[1].startswith("Fine-tuning and extraction should take about")
    assert luigi("FineTune", work, *flags).count(" 0/2 [") == 1  # only the other stream starts from nothing
    models = "rgb-no-memory,flow-no-memory,lstm-no-memory,nearest-finetune,nearest-pretrain"
    assert "fine-tuned for 2 epochs" in luigi("EvaluateAll", work, *QUICK, "--models", models)
    accuracies = [tuple(row["accuracy"] for row in results(work, model=model)) for model in models.split(",")]
    assert len(set(accuracies)) == 5 and all(map(all, accuracies))
    assert (work / "current.json").read_text() == current


def test_images_alone_run_only_the_second_papers_tables(work, tmp_path):
    rng, current = np.random.default_rng(0), (work / "current.json").read_text()
    folders = [f"novel/{name}" for name in ("Cats", *"abcde")] + [
        f"outside/{name}" for name in ("cat", *"fghijklm")
    ]
    for folder in folders:
        (tmp_path / folder).mkdir(parents=True)
        picture = rng.integers(256, size=(4, 4, 3))
        for number in range(7):
            pixels = (picture + rng.normal(0, 15, picture.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).resize((64, 64)).save(tmp_path / folder / f"{number}.png")
    shutil.copy(tmp_path / "novel/a/0.png", tmp_path / "outside/f/leak.png")
    output = luigi(
        "EvaluateAll", work, "--images", tmp_path / "novel", "--external", tmp_path / "outside", *QUICK
    )
    assert {row["table"] for row in results(work)} == {
        "abstraction",
        "abstraction-matching",
        "abstraction-labels",
    }
    assert all(row["accuracy"] for row in results(work) if row["shot"] != "10")
    assert [row["vocabulary"] for row in results(work, table="abstraction-labels")][2:] == ["2", "9"]
    assert "also named in the external memory: Cats." in output and "External memory: 63 items" in output
    assert (work / "current.json").read_text() == current


def test_nearest_pretrain_matches_the_reference_on_real_clips(data, tmp_path):
    lists = shutil.copytree(data / "splits/actions", tmp_path / "lists", copy_function=shutil.copyfile)
    for part in ("train", "val"):  # this row needs neither
        (lists / f"{part}.list").write_text((lists / f"{part}.list").read_text().splitlines()[0])
    luigi(
        "EvaluateAll",
        tmp_path / "work",
        "--videos",
        data / "actions",
        "--split",
        lists,
        "--models",
        "nearest-pretrain",
    )
    found = [float(row["accuracy"]) for row in results(tmp_path / "work")]
    assert found == pytest.approx([72.8, 78.5, 81.4, 83.5, 84.8], abs=1.5)

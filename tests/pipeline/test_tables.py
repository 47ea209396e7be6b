"""EvaluateAll from end to end, and everything that it writes."""

import json
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from pipeline.evaluation.checkpoints import load_model
from pipeline.runtime.devices import has_bf16, has_driver
from pipeline.tables.definitions import TABLES
from tests.pipeline.tabling import assert_fits_two_columns, evaluate, results
from tests.running import AWKWARD_NAMES, BRIEF, QUICK, linked_copy, luigi, make_arrays, read_csv, run, written


@pytest.fixture(scope="module")
def evaluated(cached, tmp_path_factory):
    """A whole run, on videos of which one in each test class is missing, so that the notes name them."""
    root = tmp_path_factory.mktemp("evaluated")
    work, videos = linked_copy(cached / "work", root / "work"), root / "videos"
    shutil.copytree(cached / "videos", videos)
    for name in AWKWARD_NAMES:
        (videos / name / "6.mp4").unlink()
    evaluate(work, videos=videos, split=str(cached / "lists"), frames=2, image_size=64)
    shutil.rmtree(videos)
    return work


def test_every_cell_has_a_figure_or_a_reason(evaluated):
    rows = results(evaluated)
    assert ",".join(rows[0]).startswith(
        "table,dataset,part,model,variant,way,shot,accuracy,ci95,episodes,note"
    )
    shapes = [(t.rows, t.ways, t.shots, t.queries) for t in TABLES if not t.compares_backbones]
    assert len(rows) == sum(np.prod(list(map(len, shape))) for shape in shapes)
    reasons = {re.sub(r"\d+", "N", row["note"]) for row in rows if not row["accuracy"]}
    assert reasons == {
        "needs a fine-tuned backbone: run `fewshot-video fine-tune`",
        "left out for time: pass --all-rows",
        "N-way needs N classes, and there are N",
        "N-way N-shot needs N classes of N or more, and there are N",
    }
    assert all(float(row["accuracy"]) > 22 for row in rows if row["episodes"] == "200")
    assert (
        np.mean([float(row["accuracy"]) for row in rows if row["episodes"] == "2"]) > 25
    )  # few queries each
    models = [folder.name.rpartition("-")[0] for folder in evaluated.glob("trained/*")]
    assert models.count("cmn") == 6  # 4 sizes and 3 descriptor counts share one
    usual = "bf16" if has_bf16() and not has_driver() else "fp32"
    assert {row["features"] for row in rows if row["accuracy"]} == {f"resnet50, 2 frames, {usual}, 64 px"}
    assert all(0 <= float(row["attention"]) <= 1 for row in results(evaluated, table="main", model="cmn"))


@pytest.mark.parametrize(
    ("table", "model", "other"),
    [
        ("modern", "best", "nearest-pretrain"),
        ("main", "cmn", "plain-cmn"),
        ("abstraction", "abstraction-memory", "abstraction-no-external"),
    ],
)
def test_a_gain_is_the_difference_from_the_row_that_it_names(evaluated, table, model, other):
    (ours,), (theirs,) = (results(evaluated, table=table, model=name, shot="1") for name in (model, other))
    assert float(ours["gain"]) == pytest.approx(
        float(ours["accuracy"]) - float(theirs["accuracy"]), abs=0.002
    )
    assert ours["versus"] == other and ours["gain_ci95"]


def test_a_moved_folder_does_no_work_and_one_setting_retrains_one_model(evaluated, tmp_path):
    work = linked_copy(evaluated, tmp_path / "work")
    before = written(work)
    assert "nearest-pretrain" in luigi("EvaluateAll", work, *QUICK)
    assert written(work) == before

    evaluate(work, settings=BRIEF | {"maml": BRIEF["maml"] | {"hidden": 8}}, tables="main")
    new = {path.parent.name.rpartition("-")[0] for path in written(work / "trained").keys() - before.keys()}
    assert new == {"maml"} and not (work / "results/modern.md").exists()
    assert results(work, model="cmn") == results(evaluated, model="cmn", table="main")


def test_a_spawned_worker_can_be_handed_any_job_and_plans_without_torch(evaluated, tmp_path):
    job = evaluate(linked_copy(evaluated, tmp_path / "work"))
    check = "import pickle, sys; assert pickle.load(sys.stdin.buffer).done() and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], input=pickle.dumps(job), check=True)


def test_the_same_seed_gives_the_same_table_under_any_workers(tmp_path):
    work, models = tmp_path / "work", "nearest-pretrain,plain-cmn"
    run("ImportFeatures", work, features=make_arrays(tmp_path / "arrays"))
    other = linked_copy(work, tmp_path / "other")
    evaluate(work, tables="main", models=models)
    luigi("EvaluateAll", other, *QUICK, "--tables", "main", "--models", models, "--workers", 2)
    assert results(work) == results(other)
    evaluate(work, tables="main", models=models, seed=1, repeats=2)
    assert [row["accuracy"] for row in results(other)] != [row["accuracy"] for row in results(work)]
    assert {row["seeds"] for row in results(work, model="plain-cmn")} == {"2"}


def test_the_latex_tables_go_straight_into_a_paper(evaluated, tmp_path):
    assert r"a\_b \& 50\%" in (evaluated / "results/main.tex").read_text()
    bare = (evaluated / "results/tabular/main.tex").read_text()
    assert bare.startswith(r"\begin{tabular}") and r"\toprule" in bare and "Plain CMN &" in bare
    assert not re.search("evictions|chosen|attention|plain-cmn|w/o mem", bare)
    best = max(float(row["accuracy"] or 0) for row in results(evaluated, table="main", shot="1"))
    firsts = re.findall(r"^[^&]+& \\textbf{([\d.]+)}", bare, re.MULTILINE)
    assert set(firsts) == {f"{best:.1f}"}
    assert "textbf" not in (evaluated / "results/ways.tex").read_text()
    assert_fits_two_columns(evaluated / "results", tmp_path)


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
    assert all(name in page.inner_text("#notes") for name in AWKWARD_NAMES) and not page.query_selector("b")
    assert "published 60.5" in page.inner_text("#main") and "not on the same split" in page.inner_text(
        "#notes"
    )
    assert "CMN minus Plain CMN, paired:" in page.inner_text("#findings")
    notes = [note for note in page.locator(".notes li").all_inner_texts() if not note.startswith("See note")]
    assert len(notes) == len(set(notes)) and not page.query_selector("#ways .top, #memory-size .top")


def test_part_val_scores_no_test_class(work):
    evaluate(work, part="val", models="protonet,knn-l2")
    assert {(row["table"], row["part"]) for row in results(work)} == {("modern", "val")}


def test_the_saved_abstraction_memory_names_its_classes(evaluated):
    model = load_model(next(evaluated.glob("trained/abstraction-memory-*")))
    assert sorted(model.record["classes"]) == sorted(AWKWARD_NAMES)


def test_two_backbones_share_a_table_and_neither_becomes_the_default(work, tmp_path):
    current = (work / "current.json").read_text()
    evaluate(work, backbones="resnet50,motion", models="protonet,knn-l2", ways=4)
    rows = results(work, table="backbones", model="protonet")
    assert [(row["backbone"], row["way"], row["shot"]) for row in rows] == [
        (backbone, "4", shot) for backbone in ("resnet50", "motion") for shot in "15"
    ]
    assert all(row["features"].startswith(row["backbone"]) and row["accuracy"] for row in rows)
    assert {row["table"] for row in results(work)} == {"backbones", "abstraction"}
    outcomes = json.loads((work / "results/outcomes.json").read_text())["cells"]
    assert len({cell["episodes_key"] for cell in outcomes if cell["table"] == "backbones"}) == 2
    assert "resnet50 was trained on the labels of ImageNet" in (work / "results/backbones.tex").read_text()
    evaluate(work, backbone="motion", models="protonet")
    assert (work / "current.json").read_text() == current


def test_images_alone_run_only_the_second_papers_tables(work, tmp_path, capsys):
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
    evaluate(work, images=tmp_path / "novel", external=tmp_path / "outside")
    assert {row["table"] for row in results(work)} == {
        "abstraction",
        "abstraction-matching",
        "abstraction-labels",
    }
    assert all(row["accuracy"] for row in results(work) if row["shot"] != "10")
    assert [row["vocabulary"] for row in results(work, table="abstraction-labels")][2:] == ["2", "9"]
    output = capsys.readouterr().out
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

"""FineTune, and the four rows that it fills."""

import pytest

from features.errors import UserError
from features.manifest import Entry, Manifest
from features.recipe import Recipe
from pipeline.caching.dataset import Dataset
from pipeline.experiments.backbone_training import BackboneTrainer
from pipeline.experiments.finetuning import FineTuning, link_path
from pipeline.experiments.settings import Schedule
from pipeline.runtime.settings import Machine
from pipeline.runtime.workspace import Workspace
from tests.pipeline.tabling import evaluate, results
from tests.running import run


def test_fine_tuning_fills_its_four_rows_and_resumes(work, monkeypatch, caplog, capsys):
    current, flags = (
        (work / "current.json").read_text(),
        {"epochs": 2, "batch_size": 35, "checkpoint_seconds": 0},
    )
    epochs, train = [], BackboneTrainer._train_chunk

    def interrupted(self, epoch, chunk):
        epochs.append(epoch)
        if epochs == [0, 1]:
            raise KeyboardInterrupt
        train(self, epoch, chunk)

    monkeypatch.setattr(BackboneTrainer, "_train_chunk", interrupted)
    with pytest.raises(KeyboardInterrupt), caplog.at_level("INFO", "fewshot-video"):
        run("FineTune", work, **flags)
    assert "Fine-tuning and extraction should take about" in caplog.text
    assert all(path.exists() for path in run("FineTune", work, **flags).outputs().values())
    assert epochs == [0, 1, 1, 0, 1]  # only the other stream starts from nothing
    models = "rgb-no-memory,flow-no-memory,lstm-no-memory,nearest-finetune,nearest-pretrain"
    evaluate(work, models=models)
    assert "fine-tuned for 2 epochs" in capsys.readouterr().out
    accuracies = [tuple(row["accuracy"] for row in results(work, model=model)) for model in models.split(",")]
    assert len(set(accuracies)) == 5 and all(map(all, accuracies))
    assert "optical flow" in results(work, model="flow-no-memory")[0]["features"]
    assert (work / "current.json").read_text() == current


def test_another_backbone_is_refused_rather_than_swapped(work):
    with pytest.raises(UserError, match=r"FineTune trains resnet50.*resnet18"):
        run("FineTune", work, backbone="resnet18")


def test_the_first_releases_weights_and_caches_are_still_found(tmp_path):
    entries = [
        Entry(f"{name}/0", name, part, f"{n:032x}")
        for n, (name, part) in enumerate(zip("abc", ("train", "train", "test"), strict=True))
    ]
    dataset = Dataset(Workspace(Machine(tmp_path)), Manifest("videos", Recipe(), entries))
    trainings = FineTuning(dataset, Schedule()).trainings
    names = [
        link_path(dataset).name,
        *(path.name for job in trainings for path in (job.path, job.recipe.folder(tmp_path))),
    ]
    assert names == [
        "9749509fee4ebd1e.json",
        "rgb-0ce54abda75ccfc9.safetensors",
        "resnet50-39b6941bc79af867",
        "flow-39b97194f9c0e6c9.safetensors",
        "resnet50-310d3715cfe1fed8",
    ]

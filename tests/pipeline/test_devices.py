"""What a GPU would run, as far as that can be checked without one."""

import os

import numpy as np
import pytest
import torch

from features import FeatureCache
from pipeline import VideoClassifier
from pipeline.caching.preparation import PrepareBackbone
from pipeline.caching.selection import select_videos
from pipeline.experiments.finetuning import FineTuning
from pipeline.experiments.settings import Schedule
from pipeline.report.publish import Publish
from pipeline.runtime.devices import set_up_libraries
from pipeline.runtime.settings import Machine
from pipeline.runtime.workspace import Workspace
from tests.pretend_gpu import GPU, PretendGpu
from tests.running import BRIEF, make_arrays, read_csv, run


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(Workspace, "device", lambda _: str(GPU))
    with PretendGpu() as mode:
        yield mode


def test_the_pretence_refuses_what_cuda_refuses(gpu):
    there, here = torch.ones(3, device=GPU), torch.ones(3)
    for mistake in (lambda: there + here, lambda: here[there.long()], lambda: (2 * there).numpy()):
        with pytest.raises((RuntimeError, TypeError), match=r"on .*the GPU"):
            mistake()
    assert (there[here.long()].cpu() + here).numpy().tolist() == [2, 2, 2]


def test_every_table_keeps_its_tensors_on_the_device(gpu, tmp_path):
    run("ImportFeatures", work := tmp_path / "work", features=make_arrays(tmp_path / "arrays"))
    settings = BRIEF | {"cmn": BRIEF["cmn"] | {"slots": 8, "descriptors": 2}}  # so few that it evicts
    given = {"episodes": 20, "draws": 1, "shots": "1,3", "all_rows": True, "settings": settings}
    given["tables"] = "main,abstraction,memories,modern,transductive"
    Publish(Workspace(Machine(work, cores=1, checkpoint_seconds=0)), given, {}).run_with_needs()
    blank = {
        row["model"] for row in read_csv(work / "results/results.csv") if row["shot"] == "1" and row["note"]
    }
    assert blank == {"rgb-no-memory", "flow-no-memory", "lstm-no-memory", "nearest-finetune"}
    assert gpu.n_operations > 10_000


def test_labelling_keeps_its_tensors_on_the_device(gpu, cached, work, tmp_path):
    features = {"backbone": "resnet50", "frames": 2, "image_size": 64, "framing": "crop"}  # those cached
    VideoClassifier("nearest-pretrain", workdir=work, closed=True, **features).fit(cached / "videos").save(
        tmp_path / "saved"
    )
    rows = VideoClassifier.load(tmp_path / "saved", workdir=work).predict(cached / "videos/class 3")
    assert {row.label for row in rows} == {"class 3"} and gpu.n_operations


def test_fine_tuning_keeps_its_tensors_on_the_device(gpu, work):
    dataset = select_videos(Workspace(Machine(work)), {}, need_files=True)
    job = FineTuning(dataset, Schedule(epochs=1)).trainings[0]
    job.work()
    assert job.done() and gpu.n_operations


def test_extraction_through_torch_equals_extraction_through_onnx(cached, bare_work, tmp_path, monkeypatch):
    given = {"videos": cached / "videos", "frames": 2, "image_size": 64, "precision": "fp32"}
    select_videos(Workspace(Machine(tmp_path / "onnx", device="cpu")), given).run_with_needs()
    monkeypatch.setattr(PrepareBackbone, "uses_export", lambda _: False)
    select_videos(Workspace(Machine(bare_work, device="cpu")), given).run_with_needs()
    ours, theirs = FeatureCache.open(bare_work), FeatureCache.open(tmp_path / "onnx")
    np.testing.assert_allclose(ours.read(list(theirs)), theirs.read(list(theirs)), atol=0.01, rtol=0.002)


def test_a_hub_timeout_meant_as_for_ever_is_one_that_a_socket_can_wait(monkeypatch):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", str(10**10))
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "30")
    set_up_libraries()
    assert 86_400 < int(os.environ["HF_HUB_ETAG_TIMEOUT"]) < 2**31 / 1000
    assert os.environ["HF_HUB_DOWNLOAD_TIMEOUT"] == "30"

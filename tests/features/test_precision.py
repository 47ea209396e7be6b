"""bf16: how near it is to fp32, and which work folders get it."""

import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from features.backbones import export, rounding
from features.shards import read_about
from pipeline.caching.dataset import recipe_for
from pipeline.caching.settings import Extraction
from pipeline.housekeeping.contents import unused
from pipeline.runtime import devices
from pipeline.runtime.settings import Machine
from pipeline.runtime.workspace import Workspace
from tests.features.extracting import cosines, extract, plan
from tests.features.tiny_models import KINDS, save_tiny
from tests.running import make_clip, make_videos, written

SMALL = {"frames": 2, "image_size": 64}
needs_bf16 = pytest.mark.skipif(not devices.has_bf16(), reason="needs a processor with bf16")


@pytest.fixture
def videos(tmp_path):
    return make_videos(tmp_path / "videos", "ab", 1)


@pytest.fixture
def machine(monkeypatch):
    def pretend(*, bf16, gpu=False):
        monkeypatch.setattr(devices, "has_bf16", lambda: bf16)
        monkeypatch.setattr(devices, "has_driver", lambda: gpu)

    return pretend


def precisions(work, device="auto", **given):
    recipe = recipe_for(Workspace(Machine(work, device)), Extraction(**given))
    return [stream.precision for stream in recipe.streams() if stream.has_network]


def rows(cache):
    return np.concatenate([cache[name] for name in sorted(cache)])


@pytest.mark.parametrize(
    ("bf16", "gpu", "device", "expected"),
    [
        (True, False, "auto", "bf16"),
        (False, False, "auto", "fp32"),
        (True, True, "auto", "fp32"),
        (True, True, "cuda", "fp32"),
        (True, True, "cpu", "bf16"),
    ],
)
def test_a_new_work_folder_follows_its_first_machine(machine, tmp_path, bf16, gpu, device, expected):
    machine(bf16=bf16, gpu=gpu)
    assert precisions(tmp_path, device) == [expected]
    machine(bf16=expected == "fp32")
    assert precisions(tmp_path) == precisions(tmp_path, backbone="xclip+motion") == [expected]


def test_a_precision_that_is_asked_for_is_used_and_only_the_first_is_kept(machine, tmp_path):
    machine(bf16=True)
    for first, kept in (("fp32", "fp32"), ("int8", "bf16")):
        for asked in (first, "bf16", "fp32"):
            assert precisions(tmp_path / first, precision=asked) == [asked]
        assert precisions(tmp_path / first) == [kept]


def test_only_measured_weights_get_bf16_unasked_and_a_join_shares_their_caches(machine, tmp_path):
    machine(bf16=True)
    (tmp_path / "own.safetensors").write_text("weights")
    assert precisions(tmp_path, weights=tmp_path / "own.safetensors") == ["fp32"]
    assert precisions(tmp_path, backbone="resnet18+motion+resnet50") == ["fp32", "bf16"]
    space = Workspace(Machine(tmp_path))
    joined = recipe_for(space, Extraction(backbone="motion+resnet50+resnet18")).streams()
    alone = [recipe_for(space, Extraction(backbone=name)) for name in ("motion", "resnet50", "resnet18")]
    assert [one.folder(tmp_path) for one in joined] == [one.folder(tmp_path) for one in alone]


@pytest.mark.parametrize("damage", [None, "{", '{"format_version": 1}'])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_without_its_record_a_work_folder_keeps_what_its_shards_have(
    machine, videos, tmp_path, precision, damage
):
    machine(bf16=False)
    extract(work := tmp_path / "work", videos, precision=precision, **SMALL)
    (record := work / "features/precision.json").unlink()
    if damage:
        record.write_text(damage)
    machine(bf16=precision == "fp32")
    assert plan(work, videos, precision="auto", **SMALL).is_cached()


@needs_bf16
def test_a_machine_without_bf16_adds_to_a_bf16_cache(machine, videos, tmp_path, monkeypatch):
    work = tmp_path / "work"
    rounded = extract(work, videos, precision="auto", **SMALL)["a/0"]
    shards = written(work, "*.h5")
    make_clip(videos / "a/new.mp4", 5)
    exact = extract(tmp_path / "exact", videos, **SMALL)
    machine(bf16=False)
    monkeypatch.setenv("FEWSHOT_VIDEO_CACHE", str(tmp_path / "another user"))
    monkeypatch.setattr(export, "load_network", None)  # nor has it the weights
    cache = extract(work, videos, precision="auto", **SMALL)
    assert written(work, "*.h5").items() > shards.items()
    assert {about["recipe"]["precision"] for about in read_about(work.glob("features/*/*.h5"))} == {"bf16"}
    assert (cache["a/0"] == rounded).all() and (rounded != exact["a/0"]).any()
    assert (cache["a/new"] == exact["a/new"]).all()


@needs_bf16
@pytest.mark.parametrize("backbone", ["resnet50", "xclip"])
def test_the_default_keeps_the_features_of_real_clips(data, tmp_path, backbone):
    rounded, exact = (
        rows(extract(tmp_path / precision, data / "kinetics", backbone=backbone, precision=precision))
        for precision in ("auto", "fp32")
    )
    assert (rounded != exact).any() and cosines(rounded, exact).mean() >= 0.9999


@needs_bf16
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_runs_in_bf16(kind, videos, tmp_path):
    save_tiny(kind, tmp_path / kind)
    rounded, exact = (
        rows(extract(tmp_path / "work", videos, backbone=str(tmp_path / kind), frames=4, precision=precision))
        for precision in ("bf16", "fp32")
    )
    assert (rounded != exact).any() and cosines(rounded, exact).min() >= 0.999


@needs_bf16
def test_a_bf16_export_that_is_damaged_is_made_again_and_one_that_is_wrong_is_not_used(
    videos, tmp_path, monkeypatch
):
    save_tiny("clip", tmp_path / "model")
    work, given = tmp_path / "work", {"backbone": str(tmp_path / "model"), "frames": 2}
    rounded, exact = (rows(extract(work, videos, precision=one, **given)) for one in ("bf16", "fp32"))

    def after_damage():
        next(work.glob("backbones/*/bf16-*.blob")).write_text("damaged")
        shutil.rmtree(work / "features")
        return rows(extract(work, videos, precision="bf16", **given))

    assert (after_damage() == rounded).all()
    monkeypatch.setattr(rounding, "MIN_COSINE", 2)
    assert (after_damage() == exact).all()
    (work / "current.json").unlink()
    assert ".blob" in [item.path.suffix for item in unused(Workspace(Machine(work)))]


@needs_bf16
def test_openvino_loads_no_telemetry(videos, tmp_path):
    extract(tmp_path / "work", videos, precision="bf16", **SMALL)
    script = (
        "import pathlib, sys; from features.backbones.openvino_runtime import open_compiled;"
        "open_compiled(pathlib.Path(sys.argv[1]));"
        "print([name for name, module in sys.modules.items() if module and 'openvino_telemetry' in name])"
    )
    command = [sys.executable, "-c", script, next(tmp_path.glob("work/backbones/*/bf16-*.blob"))]
    # With CI set that package sends nothing, even if this test fails.
    assert subprocess.check_output(command, text=True, env=os.environ | {"CI": "true"}).strip() == "[]"


@pytest.mark.parametrize("seed", range(10))
def test_rounding_keeps_any_graph_valid_and_near(seed):
    """Weights and values are shared at random between rounded and exact nodes."""
    random, values, nodes = np.random.default_rng(seed), ["in"], []
    weights = {name: np.float32(random.uniform(0.1, 0.4, (4, 4))) for name in ("u", "v")}
    for number, kind in enumerate([*random.choice(["MatMul", "Add", "Mul"], 8), "MatMul", "MatMul"]):
        other = random.choice(list(weights) if kind == "MatMul" else [*weights, *values])
        nodes.append(helper.make_node(kind, [random.choice(values[-2:]), other], [str(number)]))
        values.append(str(number))
    ends = [[helper.make_tensor_value_info(values[n], TensorProto.FLOAT, (4, 4))] for n in (0, -1)]
    stored = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    network = helper.make_model(helper.make_graph(nodes, "random", *ends, stored))
    given = {"in": np.float32(random.uniform(0.5, 1, (4, 4)))}
    (exact,) = ReferenceEvaluator(network).run(None, given)
    onnx.checker.check_model(rounded := rounding.round_products(network), full_check=True)
    (found,) = ReferenceEvaluator(rounded).run(None, given)
    assert (found != exact).any()
    np.testing.assert_allclose(found, exact, rtol=0.05)

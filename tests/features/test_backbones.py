"""ResNet-50 and timm's models against eager torch, and their exports against damage."""

import io
import shutil
import subprocess
from contextlib import suppress

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file

from features.backbones import export, hub
from features.backbones.networks import Network, load_network
from features.backbones.torch_runtime import BatchedNetwork
from features.decoding.clips import read_crops
from features.decoding.messages import Request
from features.decoding.pool import DecodePool
from features.errors import UserError
from features.recipe import Backbone, Preprocessing, Recipe
from features.text import embed_names
from tests.features.extracting import cosines, drifting, extract, plan, save_frames
from tests.running import make_clip, make_videos, read_csv, written

WEIGHTS = torchvision.models.ResNet50_Weights.IMAGENET1K_V1
SMALL = {"frames": 2, "image_size": 64}
TINY = "test_resnet.r160_in1k"  # one of the miniatures that timm keeps for tests


@pytest.fixture(scope="module")
def eager():
    network = torchvision.models.resnet50()
    network.load_state_dict(load_file(hub.fetch("timm/resnet50.tv_in1k", "model.safetensors")))
    network.fc = torch.nn.Identity()
    return torch.no_grad()(network.eval())


@pytest.fixture
def videos(tmp_path):
    return make_videos(tmp_path / "videos", "ab", 2)


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """A timm model that seems to come from the hub, and a user who has exported nothing yet."""
    torch.manual_seed(0)
    model = timm.create_model(TINY)
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: tmp_path / "model.safetensors")
    monkeypatch.setenv("FEWSHOT_VIDEO_CACHE", str(tmp_path / "user"))
    model.reset_classifier(0)
    return model.eval()


def on_same_pixels(eager, path):
    crops = read_crops([Request(str(path), Recipe(frames=2), Preprocessing(73, 64))])
    pixels = torch.from_numpy(np.stack([crop.pixels for crop in crops])).permute(0, 3, 1, 2)
    return eager(WEIGHTS.transforms(crop_size=64, resize_size=64)(pixels))


def spoil(path):
    """In place, as a failing disk would: every hard link sees it."""
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(np.full(2000, 3, np.float32).tobytes())


@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "fp32"), *(pytest.param("cuda", one, marks=pytest.mark.cuda) for one in ("fp32", "fp16"))],
)
def test_cached_features_equal_eager_torchvision(eager, videos, tmp_path, device, precision):
    cache = extract(tmp_path / "work", videos, device, precision=precision, **SMALL)
    for name, features in cache.items():
        least = cosines(features, on_same_pixels(eager, videos / f"{name}.mp4")).min()
        assert features.dtype == np.float32 and least >= (0.999 if precision == "fp16" else 0.9999)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_join_gives_each_stream_its_own_features(eager, videos, tmp_path, device):
    joined = extract(tmp_path / "work", videos, device, backbone="motion+resnet50", **SMALL).streams
    motion = extract(tmp_path / "other", videos, backbone="motion")
    for name, features in joined["resnet50"].items():
        assert cosines(features, on_same_pixels(eager, videos / f"{name}.mp4")).min() >= 0.9999
        assert (joined["motion"][name] == motion[name]).all()


def test_the_batched_torch_runtime_keeps_each_video_its_own_features(eager, videos):
    network, _ = load_network(Backbone(image_size=64), None)
    runtime, paths, pool = (
        BatchedNetwork(network, "cpu", "fp32"),
        sorted(videos.glob("*/*")),
        DecodePool(1, 60),
    )
    runtime._batch_frames = 128  # as on a GPU
    clips = list(pool.map(Request(str(path), Recipe(frames=2), network.preprocessing) for path in paths))
    pool.close()
    for path, future in zip(paths, [runtime.submit(clip.values) for clip in clips], strict=True):
        assert cosines(future.result(), on_same_pixels(eager, path)).min() >= 0.9999
    runtime.close()


def test_other_weights_are_refused_rather_than_replaced(tmp_path):
    torch.save({}, tmp_path / "weights.pth")
    save_file({"conv1.weight": torch.zeros(64, 3, 7, 7)}, tmp_path / "part.safetensors")
    with pytest.raises(UserError, match="Pickles"):
        load_network(Backbone(), tmp_path / "weights.pth")
    with pytest.raises(UserError, match="does not hold"):
        load_network(Backbone(), tmp_path / "part.safetensors")
    with pytest.raises(UserError, match="not a timm model"):
        load_network(Backbone("resnet5O"), None)


def test_a_timm_model_that_pads_its_input_is_refused():
    name = next(name for name in timm.list_pretrained() if timm.get_pretrained_cfg(name).crop_pct > 1)
    with pytest.raises(UserError, match="pads its input"):
        load_network(Backbone(name), None)


@pytest.mark.parametrize("obstacle", ["", "size", "exporter"])
def test_a_timm_backbone_uses_its_own_preprocessing_in_either_runtime(
    tiny, tmp_path, monkeypatch, capfd, obstacle
):
    if obstacle == "size":
        monkeypatch.setattr(export, "MAX_BYTES", 1000)
    if obstacle == "exporter":
        forward = Network.forward  # times one, by an operator that ONNX lacks
        monkeypatch.setattr(Network, "forward", lambda *given: (rows := forward(*given)) * (0 * rows).i0())
    frames = drifting(0, 1, (320, 240))
    save_frames(tmp_path / "videos/a/0", frames.repeat(8, 0))
    cache = extract(tmp_path / "work", tmp_path / "videos", backbone=TINY, frames=1)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(tiny))
    with torch.no_grad():
        expected = tiny(transform(Image.fromarray(frames[0]))[None]).numpy()
    np.testing.assert_allclose(cache["a/0"], expected, atol=0.01 * expected.max())
    assert bool(written(tmp_path / "work", "*.onnx")) == (not obstacle) and not capfd.readouterr().out
    if obstacle:
        with pytest.raises(UserError, match="has no int8"):
            extract(tmp_path / "work", tmp_path / "videos", backbone=TINY, precision="int8")


def test_a_network_is_exported_once_for_each_user(tiny, videos, tmp_path, monkeypatch):
    first = extract(tmp_path / "first", videos, backbone=TINY)["a/0"]
    monkeypatch.setattr(export, "load_network", None)
    assert (extract(tmp_path / "second", videos, backbone=TINY)["a/0"] == first).all()
    shutil.rmtree(tmp_path / "user")
    moved = (tmp_path / "second").rename(tmp_path / "moved")
    assert len(extract(moved, videos, backbone=TINY, frames=3)["a/0"]) == 3


def test_a_user_cache_that_cannot_be_written_is_done_without(tiny, videos, tmp_path):
    (tmp_path / "user").write_text("a file is in the way")
    assert len(extract(tmp_path / "work", videos, backbone=TINY)) == 4


@pytest.mark.parametrize("is_released", [False, True])
def test_a_damaged_export_is_rebuilt_by_itself(tiny, videos, tmp_path, is_released):
    work = tmp_path / "work"
    expected = extract(work, videos, backbone=TINY)["a/0"]
    spoil(next(work.glob("backbones/*/fp32.onnx")))
    if is_released:
        next(work.glob("backbones/*/fp32.json")).unlink()
    shutil.rmtree(work / "features")
    assert (extract(work, videos, backbone=TINY)["a/0"] == expected).all()


@pytest.mark.parametrize("damage", ["", "{", '{"format_version": 1}', None])
def test_a_damaged_description_changes_no_key_and_is_restored(tiny, videos, tmp_path, damage):
    work = tmp_path / "work"
    extract(work, videos, backbone=TINY)
    keys, description = plan(work, videos, backbone=TINY).content_keys, next(work.glob("*/*/backbone.json"))
    text = description.read_text()
    description.unlink()
    if damage is not None:
        description.write_text(damage)
    assert plan(work, videos, backbone=TINY).content_keys == keys
    extract(work, videos, backbone=TINY, frames=1)
    assert description.read_text() == text


def test_weights_that_changed_on_the_hub_never_join_an_old_cache(tiny, videos, tmp_path):
    extract(tmp_path / "work", videos, backbone=TINY)
    shutil.rmtree(tmp_path / "user")
    next(tmp_path.glob("work/backbones/*/fp32.onnx")).unlink()
    save_file(timm.create_model(TINY).state_dict(), tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="differ from those behind"):
        extract(tmp_path / "work", videos, backbone=TINY, frames=1)


def test_int8_keeps_its_calibration_until_that_is_damaged(videos, tmp_path):
    work = tmp_path / "work"

    def with_one_more(name):
        make_clip(videos / f"a/{name}.mp4", len(name), 9)
        return extract(work, videos, precision="int8", **SMALL)[f"a/{name}"], written(work, "int8.onnx")

    _, calibrated = with_one_more("first")
    next(work.glob("backbones/*/int8.json")).unlink()  # as the first release left it
    rough, kept = with_one_more("later")
    assert (
        kept == calibrated
        and 0.95 < cosines(rough, extract(work, videos, **SMALL)["a/later"]).min() < 0.99999
    )
    spoil(*calibrated)
    spoilt = next(iter(calibrated)).read_bytes()
    with_one_more("the last")
    assert next(iter(calibrated)).read_bytes() != spoilt


def test_cached_models_load_without_asking_the_hub(monkeypatch):
    model, asked = "sentence-transformers/all-MiniLM-L6-v2", []
    expected = embed_names(["dog"], model), hub.fetch("timm/resnet50.tv_in1k", "model.safetensors")

    def refuse(_client, request, **_):
        asked.append(request.url)
        raise KeyboardInterrupt  # which nothing retries

    monkeypatch.setattr(type(huggingface_hub.get_session()), "send", refuse)
    with suppress(KeyboardInterrupt):
        assert (embed_names(["dog"], model) == expected[0]).all()
        assert hub.fetch("timm/resnet50.tv_in1k", "model.safetensors") == expected[1]
    assert not asked


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_awkward_files_match_ffmpeg(data, eager, tmp_path):
    cache = extract(tmp_path / "work", data / "awkward", frames=3)
    assert read_csv(tmp_path / "work/skipped.csv") == [{"video": "awkward/ac3", "reason": "no video stream"}]
    for path in (path for path in (data / "awkward").iterdir() if path.stem != "ac3"):
        frames = []
        for time in cache.times(f"awkward/{path.stem}"):
            filters = rf"setpts=PTS-STARTPTS,select=gte(t\,{time - 0.001}),scale=iw*sar:ih"
            command = ["ffmpeg", "-v", "error", "-i", path, "-vf", filters, "-frames:v", "1"]
            command += ["-pix_fmt", "rgb24"]
            png = subprocess.run([*command, "-f", "apng", "-"], capture_output=True, check=True).stdout
            frames.append(WEIGHTS.transforms()(Image.open(io.BytesIO(png))))
        assert cosines(cache[f"awkward/{path.stem}"], eager(torch.stack(frames))).min() >= 0.98, path.name

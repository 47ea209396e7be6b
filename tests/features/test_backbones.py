"""Cached features against eager torchvision, and against frames taken by the ffmpeg command."""

import io
import shutil
import subprocess

import numpy as np
import pytest
import torch
import torchvision
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file, save_file

from features import FeatureCache
from features.backbones.networks import load_network
from features.backbones.torch_runtime import BatchedNetwork
from features.decoding.clips import read_crops
from features.decoding.messages import Request
from features.decoding.pool import DecodePool
from features.errors import UserError
from features.recipe import Backbone, Preprocessing, Recipe
from tests.running import SMALL, luigi, make_clip, make_videos, read_csv, written

WEIGHTS = torchvision.models.ResNet50_Weights.IMAGENET1K_V1


@pytest.fixture(scope="module")
def eager():
    network = torchvision.models.resnet50()
    network.load_state_dict(load_file(hf_hub_download("timm/resnet50.tv_in1k", "model.safetensors")))
    network.fc = torch.nn.Identity()
    return torch.no_grad()(network.eval())


def on_same_pixels(eager, path):
    crops = read_crops(str(path), Recipe(frames=2), Preprocessing(73, 64))
    pixels = torch.from_numpy(np.stack([crop.pixels for crop in crops])).permute(0, 3, 1, 2)
    return eager(WEIGHTS.transforms(crop_size=64, resize_size=64)(pixels))


def cosines(a, b):
    return torch.cosine_similarity(torch.as_tensor(a), torch.as_tensor(b))


def test_cached_features_equal_eager_torchvision(cached, eager):
    features = FeatureCache.open(cached / "work")["class 3/2"]
    assert features.dtype == np.float32
    assert cosines(features, on_same_pixels(eager, cached / "videos/class 3/2.mp4")).min() >= 0.9999


@pytest.mark.parametrize(("device", "precision"), [("cpu", "fp32"), ("cuda", "fp32"), ("cuda", "fp16")])
def test_the_batched_torch_runtime_keeps_each_video_its_own_features(cached, eager, device, precision):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    network, _ = load_network(Backbone(image_size=64), None)
    paths = sorted(cached.glob("videos/*/0.mp4"))
    pool = DecodePool(2, 60, submit=BatchedNetwork(network, device, precision).submit)
    clips = list(pool.map(Request(str(path), Recipe(frames=2), network.preprocessing) for path in paths))
    pool.close()
    for path, clip in zip(paths, clips, strict=True):
        assert cosines(clip.values, on_same_pixels(eager, path)).min() >= (
            0.999 if precision == "fp16" else 0.9999
        )


def test_other_weights_are_refused_rather_than_replaced(tmp_path):
    torch.save({}, tmp_path / "weights.pth")
    save_file({"conv1.weight": torch.zeros(64, 3, 7, 7)}, tmp_path / "part.safetensors")
    with pytest.raises(UserError, match="pickles"):
        load_network(Backbone(), tmp_path / "weights.pth")
    with pytest.raises(UserError, match="does not hold"):
        load_network(Backbone(), tmp_path / "part.safetensors")
    with pytest.raises(UserError, match="not a timm model"):
        load_network(Backbone("resnet5O"), None)


def test_a_timm_backbone_uses_its_own_preprocessing(work, tmp_path):
    import timm

    name, clip = "resnet18.a1_in1k", make_clip(tmp_path / "videos/a/0.mp4", 0)
    before = written(work, "*.h5")
    luigi("ExtractFeatures", work, "--videos", tmp_path / "videos", "--backbone", name, "--frames", 1)
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    (frame,) = read_crops(str(clip), Recipe(frames=1), Preprocessing(48, 48))
    with torch.no_grad():
        assert (
            cosines(FeatureCache.open(work)["a/0"], model(transform(Image.fromarray(frame.pixels))[None]))
            >= 0.99
        )
    assert before.items() < written(work, "*.h5").items()


def test_int8_keeps_its_calibration_for_later_videos(bare_work, tmp_path):
    videos = make_videos(tmp_path / "videos", "ab", 4)
    luigi("ExtractFeatures", bare_work, "--videos", videos, *SMALL, "--precision", "int8")
    calibrated = written(bare_work, "int8.onnx")
    make_clip(videos / "a/later.mp4", 0, 9)
    features = []
    for precision in ("int8", "fp32"):
        luigi("ExtractFeatures", bare_work, "--videos", videos, *SMALL, "--precision", precision)
        features.append(FeatureCache.open(bare_work)["a/later"])
    assert calibrated and written(bare_work, "int8.onnx") == calibrated
    assert 0.95 < cosines(*features).min() < 0.99999


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_awkward_files_match_ffmpeg(data, eager, tmp_path):
    luigi("ExtractFeatures", tmp_path / "work", "--videos", data / "awkward", "--frames", 3)
    assert read_csv(tmp_path / "work/skipped.csv") == [{"video": "awkward/ac3", "reason": "no video stream"}]
    cache = FeatureCache.open(tmp_path / "work")
    for path in (path for path in (data / "awkward").iterdir() if path.stem != "ac3"):
        frames = []
        for time in cache.times(f"awkward/{path.stem}"):
            filters = rf"setpts=PTS-STARTPTS,select=gte(t\,{time - 0.001}),scale=iw*sar:ih"
            command = [
                "ffmpeg",
                "-v",
                "error",
                "-i",
                path,
                "-vf",
                filters,
                "-frames:v",
                "1",
                "-pix_fmt",
                "rgb24",
            ]
            png = subprocess.run([*command, "-f", "apng", "-"], capture_output=True, check=True).stdout
            frames.append(WEIGHTS.transforms()(Image.open(io.BytesIO(png))))
        assert cosines(cache[f"awkward/{path.stem}"], eager(torch.stack(frames))).min() >= 0.98, path.name

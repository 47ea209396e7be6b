"""Models of the Transformers library, through the cache, against that library."""

import json
import re
import shutil
import sys

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from features.backbones import export, text_runtime
from features.backbones.files import BackboneFiles
from features.errors import UserError
from features.text import embed_classes
from tests.features.extracting import cosines, drifting, extract, save_frames
from tests.features.tiny_models import KINDS, LETTERS, save_tiny, tokenizer

CLIPS = {"a/0": drifting(0), "b/0": drifting(1, size=(98, 64))}  # the second leaves an odd margin to crop
DEVICES = [
    ("cpu", "fp32"),
    *(pytest.param("cuda", precision, marks=pytest.mark.cuda) for precision in ("fp32", "fp16")),
]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for name, frames in CLIPS.items():
        save_frames(folder / name, frames)
    return folder


@pytest.fixture(scope="module")
def xclip(tmp_path_factory, videos):
    """Its folder, the model and processor, and a work folder where it is exported."""
    folder, work = tmp_path_factory.mktemp("xclip"), tmp_path_factory.mktemp("work")
    model, processor = save_tiny("xclip", folder)
    extract(work, videos, backbone=str(folder))
    return str(folder), model, processor, work


@torch.no_grad()
def library_vector(kind, model, processor, frames):
    pixels = next(iter(processor(list(frames), return_tensors="pt").values()))
    if kind in ("clip", "siglip"):
        return model.get_image_features(pixels).pooler_output.mean(0)
    return {
        "xclip": lambda: model.get_video_features(pixels).pooler_output[0],
        "dinov2": lambda: model(pixels).pooler_output.mean(0),
        "vjepa2": lambda: model.get_vision_features(pixels)[0].mean(0),
        "videomae": lambda: model.videomae(pixels).last_hidden_state[0].mean(0),
        "timesformer": lambda: model(pixels).last_hidden_state[0, 0],
    }[kind]()


@pytest.mark.parametrize(("device", "precision"), DEVICES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_rows_average_to_the_librarys_vector(kind, device, precision, videos, tmp_path):
    model, processor = save_tiny(kind, tmp_path / kind)
    given = {"backbone": str(tmp_path / kind), "frames": 4, "precision": precision}
    cache = extract(tmp_path / "work", videos, device, **given)
    expected = torch.stack([library_vector(kind, model, processor, clip[1::2]) for clip in CLIPS.values()])
    least = 0.999 if precision == "fp16" else 0.9999
    assert cosines(*expected) < 0.99, "the model must tell the clips apart"
    assert cosines(np.stack([cache[name].mean(0) for name in CLIPS]), expected).min() >= least
    assert len(cache["a/0"]) == 4 and not np.allclose(cache["a/0"][0], cache["a/0"][-1], atol=0.01)
    assert bool(list(tmp_path.glob("work/backbones/*/fp32.onnx"))) == (device == "cpu")


@pytest.mark.parametrize("kind", ["clip", "siglip", "xclip"])
def test_class_names_match_the_librarys_text_vectors_and_are_kept(kind, tmp_path, monkeypatch):
    model, _ = save_tiny(kind, tmp_path / kind)
    names, texts = ["HighJump", "a_very_" + "long " * 20], ["high jump", "a very " + "long " * 20]
    letters = tokenizer()
    letters.enable_truncation(40)
    letters.enable_padding(length=40)
    with torch.no_grad():
        tokens = torch.tensor([encoding.ids for encoding in letters.encode_batch(texts)])
        expected = model.get_text_features(tokens).pooler_output
    found = embed_classes(str(tmp_path / kind), names, tmp_path / "work", ["{}"])
    assert cosines(found, expected).min() >= 0.9999 > cosines(*expected)
    assert list(tmp_path.glob("work/backbones/*/text.onnx"))
    monkeypatch.setattr(text_runtime, "open_session", None)
    assert (embed_classes(str(tmp_path / kind), names[::-1], tmp_path / "work", ["{}"]) == found[::-1]).all()


def test_a_video_model_that_cannot_be_exported_runs_in_torch(xclip, videos, tmp_path, monkeypatch):
    folder, _, _, work = xclip

    def vectors(work):
        cache = extract(work, videos, backbone=folder, frames=8)
        return np.concatenate([*cache.values(), embed_classes(folder, ["a", "b"], work)])

    exported = vectors(work)
    monkeypatch.setattr(export, "MAX_BYTES", 0)
    np.testing.assert_allclose(vectors(tmp_path), exported, atol=0.01)
    assert not list(tmp_path.rglob("*.onnx"))


def test_an_open_clip_checkpoint_gives_the_text_vectors_of_the_same_weights(tmp_path, monkeypatch):
    """OpenCLIP names them as torch's own layers do, so those layers are the oracle."""
    torch.manual_seed(0)
    block = torch.nn.TransformerEncoderLayer(16, 2, 32, 0, "gelu", batch_first=True, norm_first=True).eval()
    names = {"self_attn": "attn", "norm": "ln_", "linear1": "mlp.c_fc", "linear2": "mlp.c_proj"}
    weights = {
        "transformer.resblocks.0." + re.sub("|".join(names), lambda found: names[found[0]], name): tensor
        for name, tensor in block.state_dict().items()
    }
    words, places, projection = torch.randn(len(LETTERS), 16), torch.randn(40, 16), torch.randn(16, 8)
    weights |= {
        "token_embedding.weight": words,
        "positional_embedding": places,
        "text_projection": projection,
    }
    weights |= {"ln_final.weight": torch.ones(16), "ln_final.bias": torch.zeros(16)}
    save_file(weights, tmp_path / "open_clip_model.safetensors")
    settings = {"embed_dim": 8, "text_cfg": {"context_length": 40, "layers": 1, "heads": 2}}
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": settings}))
    tokenizer().save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda _, name, **__: (tmp_path / name).resolve(True)
    )
    monkeypatch.setenv("FEWSHOT_VIDEO_CACHE", str(tmp_path / "user"))

    tokens = tokenizer().encode("high jump").ids
    later = torch.ones(len(tokens), len(tokens)).triu(1).bool()
    last = block((words[tokens] + places[: len(tokens)])[None], later)[0, -1].detach()
    expected = torch.nn.functional.layer_norm(last, [16]) @ projection
    assert cosines(embed_classes("clip", ["HighJump"], tmp_path / "work", ["{}"])[0], expected) >= 0.9999


def test_a_backbone_without_a_text_tower_has_no_class_vectors(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text('{"model_type": "videomae"}')
    for name in ("resnet50", "motion", "resnet18.a1_in1k", str(tmp_path / "model")):
        assert embed_classes(name, ["a"], tmp_path / "work") is None


def test_frames_and_rates_become_whole_runs(xclip, videos):
    folder, model, processor, work = xclip
    for given, rows in [({"frames": 1}, 4), ({"frames": 5}, 4), ({"fps": 1000}, None), ({"frames": 7}, 8)]:
        cache = extract(work, videos, backbone=folder, **given)
        count = len(cache["a/0"])
        assert count == len(cache.times("a/0")) and (
            count == rows if rows else count > 200 and count % 4 == 0
        )
    second_run = library_vector("xclip", model, processor, CLIPS["a/0"][4:])
    assert cosines(cache["a/0"][4:].mean(0), second_run) >= 0.999


def test_vjepa_sees_any_even_number_of_frames_at_once(videos, tmp_path):
    model, processor = save_tiny("vjepa2", tmp_path / "model")
    cache = extract(tmp_path / "work", videos, backbone=str(tmp_path / "model"), frames=8)
    assert cosines(cache["a/0"].mean(0), library_vector("vjepa2", model, processor, CLIPS["a/0"])) >= 0.999
    assert len(extract(tmp_path / "work", videos, backbone=str(tmp_path / "model"), frames=10)["a/0"]) == 10


def test_another_image_size_stretches_the_positions(xclip, videos):
    folder, model, processor, work = xclip
    cache = extract(work, videos, backbone=folder, frames=4, image_size=64, framing="whole")
    sizes = {"size": {"height": 64, "width": 64}, "do_center_crop": False}
    pixels = processor(list(CLIPS["a/0"][1::2]), return_tensors="pt", **sizes).pixel_values
    with torch.no_grad():
        words = torch.tensor([tokenizer().encode("a").ids])
        expected = model(words, pixels, interpolate_pos_encoding=True).video_embeds[0]
    assert cosines(cache["a/0"].mean(0), expected) >= 0.999


def test_int8_serves_a_video_model(xclip, videos):
    folder, _, _, work = xclip
    exact, rough = (extract(work, videos, backbone=folder, precision=one)["a/0"] for one in ("fp32", "int8"))
    assert 0.97 < cosines(exact, rough).min() < 0.999999


def test_pickles_missing_weights_and_remote_code_are_refused(xclip, videos, tmp_path):
    def refusal(change):
        folder = shutil.copytree(xclip[0], tmp_path / change.__name__)
        change(folder)
        with pytest.raises(UserError) as error:
            extract(tmp_path / "work", videos, backbone=str(folder))
        return str(error.value)

    def pickled(folder):
        torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
        (folder / "model.safetensors").unlink()

    def partial(folder):
        weights = load_file(folder / "model.safetensors")
        del weights["visual_projection.weight"]
        save_file(weights, folder / "model.safetensors")

    def remote(folder):
        (folder / "mine.py").write_text("import sys; sys.ran_remote_code = True")
        (folder / "config.json").write_text(
            json.dumps({"model_type": "mine", "auto_map": {"AutoModel": "mine.M"}})
        )

    assert "has no model.safetensors" in refusal(pickled)
    assert "lacks visual_projection.weight" in refusal(partial)
    assert "type mine, which is not supported" in refusal(remote) and not hasattr(sys, "ran_remote_code")


def test_weights_in_several_files_load_as_one(xclip, videos, tmp_path):
    folder, model, processor, work = xclip
    model.save_pretrained(tmp_path / "model", max_shard_size="100KB")
    processor.save_pretrained(tmp_path / "model")
    assert len(list(tmp_path.glob("model/*.safetensors"))) > 1
    caches = [extract(work, videos, backbone=name) for name in (folder, str(tmp_path / "model"))]
    assert len({BackboneFiles(c.manifest.recipe.backbone, work).describe()["checksum"] for c in caches}) == 1

"""`A+B`, framing, spans and motion, through the cache."""

import json
import logging
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from features import thumbnails
from features.backbones.files import BackboneFiles
from features.cache import join
from features.catalogue import stream_names, trained_on
from features.decoding import clips, pool
from features.decoding.clips import read_crops
from features.decoding.messages import Request
from features.errors import UserError
from features.recipe import Preprocessing, Recipe
from features.storage import read_record, to_json, write_record
from pipeline.caching.dataset import Stage1, recipe_for
from pipeline.caching.selection import plain_dataset
from pipeline.caching.settings import Extraction
from pipeline.data.collection import Collection, Item
from pipeline.data.demo import write_clip
from pipeline.runtime.settings import Machine
from pipeline.runtime.workspace import Workspace
from tests.features.extracting import cosines, drifting, extract, plan, save_frames
from tests.running import written

SMALL = {"frames": 2, "image_size": 64}


@pytest.fixture
def videos(tmp_path):
    for seed, name in enumerate(["a/0", "a/1", "b/0"]):
        (tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        write_clip(tmp_path / f"videos/{name}.mp4", drifting(seed, 24))
    return tmp_path / "videos"


@pytest.fixture
def asked(monkeypatch):
    """For each decoding, the file's name and the streams that it served."""
    decodings, ask = [], pool.Worker.ask

    def spy(worker, requests, timeout):
        decodings.append((requests[0].path[-7:-4], [request.recipe.backbone.name for request in requests]))
        return ask(worker, requests, timeout)

    monkeypatch.setattr(pool.Worker, "ask", spy)
    return decodings


def test_each_stream_is_cached_once_and_a_video_is_decoded_once_for_all_it_lacks(videos, tmp_path, asked):
    work = tmp_path / "work"
    alone = extract(work, videos, **SMALL)["a/0"]
    write_clip(videos / "b/1.mp4", drifting(9, 24))
    asked.clear()
    joined = extract(work, videos, backbone="resnet50+motion", **SMALL)
    expected = {"a/0": ["motion"], "a/1": ["motion"], "b/0": ["motion"], "b/1": ["resnet50", "motion"]}
    assert sorted(asked) == list(expected.items())
    assert (joined.streams["resnet50"]["a/0"] == alone).all()
    assert joined["a/0"].shape == (2, sum(joined.widths.values())) and list(joined.widths) == expected["b/1"]

    shards = written(work, "*.h5")
    motion = extract(work, videos, backbone="motion", frames=5, framing="whole", precision="int8")
    extract(work, videos, backbone="Motion + resnet50", **SMALL)
    assert len(extract(work, videos, backbone="resnet50", **SMALL)) == 4 and written(work, "*.h5") == shards
    assert (motion["b/1"] == joined.streams["motion"]["b/1"]).all() and motion["b/1"].any()


@pytest.mark.parametrize("decoder", ["decord", "pyav"])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_stream_sees_the_same_pixels_in_company(videos, tmp_path, monkeypatch, decoder, interpolation):
    recipe = recipe_for(Workspace(Machine(tmp_path)), Extraction(backbone="motion+resnet50", decoder=decoder))
    requests = [
        Request(str(videos / "a/0.mp4"), stream, Preprocessing(73, 64, interpolation))
        for stream in recipe.streams()
    ]
    alone = [[crop.pixels for crop in read_crops([request])] for request in requests]
    opened, read_video = [], clips.read_video
    monkeypatch.setattr(clips, "read_video", lambda *given: opened.append(given) or read_video(*given))
    together = list(read_crops(requests))
    for stream, expected in enumerate(alone):
        assert np.array_equal([crop.pixels for crop in together if crop.stream == stream], expected)
    assert len(opened) == 1


@given(st.integers(1, 40), st.integers(1, 40), st.integers(-6, 4))
def test_a_join_keeps_each_streams_mean_whatever_its_scale(first, second, exponent):
    rng = np.random.default_rng(0)
    streams = [rng.normal(1, 1, (first, 5)), rng.normal(1, 1, (second, 3))]
    joined = join([streams[0], streams[1] * 10.0**exponent]).astype(float)
    assert len(joined) == first
    for part, rows in zip(np.hsplit(joined, [5]), streams, strict=True):
        assert np.square(part).sum(1).mean() == pytest.approx(1, abs=0.01)
        assert cosines(part.mean(0), rows.mean(0)) > 0.9999
    assert not join([streams[0], np.zeros((second, 3))])[:, 5:].any()


@given(st.integers(1, 200), st.sampled_from([(16, 1), (16, 2), (8, 8)]))
def test_runs_are_lengths_that_the_network_takes(count, sizes):
    run, multiple = sizes
    length = Preprocessing(run=run, multiple=multiple).run_length(count * multiple)
    assert length <= run and length % multiple == 0 and (count * multiple > run or length == count * multiple)


def test_the_content_key_covers_every_streams_weights(videos, tmp_path):
    def key():
        dataset = plan(tmp_path / "work", videos, backbone="motion+resnet50", **SMALL)
        dataset.run_with_needs()
        return dataset.content_keys[""], dataset.manifest.recipe

    before, recipe = key()
    description = BackboneFiles(recipe.streams()[1].backbone, tmp_path / "work").description
    write_record(description, **read_record(description) | {"checksum": "of other weights"})
    assert key()[0] != before


def test_the_whole_framing_sees_the_edges_that_the_crop_leaves_out(tmp_path):
    plain = drifting(0, 2, (192, 64))
    marked = plain.copy()
    marked[:, :, :40] = 255
    for name, frames in {"plain": plain, "marked": marked}.items():
        save_frames(tmp_path / "videos/a" / name, frames)
    crop, whole = (
        extract(tmp_path / "work", tmp_path / "videos", framing=f, **SMALL) for f in ("crop", "whole")
    )
    assert (crop["a/plain"] == crop["a/marked"]).all()
    assert cosines(whole["a/plain"], whole["a/marked"]).max() < 0.98


def test_a_span_at_a_rate_has_the_rows_of_that_stretch_alone(tmp_path):
    first, second = drifting(0, 25), drifting(1, 25)
    items = [
        Item("span", "", save_frames(tmp_path / "both", np.concatenate([first, second])), span=(1, 2)),
        Item("file", "", save_frames(tmp_path / "second", second)),
    ]
    extraction = Extraction(fps=4, backbone="resnet50+motion", image_size=64)
    space = Workspace(Machine(tmp_path / "work", "cpu", cores=1))
    dataset = plain_dataset(space, Collection("two", tmp_path, items), extraction, "video")
    dataset.run_with_needs()
    for stream in dataset.cache.streams.values():
        assert len(stream["span"]) == 4 and (stream["span"] == stream["file"]).all()


def test_blank_and_frozen_videos_can_be_told_from_the_cache(tmp_path):
    rng, still = np.random.default_rng(0), drifting(0, 1, (320, 240)).repeat(24, 0)
    small = still.copy()
    for number, frame in enumerate(small):
        frame[100:112, 100 + number : 108 + number] = 0
    videos = {"blank": rng.integers(14, 18, still.shape, np.uint8), "frozen": still, "": small}
    (tmp_path / "videos").mkdir()
    for number, frames in enumerate(videos.values()):
        write_clip(tmp_path / f"videos/{number}.mp4", frames)
    cache = extract(tmp_path / "work", tmp_path / "videos", backbone="motion")
    assert [thumbnails.stillness(strip) for strip in cache.read(list(cache), "thumbnails")] == list(videos)


def test_planned_jobs_survive_pickling(videos, tmp_path):
    dataset = plan(tmp_path / "work", videos, backbone="resnet50+motion", **SMALL)
    pickle.loads(pickle.dumps(Stage1(dataset.space, [dataset]))).run_with_needs()
    assert dataset.done() and len(dataset.cache) == 3


def test_workers_stay_warm_from_one_data_set_to_the_next(videos, tmp_path, monkeypatch):
    pool.close_warm_pool()
    starts, start = [], pool.Worker._start
    monkeypatch.setattr(pool.Worker, "_start", lambda worker: starts.append(worker) or start(worker))
    for name in "ab":
        extract(tmp_path / "work", videos / name, backbone="motion")
    assert len(starts) == 1 and starts[0]._process.poll() is None
    pool.close_warm_pool()
    assert starts[0]._process.poll() is not None


def test_the_summary_counts_other_files_and_spares_the_users_own(videos, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fewshot-video"), "propagate", True)
    caplog.set_level(logging.INFO, "fewshot-video")
    (videos / "a/notes.txt").write_text("not a video")
    (tmp_path / "work").mkdir()
    (tmp_path / "work/skipped.csv").write_text("my own list")
    extract(tmp_path / "work", videos, backbone="motion")
    plan(tmp_path / "work", videos, backbone="motion").log_coverage()
    assert "1 other file passed over, as not videos: notes.txt" in caplog.text
    assert "my own list" in [path.read_text() for path in tmp_path.glob("work/skipped*.csv")]


def test_names_and_records(tmp_path):
    space = Workspace(Machine(tmp_path))
    assert stream_names(" X-CLIP + motion") == ["microsoft/xclip-base-patch32", "motion"]
    for wrong in ("xclip+", "xclip+microsoft/xclip-base-patch32", ""):
        with pytest.raises(UserError, match="each backbone once"):
            stream_names(wrong)
    recipe = recipe_for(space, Extraction(backbone="xclip+motion", framing="whole", precision="fp32"))
    assert Recipe.from_record(json.loads(to_json(recipe))) == recipe
    assert recipe.describe() == "microsoft/xclip-base-patch32+motion, 8 frames, fp32, whole picture"
    assert recipe_for(space, Extraction(backbone="resnet50+motion"), "image").backbone.name == "resnet50"
    with pytest.raises(UserError, match="no motion"):
        recipe_for(space, Extraction(backbone="motion"), "image")


@pytest.mark.parametrize(
    ("name", "seen"),
    [
        ("xclip+resnet50+motion", ("ImageNet", "Kinetics-400")),
        ("microsoft/xclip-base-patch16-ucf-2-shot", ("Kinetics-400", "UCF101")),
        ("microsoft/xclip-base-patch16-kinetics-600", ("Kinetics-600",)),
        ("MCG-NJU/videomae-base-finetuned-ssv2", ("Something-Something",)),
        ("facebook/timesformer-base-finetuned-k400", ("Kinetics-400",)),
        ("convnext_tiny.fb_in22k_ft_in1k", ("ImageNet",)),
        ("clip+siglip+vjepa2+MCG-NJU/videomae-base-ssv2+vit_base_patch16_224.dino", ()),
    ],
)
def test_a_name_tells_whose_labels_a_backbone_has_seen(name, seen):
    assert trained_on(name) == seen

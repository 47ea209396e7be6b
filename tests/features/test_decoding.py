"""The frames are the ones a player shows, and a bad file costs only itself."""

import sys

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from features.decoding import pool as pool_module
from features.decoding.clips import read_crops
from features.decoding.messages import Request
from features.decoding.pool import DecodePool
from features.errors import UnreadableError
from features.recipe import Backbone, Preprocessing, Recipe
from features.shards import Extracted
from pipeline.data.demo import write_clip
from tests.features.footage import number_on, numbered_frame, showing
from tests.running import make_clip

WHOLE = Preprocessing(resize=80, crop=80, squash=True)
DECODERS = ["decord", "pyav"]


def crops(path, preprocessing=WHOLE, **recipe):
    return list(
        {
            crop.number: crop for crop in read_crops([Request(str(path), Recipe(**recipe), preprocessing)])
        }.values()
    )


def numbers(path, **recipe):
    return [number_on(crop.pixels) for crop in crops(path, **recipe)]


@given(
    length=st.integers(1, 120),
    count=st.integers(1, 40),
    group=st.integers(2, 60),
    is_open=st.booleans(),
    decoder=st.sampled_from(DECODERS),
)
def test_frames_are_the_centres_of_equal_stretches(tmp_path_factory, length, count, group, is_open, decoder):
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    options = f"keyint={group}:scenecut=0:bframes=3:b-adapt=0:open-gop={int(is_open)}"
    write_clip(path, map(numbered_frame, range(length)), **{"x264-params": options})
    assert numbers(path, frames=count, decoder=decoder) == showing(range(length), count)


def test_a_rate_gives_variable_lengths_and_times(tmp_path):
    write_clip(tmp_path / "clip.mp4", map(numbered_frame, range(36)), rate=12)
    assert [crop.time for crop in crops(tmp_path / "clip.mp4", fps=1)] == pytest.approx([0.5, 1.5, 2.5])
    assert len(crops(tmp_path / "clip.mp4", fps=0.01)) == 1
    with pytest.raises(UnreadableError, match="limit"):
        crops(tmp_path / "clip.mp4", fps=5000)


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_stream_copy_hides_its_lead_in(tmp_path, decoder):
    write_clip(tmp_path / "whole.mp4", map(numbered_frame, range(60)))
    with av.open(tmp_path / "whole.mp4") as source, av.open(tmp_path / "cut.mp4", "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.pts, packet.dts = packet.pts - 20 * packet.duration, packet.dts - 20 * packet.duration
            packet.stream = stream
            cut.mux(packet)
    assert numbers(tmp_path / "cut.mp4", frames=8, decoder=decoder) == showing(range(20, 60), 8)


@pytest.mark.parametrize("decoder", DECODERS)
def test_numbered_clips(data, decoder):
    expected = {
        "plain": showing(range(300), 10),
        "cut-100": showing(range(100, 300), 10),
        "cut-140": showing(range(140, 300), 10),
        "hevc": showing(range(100), 10),
        "three-frames": showing(range(3), 10),
    }
    for name, frames in expected.items():
        assert numbers(data / f"numbered/{name}.mp4", decoder=decoder) == frames
    # The file gives its last frame the short duration.
    slowed = showing(range(300), 10, [1] * 150 + [4] * 149 + [1])
    assert numbers(data / "numbered/variable-rate.mp4", decoder=decoder) == slowed
    assert crops(data / "numbered/plain.mp4", decoder=decoder)[0].decoder == decoder


def test_metadata_need_not_be_utf8(tmp_path):
    path = tmp_path / "clip.mp4"
    write_clip(path, map(numbered_frame, range(12)))
    assert b"VideoHandler" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    assert numbers(path, frames=3) == showing(range(12), 3)


def test_flow_measures_the_motion(tmp_path):
    scene = np.asarray(
        Image.fromarray(np.random.default_rng(0).integers(256, size=(20, 40, 3), dtype=np.uint8)).resize(
            (320, 160)
        )
    )
    write_clip(tmp_path / "pan.mp4", (scene[:, 3 * n : 3 * n + 160].copy() for n in range(30)))
    (stack,) = crops(tmp_path / "pan.mp4", Preprocessing(160, 128), frames=1, backbone=Backbone(flow=True))
    shifts = (np.median(stack.pixels, (0, 1)) - 128) * 20 / 127
    assert shifts == pytest.approx([-3, 0] * 10, abs=0.3)


def test_images_are_upright_and_rgb(tmp_path):
    picture = Image.fromarray(np.kron([[255, 0], [128, 64]], np.ones((40, 40))).astype(np.uint8))
    exif = Image.Exif()
    exif[274] = 6
    picture.rotate(90).save(tmp_path / "turned.jpg", exif=exif)
    picture.convert("CMYK").save(tmp_path / "cmyk.jpg")
    Image.fromarray(np.asarray(picture).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    clear = np.array(picture.convert("RGBA"))
    clear[:40, :40] = 0
    Image.fromarray(clear).save(tmp_path / "clear.png")
    for path in tmp_path.iterdir():
        (crop,) = crops(path, media="image")
        assert np.abs(crop.pixels.astype(int) - np.asarray(picture)[..., None]).max() < 8, path.name
    Image.new("RGB", (4000, 2)).save(tmp_path / "sliver.png")
    with pytest.raises(UnreadableError, match="aspect limit"):
        crops(tmp_path / "sliver.png", media="image")


FAULTY_WORKER = """
import os, time
from features.decoding import worker
real = worker.read_crops
def faulty(requests):
    path, recipe = requests[0].path, requests[0].recipe
    if path.endswith("hangs.mp4") or (path.endswith("decord-only.mp4") and recipe.decoder == "decord"):
        time.sleep(600)
    if path.endswith("crashes.mp4"):
        os.abort()
    return real(requests)
worker.read_crops = faulty
worker.main()
"""


def test_a_file_that_hangs_crashes_or_is_broken_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(pool_module, "WORKER_COMMAND", [sys.executable, "-c", FAULTY_WORKER])
    paths = [
        make_clip(tmp_path / f"{name}.mp4", 0)
        for name in ("hangs", "crashes", "broken", "decord-only", "good")
    ]
    paths[2].write_text("not a video")
    pool = DecodePool(2, timeout=2)
    hangs, crashes, broken, rescued, good = pool.map(Request(str(path), Recipe(), WHOLE) for path in paths)
    pool.close()
    assert ("timed out" in hangs.reason, hangs.permanent) == (True, False)
    assert ("crashed" in crashes.reason, crashes.permanent) == (True, False)
    assert ("not a readable video" in broken.reason, broken.permanent) == (True, True)
    assert isinstance(good, Extracted) and (rescued.decoder, len(rescued.values)) == ("pyav", 10)

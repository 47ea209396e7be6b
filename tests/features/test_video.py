"""Damaged, joined, interlaced and HDR video, folders of frames and spans give what a player shows."""

import math
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from features.decoding import packets, probing
from features.decoding.video import measure, read_video
from features.errors import UnreadableError
from tests.features.footage import (
    OPEN_GROUPS,
    RATE,
    encode,
    number_on,
    numbered_frame,
    remux,
    showing,
    spoil,
    watch,
)

IN_ORDER = {"bf": "0", "g": "10"}
KINDS = {
    "a.mp4": ("libx264", OPEN_GROUPS),
    "a.mkv": ("libx264", OPEN_GROUPS),
    "a.ts": ("libx264", OPEN_GROUPS),
    "a.flv": ("libx264", {"g": "12"}),
    "a.h264": ("libx264", OPEN_GROUPS),
    "pi.h264": ("libx264", IN_ORDER),
    "a.webm": ("libvpx", {"g": "12"}),
    "a.avi": ("mpeg4", {"g": "12", "bf": "2", "qmax": "3"}),
    "a.mpg": (
        "mpeg2video",
        {"g": "12", "bf": "2"} | dict.fromkeys(["b", "minrate", "maxrate", "bufsize"], "600k"),
    ),
}
LENGTH = 400


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for name, (codec, options) in KINDS.items():
        encode(folder / name, range(LENGTH), codec, options)
    return folder


def difference(first, second):
    return np.abs(np.asarray(first, float) - second).mean()


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_file_is_read_whole(recordings, name):
    seen = watch(recordings / name)
    assert (seen.numbers, seen.note) == (showing(range(LENGTH), 10), "")
    assert measure(str(recordings / name)) == (pytest.approx(LENGTH / RATE), "")


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=15)
@given(first=st.integers(0, LENGTH - 1), length=st.integers(1, 60), count=st.sampled_from([1, 7, 61]))
def test_a_span_is_that_stretch_of_the_file(recordings, name, first, length, count):
    frames = range(LENGTH)[first : first + length]
    seen = watch(recordings / name, count, span=(frames.start / RATE, frames.stop / RATE))
    assert (seen.numbers, seen.note) == (showing(frames, count), "")
    assert seen.times == pytest.approx([(number - first) / RATE for number in seen.numbers])


@pytest.mark.parametrize("name", KINDS)
def test_a_late_span_reads_only_the_packets_near_it(recordings, name, monkeypatch):
    if not name.endswith((".mp4", ".mkv", ".webm")):
        watch(recordings / name, span=(0, 1))  # with no index, the first span finds where all others are
    read, real = [], packets.demux

    def counting(*arguments):
        for packet in real(*arguments):
            read.append(packet.pos)
            yield packet

    for module in (packets, probing):
        monkeypatch.setattr(module, "demux", counting)
    assert watch(recordings / name, 5, span=(14, 15)).numbers == showing(range(350, 375), 5)
    assert 0 < len(set(read)) < LENGTH / 2


def test_a_span_past_the_end_fails_and_one_rounded_up_does_not(recordings):
    for span in [(16, 18), (500, 510), (14, 30)]:
        with pytest.raises(UnreadableError, match=r"past the end of the video, at 16\.0 s"):
            watch(recordings / "a.mp4", span=span)
    for end in (17, math.inf):
        seen = watch(recordings / "a.mp4", span=(14, end))
        assert (seen.numbers, seen.note) == (showing(range(350, 400), 10), "")
    assert "cut to the end" in watch(recordings / "a.mp4", span=(0, 18)).note


def test_one_decoding_serves_several_sizes(recordings):
    def use(video):
        for picture in video.read([300, 7, 7]):
            yield picture.scaled((80, 48)), picture.scaled((40, 20), "area", grey=True)

    (colour, grey), (later, _) = read_video(str(recordings / "a.mp4"), use)
    assert (number_on(colour), number_on(later), grey.shape) == (7, 300, (20, 40))


@pytest.mark.parametrize("second_starts", [0, 20, 100_000], ids=["restart", "overlap", "jump"])
@pytest.mark.parametrize("name", ["a.ts", "a.mpg"])
def test_joined_recordings_play_one_after_the_other(tmp_path, name, second_starts):
    first = encode(tmp_path / name, range(40), *KINDS[name]).read_bytes()
    second = encode(tmp_path / name, range(40, 100), *KINDS[name], first=second_starts).read_bytes()
    (tmp_path / name).write_bytes(first + second)
    assert watch(tmp_path / name).numbers == showing(range(100), 10)
    assert watch(tmp_path / name, 5, span=(1, 3)).numbers == showing(range(25, 75), 5)
    assert watch(tmp_path / name, 5, span=(3, 4)).numbers == showing(range(75, 100), 5)


def test_a_jump_is_closed_where_few_frames_have_times(tmp_path):
    path, options = tmp_path / "a.mpg", {"g": "12", "bf": "2", "qmax": "3"}
    first = encode(path, range(40), "mpeg2video", options).read_bytes()
    path.write_bytes(first + encode(path, range(40, 100), "mpeg2video", options, first=100_000).read_bytes())
    assert watch(path).numbers == pytest.approx(showing(range(100), 10), abs=1)


def test_a_clock_may_restart_in_matroska_too(tmp_path):
    path, live = tmp_path / "a.webm", {"live": "1"}
    parts = [
        encode(path, frames, "libvpx", flags=live).read_bytes() for frames in (range(40), range(40, 100))
    ]
    path.write_bytes(parts[0] + parts[1][parts[1].index(b"\x1f\x43\xb6\x75") :])  # from its first cluster
    assert watch(path).numbers == showing(range(100), 10)


@pytest.mark.parametrize("decoder", ["decord", "pyav"])
def test_the_frame_before_a_lost_one_stays_up(tmp_path, decoder):
    path = encode(tmp_path / "a.mp4", range(100), options={"g": "1"})
    spoil(path, [55])
    seen = watch(path, decoder=decoder)
    assert seen.numbers == [5, 15, 25, 35, 45, 54, 65, 75, 85, 95]
    assert seen.note == "1 of 100 frames cannot be decoded"
    assert watch(path, 5, span=(2, 2.4)).numbers == [51, 53, 54, 57, 59]
    spoil(path, range(20, 70))
    with pytest.raises(UnreadableError, match="50 of 100 frames"):
        watch(path, decoder=decoder)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_off_end_is_noted_and_skipped_only_when_much_is_gone(tmp_path, name):
    codec = "mpeg4" if name == "a.avi" else "libx264"
    index_first = {"movflags": "faststart"} if name == "a.mp4" else None
    path = encode(tmp_path / name, range(200), codec, {"g": "1"}, flags=index_first)
    with av.open(str(path)) as container:
        middles = [packet.pos + packet.size // 2 for packet in container.demux() if packet.size]
    content = path.read_bytes()
    path.write_bytes(content[: middles[170]])
    seen = watch(path, 5)
    assert seen.numbers == pytest.approx(showing(range(170), 5), abs=1)
    assert "it ends after 6.8 of 8.0 seconds" in seen.note
    path.write_bytes(content[: middles[100]])
    with pytest.raises(UnreadableError, match=r"ends after 4\.0 of 8\.0 seconds"):
        watch(path)
    assert watch(path, 5, span=(1, 2)).numbers == showing(range(25, 50), 5)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.webm", "libvpx"), ("a.webm", "libvpx-vp9"), ("a.mp4", "libx264")]
)
def test_each_frame_keeps_its_own_shape(tmp_path, name, codec):
    options = IN_ORDER | ({"x264-params": "repeat-headers=1"} if codec == "libx264" else {})
    wide = encode(tmp_path / f"wide-{name}", range(20), codec, options)
    frames = [numbered_frame(number).repeat(2, 0) for number in range(20, 50)]
    tall = encode(tmp_path / f"tall-{name}", frames, codec, options)
    seen = watch(remux(tmp_path / name, wide, tall), 5)
    assert [pixels.shape[:2] for pixels in seen.pixels] == [(48, 80)] * 2 + [(96, 80)] * 3
    assert seen.numbers == showing(range(50), 5)


def test_a_broadcast_may_change_its_pixels_shape(tmp_path):
    path = tmp_path / "a.ts"
    parts = [encode(path, range(50), sample_aspect_ratio=Fraction(wide)).read_bytes() for wide in (1, 2)]
    path.write_bytes(b"".join(parts))
    assert [pixels.shape[1] for pixels in watch(path, 2).pixels] == [80, 160]


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_interlaced_video_is_not_combed(tmp_path, name):
    def scene(time):
        pixels = np.zeros((64, 160, 3), np.uint8)
        pixels[:, 4 * time : 4 * time + 24] = 220
        return pixels

    def woven(number):
        pixels = scene(2 * number)
        pixels[1::2] = scene(2 * number + 1)[1::2]
        return pixels

    path = encode(tmp_path / name, map(woven, range(15)), options={"x264-params": "tff=1:qp=5:keyint=5"})
    for span in (None, (0.2, 0.6)):
        for pixels in watch(path, 5, span=span).pixels:
            assert difference(pixels[0::2], pixels[1::2]) < 1  # combed, it is 11


COLOURS = np.array([[30, 30, 30], [200, 60, 50], [60, 170, 80], [70, 90, 200], [190, 190, 190]])


def painted(path, planes, layout, **tags):
    """A video of flat stripes with these Y, U and V values."""
    frame = av.VideoFrame(80, 48, layout)
    for plane, values in zip(frame.planes, planes, strict=True):
        kind = np.uint16 if "10" in layout else np.uint8
        rows = np.zeros((plane.height, plane.line_size // kind().nbytes), kind)
        rows[:, : plane.width] = np.round(values).repeat(plane.width // len(values))
        plane.update(rows)
    for name, value in tags.items():
        setattr(frame, name, value)
    return encode(path, [frame] * 3, options={"qp": "1"}, pix_fmt=layout, **tags)


@pytest.mark.parametrize("transfer", [16, 18], ids=["pq", "hlg"])
def test_hdr_is_tone_mapped(tmp_path, transfer):
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    ordinary = (COLOURS / 255) ** 2.4 @ np.transpose(to_bt2020)
    nits = 203 * np.vstack([ordinary, [[1.5] * 3, [2.5] * 3, [4.5] * 3]])
    if transfer == 16:
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        light = (nits / 1000) ** (1 / 1.2)
        log = 0.17883277 * np.log(np.maximum(12 * light - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(light <= 1 / 12, np.sqrt(3 * light), log)
    luma = signal @ [0.2627, 0.6780, 0.0593]
    blue, red = (signal[:, 2] - luma) / 1.8814, (signal[:, 0] - luma) / 1.4746
    planes = 64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red
    tags = {"color_trc": transfer, "colorspace": 9, "color_primaries": 9, "color_range": 1}
    stripes = watch(painted(tmp_path / "a.mp4", planes, "yuv420p10le", **tags), 1).pixels[0][24, 5::10]
    assert np.abs(stripes[:5] - COLOURS).max() <= 6
    assert 240 < stripes[5, 0] < stripes[6, 0] <= stripes[7, 0]  # highlights are bent, not clipped


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p"])
def test_ycgco_has_its_true_colours(tmp_path, layout):
    luma, green, orange = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4 @ COLOURS.T
    path = painted(tmp_path / "a.mp4", (luma, 128 + green, 128 + orange), layout, colorspace=8, color_range=2)
    assert np.abs(watch(path, 1).pixels[0][24, 8::16] - COLOURS).max() <= 4


def test_a_folder_of_frames_plays_in_numeric_order(tmp_path):
    for number in range(50):
        Image.fromarray(numbered_frame(number)).save(
            tmp_path / f"take2_{number}.{'PNG' if number % 2 else 'jpg'}"
        )
    Image.new("RGB", (9, 9)).save(tmp_path / "cover.jpg")
    (tmp_path / "._take2_1.jpg").write_text("a Mac's")
    assert watch(tmp_path).numbers == showing(range(50), 10)
    assert watch(tmp_path, 5, span=(1, 2)).numbers == showing(range(25, 50), 5)
    (tmp_path / "take2_25.PNG").write_text("damaged")
    assert (watch(tmp_path, 1).numbers, watch(tmp_path, 1).note) == ([24], "1 of 50 frames cannot be decoded")
    Image.new("RGB", (9, 9)).save(tmp_path / "mask_1.png")
    with pytest.raises(UnreadableError, match="several series"):
        watch(tmp_path)


@pytest.mark.parametrize(
    ("name", "reference", "says"),
    [
        *((name, "ref", "") for name in ("pi.h264", "camcorder.MOD", "cat.ts", "hlg.mov", "pq.mp4")),
        ("one_bad_frame_h264.mp4", "ref", "1 of 100 frames"),
        ("power_cut.avi", "ref", "cut off"),
        ("interlaced.MTS", "ref_interlaced", ""),
        ("turned.webm", "ref_turned", ""),
    ],
)
def test_reported_files(data, name, reference, says):
    seen = watch(data / "reported/decode" / name)
    expected = watch(data / f"reported/decode/{reference}.mp4").pixels
    first = 4 if name == "turned.webm" else 0
    assert difference(seen.pixels[first:], expected[first:]) < 3
    assert says in seen.note and bool(seen.note) == bool(says)

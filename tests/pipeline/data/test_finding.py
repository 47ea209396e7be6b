"""What counts as a video, and which class its folder gives it."""

import io
import os
import unicodedata
import wave

import av
import numpy as np
import pytest

from features.errors import UserError
from pipeline.data import probing
from pipeline.data.examples import read_examples, read_pile
from pipeline.data.finding import describe_passed_over
from tests.pipeline.data.layouts import collected, labels_by_file, pictures, touch

FRAMES = [f"{n:08d}.jpg" for n in range(1, 5)]


def encode(path, container_format, codec):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format=container_format) as container:
        stream = container.add_stream(codec, 25, width=64, height=48)
        for pixels in np.random.default_rng(0).integers(256, size=(12, 48, 64, 3), dtype=np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


def song_with_a_cover(path, cover):
    with av.open(str(path), "w", format="mp4") as container:
        sound = container.add_stream("aac", 8000, layout="mono")
        picture = container.add_stream("mjpeg", width=8, height=6, pix_fmt="yuvj420p")
        picture.disposition = av.stream.Disposition.attached_pic
        packet = av.Packet(cover.read_bytes())
        packet.stream = picture
        container.mux(packet)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), format="fltp", layout="mono")
        silence.sample_rate = 8000
        container.mux(sound.encode(silence) + sound.encode())


def test_a_video_is_a_video_whatever_its_extension(tmp_path):
    videos = {
        "camcorder.MOD": ("mpeg", "mpeg2video"),
        "dashcam.264": ("h264", "libx264"),
        "download": ("mp4", "libx264"),
        "misnamed.jpg": ("matroska", "libx264"),
        "misnamed.txt": ("avi", "mpeg4"),
        "pi.h264": ("h264", "libx264"),
    }
    for name, kind in videos.items():
        encode(tmp_path / name, *kind)
    pictures(tmp_path, "still.jpg", "still.png")
    (tmp_path / "still.unknown").write_bytes((tmp_path / "still.jpg").read_bytes())
    song_with_a_cover(tmp_path / "song.m4a", tmp_path / "still.jpg")
    with wave.open(sound := io.BytesIO(), "w") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(4000))
    (tmp_path / "sound.snd").write_bytes(sound.getvalue())
    (tmp_path / "noise.bin").write_bytes(np.random.default_rng(0).bytes(4000))
    touch(tmp_path, "notes.txt", "go.mod", "art.nfo", content="Gulls and terns\n" * 500)
    touch(tmp_path, "playlist.ffconcat", content="ffconcat version 1.0\nfile pi.h264\n")
    os.mkfifo(tmp_path / "pipe")
    pile = read_pile(tmp_path)
    assert [item.id for item in pile.items] == list(videos)
    assert set(pile.passed_over) == set(os.listdir(tmp_path)) - set(videos)
    assert describe_passed_over(pile).startswith("11 files are not videos")


def test_sidecars_are_not_given_to_ffmpeg(tmp_path, monkeypatch):
    monkeypatch.setattr(probing, "_has_moving_pictures", pytest.fail)
    pictures(touch(tmp_path, "1.mp4", "1.json", "1.srt", "1.custom"), "1.jpg", "2.jpg")
    np.save(tmp_path / "1.npy", np.zeros(3))
    assert len(read_pile(tmp_path).passed_over) == 6


def test_class_folders(tmp_path):
    touch(tmp_path, "a/1.MP4", "a/1.avi", "a/deep/2.mkv", "a/._1.mp4", "a/n.txt", "training/1.mp4", "x.mp4")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    found = {item.id: item.problem for item in collected(tmp_path)}
    assert found == {
        "a/1.MP4": "",
        "a/1.avi": "",
        "a/2": "",
        "training/1": "",
        "x.mp4": "not in a class folder",
    }


@pytest.mark.parametrize(
    "classes",
    [
        {"car": "car", "train/day": "train", "train/night": "train"},
        {"videos/car/day": "car", "videos/train/day": "train", "videos/test": "test"},
        {"train/a": "a", "val/a": "a", "test/b": "b"},
        {"train/a": "a", "test/b": "b", "extra": "extra"},
        {"train/a": "a", "train/b": "b", "a": "a"},
        {"train/train": "train", "train/car": "car", "val/train": "train", "val/car": "car"},
        {"rawframes_train/a": "a", "videos_val/b": "b"},
    ],
)
def test_a_part_folder_is_told_from_a_class_of_that_name(tmp_path, classes):
    expected = {f"{folder}/1.mp4": label for folder, label in classes.items()}
    assert labels_by_file(tmp_path, collected(touch(tmp_path, *expected))) == expected


def test_an_accent_in_either_form_is_one_class(tmp_path):
    apart = unicodedata.normalize("NFD", "café")
    touch(tmp_path, "train/café/1.mp4", f"val/{apart}/2.mp4")
    assert [item.id for item in collected(tmp_path)] == ["café/1", "café/2"]
    assert [item.label for item in read_examples(tmp_path / "val").items] == ["café"]


def test_a_folder_of_numbered_frames_is_a_video(tmp_path):
    pictures(tmp_path / "a/clip.1", *FRAMES, "cover.jpg")
    pictures(tmp_path / "a/sampled", "f0.png", "f12.png", "f25.png", "f37.png")
    pictures(
        tmp_path / "b/flow", *(f"{kind}_{n}.jpg" for kind in ("img", "flow_x", "flow_y") for n in (1, 2))
    )
    examples = read_examples(tmp_path)
    assert {item.id: item.path for item in examples.items} == {
        name: str(tmp_path / name) for name in ("a/clip.1", "a/sampled", "b/flow")
    }
    assert examples.passed_over == ("a/clip.1/cover.jpg",)
    assert [item.id for item in read_pile(tmp_path / "a/sampled").items] == ["sampled"]


def test_stills_and_thumbnails_are_not_videos(tmp_path):
    touch(tmp_path, "a/101.mp4", "a/102.mp4", "a/dive.mp4")
    pictures(tmp_path / "a", *FRAMES)
    pictures(tmp_path / "a/small", "101.jpg", "102.jpg")
    pictures(tmp_path / "a/Thumbnails", *FRAMES)
    pictures(tmp_path / "a/dive", *FRAMES)
    pictures(tmp_path / "a/picked", "IMG_0012.jpg", "IMG_0013.jpg", "IMG_0240.jpg", "IMG_0977.jpg")
    pictures(pictures(tmp_path / "a/web", "1.jpg", "2.jpg"), "3.jpg", size=(5, 9))
    examples = read_examples(tmp_path)
    assert [item.id for item in examples.items] == ["a/101", "a/102", "a/dive"]
    assert len(examples.passed_over) == 21


@pytest.mark.parametrize(("names", "cause"), [([], "no video"), (["x.jpg"], "no video"), (FRAMES, "images")])
@pytest.mark.parametrize("above", ["", "train/"])
def test_a_class_with_no_video_stops_the_examples(tmp_path, above, names, cause):
    touch(tmp_path, f"{above}a/otter/1.mp4", "work/features/x.h5")
    assert len(read_examples(tmp_path, tmp_path / "work").items) == 1
    pictures(tmp_path / f"{above}otter", *names)
    with pytest.raises(UserError, match=f"otter holds {cause}"):
        read_examples(tmp_path, tmp_path / "work")


def test_a_pile_may_be_one_file(tmp_path):
    pile = read_pile(touch(tmp_path, "a.mp4", "b.mp4", "c.txt") / "a.mp4")
    assert (pile.root, [item.id for item in pile.items]) == (tmp_path, ["a.mp4"])
    with pytest.raises(UserError, match="not a video"):
        read_pile(tmp_path / "c.txt")


def test_real_camera_files_and_frames(data):
    assert not read_pile(data / "reported/decode").passed_over
    assert [item.label for item in collected(data / "reported/frames")] == ["Archery"] * 2 + [
        "BabyCrawling"
    ] * 2
    assert {item.label for item in collected(data / "reported/folders/nested")} == {"car", "train"}

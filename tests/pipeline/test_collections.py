"""Layouts, lists, annotation files and splits."""

import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from features.errors import UserError
from pipeline.caching.selection import select_videos
from pipeline.data import published_lists
from pipeline.data.collection import Item
from pipeline.data.external import read_external
from pipeline.data.folders import VIDEO_TYPES, find_files
from pipeline.data.listings import Listed, find_lists, read_annotations, read_lists
from pipeline.data.settings import Source
from pipeline.data.splits import collect, draw_split
from pipeline.runtime.settings import Machine
from pipeline.runtime.workspace import Workspace


def touch(root, *names, content="x"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return root


def collected(root, **source):
    return collect(root, find_files(root, VIDEO_TYPES), Source(**source), Machine(root / "work")).items


def lists_of(folder, train, val="v/1", test="t/1"):
    for part, text in {"train": train, "val": val, "test": test}.items():
        touch(folder, f"{part}.list", content=text)
    return folder


def items(classes, each=2):
    return [Item(f"c{c}/{n}", f"c{c}", "path") for c in range(classes) for n in range(each)]


@given(classes=st.integers(15, 120), seed=st.integers(0, 99))
def test_a_random_split_shares_no_class(classes, seed):
    pairs = {(item.label, item.part) for item in draw_split(items(classes), Source(split_seed=seed))}
    counts = Counter(part for _, part in pairs)
    assert len(pairs) == classes and set(counts) == {"train", "val", "test"} and min(counts.values()) >= 5


def test_the_papers_draw():
    drawn = draw_split(items(130, 110), Source(classes=100, videos_per_class=100))
    assert Counter(item.part for item in drawn) == {"train": 6400, "val": 1200, "test": 2400}
    assert drawn != draw_split(items(130, 110), Source(classes=100, videos_per_class=100, split_seed=1))
    assert {item.part for item in draw_split(items(14), Source())} == {""}
    with pytest.raises(UserError, match="Only 14 classes"):
        draw_split(items(14), Source(classes=100))


def test_class_folders(tmp_path):
    touch(
        tmp_path,
        "a/1.MP4",
        "a/1.avi",
        "a/deep/2.mkv",
        "a/._1.mp4",
        "a/notes.txt",
        "training/1.mp4",
        "loose.mp4",
    )
    (tmp_path / "a/loop").symlink_to(tmp_path)
    found = {item.id: item.problem for item in collected(tmp_path)}
    assert found == {
        "a/1.MP4": "",
        "a/1.avi": "",
        "a/2": "",
        "training/1": "",
        "loose.mp4": "not in a class folder",
    }


def test_another_classs_namesake_never_stands_in(tmp_path):
    videos = touch(tmp_path / "videos", "a/1.mp4", "other/2.mp4", "v/1.mp4", "t/1.mp4")
    found = {
        item.id: item.problem for item in collected(videos, split=str(lists_of(tmp_path / "l", "a/1\na/2")))
    }
    assert found == {"a/1": "", "a/2": "not found", "t/1": "", "v/1": ""}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffa b/1\r\n\r\na b/2\r\n",
        "Training videos\na b\\1.mp4\n A_B/2.avi 7 \n",
        '"a b/1",\n# note\ndata/a b/2;\na b/1',
    ],
)
def test_lists_as_people_type_them(tmp_path, text):
    assert read_lists(find_lists(lists_of(tmp_path, text)))[:2] == [
        Listed("a b", "1", "train"),
        Listed("a b", "2", "train"),
    ]


@pytest.mark.parametrize(
    ("train", "cause"), [("a/1\nT/2", "in both"), ("a/1\noops", "line 2"), ("", "names no video")]
)
def test_bad_lists_are_explained(tmp_path, train, cause):
    with pytest.raises(UserError, match=cause):
        read_lists(find_lists(lists_of(tmp_path, train)))


@pytest.mark.parametrize(
    "text",
    [
        'video,label\n1.mp4,"a, b"\n2,c\n',
        "\ufeffMy clips;\r\n;\r\nClass; File Name\r\na, b;1.mp4\r\n;\r\nc;2.mp4",
        "label\tnotes\tvideo\na, b\t\t1\nc\tx\t2\n",
    ],
)
def test_annotations_as_people_save_them(tmp_path, text):
    videos = touch(tmp_path / "videos", "1.mp4", "2.mp4", "unlisted.mp4")
    found = collected(videos, annotations=touch(tmp_path, "a.csv", content=text) / "a.csv")
    assert [(item.id, bool(item.path)) for item in found] == [("a, b/1", True), ("c/2", True)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1,a\n", "header row"),
        (b"video,label\n1,a,b\n", "line 2"),
        ("video,label".encode("utf-16"), "UTF-8"),
    ],
)
def test_ambiguous_annotations_are_explained(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_annotations([tmp_path / "a.csv"])


@pytest.mark.parametrize("start", ["417", "417.0", "000417", "４１７"])
def test_seconds_name_the_same_clip_however_they_are_typed(tmp_path, start):
    (tmp_path / "a.csv").write_bytes(
        f"label,youtube_id,time_start,time_end\na,{'x' * 11},{start},427".encode()
    )
    assert [entry.name for entry in read_annotations([tmp_path / "a.csv"])] == [f"{'x' * 11}_000417_000427"]


LAYOUTS = {
    "cvdf": lambda label, name, part: f"{part}/{name}.mp4",
    "torchvision": lambda label, name, part: (
        f"{part}/{re.sub('[()]', '', label).replace(' ', '_')}/{name}.mp4"
    ),
    "mmaction2": lambda label, name, part: f"videos_{part}/{label.replace(' ', '_')}/{name}.mp4",
    "classes": lambda label, name, part: f"{label}/{name[:11]}.mkv",
    "flat": lambda label, name, part: f"{name}.webm",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_kinetics_in_each_layout(data, tmp_path, layout):
    rng, expected, videos = random.Random(0), {}, tmp_path / "videos"
    for entry in read_lists(find_lists(data / "splits/kinetics100")):
        fate = rng.choices(["fine", "missing", "empty", "replaced"], [90, 6, 2, 2])[0]
        path = videos / LAYOUTS[layout](entry.label, entry.name, rng.choice(["train", "val"]))
        if fate != "missing":
            touch(path.parent, path.name, content="" if fate == "empty" else entry.name)
        if fate == "replaced":
            path = videos / f"replacement/replacement_for_corrupted_k400/{entry.name}.mp4"
            touch(path.parent, path.name, content=f"good {entry.name}")
        expected[f"{entry.label}/{entry.name}"] = (
            entry.part,
            {"missing": "not found", "empty": "empty file"}.get(fate, str(path)),
        )
    (tmp_path / "work/splits").mkdir(parents=True)
    (tmp_path / "work/splits/kinetics100").symlink_to(data / "splits/kinetics100")
    dataset = select_videos(Workspace(Machine(tmp_path / "work")), {"videos": videos, "split": "Kinetics100"})
    paths = dataset.files.by_fingerprint
    assert {
        e.id: (e.part, e.problem or paths[e.fingerprint].path) for e in dataset.manifest.entries
    } == expected
    assert dataset.manifest.split == "kinetics100"


@pytest.mark.parametrize(
    ("name", "classes", "count"), [("ssv2-small", 100, 10_000), ("ucf101", 101, 13_320), ("hmdb51", 51, 6766)]
)
def test_the_other_published_splits(data, tmp_path, name, classes, count):
    lists = find_lists(data / "splits" / name)
    assert published_lists.recognise(lists) == name
    names = [
        f"{e.name}.webm" if name == "ssv2-small" else f"{e.label.lower()}/{e.name}.avi"
        for e in read_lists(lists)
    ]
    found = collected(touch(tmp_path, *names), split=str(data / "splits" / name))
    assert (len({item.label for item in found}), sum(bool(item.path) for item in found)) == (classes, count)


def test_a_cvdf_tree_names_its_own_classes(data, tmp_path):
    touch(tmp_path, "val/0wR5jVB-WPk_000417_000427.mp4")
    with pytest.raises(UserError, match="--annotations"):
        collected(tmp_path)
    touch(tmp_path, "annotations/val.csv", content=(data / "kinetics/val.csv").read_text())
    assert [item.label for item in collected(tmp_path) if item.path] == ["abseiling"]


def test_external_labels(tmp_path):
    tree = touch(tmp_path / "imagenet", "train/n01440764/a.JPEG", "train/n09999999/b.jpg")
    touch(tree, "LOC_synset_mapping.txt", content="n09999999 newcomer, novice\n")
    assert sorted(read_external(tree, tmp_path / "work").given.values()) == [
        ["newcomer, novice"],
        ["tench, Tinca tinca"],
    ]

    download = touch(tmp_path / "openimages", "images/aa.jpg", "images/bb.jpg")
    assert not read_external(download, tmp_path / "work").given
    touch(download, "class-descriptions.csv", content='/m/1,Cat\n/m/2,"Dog, small"\n')
    rows = "aa,human,/m/1,1\naa,verification,/m/2,1\nbb,human,/m/1,0\nbb,machine,/m/2,0.7\nzz,human,/m/1,1\n"
    touch(download, "labels.csv", content=f"ImageID,Source,LabelName,Confidence\n{rows}")
    external = read_external(download, tmp_path / "work")
    assert external.given == {"images/aa.jpg": ["Cat", "Dog, small"]}
    assert external.machine == {"images/bb.jpg": ["Dog, small"]}


@pytest.mark.parametrize(
    "names", ["oidv7-class-descriptions.csv", "v1_dict.csv", "v6_class-descriptions_noheader.csv"]
)
def test_real_openimages_files(data, tmp_path, names):
    touch(tmp_path, "000026e7ee790996.jpg")
    (tmp_path / names).symlink_to(data / "openimages" / names)
    (tmp_path / "labels.csv").symlink_to(data / "openimages/v3_human_labels_excerpt.csv")
    labels = [
        name.lower() for name in read_external(tmp_path, tmp_path / "work").given["000026e7ee790996.jpg"]
    ]
    assert "tree" in labels and "head" not in labels

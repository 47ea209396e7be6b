"""Split lists, as people and tools write them, and the random split."""

import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from features.errors import UserError
from features.storage import digest
from pipeline.data import published_lists
from pipeline.data.collection import Collection, Item
from pipeline.data.lists import find_lists, read_lists
from pipeline.data.matching import locate
from pipeline.data.settings import Source
from pipeline.data.splits import draw_split, lists_digest, read_test_videos
from pipeline.runtime.settings import Machine
from tests.pipeline.data.layouts import annotated, collected, labels_by_file, lists_of, touch

PARTS = ("train", "val", "test")


def items(classes, each=2):
    return [Item(f"c{c}/{n}", f"c{c}", "path") for c in range(classes) for n in range(each)]


@given(classes=st.integers(15, 120), seed=st.integers(0, 99))
def test_a_random_split_shares_no_class(classes, seed):
    pairs = {(item.label, item.part) for item in draw_split(items(classes), Source(split_seed=seed))}
    counts = Counter(part for _, part in pairs)
    assert len(pairs) == classes and set(counts) == set(PARTS) and min(counts.values()) >= 5


def test_the_papers_draw():
    drawn = draw_split(items(130, 110), Source(classes=100, videos_per_class=100))
    assert Counter(item.part for item in drawn) == {"train": 6400, "val": 1200, "test": 2400}
    assert drawn != draw_split(items(130, 110), Source(classes=100, videos_per_class=100, split_seed=1))
    assert {item.part for item in draw_split(items(14), Source())} == {""}
    with pytest.raises(UserError, match="Only 14 classes"):
        draw_split(items(14), Source(classes=100))


def test_another_classs_namesake_never_stands_in(tmp_path):
    videos = touch(tmp_path / "videos", "a/1.mp4", "other/2.mp4", "v/1.mp4", "t/1.mp4")
    found = collected(videos, split=str(lists_of(tmp_path / "l", "a/1\na/2")))
    assert {item.id: item.problem for item in found} == {"a/1": "", "a/2": "not found", "t/1": "", "v/1": ""}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffa b/1\r\n\r\na b/2\r\n",
        "Training videos\na b\\1.mp4\n A_B/2.avi 7 \n",
        "Split 1\na b/1.mp4\t7\na b/2.avi\t7",
        '"a b/1",\n# note\ndata/a b/2;\na b/1',
    ],
)
def test_lists_as_people_type_them(tmp_path, text):
    videos = touch(tmp_path / "videos", "a b/1.mp4", "a b/2.avi", "v/1.mp4", "t/1.mp4")
    found = collected(videos, split=str(lists_of(tmp_path, text)))
    assert [(item.id, item.problem) for item in found if item.part == "train"] == [
        ("a b/1", ""),
        ("a b/2", ""),
    ]


def test_a_number_may_end_a_name(tmp_path):
    rows = read_lists(find_lists(lists_of(tmp_path, "a/take 1\na/take 2", "v/Monday 1\nv/Tuesday 2")))
    assert [row.stem for row in rows] == ["take 1", "take 2", "1", "Monday 1", "Tuesday 2"]


# A tool: its lists' names, a header, a line, where the file lies, and the class that it gets.
TOOLS = {
    "SlowFast": ("{}.csv", "", "{part}/{name}.mp4 {n}", "{part}/{name}.mp4", "{n}"),
    "SlowFast, flat": ("{}.csv", "", "{name}.mp4,{n}", "{name}.mp4", "{n}"),
    "SlowFast, moved": ("{}.csv", "", "/gone/{part}/{c}/{name}.mp4 {n}", "{part}/{c}/{name}.mp4", "{c}"),
    "by camera": ("{}.csv", "", "cam{take}/{n}.mp4 {n}", "cam{take}/{n}.mp4", "{n}"),
    "mmaction2": ("k400_{}_list_videos.txt", "", "{c}/{name}.mp4 {n}", "videos_{part}/{c}/{name}.mp4", "{c}"),
    "mmaction2 frames": ("{}.txt", "", "{c}/{name} 30 {n}", "{c}/{name}.avi", "{c}"),
    "mmaction2 frames, flat": ("{}.txt", "", "{name} 30 {n}", "{name}.webm", "{n}"),
    "HyRSM": ("{}_few_shot.txt", "", "{part}{k}//videos/{c}/{name}.avi", "{c}/{name}.avi", "{c}"),
    "HyRSM, flat": ("{}_few_shot.txt", "", "{part}{k}//videos/{name}.avi", "{name}.avi", "{part}{k}"),
    "HyRSM, SSv2": ("{}_few_shot.txt", "", "{part}{k}/{name}", "{name}.webm", "{part}{k}"),
    "header": ("{}.csv", "path,label", "{part}/{name}.mp4,{c}", "{part}/{name}.mp4", "{c}"),
    "no header": ("{}.csv", "", "{part}/{name}.mp4;{c}", "{part}/{name}.mp4", "{c}"),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_lists_as_tools_write_them(tmp_path, tool):
    list_name, header, line, file, label = TOOLS[tool]
    clips = [
        {"part": PARTS[n // 2], "n": n, "k": n % 2, "c": f"big {'abcdef'[n]}", "take": t, "name": f"1{n}{t}"}
        for n in range(6)
        for t in (1, 2)
    ]
    texts = ["\n".join([header, *(line.format(**c) for c in clips if c["part"] == part)]) for part in PARTS]
    videos = touch(tmp_path / "v", *(file.format(**clip) for clip in clips))
    found = collected(videos, split=str(lists_of(tmp_path / "lists", *texts, name=list_name)))
    assert {item.path: (item.label, item.part) for item in found} == {
        str(videos / file.format(**clip)): (label.format(**clip), clip["part"]) for clip in clips
    }


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        ("a/1\nT/2", "in both"),
        ("a/1\noops", "line 2"),
        ("", "names no video"),
        ("x/1 30 1 3\nx/2 30 2", "line 1: a path may be followed"),
        ("x/1 12 30 1\nx/2 0 30 2", "start and end"),
        ("a/1.avi 164\na/2.avi 90\nb/3.avi 77", "nearly all differ"),
        ("1.mp4\n2.mp4", "class/name"),
    ],
)
def test_bad_lists_are_explained(tmp_path, train, cause):
    with pytest.raises(UserError, match=cause):
        read_lists(find_lists(lists_of(tmp_path, train)))


@pytest.mark.parametrize(
    ("name", "files"),
    [("hmdb51", ["run_test_split1.txt"]), ("ucf101", ["classInd.txt", "trainlist01.txt", "testlist01.txt"])],
)
def test_official_lists_split_videos_and_are_refused(tmp_path, name, files):
    with pytest.raises(UserError, match=f"split videos and not classes.*--split {name}"):
        find_lists(touch(tmp_path, *files))


def test_ucf101s_list_labels_a_flat_folder(tmp_path):
    videos = touch(tmp_path / "v", "x.avi", "y.avi")
    found = annotated(videos, "Archery/x.avi 1\r\nPunch/y.avi 2\r\n", "trainlist01.txt")
    assert labels_by_file(videos, found) == {"x.avi": "Archery", "y.avi": "Punch"}


def test_a_test_list_is_enough(tmp_path):
    videos, machine = touch(tmp_path / "v", "a/1.mp4", "t/1.mp4"), Machine(tmp_path / "work")
    alone = touch(tmp_path / "alone", "test.list", content="t/1")
    for split in (alone, alone / "test.list", lists_of(tmp_path / "all", "t/1")):
        assert [(i.id, i.part) for i in read_test_videos(videos, str(split), machine).items] == [
            ("t/1", "test")
        ]
    assert [item.part for item in read_test_videos(videos, None, machine).items] == ["test", "test"]
    assert [item.id for item in collected(videos, split=str(alone))] == ["t/1"]


def test_the_digest_is_the_stored_one_and_follows_the_meaning(tmp_path):
    def of(text):
        return lists_digest(Source(annotations=touch(tmp_path, "a.csv", content=text) / "a.csv"))

    stored = [["a", "1", "train", ""], ["t", "1", "test", ""], ["v", "1", "val", ""]]
    assert lists_digest(Source(split=str(lists_of(tmp_path, "videos/a/1.avi 1")))) == digest(stored)
    assert of("video,label\nx/1.mp4,a") == digest([["a", "1", "", "x"]])
    kinetics = of(f"youtube_id,time_start,time_end,label\n{'x' * 11},1,11,a")
    assert kinetics == digest([["a", f"{'x' * 11}_000001_000011", "", ""]])
    rows = ["x/1,a,,,", "mon/x/1,a,,,", "tue/x/1,a,,,", "x/1,a,0,1,", "x/1,a,0,2,", "x/1,a,,,g"]
    assert len({of(f"video,label,start,end,group\n{row}") for row in rows}) == len(rows)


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
    for row in read_lists(find_lists(data / "splits/kinetics100")):
        fate = rng.choices(["fine", "missing", "empty", "replaced"], [6, 90, 2, 2])[0]
        name = LAYOUTS[layout](row.label, row.stem, rng.choice(["train", "val"]))
        if fate != "missing":
            touch(videos, name, content="" if fate == "empty" else None)
        if fate == "replaced":
            touch(videos, name := f"replacement/replacement_for_corrupted_k400/{row.stem}.mp4")
        expected[f"{row.label}/{row.stem}"] = (
            row.part,
            "not found" if fate == "missing" else str(videos / name),
        )
    (videos / "work/splits").mkdir(parents=True)
    (videos / "work/splits/kinetics100").symlink_to(data / "splits/kinetics100")
    found = collected(videos, split="kinetics100")
    assert {item.id: (item.part, item.problem or item.path) for item in found} == expected


@pytest.mark.parametrize(
    ("name", "classes", "count"), [("ssv2-small", 100, 10_000), ("ucf101", 101, 13_320), ("hmdb51", 51, 6766)]
)
def test_the_other_published_splits(data, tmp_path, name, classes, count):
    lists = find_lists(data / "splits" / name)
    assert published_lists.recognise(lists) == published_lists.recognise({"test": lists["test"]}) == name
    rows = read_lists(lists)
    names = [f"{r.stem}.webm" if name == "ssv2-small" else f"{r.label.lower()}/{r.stem}.avi" for r in rows]
    found = locate(rows, Collection("", tmp_path, [Item(name, "", f"{tmp_path}/{name}") for name in names]))
    assert (len({item.label for item in found}), sum(bool(item.path) for item in found)) == (classes, count)


def test_a_cvdf_tree_names_its_own_classes(data, tmp_path):
    touch(tmp_path, "val/0wR5jVB-WPk_000417_000427.mp4")
    with pytest.raises(UserError, match="--annotations"):
        collected(tmp_path)
    touch(tmp_path, "annotations/val.csv", content=(data / "kinetics/val.csv").read_text())
    assert [item.label for item in collected(tmp_path) if item.path] == ["abseiling"]


@pytest.mark.parametrize(
    ("videos", "listing"),
    [
        *[("parts", "lists/slowfast"), ("flat", "lists/slowfast_flat"), ("classes", "lists/rawframes")],
        *[("flat", "lists/ssv2.json"), ("flat", "lists/ucf_official/trainlist01.txt")],
        *[("flat", "sheets/row-ids.csv"), ("flat", "sheets/templates.csv")],
    ],
)
def test_real_lists_give_each_file_its_class(data, videos, listing):
    path = data / "reported" / listing
    found = collected(
        data / "reported/lists" / videos, **{"split": str(path)} if path.is_dir() else {"annotations": path}
    )
    pairs = {(item.path[-7:-5], item.label) for item in found}  # a file's name holds its class's number
    assert len(pairs) == len({number for number, _ in pairs}) == len({label for _, label in pairs}) == 15

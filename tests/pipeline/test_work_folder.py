"""What a work folder remembers, how it recovers, and what Prune may take."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from features import FeatureCache
from features.errors import UserError
from features.storage import read_record, write_record
from pipeline.caching.selection import select_videos
from pipeline.runtime import devices
from pipeline.runtime.outputs import Outputs
from pipeline.runtime.settings import Machine
from pipeline.runtime.workspace import Workspace
from tests.running import BRIEF, make_arrays, make_videos, run, written


def manifest(work):
    return FeatureCache.open(work).manifest


def damage(path, text='{"entries": ['):
    path.unlink()  # it may be a hard link
    path.write_text(text)


@pytest.mark.parametrize("way", ["same", "linked", "moved"])
def test_the_same_videos_keep_their_split_and_settings(cached, work, tmp_path, way):
    before, shards, videos = manifest(work), written(work, "*.h5"), tmp_path / "videos"
    if way == "moved":
        shutil.copytree(cached / "videos", videos)
    else:
        videos.symlink_to(cached / "videos")
    run("ExtractFeatures", work, videos=cached / "videos" if way == "same" else videos)
    assert (manifest(work).entries, manifest(work).split) == (before.entries, "lists in lists")
    assert written(work, "*.h5") == shards


def test_moved_videos_whose_lists_are_gone_get_no_random_split(cached, work, tmp_path):
    lists = shutil.copytree(cached / "lists", tmp_path / "lists")
    run("ExtractFeatures", work, videos=cached / "videos", split=lists)
    shutil.rmtree(lists)
    with pytest.raises(UserError, match="not a folder of lists"):
        run("ExtractFeatures", work, videos=shutil.copytree(cached / "videos", tmp_path / "moved"))


def test_other_videos_start_from_the_defaults_and_the_first_are_not_forgotten(cached, work, tmp_path):
    before, other = manifest(work), make_videos(tmp_path / "other", "ab", 1)
    (other / "a/0.mp4").write_bytes((other / "a/0.mp4").read_bytes() + b"\0\0\0\x08free")
    planned = select_videos(Workspace(Machine(work)), {"videos": other}).manifest
    assert (planned.split, planned.recipe.frames) == ("random, seed 0", 10)
    run("ExtractFeatures", work, videos=other, frames=2, image_size=64)
    run("ExtractFeatures", work, videos=cached / "videos")
    assert manifest(work) == before


def test_a_random_split_can_still_be_asked_for(cached, work):
    run("ExtractFeatures", work, videos=cached / "videos", split_seed=3)
    assert manifest(work).split == "random, seed 3"


def test_importing_again_keeps_the_split(tmp_path):
    arrays = make_arrays(tmp_path / "arrays")
    run("ImportFeatures", tmp_path / "work", features=arrays, split_seed=3)
    run("ImportFeatures", tmp_path / "work", features=arrays)
    assert manifest(tmp_path / "work").split == "random, seed 3"


@pytest.mark.parametrize("text", [None, "", "[]", '{"format_version": 1}'])
def test_a_lost_current_json_comes_back_and_never_becomes_the_demo(work, text):
    before = manifest(work)
    (work / "current.json").unlink() if text is None else damage(work / "current.json", text)
    run("ExtractFeatures", work)
    assert manifest(work) == before and not (work / "demo").exists()


def test_among_several_copies_none_is_guessed(cached, work):
    run("ExtractFeatures", work, split="random")
    damage(work / "current.json")
    with pytest.raises(UserError, match=r"(?s)is damaged.*random, seed 0.*lists in lists"):
        run("ExtractFeatures", work)
    run("ExtractFeatures", work, videos=cached / "videos", split=cached / "lists")
    assert manifest(work).split == "lists in lists"


def test_an_unfinished_extraction_is_neither_pruned_nor_answered_with_the_demo(work):
    (work / "current.json").unlink()
    for name in ("datasets", "uses"):
        shutil.rmtree(work / name)
    shards = written(work, "*.h5")
    run("Prune", work, yes=True)
    assert written(work, "*.h5") == shards
    with pytest.raises(UserError, match="--videos DIR, or --demo"):
        run("EvaluateAll", work)


def test_prune_takes_only_what_is_superseded_or_named(work, tmp_path, capsys):
    run("ImportFeatures", work, features=make_arrays(tmp_path / "arrays"))
    for model in ("cmn", "nearest-pretrain"):
        run("EvaluateAll", work, models=model, tables="main", episodes=20, settings=BRIEF)
    (nearest,) = work.glob("trained/nearest-*")
    older = shutil.copytree(nearest, nearest.with_name(f"nearest-pretrain-{'0' * 16}"))
    write_record(older / "training.json", **read_record(older / "training.json") | {"code": "older"})
    os.utime(older, (0, 0))
    mine = work / "trained/mine.txt"
    mine.write_text("mine")
    shards = written(work, "*.h5")

    run("Prune", work)
    assert older.exists() and "Nothing was removed" in capsys.readouterr().out
    run("Prune", work, yes=True)
    assert not older.exists() and written(work, "*.h5") == shards and list(work.glob("trained/cmn-*"))
    with pytest.raises(UserError, match="names nothing"):
        run("Prune", work, yes=True, remove=f"trained/{nearest.name}")
    earlier = set(work.glob("trained/*"))
    run(
        "EvaluateAll", work, models="cmn,nearest-pretrain", tables="main", episodes=20, settings=BRIEF, seed=1
    )
    latest = set(work.glob("trained/*")) - earlier
    run("Prune", work, yes=True)
    assert set(work.glob("trained/*")) == earlier | latest
    run("Prune", work, yes=True, remove="trained,features")
    assert set(work.glob("trained/*")) == {*latest, mine}
    assert len(list(work.glob("features/*/"))) == 1 and len(FeatureCache.open(work)) == 105


def test_showing_a_folder_writes_nothing(work, capsys):
    before = sorted(work.rglob("*"))
    run("ShowWorkdir", work)
    assert sorted(work.rglob("*")) == before and "105 clips in 2 shards" in capsys.readouterr().out


FILES = st.dictionaries(st.sampled_from(["a.csv", "b.tex", "c.md"]), st.sampled_from(["1", "2", "3"]))


@given(turns=st.lists(st.tuples(FILES, FILES), max_size=4))
def test_whatever_the_user_wrote_outlives_any_run(tmp_path_factory, turns):
    folder = tmp_path_factory.mktemp("shared")
    for turn, (edits, files) in enumerate(turns):
        for name in edits:
            (folder / name).write_text(f"hers {turn} {name}")
        hers = {text for path in folder.glob("[!.]*") if (text := path.read_text()).startswith("hers")}
        (outputs := Outputs(folder, "results")).replace(files)
        assert all(outputs.path(name).read_text() == text for name, text in files.items())
        assert all((folder / name).read_text() == f"hers {turn} {name}" for name in edits)
        found = sorted(path.read_text() for path in folder.glob("[!.]*"))
        assert found == sorted([*hers, *files.values()])


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose GPU fails")
@pytest.mark.parametrize("listed", [0, 1])
def test_a_gpu_that_torch_cannot_use_gives_way_to_the_cpu(tmp_path, monkeypatch, caplog, listed):
    monkeypatch.setattr(devices, "has_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: listed)
    devices.choose.cache_clear()
    assert Workspace(Machine(tmp_path)).device() == "cpu" and "Using the CPU, because" in caplog.text
    with pytest.raises(UserError, match="--device auto"):
        Workspace(Machine(tmp_path, device="cuda")).device()


def test_waiting_threads_do_not_spin(tmp_path):
    run("ImportFeatures", tmp_path / "work", features=make_arrays(tmp_path / "arrays"))
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    command = [
        "-m",
        "luigi",
        "--module",
        "tasks",
        "EvaluateAll",
        "--models",
        "nearest-pretrain",
        "--episodes",
        "9",
    ]
    result = subprocess.run(
        [sys.executable, *command],
        cwd=tmp_path,
        env=environment | {"OMP_DISPLAY_ENV": "VERBOSE"},
        capture_output=True,
        text=True,
    )
    assert "GOMP_SPINCOUNT = '0'" in result.stderr or "OMP_WAIT_POLICY='PASSIVE'" in result.stderr

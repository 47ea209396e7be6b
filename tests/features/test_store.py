from dataclasses import replace

import av
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from features import shards
from features.errors import UserError
from features.recipe import Recipe
from features.shards import Extracted, Failure, inspect_shard, read_rows, write_shard
from features.store import Store
from features.text import tidy
from tests.features.footage import encode, remux


def clip(value=1.0):
    return Extracted(np.full((2, 4), value), np.zeros(2))


def test_plain_h5py_reads_a_shard(cached):
    with h5py.File(next(cached.glob("work/features/*/*.h5"))) as file:
        assert file.attrs["format_version"] == 1
        assert "resnet50.tv_in1k" in file.attrs["backbone"] and '"mean"' in file.attrs["backbone"]
        assert file["features"].dtype == np.float16
        assert file["features"].shape == (2 * len(file["ids"]), 2048) == (len(file["times"]), 2048)


@given(place=st.integers(0, 999))
def test_any_changed_byte_is_detected(tmp_path_factory, place):
    path = tmp_path_factory.mktemp("shard") / "a.h5"
    write_shard(path, [("a/b", "f", clip())])
    content = bytearray(path.read_bytes())
    content[place * len(content) // 1000] ^= 1
    path.write_bytes(content)
    assert inspect_shard(path) is None


@pytest.mark.parametrize("value", [1e-8, 3e-6, 1e6])
def test_values_that_float16_would_lose_are_kept(tmp_path, value):
    write_shard(tmp_path / "a.h5", [("a/b", "odd", clip(value)), ("a/c", "fine", clip(0.1))])
    odd, fine = read_rows(tmp_path / "a.h5", [0, 1])
    assert (odd == np.float32(value)).all()
    assert (fine == np.float16(0.1)).all()  # as in any other shard


def test_values_that_are_not_finite_are_skipped(tmp_path):
    write_shard(tmp_path / "a.h5", [("a/b", "nan", clip(np.nan)), ("a/c", "fine", clip())])
    contents = inspect_shard(tmp_path / "a.h5")
    assert (list(contents.rows), list(contents.failures)) == (["fine"], ["nan"])


def test_a_newer_format_is_refused_not_taken_for_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "FORMAT_VERSION", 2)
    write_shard(tmp_path / "a.h5", [])
    with pytest.raises(UserError, match="Upgrade"):
        inspect_shard(tmp_path / "a.h5")


@given(count=st.integers(1, 30), size=st.integers(1, 7), random=st.randoms())
def test_a_late_worker_plans_the_same_shards(tmp_path_factory, count, size, random):
    work, videos = tmp_path_factory.mktemp("work"), list(map(str, range(count)))
    plan = Store(work, Recipe()).plan(videos, size)
    for path in random.sample(list(plan), random.randint(0, len(plan))):
        write_shard(path, [(video, video, clip()) for video in plan.pop(path)])
    assert Store(work, Recipe()).plan(videos, size) == plan


def test_only_passing_failures_are_retried_each_time_in_a_new_shard(tmp_path):
    failures = {"broken": Failure("broken", True), "slow": Failure("timed out", False)}
    for expected in (["broken", "slow"], ["slow"], ["slow"]):
        ((path, members),) = Store(tmp_path, Recipe()).plan(failures, 8).items()
        assert members == expected and not path.exists()
        write_shard(path, [(video, video, failures[video]) for video in members])


def test_class_names_are_tidied():
    names = ["ApplyEyeMakeup", "air_drumming", "TVShow", "wave1", "hurling (sport)"]
    assert list(map(tidy, names)) == [
        "apply eye makeup",
        "air drumming",
        "tv show",
        "wave 1",
        "hurling (sport)",
    ]


def write_as_released(path, items):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "REVISION", 1)
        write_shard(path, items)


def test_only_rows_that_the_release_read_wrongly_are_replaced_and_files_are_probed_once(
    tmp_path, monkeypatch
):
    paths = {
        "plain": encode(tmp_path / "plain.mp4", range(9)),
        "interlaced": encode(tmp_path / "interlaced.mp4", range(9), options={"x264-params": "tff=1"}),
        "hdr": encode(tmp_path / "hdr.mp4", range(9), color_trc=18),
        "joined": encode(tmp_path / "joined.ts", range(9)),
    }
    paths["joined"].write_bytes(2 * paths["joined"].read_bytes())
    shapes = [
        encode(tmp_path / f"{n}.webm", [np.zeros((n, 32, 3), np.uint8)] * 3, "libvpx") for n in (32, 48)
    ]
    paths["turned"] = remux(tmp_path / "turned.webm", *shapes)
    paths = {name: str(path) for name, path in paths.items()}
    rows = [(name, name, clip(1)) for name in paths] + [("cut", "cut", Failure("truncated", True))]
    write_as_released(Recipe().folder(tmp_path) / "ffffffffffffffff.h5", rows)

    store = Store(tmp_path, Recipe())
    assert store.released == set(paths) and store.outdated(paths) == set(paths) - {"plain"}
    monkeypatch.setattr(av, "open", None)
    plan = store.plan([*paths, "cut"], 8, store.outdated(paths))
    assert list(plan.values()) == [["interlaced", "hdr", "joined", "turned", "cut"]]
    outcomes = {"cut": Failure("truncated", True), "hdr": replace(clip(2), note="a frame is lost")}
    for path, members in plan.items():
        write_shard(path, [(name, name, outcomes.get(name, clip(2))) for name in members])

    store = Store(tmp_path, Recipe())
    values = {name: next(read_rows(path, [row]))[0, 0] for name, (path, row) in store.places.items()}
    assert values == dict.fromkeys(paths, 2) | {"plain": 1}
    assert (store.released, store.notes) == ({"plain"}, {"hdr": "a frame is lost"})
    assert not store.plan([*paths, "cut"], 8, store.outdated(paths))


def test_imports_that_the_release_flattened_are_outdated(tmp_path):
    recipe, paths = Recipe(media="imported"), {}
    for name, value in {"tiny": 1e-8, "ordinary": 0.5}.items():
        paths[name] = str(tmp_path / f"{name}.npy")
        np.save(paths[name], clip(value).values)
    write_as_released(recipe.folder(tmp_path) / "a.h5", [(name, name, clip(0)) for name in paths])
    assert Store(tmp_path, recipe).outdated(paths) == {"tiny"}

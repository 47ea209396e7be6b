"""The cache follows the videos, and survives faults."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from features import FeatureCache
from pipeline.caching.coverage import usable_entries
from tests.kill_runs import kill_and_compare
from tests.running import SMALL, is_gone, luigi, make_clip, make_videos, read_csv, start, wait_for, written


def extracted_since(work, before):
    ids = []
    for path in dict(written(work, "*.h5").items() - before.items()):
        with h5py.File(path) as file:
            ids += file["ids"].asstr()[:].tolist()
    return sorted(ids)


def test_only_what_changed_is_extracted(cached, work, tmp_path):
    videos, before = shutil.copytree(cached / "videos", tmp_path / "moved"), written(work, "*.h5")
    flags = ["--videos", videos, "--split", "random", *SMALL]
    luigi("ExtractFeatures", work, *flags)
    assert written(work, "*.h5") == before

    old, stamp = FeatureCache.open(work)["class 0/0"], (videos / "class 0/0.mp4").stat()
    os.utime(make_clip(videos / "class 0/0.mp4", 99), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    make_clip(videos / "class 1/new.mp4", 98)
    (videos / "class 2/0.mp4").unlink()
    (videos / "class 3/empty.mp4").touch()
    (videos / "class 3/junk.mp4").write_text("junk")
    os.mkfifo(videos / "class 3/pipe.mp4")
    assert "3 skipped" in luigi("ExtractFeatures", work, *flags)
    cache = FeatureCache.open(work)
    assert extracted_since(work, before) == ["class 0/0", "class 1/new"]
    assert "class 2/0" not in cache and not np.array_equal(cache["class 0/0"], old)
    assert [row["video"] for row in read_csv(work / "skipped.csv")] == [
        "class 3/empty",
        "class 3/junk",
        "class 3/pipe",
    ]


def test_no_library_keeps_a_device_id_or_events_to_report(bare_work, tmp_path):
    make_clip(tmp_path / "videos/a/0.mp4", 0)
    home = tmp_path / "home"
    home.mkdir()
    plain = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    plain |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    luigi("ExtractFeatures", bare_work, "--videos", tmp_path / "videos", *SMALL, env=plain)
    assert len(FeatureCache.open(bare_work)) == 1 and not written(home)


def test_empty_or_unreadable_folders_leave_the_cache_as_it_was(work, tmp_path):
    current = (work / "current.json").read_text()
    (tmp_path / "empty").mkdir()
    assert "mounted" in luigi("ExtractFeatures", work, "--videos", tmp_path / "empty", fails=True)
    (tmp_path / "empty/junk.mp4").write_text("junk")
    assert "The only file" in luigi(
        "ExtractFeatures", work, "--videos", tmp_path / "empty", *SMALL, fails=True
    )
    assert (work / "current.json").read_text() == current and len(FeatureCache.open(work)) == 105


def test_a_damaged_shard_is_named_and_rebuilt(cached, work):
    shard = next(work.glob("features/*/*.h5"))
    content = shard.read_bytes()
    shard.unlink()
    shard.write_bytes(content[:9000] + bytes(100) + content[9100:])
    assert f"{shard.name} is damaged" in luigi("ExtractFeatures", work)
    rebuilt, original = FeatureCache.open(work), FeatureCache.open(cached / "work")
    assert all(np.array_equal(rebuilt[video], original[video]) for video in original)


def test_a_given_setting_selects_a_cache_builds_one_or_fails(bare_work, tmp_path):
    videos = make_videos(tmp_path / "videos", "ab", 2)
    luigi("ExtractFeatures", bare_work, "--videos", videos, *SMALL)
    luigi("ExtractFeatures", bare_work, "--fps", 9)
    assert FeatureCache.open(bare_work)["a/0"].shape == (3, 2048)
    shutil.rmtree(videos)
    luigi("ExtractFeatures", bare_work, "--frames", 2)
    assert FeatureCache.open(bare_work)["a/0"].shape == (2, 2048)
    assert "frames = 5" in luigi("ExtractFeatures", bare_work, "--frames", 5, fails=True)
    assert "needs 15" in luigi("EvaluateAll", bare_work, fails=True)

    before = written(bare_work, "*.h5")
    assert "9 frames a second" in luigi("ShowWorkdir", bare_work)
    assert "Nothing was removed" in luigi("Prune", bare_work) and written(bare_work, "*.h5") == before
    mine = make_clip(bare_work / "datasets/mine/0.mp4", 0)
    luigi("Prune", bare_work, "--yes", "--remove", "features")
    assert mine.exists()
    assert len(written(bare_work, "*.h5")) == 1 and len(FeatureCache.open(bare_work)) == 4


def test_views_are_other_crops_of_the_training_videos_only(work):
    before = written(work, "*.h5")
    luigi("ExtractFeatures", work, "--views", 1)
    assert {video.split("/")[0] for video in extracted_since(work, before)} == {
        f"class {n}" for n in range(5)
    }


def test_a_copy_in_another_part_is_not_evaluated_twice(cached, work, tmp_path):
    videos = shutil.copytree(cached / "videos", tmp_path / "videos")
    shutil.copy(videos / "<b>/0.mp4", videos / "class 0/0.mp4")
    assert "1 byte-identical" in luigi(
        "ExtractFeatures", work, "--videos", videos, "--split", cached / "lists", *SMALL
    )
    cache = FeatureCache.open(work)
    assert set(cache) - {entry.id for entry in usable_entries(cache)} == {"class 0/0"}


def test_a_full_disk_is_explained_and_the_next_run_carries_on(cached, bare_work):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    flags = ["--videos", cached / "videos", *SMALL]
    assert (
        luigi("ExtractFeatures", bare_work, *flags, fails=True, preexec_fn=small_disk).count("disk is full")
        == 1
    )
    assert not [*bare_work.rglob("*.partial"), *bare_work.rglob("*.h5")]
    luigi("ExtractFeatures", bare_work, *flags)
    assert len(FeatureCache.open(bare_work)) == 105


def test_ctrl_c_ends_every_process_quietly(cached, bare_work):
    process = start(
        "ExtractFeatures", bare_work, "--videos", cached / "videos", "--image-size", 64, "--shard-size", 4
    )
    wait_for(lambda: written(bare_work, "*.h5"))
    family = process.children(recursive=True)
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=20)[1]
    assert process.returncode and "Interrupted" in said and "Traceback" not in said
    assert family and wait_for(lambda: all(map(is_gone, family)), 5)
    assert not list(bare_work.rglob("*.partial"))


def test_two_runs_share_one_work_folder(cached, bare_work):
    flags = ["--videos", cached / "videos", *SMALL, "--shard-size", 8]
    processes = [start("ExtractFeatures", bare_work, *flags, "--workers", workers) for workers in (1, 2)]
    said = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], said
    assert extracted_since(bare_work, {}) == sorted(FeatureCache.open(cached / "work"))


def test_kills_change_nothing(tmp_path):
    stages = kill_and_compare(
        tmp_path, 4, "--shard-size", 8, "--tables", "main", "--models", "plain-cmn,nearest-pretrain"
    )
    assert set(stages) == {1, 2}


def test_workers_under_luigid_share_shards_and_outlive_each_other(cached, bare_work, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tmp_path / "luigi.cfg").write_text(
        "[scheduler]\nworker_disconnect_delay=4\nretry_delay=1\nprune_on_get_work=true\n"
    )
    luigid = [Path(sys.executable).with_name("luigid"), "--address", "127.0.0.1", "--port", str(port)]
    scheduler = subprocess.Popen(
        [*luigid, "--state-path", tmp_path / "state"], cwd=tmp_path, stderr=subprocess.DEVNULL
    )

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    flags = ["--videos", cached / "videos", "--image-size", 64, "--shard-size", 4, "--cores", 1]
    flags += ["--scheduler-host", "127.0.0.1", "--scheduler-port", port, "--log-level", "INFO"]
    workers = []
    try:
        wait_for(is_listening)
        workers += [start("ExtractFeatures", bare_work, *flags) for _ in range(2)]
        wait_for(lambda: len(written(bare_work, "*.h5")) >= 12)
        workers[0].kill()
        finished = written(bare_work, "*.h5")
        logs = [worker.communicate(timeout=120)[1] for worker in workers]
    finally:
        for process in [scheduler, *workers]:
            if process.poll() is None:
                process.kill()
    done = [
        [line.split("key=")[1] for line in log.splitlines() if "done      fewshot.ExtractShard" in line]
        for log in logs
    ]
    assert workers[1].returncode == 0 and done[0] and done[1]
    # The killed worker may not have reported its last shard, which the other then finds finished.
    assert set(done[0]) & set(done[1]) <= {done[0][-1]}
    assert finished.items() <= written(bare_work, "*.h5").items()
    assert (
        extracted_since(bare_work, {}) == sorted(FeatureCache.open(bare_work))
        and len(FeatureCache.open(bare_work)) == 105
    )


def test_numbered_clips_skip_only_the_two_broken_ones(data, bare_work):
    luigi("ExtractFeatures", bare_work, "--videos", data / "numbered", *SMALL)
    reasons = {row["video"]: row["reason"] for row in read_csv(bare_work / "skipped.csv")}
    assert list(reasons) == ["numbered/no-index", "numbered/truncated"]
    assert "index" in reasons["numbered/no-index"] and "truncated" in reasons["numbered/truncated"]


@pytest.mark.parametrize("widths", [(8, 8), (8, 9)])
def test_npy_files_become_a_cache(tmp_path, widths):
    for label, width in zip("ab", widths, strict=True):
        (tmp_path / "npy" / label).mkdir(parents=True)
        np.save(tmp_path / "npy" / label / "clip_resnet.npy", np.full((3, width), ord(label)))
        np.save(tmp_path / "npy" / label / "clip_fps.npy", 25.0)
    np.save(tmp_path / "npy/a/pickled_resnet.npy", np.array([{}]), allow_pickle=True)
    output = luigi("ImportFeatures", tmp_path / "work", "--features", tmp_path / "npy", fails=widths[1] == 9)
    if widths[1] == 9:
        assert "one width" in output
    else:
        cache = FeatureCache.open(tmp_path / "work")
        assert list(cache) == ["a/clip", "b/clip"] and (cache["b/clip"] == 98).all()
        assert "pickles" in cache.skipped["a/pickled"]

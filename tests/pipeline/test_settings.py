"""Bad settings fail at once and by name; luigi.cfg is read as people type it."""

import configparser
import dataclasses
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from shutil import copytree, ignore_patterns

import pytest

from features import FeatureCache
from models.registry import METHODS
from pipeline.interface.commands import GROUPS
from pipeline.interface.config_syntax import problem
from pipeline.runtime.settings import resolve
from tests.running import luigi, make_videos

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("flags", "config", "named"),
    [
        ("--frames 0", "", "frames = '0'"),
        ("--frames 4 --fps 2", "", "frames and fps"),
        ("--precision fp16 --device cpu", "", "fp16 needs a CUDA"),
        ("--models cnm", "", "Did you mean cmn?"),
        ("--tables mian", "", "Did you mean main?"),
        ("--split kinetics", "", "not a folder of lists"),
        ("--images .", "", "--external"),
        ("", "[fewshot]\nepisods = 5", "Did you mean episodes?"),
        ("", "[fewshots]\nepisodes = 5", "Did you mean fewshot?"),
        ("", "[core]\nepisodes = 5", "belongs under [fewshot]"),
        ("", "[fewshot]\nseed = 1\n  episodes = 5", "indented"),
        ("", "[cnm]\nslots = 5", "Did you mean cmn?"),
        ("", "[cmn]\nslot = 5", "Did you mean slots?"),
        ("", "[cmn]\nslots = -1", "cmn.slots"),
    ],
)
def test_a_bad_setting_is_named(work, flags, config, named):
    (work.parent / "luigi.cfg").write_text(config)
    assert named in luigi("EvaluateAll", work, *flags.split(), fails=True)
    assert not (work / "trained").exists()


def test_luigi_cfg_as_people_type_it(bare_work, tmp_path):
    make_videos(tmp_path / "100% #1", "ab", 1)
    config = '[FewShot]\r\nVideos = "100% #1"  # mine\r\nimage-size: 64\r\n'
    config += "[ExtractFeatures]\r\nframes = 3 ; few\r\n[email]\r\nformat = none\r\n"
    (tmp_path / "luigi.cfg").write_text(config)
    luigi("ExtractFeatures", bare_work)
    assert len(FeatureCache.open(bare_work)["a/0"]) == 3
    luigi("ExtractFeatures", bare_work, "--frames", 1)
    assert len(FeatureCache.open(bare_work)["a/0"]) == 1
    (tmp_path / "luigi.cfg").write_text(config, encoding="utf-8-sig")
    assert "byte-order mark" in problem(tmp_path / "luigi.cfg")


def test_the_shipped_luigi_cfg_shows_every_default():
    config = configparser.ConfigParser(inline_comment_prefixes="#", interpolation=None)
    config.read_string(re.sub(r"(?m)^# (?=\w+ =)", "", (ROOT / "luigi.cfg").read_text()))
    owners = [("fewshot", group) for group in GROUPS] + [
        (n, e.settings) for n, e in METHODS.items() if not e.like
    ]
    for section, group in owners:
        shown = {field.name: config[section][field.name] for field in dataclasses.fields(group)}
        assert resolve(group, {name: value for name, value in shown.items() if value}) == resolve(group, {})


def test_importing_tasks_loads_no_torch():
    subprocess.run([sys.executable, "-c", "import sys, tasks; assert 'torch' not in sys.modules"], check=True)


def test_the_wheel_holds_every_source_file(tmp_path):
    source = copytree(
        ROOT, tmp_path / "source", ignore=ignore_patterns(".*", "work", "build", "*.egg-info", "__pycache__")
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True
    )
    files = [path for name in ("features", "models", "pipeline") for path in (source / name).rglob("*.*")]
    packed = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {"tasks.py", *(str(path.relative_to(source)) for path in files)} <= set(packed)

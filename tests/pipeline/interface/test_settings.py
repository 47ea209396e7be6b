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
from luigi.configuration import LuigiConfigParser

from features import FeatureCache
from features.errors import UserError
from pipeline.evaluation.methods import built_in
from pipeline.interface import config_file
from pipeline.interface.commands import GROUPS
from pipeline.interface.config_syntax import problem
from pipeline.interface.config_template import template
from pipeline.runtime.settings import resolve
from tests.running import luigi, make_videos, run

ROOT = Path(__file__).parents[3]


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
def test_a_bad_setting_is_named(work, monkeypatch, flags, config, named):
    parser, words = LuigiConfigParser(), flags.split()
    parser.read_string(config)
    monkeypatch.setattr(config_file, "get_config", lambda: parser)
    with pytest.raises(UserError, match=re.escape(named)):
        run(
            "EvaluateAll",
            work,
            **{flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)},
        )
    assert not (work / "trained").exists()


def test_the_luigi_command_names_a_bad_setting_or_task_without_a_traceback(work):
    assert "Did you mean cmn?" in luigi("EvaluateAll", work, "--models", "cnm", fails=True)
    assert "Classify" in luigi("classify", work, fails=True)
    (work.parent / "luigi.cfg").write_text("[fewshot]\nepisods = 5")
    assert "Did you mean episodes?" in luigi("EvaluateAll", work, fails=True)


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
    assert (ROOT / "luigi.cfg").read_text() == template(), "run `make settings`"
    config = configparser.ConfigParser(inline_comment_prefixes="#", interpolation=None)
    config.read_string(re.sub(r"(?m)^# (?=\w+ =)", "", (ROOT / "luigi.cfg").read_text()))
    owners = [("fewshot", group) for group in GROUPS] + [
        (n, e.settings) for n, e in built_in().items() if not e.like
    ]
    for section, group in owners:
        shown = {field.name: config[section][field.name] for field in dataclasses.fields(group)}
        assert resolve(group, {name: value for name, value in shown.items() if value}) == resolve(group, {})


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

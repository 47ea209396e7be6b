"""Finding methods, built-in and a user's, and keying results by their code."""

import dataclasses
import json
import os
import pickle
import shutil
import subprocess
import sys

import pytest
import torch

from features.errors import UserError
from models.episodic import EpisodicMethod
from pipeline.evaluation import checkpoints
from pipeline.evaluation.methods import built_in
from pipeline.evaluation.sources import ROOT
from pipeline.evaluation.specs import Catalogue, method_class
from tests.planted import DIM, spec_of

METHOD = """
from models.episodic import EpisodicMethod
{imports}

class Mine(EpisodicMethod):
    def embed(self, frames, mask):
        {inside}
        return frames[:, 0] * {factor}
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def method_text(imports="", factor="helper.FACTOR", inside=""):
    return METHOD.format(imports=imports, factor=factor, inside=inside)


def users(file):
    return Catalogue((str(file),)).spec(file.stem)


def factor_of(spec):
    method = checkpoints.build(spec.method.target, 1, spec.settings, 0, "cpu")
    return float(method.embed(torch.ones(1, 1, 1), None))


@pytest.mark.parametrize("name", built_in())
def test_what_is_read_from_a_files_text_is_what_importing_it_gives(name):
    method = built_in()[name]
    real = method_class(method.target)
    assert dataclasses.asdict(method.settings()) == dataclasses.asdict(real.Settings())
    assert issubclass(real, EpisodicMethod) == (method.kind == "episodic")
    assert pickle.loads(pickle.dumps(spec_of(name))) == spec_of(name)


def test_a_built_in_method_is_one_file_and_is_keyed_by_its_own_code(tmp_path):
    for package in ("features", "models", "pipeline"):
        shutil.copytree(ROOT / package, tmp_path / package)
    script = (
        "import json, sys; from pipeline.evaluation.specs import Catalogue; c = Catalogue(); "
        "print(json.dumps({name: c.spec(name).code for name in c.methods})); "
        "assert 'torch' not in sys.modules"
    )

    def codes_after(edits):
        for name, (old, new) in edits.items():
            text = (tmp_path / name).read_text()
            assert old in text
            (tmp_path / name).write_text(text.replace(old, new, 1))
        return json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))

    before = {name: spec_of(name).code for name in built_in()}
    nearest = (tmp_path / "models/class_means.py").read_text()
    write(tmp_path, {"models/new.py": nearest.replace('"class-means"', '"new"')})
    after = codes_after(
        {
            "models/protonet.py": ("return 2 *", "return 3 *"),
            "models/pooling.py": ('"""From', '# A comment.\n"""Other words. From'),
        }
    )
    assert {name for name in after if after[name] != before.get(name)} == {"new", "protonet", "simpleshot"}
    last = codes_after({"pipeline/evaluation/evaluator.py": ("argmax", "argmin")})
    assert not set(last.values()) & set(after.values())


def test_an_edit_that_bytecode_would_miss_reaches_an_import_inside_a_function(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for factor in (2, 3):
        write(tmp_path, {"mine.py": method_text(inside="import helper"), "helper.py": f"FACTOR = {factor}"})
        os.utime(tmp_path / "helper.py", (1000, 1000))  # as if within one second
        assert factor_of(users(tmp_path / "mine.py")) == factor


@pytest.mark.parametrize(
    ("place", "text", "others"),
    [
        ("mine.py", method_text("import helper"), {"helper.py": "FACTOR = 2"}),
        ("mine.py", method_text(inside="import helper"), {"helper.py": "FACTOR = 2"}),
        ("mine.py", method_text("import helper"), {"helper.py": "from far import *", "far.py": "FACTOR = 2"}),
        (
            "mine.py",
            method_text("from kit import helper"),
            {"kit/__init__.py": "", "kit/helper.py": "from .far import FACTOR", "kit/far.py": "FACTOR = 2"},
        ),
        ("mine.py", method_text("helper = __import__('hel' + 'per')"), {"helper.py": "FACTOR = 2"}),
        (
            "a/mine.py",
            method_text("import sys; sys.path.insert(0, __file__[:-9] + 'b'); import helper"),
            {"b/helper.py": "FACTOR = 2"},
        ),
        (
            "mine.py",
            method_text("from features import helper"),
            {"models/__init__.py": "", "features/__init__.py": "", "features/helper.py": "FACTOR = 2"},
        ),
        ("models/mine.py", method_text("from models import helper"), {"models/helper.py": "FACTOR = 2"}),
    ],
    ids=["beside", "late", "further", "package", "dynamic", "elsewhere", "own-features", "own-models"],
)
def test_editing_what_a_users_method_imports_changes_its_key_and_its_result(tmp_path, place, text, others):
    write(tmp_path, {place: text, **others})
    edited = list(others)[-1]
    first = users(tmp_path / place)
    assert factor_of(first) == 2
    write(tmp_path, {edited: "FACTOR = 2  # twice", "unrelated.py": "x = 1"})
    assert users(tmp_path / place).code == first.code
    write(tmp_path, {edited: "FACTOR = 3"})
    second = users(tmp_path / place)
    assert second.code != first.code and factor_of(second) == 3


def test_two_methods_each_get_the_helper_beside_them(tmp_path):
    for name, factor in (("a", 2), ("b", 3)):
        text = method_text(inside="import helper")
        write(tmp_path / name, {f"{name}.py": text, "helper.py": f"FACTOR = {factor}"})
    catalogue = Catalogue((str(tmp_path / "a/a.py"), str(tmp_path / "b/b.py")))
    assert [factor_of(catalogue.spec(name)) for name in "aba"] == [2, 3, 2]


def test_a_users_model_loads_only_with_her_file_as_it_was(tmp_path):
    marker, file = tmp_path / "ran", tmp_path / "mine.py"
    write(tmp_path, {"mine.py": method_text(f"open({str(marker)!r}, 'w').close()", factor=2)})
    spec = users(file)
    method = checkpoints.build(spec.method.target, DIM, spec.settings, 0, "cpu")
    record = checkpoints.model_record(spec, method)
    checkpoints.save_tensors(
        tmp_path / "model.safetensors", {}, **record, file=file, target=spec.method.target
    )
    marker.unlink()
    with pytest.raises(UserError, match=r"Name its \.py file"):
        checkpoints.load_model(tmp_path)
    assert not marker.exists()
    assert checkpoints.load_model(tmp_path, file=file).embed(torch.ones(1, 1, 1), None) == 2

    write(tmp_path, {"mine.py": method_text(factor=3), "other.py": method_text(factor=2)})
    with pytest.raises(UserError, match="has changed since"):
        checkpoints.load_model(tmp_path, file=file)
    with pytest.raises(UserError, match="This model is mine"):
        checkpoints.load_model(tmp_path, file=tmp_path / "other.py")


def test_a_missing_import_is_named(tmp_path):
    write(tmp_path, {"mine.py": method_text("import absent_helper")})
    with pytest.raises(UserError, match="absent_helper"):
        users(tmp_path / "mine.py")

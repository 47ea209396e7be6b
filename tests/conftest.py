import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from pipeline.runtime.devices import set_up_libraries
from tests.running import AWKWARD_NAMES, SMALL, linked_copy, luigi, make_videos

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    os.environ.setdefault("FEWSHOT_VIDEO_CACHE", str(config.rootpath / ".pytest_cache/exports"))
    set_up_libraries()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def subnormal_floats():
    """Jobs have torch flush them to zero, and Hypothesis refuses to draw floats in such a process."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)


@pytest.fixture(scope="session")
def data():
    """Real videos, images and lists; docs/development.md describes the folder."""
    if not os.environ.get("FEWSHOT_TEST_DATA"):
        pytest.skip("FEWSHOT_TEST_DATA is not set")
    return Path(os.environ["FEWSHOT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def cached(tmp_path_factory):
    """15 classes of small clips, their lists, and a work folder that has cached them. Read only."""
    root = tmp_path_factory.mktemp("cached")
    classes = [f"class {n}" for n in range(10)] + AWKWARD_NAMES
    make_videos(root / "videos", classes)
    (root / "lists").mkdir()
    for part, names in zip(("train", "val", "test"), (classes[:5], classes[5:10], classes[10:]), strict=True):
        (root / f"lists/{part}.list").write_text("".join(f"{name}/{n}\n" for name in names for n in range(7)))
    luigi("ExtractFeatures", root / "work", "--videos", root / "videos", "--split", root / "lists", *SMALL)
    return root


@pytest.fixture
def work(cached, tmp_path):
    """A work folder of one's own, with those clips cached."""
    return linked_copy(cached / "work", tmp_path / "work")


@pytest.fixture
def bare_work(cached, tmp_path):
    """A work folder with only the exported backbone."""
    linked_copy(cached / "work/backbones", tmp_path / "bare/backbones")
    return tmp_path / "bare"


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))

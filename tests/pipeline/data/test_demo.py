"""The generated demo set."""

import os
import subprocess
import sys
from collections import Counter

from pipeline.data.collection import Item
from pipeline.data.demo import planned_clips
from pipeline.data.settings import Source
from pipeline.data.splits import draw_split
from pipeline.tables.definitions import TABLES


def test_the_demo_fills_every_tables_cells():
    clips = [Item(str(clip), " ".join(clip[:2]), "path") for clip in planned_clips()]
    sizes = Counter((item.part, item.label) for item in draw_split(clips, Source()))
    for table in TABLES:
        able = [
            label for (part, label), size in sizes.items() if part == table.part and size > max(table.shots)
        ]
        assert len(able) >= max(way or 5 for way in table.ways), table.name


def test_a_clip_has_the_same_bytes_whatever_the_heap_held(tmp_path):
    script = (
        "import sys, numpy; from pipeline.data import demo;"
        "demo.write_clip(sys.argv[1], demo._frames('dotted', 'star', numpy.random.default_rng(0)))"
    )
    paths = [tmp_path / f"{filler}.mp4" for filler in (1, 77, 200)]
    for path in paths:
        # glibc fills new memory from this byte.
        subprocess.run([sys.executable, "-c", script, path], env=os.environ | {"MALLOC_PERTURB_": path.stem})
    assert len({path.read_bytes() for path in paths}) == 1

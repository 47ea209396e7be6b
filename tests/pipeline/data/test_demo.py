"""The generated demo set."""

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

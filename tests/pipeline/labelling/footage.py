"""A few small clips to label, and cheap features for them."""

import csv

from tests.running import make_clip, read_csv

CHEAP = {"backbone": "resnet50", "image_size": 64, "frames": 2, "framing": "crop"}
CLASSES = {"=1+1": 2, "<b>": 3, "plain": 4}  # examples of each


def make_footage(root):
    """In new/, 50.mp4 to 52.mp4 are of the classes in turn, and 60.mp4 and 61.mp4 of another."""
    for kind, (name, count) in enumerate(CLASSES.items(), 50):
        for number in range(count):
            make_clip(root / "examples" / name / f"{number}.mp4", kind, number)
        make_clip(root / f"new/{kind}.mp4", kind, 9)
    for number in range(2):
        make_clip(root / f"new/{60 + number}.mp4", 60, number)
    (root / "new/junk.mp4").write_text("junk")


def labels_in(path):
    return {row["video"]: row["label"].lstrip("'") for row in read_csv(path)}


def type_into(path, video, **cells):
    rows = [row | cells if row["video"] == video else row for row in read_csv(path)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(name for row in rows for name in row))
        writer.writeheader()
        writer.writerows(rows)

"""Walk a folder for its videos, images or arrays. A found item's id is its path below the folder."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from features.errors import UserError
from pipeline.data.collection import MAX_ITEMS, Collection, Item
from pipeline.data.probing import IMAGE_TYPES, VIDEO_TYPES, extension_of, frames_among, is_video

KNOWN_TYPES = VIDEO_TYPES | IMAGE_TYPES | {".npy"}
SYSTEM_NAMES = ("__MACOSX", "@eaDir", "lost+found")
# Folders that group a download, rather than name a class.
PART_FOLDER = re.compile(r"train|training|val|valid|validation|test|testing", re.IGNORECASE)
GROUPING = re.compile(
    rf"(videos?_|(raw)?frames_)?({PART_FOLDER.pattern})(_256)?|videos|(raw)?frames|replacement\w*",
    re.IGNORECASE,
)


def find_videos(root: Path, workdir: Path | None = None) -> Collection:
    """Every video file and folder of frames. All other visible files are `passed_over`."""
    files, framed, others = [], {}, []
    for folder, inside, names in _walk(root, workdir):
        frames = (
            [] if any(extension_of(name) in VIDEO_TYPES for name in names) else frames_among(folder, names)
        )
        rest = set(names).difference(frames)
        videos = {name for name in rest if is_video(f"{folder}/{name}")}
        files += [Item(inside + name, "", os.path.join(folder, name)) for name in videos]
        others += [inside + name for name in rest - videos]
        if videos:
            others += [inside + name for name in frames]
        elif frames:
            framed[Item(inside.rstrip("/"), "", folder)] = "/".join(frames)  # one string: there are millions
        _check_count(len(files) + len(framed), root)
    for item in _not_videos(framed, files):
        others += [os.path.join(item.id, name) for name in framed.pop(item).split("/")]
    if [item.id for item in framed] == [""]:
        return Collection(root.name, root.parent, [Item(root.name, "", str(root))])
    found = Collection(root.name, root, _in_order([*files, *framed]), passed_over=tuple(sorted(others)))
    if not found.items:
        advice = "Check the path, and that its drive is mounted."
        if others:
            advice = f"{describe_passed_over(found)} Frames must be evenly numbered, and of one size."
        raise UserError(f"{root} holds no videos. {advice}")
    return found


def find_by_type(root: Path, types: frozenset[str], workdir: Path | None = None) -> Collection:
    items = []
    for folder, inside, names in _walk(root, workdir):
        items += [Item(inside + n, "", os.path.join(folder, n)) for n in names if extension_of(n) in types]
        _check_count(len(items), root)
    if not items:
        raise UserError(
            f"{root} holds no {' '.join(sorted(types))} files. Check the path, and that its drive is mounted."
        )
    return Collection(root.name, root, _in_order(items))


def describe_passed_over(collection: Collection) -> str:
    """One sentence for a summary; "" if every file was a video."""
    files = collection.passed_over
    if len(files) <= 1:
        return "".join(f"1 file is not a video: {file}." for file in files)
    kinds = Counter(extension_of(file) or "without an extension" for file in files)
    commonest = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(4))
    return f"{len(files):,} files are not videos ({commonest}{', …' * (len(kinds) > 4)}), such as {files[0]}."


def folders_of(found: Item) -> list[str]:
    return found.id.split("/")[:-1]


def stem_of(found: Item) -> str:
    name = found.id.rpartition("/")[2]
    extension = extension_of(name)
    is_whole = not extension or (extension not in KNOWN_TYPES and os.path.isdir(found.path))
    return name if is_whole else name.rpartition(".")[0]


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in SYSTEM_NAMES


def _not_videos(framed: dict[Item, str], files: list[Item]) -> list[Item]:
    """Folders of numbered images that lie above videos, or that were made from the video files."""
    if not framed:
        return []
    places = {tuple(folders_of(item)) for item in [*files, *framed] if item.id}
    above = {"/".join(place[:depth]) for place in places for depth in range(len(place) + 1)}
    homes = defaultdict(set)
    for file in files:
        homes[stem_of(file)].add(_home(file))

    def is_derived(item: Item, frames: str) -> bool:
        theirs = homes.get(stem_of(item), set())
        if theirs and (not _home(item) or {"", _home(item)} & theirs):
            return True
        return all(os.path.splitext(name)[0] in homes for name in frames.split("/"))  # a thumbnail for each

    return [item for item, frames in framed.items() if item.id in above or is_derived(item, frames)]


def _home(found: Item) -> str:
    return next((folder for folder in reversed(folders_of(found)) if not GROUPING.fullmatch(folder)), "")


def _in_order(items: list[Item]) -> list[Item]:
    return sorted(items, key=lambda item: (folders_of(item), stem_of(item), item.path))


def _check_count(count: int, root: Path) -> None:
    if count > MAX_ITEMS:
        raise UserError(f"{root} holds more than the limit of {MAX_ITEMS:,} files. Name a smaller folder.")


def _walk(root: Path, workdir: Path | None) -> Iterator[tuple[str, str, list[str]]]:
    """Each visible folder, through links: its path, its path below the root, and its files' names."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Check the path, and that its drive is mounted.")
    pending = [(str(root), "", {os.path.realpath(path) for path in (root, workdir) if path})]
    while pending:
        folder, inside, barred = pending.pop()
        try:
            entries = [entry for entry in os.scandir(folder) if is_visible(entry.name)]
        except OSError as error:
            raise UserError(f"{folder} cannot be read ({error.strerror}). Allow it, or move it.") from None
        names = []
        for entry in entries:
            if entry.is_dir():
                if (real := os.path.realpath(entry.path)) not in barred:  # a link back up would never end
                    pending.append((entry.path, f"{inside}{entry.name}/", barred | {real}))
            elif entry.is_symlink() and not extension_of(entry.name) and not os.path.exists(entry.path):
                raise UserError(f"{entry.path} links to nothing. Mount its drive, or remove the link.")
            else:
                names.append(entry.name)
        yield folder, inside, names

"""--sort-into: a folder of links for each class. Nothing is moved, and only our own links are removed."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from features.errors import UserError
from features.storage import digest, read_record, write_record
from pipeline.labelling.class_names import NONE
from pipeline.runtime.workspace import log

LEDGER = ".sorted.written.json"
MAX_NAME_BYTES = 200


def check_apart(folder: Path, inputs: Iterable[Path]) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--sort-into {folder} is a file. Name a folder.")
    for source in (path.resolve() for path in inputs if path.is_dir()):
        if folder.resolve().is_relative_to(source) or source.is_relative_to(folder.resolve()):
            raise UserError(
                f"--sort-into {folder} and {source} lie one inside the other, so the next run could take "
                "links for videos. Name a folder apart from it."
            )


def sort_into(folder: Path, videos: Iterable[tuple[str, str, str]]) -> int:
    """Link each (name, label, path) as folder/label/name, and give the number of links."""
    videos, root = list(videos), folder.resolve()
    places = _folder_names({label or NONE for _, label, _ in videos})
    wanted = {}
    for name, label, path in videos:
        link = Path(places[label or NONE], name)
        wanted[str(link)] = os.path.relpath(os.path.realpath(path), (root / link).parent)
    ours = _ours(root)
    # Claimed first, so that a kill leaves no link of ours looking like the user's.
    claims = [*ours.items(), *(pair for pair in wanted.items() if not os.path.lexists(root / pair[0]))]
    write_record(root / LEDGER, links=claims)
    for name in [name for name, target in ours.items() if wanted.get(name) != target]:
        (root / name).unlink()
        del ours[name]
        with suppress(OSError):  # a folder that still holds something stays
            for parent in Path(name).parents[:-1]:
                (root / parent).rmdir()
    for name, target in wanted.items():
        link = root / name
        if name in ours:
            continue
        if os.path.lexists(link) or link.parent.resolve() != link.parent:
            log.warning("%s was not linked: something of yours is in its place.", link)
            continue
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
        ours[name] = target
    write_record(root / LEDGER, links=list(ours.items()))
    return len(ours)


def _ours(root: Path) -> dict[str, str]:
    claimed = []
    with suppress(FileNotFoundError, UserError):
        claimed = read_record(root / LEDGER)["links"]
    return {
        name: target
        for name, target in claimed
        if (link := root / name).is_symlink()
        and os.readlink(link) == target
        and link.parent.resolve() == link.parent
        and link.is_relative_to(root)
    }


def _folder_names(labels: set[str]) -> Mapping[str, str]:
    """One visible folder for each class, also where the file system ignores letter case."""
    safe = {label: re.sub(r"[/\\\x00-\x1f]|^\.", "_", label) for label in labels}
    safe = {
        label: name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
        for label, name in safe.items()
    }
    uses = Counter(name.casefold() for name in safe.values())
    return {
        label: name if uses[name.casefold()] == 1 else f"{name}-{digest(label)[:6]}"
        for label, name in safe.items()
    }

"""Novel images, and the images of an external memory with whatever labels they come with."""

import csv
import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from features.errors import UserError
from pipeline.data.classes import SYNSET, by_class_folder, class_folders
from pipeline.data.collection import Collection
from pipeline.data.finding import find_by_type, folders_of, stem_of
from pipeline.data.probing import IMAGE_TYPES
from pipeline.data.sheets import plain, read_lines, read_sheet

OPENIMAGES_COLUMNS = ("imageid", "labelname", "confidence")
Labels = dict[str, list[str]]  # class names, by item id


@dataclass(frozen=True)
class ExternalImages:
    collection: Collection
    given: Labels = field(default_factory=dict)
    machine: Labels = field(default_factory=dict)  # only OpenImages ships these


def read_images(root: Path, workdir: Path) -> Collection:
    """Class folders of novel images, all of them for testing."""
    found = find_by_type(root, IMAGE_TYPES, workdir)
    items = by_class_folder(found)
    names = class_names(root, {item.label for item in items})
    items = [item._replace(label=names[item.label], part="test" if item.label else "") for item in items]
    return replace(found, items=items)


def read_external(root: Path, workdir: Path) -> ExternalImages:
    found = find_by_type(root, IMAGE_TYPES, workdir)
    tables = sorted(path for pattern in ("*.csv", "*/*.csv") for path in root.glob(pattern))
    tables = [path for path in tables if not path.name.startswith(".")]
    headings = {path: _headings(path) for path in tables}
    # Masks, relationships and points also name images and labels, but have no confidence.
    if label_files := [path for path in tables if all(name in headings[path] for name in OPENIMAGES_COLUMNS)]:
        names = _openimages_names([path for path in tables if "imageid" not in headings[path]], root)
        ids = {stem_of(item): item.id for item in found.items}
        return ExternalImages(found, *_openimages_labels(label_files, names, ids))
    if others := [path for path in tables if "imageid" in headings[path] and "labelname" in headings[path]]:
        raise UserError(
            f"{others[0]} is not a file of image labels, with the columns ImageID, LabelName and "
            "Confidence. Put one beside it."
        )
    places = [tuple(folders_of(item)) for item in found.items]
    # Folders that hold every image, such as a lone `images/`, name no class.
    wrapper = len(Path(os.path.commonpath([Path(*place) for place in set(places)])).parts)
    homes = class_folders(place[wrapper:] for place in places)
    names = class_names(root, {home[-1] for home in homes.values()})
    given = {
        item.id: [unicodedata.normalize("NFC", names[home[-1]])]
        for item, place in zip(found.items, places, strict=True)
        if (home := homes.get(place[wrapper:]))
    }
    return ExternalImages(found, given if len(names) > 1 else {})


def class_names(root: Path, folders: set[str]) -> dict[str, str]:
    """Folder names as they are, and ImageNet's `n01440764` in words."""
    names = {folder: folder for folder in folders}
    if synsets := {folder for folder in folders if SYNSET.fullmatch(folder)}:
        words: dict[str, str] = {}
        for path in (path for pattern in ("*synset*.txt", "words.txt") for path in root.glob(pattern)):
            matches = (re.match(r"(n\d{8})[\s,]+(.+)", line.strip()) for line in read_lines(path))
            words |= {match[1]: match[2] for match in matches if match}
        if not synsets <= set(words):
            from timm.data import ImageNetInfo

            words = ImageNetInfo().label_descriptions(as_dict=True) | words
        if missing := synsets - set(words):
            raise UserError(f"Nothing names the class {min(missing)}. Put LOC_synset_mapping.txt in {root}.")
        names |= {synset: words[synset] for synset in synsets}
    return names


def _headings(path: Path) -> str:
    with path.open(errors="replace") as file:
        return plain(file.read(1000))


def _openimages_names(paths: list[Path], root: Path) -> dict[str, str]:
    names: dict[str, str] = {}
    for path in paths:
        if re.search("class|dict", path.name, re.IGNORECASE):
            rows = csv.reader(re.sub(r'^("?/\w/\w+"?)[;\t]', r"\1,", line) for line in read_lines(path))
            names |= {row[0].strip(): row[1].strip() for row in rows if len(row) > 1}
    if not names:
        raise UserError(f"{root} has OpenImages labels but no class names. Add its class-descriptions.csv.")
    return names


def _openimages_labels(
    paths: list[Path], names: dict[str, str], ids: dict[str, str]
) -> tuple[Labels, Labels]:
    human: dict[str, set[str]] = defaultdict(set)
    machine: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        sheet = read_sheet(path, *([name] for name in OPENIMAGES_COLUMNS))
        places, source = sheet.columns(*OPENIMAGES_COLUMNS), sheet.column("source")
        for line, cells in sheet.rows:
            image, label, confidence = (cells[place] for place in places)
            if image not in ids:
                continue
            try:
                is_present = float(confidence.replace(",", ".")) > 0  # 0 is "checked and absent"
                name = names[label]
            except ValueError:
                raise UserError(f"{path}, line {line}: the confidence must be a number.") from None
            except KeyError:
                raise UserError(
                    f"{path}, line {line}: {label} is not in the class file. Use the same version's."
                ) from None
            if is_present:
                is_guess = source is not None and cells[source].lower() == "machine"
                (machine if is_guess else human)[ids[image]].add(name)
    if not human and not machine:
        raise UserError(
            f"{paths[0]} labels none of the images beside it. Use the label file of their subset."
        )
    given, guessed = (
        {image: sorted(found) for image, found in source.items()} for source in (human, machine)
    )
    return given, guessed

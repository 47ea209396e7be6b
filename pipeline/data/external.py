"""The images of an external memory, with whatever labels they come with."""

import csv
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from features.errors import UserError
from pipeline.data.collection import Collection
from pipeline.data.folders import IMAGE_TYPES, by_relative_path, find_files
from pipeline.data.text_files import read_lines, read_table

SYNSET = re.compile(r"n\d{8}")
OPENIMAGES_COLUMNS = {
    "image": ("ImageID",),
    "source": ("Source",),
    "label": ("LabelName",),
    "confidence": ("Confidence",),
}
Labels = dict[str, list[str]]  # class names, by item id


@dataclass(frozen=True)
class ExternalImages:
    collection: Collection
    given: Labels = field(default_factory=dict)
    machine: Labels = field(default_factory=dict)  # only OpenImages ships these


def read_external(root: Path, workdir: Path) -> ExternalImages:
    files = find_files(root, IMAGE_TYPES, workdir)
    collection = Collection(root.name, root, by_relative_path(root, files))
    pairs = list(zip(collection.items, files, strict=True))
    tables = sorted(path for pattern in ("*.csv", "*/*.csv") for path in root.glob(pattern))
    tables = [path for path in tables if not path.name.startswith(".")]
    if label_files := [path for path in tables if _is_label_file(path)]:
        names = _openimages_names([path for path in tables if path not in label_files], root)
        ids = {file.stem: item.id for item, file in pairs}
        return ExternalImages(collection, *_openimages_labels(label_files, names, ids))
    names = class_names(root, {file.class_folder for file in files})
    if len(set(names) - {""}) < 2:  # a lone `images/` names no class
        return ExternalImages(collection)
    given = {item.id: [names[file.class_folder]] for item, file in pairs if file.class_folder}
    return ExternalImages(collection, given)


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


def _is_label_file(path: Path) -> bool:
    with path.open(errors="replace") as file:
        start = re.sub(r"[ _]", "", file.read(1000).lower())
    return "imageid" in start and "labelname" in start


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
        for line, row in read_table(path, OPENIMAGES_COLUMNS):
            if row["image"] not in ids:
                continue
            try:
                is_present = float(row["confidence"].replace(",", ".")) > 0  # 0 is "checked and absent"
                name = names[row["label"]]
            except ValueError:
                raise UserError(f"{path}, line {line}: the confidence must be a number.") from None
            except KeyError:
                raise UserError(
                    f"{path}, line {line}: {row['label']} is not in the class file. Use the same version's."
                ) from None
            if is_present:
                (machine if row["source"].lower() == "machine" else human)[ids[row["image"]]].add(name)
    if not human and not machine:
        raise UserError(
            f"{paths[0]} labels none of the images beside it. Use the label file of their subset."
        )
    given, guessed = (
        {image: sorted(found) for image, found in source.items()} for source in (human, machine)
    )
    return given, guessed

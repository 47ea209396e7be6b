"""labels.csv: predictions go out through it, and the user's answers come back."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

from features.errors import UserError
from features.manifest import Entry
from features.storage import digest
from pipeline.labelling.answers import Answer, Answers
from pipeline.labelling.class_names import ClassNames, loosely
from pipeline.labelling.predictions import Prediction
from pipeline.labelling.shared_sheet import ANSWER, PREDICTION, Row, SharedSheet
from pipeline.runtime.workspace import log

COLUMNS = (*(field.name for field in fields(Prediction)), "predicted_label", "row_key")
GONE = "this video is gone, or its content has changed"
# A row's key, whether it was written as a prediction or an answer, and a digest of the label written.
# So each row shows by itself whether it was edited, however old the copy that a spreadsheet saves.
STAMP = re.compile(r"(k[0-9a-f]{16})-([pa])([0-9a-f]{6})")


def row_keys(entries: Iterable[Entry]) -> list[str]:
    """Keys follow a video's content, so that renaming it changes nothing. Only its copies go by name."""
    keys: dict[str, None] = {}
    for entry in entries:
        key = f"k{digest(entry.fingerprint, '' if entry.fingerprint else entry.id)}"
        while key in keys:
            key = f"k{digest(key, entry.id)}"
        keys[key] = None
    return list(keys)


def open_sheet(path: Path) -> SharedSheet:
    marks = {"runner_up", "nearest_example", "predicted_label"}
    sheet = SharedSheet(
        path, COLUMNS, "Classify", lambda present: "row_key" in present or bool(marks & present)
    )
    if sheet.rows and not sheet.present & {"row_key", "predicted_label", "nearest_example"}:
        raise UserError(
            f"{path} has lost the columns that tell your corrections from predictions (row_key, "
            "predicted_label and nearest_example). Restore one of them, or choose another --csv."
        )
    if any(row.text("row_key").startswith("e") for row in sheet.rows[:1]):
        raise UserError(f"{path} holds the events of Locate. Choose another --csv.")
    return sheet


class LabelsFile:
    """The file as it stands now. `earlier` is the pile of the last run, where that is known."""

    def __init__(self, path: Path, pile: Sequence[Entry], earlier: Sequence[Entry] = ()) -> None:
        self._sheet = open_sheet(path)
        self._pile = dict(zip(row_keys(pile), pile, strict=True))
        before = dict(zip(row_keys(earlier), earlier, strict=True))
        self._entries = before | self._pile
        by_name = {entry.id: key for entries in (before, self._pile) for key, entry in entries.items()}
        loose = {loosely(name): key for name, key in by_name.items()}
        self._rows: dict[str, Row] = {}  # by key; the others are the user's own, and stay as they are
        for row in sorted(self._sheet.rows, key=lambda row: not row.text("row_key")):
            stamp, name = STAMP.fullmatch(row.text("row_key")), row.text("video")
            key = stamp[1] if stamp else by_name.get(name) or loose.get(loosely(name))
            if key in self._rows:
                log.warning("%s lists %s twice. Both rows are kept; only the first counts.", path, name)
            elif key:
                self._rows[key] = row

    def collect(self, answers: Answers, classes: Iterable[str]) -> None:
        """Enter in the journal what was typed into the file."""
        answers.refresh()
        names = ClassNames([*classes, *(answer.label for answer in answers.current.values())])
        given, withdrawn = [], []
        for key, row in self._rows.items():
            stamp, source = STAMP.fullmatch(row.text("row_key")), row.text("label_source").lower()
            was_answer, says_answer = bool(stamp and stamp[2] == "a"), source not in ("", PREDICTION)
            label = names.meant_by(row.text("label"))
            if not _is_edited(row, label or row.text("label")):
                if was_answer and not says_answer and "label_source" in self._sheet.present:
                    withdrawn.append(key)
                    continue
                # An answer that the journal has never seen came with a copy of the file.
                if not (key not in answers.ever if was_answer else says_answer):
                    continue
            entry = self._entries.get(key)
            video, fingerprint = (entry.id, entry.fingerprint) if entry else (row.text("video"), "")
            if not fingerprint and key in answers.current:
                fingerprint = answers.current[key].fingerprint
            given.append(Answer(key, video, fingerprint, label))
        answers.record(given, withdrawn)

    def write(
        self, predictions: Sequence[Prediction], answered: Iterable[Answer], rank: bool = False
    ) -> bool:
        """One prediction for each of the pile, in its order. False if the file was saved again meanwhile."""
        rows = {key: self._row(key, row) for key, row in zip(self._pile, predictions, strict=True)}
        for answer in answered:
            if answer.key not in rows:
                gone = Prediction(answer.video, answer.label, problem=GONE, label_source=ANSWER)
                rows[answer.key] = self._row(answer.key, gone)
        for key, row in self._rows.items():
            if key not in rows and row.has_more:
                rows[key] = self._row(key, Prediction(row.text("video"), "", problem=GONE))
        claimed = {row.place for row in self._rows.values()}
        others = [row for row in self._sheet.rows if row.place not in claimed]
        kept = [
            Row(place=row.place)
            for row in others
            if row.has_more
            or row.text("row_key")
            or not row.text("nearest_example")
            or _is_edited(row, row.text("label"))
        ]
        lines = sorted([*rows.values(), *kept], key=lambda row: (row.place is None, row.place or 0))
        if rank:
            likeness = {
                id(rows[key]): _likeness(row) for key, row in zip(self._pile, predictions, strict=True)
            }
            lines.sort(key=lambda row: -likeness.get(id(row), 0))
        return self._sheet.write(lines)

    def _row(self, key: str, prediction: Prediction) -> Row:
        old = self._rows.get(key, Row())
        cells = {name: round(v, 4) if isinstance(v, float) else v for name, v in vars(prediction).items()}
        cells["row_key"] = f"{key}-{prediction.label_source[0]}{_mark(prediction.label)}"
        if prediction.label_source == PREDICTION:
            cells["predicted_label"] = prediction.label
        elif old.text("label_source") not in ("", PREDICTION):
            cells["label_source"] = old.text("label_source")  # she may sign her answers
        return Row(cells, old.place)


def _mark(label: str) -> str:
    return digest(label.strip())[:6]


def _likeness(row: Prediction) -> float:
    """To the only class, before rounding makes the best matches equal."""
    return 2 if row.label and row.label_source == ANSWER else row.confidence or 0


def _is_edited(row: Row, meant: str) -> bool:
    """`meant` is the class that the row's label stands for."""
    label, stamp = row.text("label"), STAMP.fullmatch(row.text("row_key"))
    # A spreadsheet that turns a label into a date does the same to its twin.
    is_twin = row.cells.get("predicted_label") in (label, meant)
    if stamp:
        return stamp[3] not in (_mark(label), _mark(meant)) and not (is_twin and stamp[2] == "p")
    if row.text("label_source") == PREDICTION and "predicted_label" in row.cells:
        return not is_twin
    # The first release had no stamps, but its nearest example lies in the folder of the label predicted.
    folders = unicodedata.normalize("NFC", row.text("nearest_example")).split("/")[:-1]
    return not {label, meant} & {*folders} if folders else bool(label)

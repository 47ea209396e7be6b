"""Sheets with a header row, and Something-Something's JSON, to rows."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from features.errors import UserError
from pipeline.data.collection import MAX_ITEMS
from pipeline.data.rows import Row, folded, is_file_name, listed_stem, slashed
from pipeline.data.sheets import Cells, Sheet, plain, read_lines, read_sheet, seconds
from pipeline.runtime.workspace import log

FILE_HEADINGS = (
    *("video", "path", "file", "filename", "video_path", "file_path", "video_file", "video_filename"),
    *("video_name", "clip", "clip_path", "clip_name", "clip_file", "recording", "frame_dir"),
)
# Best first: an id names the file only where nothing else does.
VIDEO_HEADINGS = (FILE_HEADINGS, ("youtube_id", "video_id", "clip_id"), ("name", "id"))
LABEL_HEADINGS = ("label", "class", "category", "action", "class_name", "label_name", "labels", "template")
UNITS = (
    "",
    "time",
    "s",
    "sec",
    "secs",
    "seconds",
    "time_s",
    "time_seconds",
    "timestamp",
    "mm:ss",
    "hh:mm:ss",
)
START_HEADINGS = (*(f"{edge} {unit}" for edge in ("start", "begin", "onset") for unit in UNITS), "time_start")
END_HEADINGS = (*(f"{edge} {unit}" for edge in ("end", "stop") for unit in UNITS), "time_end")
OTHER_TIMES = re.compile(r"(start|begin|end|stop)(time)?(frames?|ms|min|minutes)|(frame|t)(start|end)")
Span = tuple[float, float]


def read_table(path: Path, part: str = "", *, may_lack_labels: bool = False) -> Iterator[Row]:
    """Raises NoHeaderError if the file is not a table."""
    if path.suffix.lower() == ".json":
        sheet = _json_sheet(path)
    else:
        sheet = read_sheet(path, [*itertools.chain(*VIDEO_HEADINGS)], LABEL_HEADINGS)
    return _rows(sheet, list(itertools.islice(sheet.rows, MAX_ITEMS + 1)), part, may_lack_labels)


def _rows(sheet: Sheet, body: list[Cells], part: str, may_lack_labels: bool) -> Iterator[Row]:
    video, label, group = _video_column(sheet, body), _label_column(sheet, body), sheet.column("group")
    edges, is_kinetics = _time_columns(sheet), bool(sheet.columns("time_start"))
    if may_lack_labels and (blank := [line for line, cells in body if not cells[label]]):
        log.warning(
            "%s: leaving out the rows with no label (%s, from line %d).", sheet.path, len(blank), blank[0]
        )
        body = [(line, cells) for line, cells in body if cells[label]]
    for line, cells in body:
        where = f"{sheet.path}, {'line' if sheet.separator else 'row'} {line}"
        for name, place in (("video", video), ("label", label)):
            if not cells[place] or "\n" in cells[place]:
                cause = (
                    "has a line break or an open quote. Remove it" if cells[place] else "is empty. Fill it in"
                )
                raise UserError(f"{where}: the {name} {cause}, or delete the row.")
        if cells[video] == "#NAME?":
            raise UserError(f"{where}: a spreadsheet has turned the id into #NAME?. Use the original.")
        for place in edges if sheet.separator in (",", "") else []:
            if re.fullmatch(r"[1-9]\d?,\d{3}", cells[place]):
                raise UserError(
                    f"{where}: the comma in {cells[place]} could mark thousands. Use a point, or none."
                )
        span = _span(*(cells[place] for place in edges), where=where) if edges else None
        path, source = slashed(cells[video]), "" if group is None else cells[group]
        yield Row(cells[label], path, part, span, source, _cut_name(listed_stem(path), span, is_kinetics))


def _cut_name(stem: str, span: Span | None, is_kinetics: bool) -> str:
    if not (span and span[0].is_integer() and span[1].is_integer()):
        return ""
    times = f"_{span[0]:06.0f}_{span[1]:06.0f}"
    return stem if stem.endswith(times) else stem + times if is_kinetics and len(stem) == 11 else ""


def _video_column(sheet: Sheet, body: list[Cells]) -> int:
    rank, places = next(
        (n, found) for n, names in enumerate(VIDEO_HEADINGS) if (found := sheet.columns(*names))
    )
    some = [cells for _, cells in body[:: len(body) // 1000 + 1]]
    files = [
        n for n, cells in enumerate(zip(*some, strict=True)) if 2 * sum(map(is_file_name, cells)) > len(some)
    ]
    if rank:  # file names, under whatever heading, say more than ids
        places = sorted({*places, *files})
    places = [place for place in places if any(cells[place] for _, cells in body)] or places
    places = [place for place in places if place in files] or places
    if len(places) == 1:
        return places[0]
    for _, cells in body:
        if len({folded(listed_stem(slashed(cells[place]))) for place in places}) > 1:
            raise sheet.ambiguous(places, "video")
    return max(places, key=lambda place: sum(len(cells[place]) for _, cells in body))  # the fullest path


def _label_column(sheet: Sheet, body: list[Cells]) -> int:
    places = sheet.columns("label", "class", "class_name", *LABEL_HEADINGS)
    places = [place for place in places if any(cells[place] for _, cells in body)] or places
    for place in set(sheet.columns("template")) & set(places):
        # Something-Something's `label` is the template with each video's own objects filled in.
        if any(re.search(r"\[.+\]|something", cells[place], re.IGNORECASE) for _, cells in body):
            return place
    combinations = {tuple(cells[place] for place in places) for _, cells in body}
    if any(len(set(values)) != len(combinations) for values in zip(*combinations, strict=True)):
        raise sheet.ambiguous(places, "class")
    return places[0]  # the others are the same classes by other names


def _time_columns(sheet: Sheet) -> list[int]:
    edges = [place for names in (START_HEADINGS, END_HEADINGS) if (place := sheet.column(*names)) is not None]
    if len(edges) == 1:
        raise UserError(
            f"{sheet.path} has a column {sheet.headings[edges[0]]}, but a span needs both start and end. "
            "Add the other, or rename this one to use whole videos."
        )
    if not edges and (others := [name for name in sheet.headings if OTHER_TIMES.fullmatch(plain(name))]):
        raise UserError(
            f"{sheet.path} has a column {others[0]}, but spans are read from start and end, in seconds. "
            "Add those, or rename this one to use whole videos."
        )
    return edges


def _span(*texts: str, where: str) -> Span | None:
    if not any(texts):
        return None
    start, end = map(seconds, texts)
    if start is None or end is None:
        name, text = ("start", texts[0]) if start is None else ("end", texts[1])
        raise UserError(
            f"{where}: the {name} is {repr(text[:40]) if text else 'empty'}. Give seconds, as in 83.5, or a "
            "clock time, as in 1:23.5; or leave both start and end empty for the whole video."
        )
    if end <= start:
        raise UserError(f"{where}: the end, {texts[1]}, is not after the start, {texts[0]}. Correct one.")
    return start, end


def _json_sheet(path: Path) -> Sheet:
    try:
        records = json.loads("".join(read_lines(path)))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Use the original file.") from None
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        records = []
    headings = list(dict.fromkeys(key for record in records for key in record))
    grid = (["" if record.get(key) is None else str(record[key]) for key in headings] for record in records)
    sheet = Sheet(path, headings, 0, enumerate(grid, 1))
    if not (sheet.columns(*itertools.chain(*VIDEO_HEADINGS)) and sheet.columns(*LABEL_HEADINGS)):
        raise UserError(
            f'{path} must be a list of videos with their classes, as in [{{"id": "1", "template": "Opening '
            '[something]"}]. Of Something-Something, use train.json or validation.json.'
        )
    return sheet

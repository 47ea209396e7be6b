"""What the user has said about her videos: a journal beside the labels or events file."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from features.errors import UserError
from features.storage import check_version, record_text


class Answer(NamedTuple):
    key: str  # of its row
    video: str  # as it was called at the time
    fingerprint: str  # "" for a file that could not be read
    label: str  # "" for none of the classes
    span: tuple[float, float] | None = None  # of a recording, in seconds


class Answers:
    """A line is a step: answers given and withdrawn together, or the undoing of the last such step.

    Lines are only ever added, so that a kill loses none, and Review and a rerun can share the file.
    """

    def __init__(self, sheet: Path) -> None:
        self.path = sheet.with_suffix(".answers.jsonl")
        self.current: dict[str, Answer] = {}  # by key, oldest first
        self.ever: set[str] = set()  # with the keys of answers since withdrawn
        self.steps_read = 0
        self._undoable: list[dict[str, Answer | None]] = []  # what each step replaced
        self._offset = 0
        self.refresh()

    @property
    def last_step(self) -> list[str]:
        """The keys that `undo` would change."""
        return list(self._undoable[-1]) if self._undoable else []

    def record(self, give: Iterable[Answer] = (), withdraw: Iterable[str] = ()) -> None:
        self.refresh()
        given = [answer._asdict() for answer in give if self.current.get(answer.key) != answer]
        withdrawn = [key for key in withdraw if key in self.current]
        if given or withdrawn:
            self._append(give=given, withdraw=withdrawn)

    def undo(self) -> None:
        self.refresh()
        if self._undoable:
            self._append(undo=True)

    def refresh(self) -> None:
        """Take in the steps added since the last look, by any process."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                try:
                    self._apply(json.loads(line))
                except ValueError:
                    if line.strip(b"\0 \r\n")[:1] not in b"{":
                        raise self._foreign() from None
                    if not line.endswith(b"\n"):
                        return  # still being written, or cut short by a kill
                except KeyError, TypeError:
                    raise self._foreign() from None
                self._offset += len(line)

    def _foreign(self) -> UserError:
        return UserError(f"{self.path} is not a file of answers from this program. Move it elsewhere.")

    def _apply(self, step: dict[str, Any]) -> None:
        check_version(step["format_version"], self.path)
        changes: dict[str, Answer | None]
        if step.get("undo"):
            changes = self._undoable.pop() if self._undoable else {}
        else:
            changes = dict.fromkeys(step["withdraw"])
            for fields in step["give"]:
                changes[fields["key"]] = Answer(**fields | {"span": fields["span"] and tuple(fields["span"])})
            self._undoable.append({key: self.current.get(key) for key in changes})
        for key, answer in changes.items():
            self.current.pop(key, None)
            if answer:
                self.current[key] = answer
        self.ever |= changes.keys()
        self.steps_read += 1

    def _append(self, **step: object) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            start = "\n" if file.tell() > self._offset else ""  # closes a line that was cut short
            file.write(f"{start}{record_text(**step)}\n".encode())
            file.flush()
            os.fsync(file.fileno())
        self.refresh()

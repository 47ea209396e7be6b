"""What reviewing clips and reviewing recordings have in common."""

import threading
import uuid
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.fingerprints import stamp
from pipeline.labelling.answers import Answers
from pipeline.labelling.class_names import ClassNames
from pipeline.labelling.run_record import run_path
from pipeline.review.media import Media

MAX_NAME = 200
WATCH_SECONDS = 1.0


class Session(ABC):
    """An answer goes into the journal at once; the CSV follows from a thread of its own."""

    def __init__(self, csv: Path, answers: Answers, classes: list[str]) -> None:
        self.csv, self.answers, self.media = csv, answers, Media()
        self.lock = threading.RLock()
        self.version = ""  # changes whenever the page should look again
        self.problem = ""  # why the CSV is behind the journal
        self._given_classes = classes
        self._wake, self._is_closing = threading.Event(), False
        self._run = _stamp(run_path(csv))
        self._saved: tuple[str, int] | None = None
        self._writer = threading.Thread(target=self._keep_saved, daemon=True)

    @abstractmethod
    def rows(self) -> dict[str, Any]:
        """The part of the page's state that is particular to clips or to recordings."""

    @abstractmethod
    def answer(self, request: dict[str, Any]) -> None: ...

    @abstractmethod
    def catch_up(self) -> None:
        """Bring the rows in line with the journal."""

    @abstractmethod
    def save(self) -> bool:
        """Take in what was typed into the CSV, and write it. False if it was saved meanwhile."""

    @abstractmethod
    def finish(self) -> None:
        """Write what goes with the CSV."""

    @property
    def classes(self) -> list[str]:
        """New ones come last, so that each class keeps its key."""
        answered = (answer.label for answer in self.answers.current.values() if answer.label)
        return list(dict.fromkeys([*self._given_classes, *answered]))

    def state(self) -> dict[str, Any]:
        with self.lock:
            about = {"file": self.csv.name, "version": self.version, "problem": self.problem}
            return about | {"classes": self.classes, "undoable": self.answers.last_step} | self.rows()

    def undo(self) -> None:
        with self.lock:
            self.answers.undo()
            self.changed()
        self.catch_up()

    def changed(self) -> None:
        self.touch()
        self._wake.set()

    def touch(self) -> None:
        self.version = uuid.uuid4().hex

    def label_from(self, typed: object) -> str:
        if not isinstance(typed, str) or len(typed) > MAX_NAME or any(letter < " " for letter in typed):
            raise UserError(f"A class name is one line of up to {MAX_NAME} characters.")
        return ClassNames(self.classes).meant_by(typed)

    def start(self) -> None:
        self._writer.start()

    def close(self) -> None:
        self._is_closing = True
        self._wake.set()
        self._writer.join()
        self._save_if_behind()
        if self.problem:
            raise UserError(self.problem)
        self.finish()

    def _keep_saved(self) -> None:
        while not self._is_closing:
            self._save_if_behind()
            self._wake.wait(WATCH_SECONDS)
            self._wake.clear()

    def _save_if_behind(self) -> None:
        problem = ""
        try:
            if _stamp(run_path(self.csv)) != self._run:
                raise UserError("another run has written it since. Start Review again.")
            with self.lock:
                self.answers.refresh()
                steps = self.answers.steps_read
            if (_stamp(self.csv), steps) != self._saved:
                while not self.save():
                    pass
                self._saved = _stamp(self.csv), steps
        except (UserError, OSError) as error:
            problem = (
                f"Your answers are safe in {self.answers.path.name}, but {self.csv.name} is behind: {error}"
            )
        if problem != self.problem:
            self.problem = problem
            self.touch()


def _stamp(path: Path) -> str:
    return stamp(path) if path.exists() else ""

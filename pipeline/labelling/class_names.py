"""Class names as people type them, and as spreadsheets save them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

NONE = "none"  # the class of negative examples


def is_none(name: str) -> bool:
    return name.strip().casefold() == NONE


def loosely(text: str) -> str:
    """Equal for two texts that differ in letter case or spacing, or that are one number."""
    text = unicodedata.normalize("NFKC", text).strip()
    if re.fullmatch(r"[+-]?[0-9]{1,15}([.,][0-9]*)?", text):
        return repr(float(text.replace(",", ".")))
    return re.sub(r"[\s_]+", " ", text.casefold()).removesuffix(".")


class ClassNames:
    def __init__(self, names: Iterable[str]) -> None:
        self._alike: dict[str, set[str]] = defaultdict(set)
        for name in names:
            self._alike[loosely(name)].add(name)

    def meant_by(self, typed: str) -> str:
        """The known class that a text stands for, "" for none of them, or else a new class."""
        name = unicodedata.normalize("NFC", typed).strip()
        if is_none(name):
            return ""
        alike = self._alike[loosely(name)]
        if not alike:
            alike.add(name)
        return next(iter(alike)) if len(alike) == 1 else name

"""What a run says to its user."""

import logging

log = logging.getLogger("fewshot-video")


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 file`, `2,000 files`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"

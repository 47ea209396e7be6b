"""What a run says to its user."""

import errno
import logging

log = logging.getLogger("fewshot-video")


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 file`, `2,000 files`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def explain_failure(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "The disk is full. Free some space and run the same command again; finished work is kept."
    return str(error)

"""The kinds of failure that are not bugs."""

from pathlib import Path


class UserError(Exception):
    """A setting, input or circumstance that the user can fix. The message names the cause and the fix."""


class DamagedError(UserError):
    """A stored file is not what was written. Whoever can rebuild it catches this and does."""

    def __init__(self, path: Path, advice: str = "Delete it and run again to rebuild it.") -> None:
        super().__init__(path, advice)
        self.path, self.advice = path, advice

    def __str__(self) -> str:
        return f"{self.path} is damaged. {self.advice}"


class UnreadableError(Exception):
    """One file can never give features, however often it is tried."""

"""The flags of Prune."""

from dataclasses import dataclass

from models.settings import setting
from pipeline.runtime.settings import Names


@dataclass(frozen=True)
class Pruning:
    yes: bool = setting(False, "Really delete, rather than list.")
    remove: Names | None = setting(
        None, "Also these, of what is listed as kept: paths, or folders such as trained."
    )

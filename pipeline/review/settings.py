"""The flags of Review."""

from dataclasses import dataclass

from models.settings import setting
from pipeline.runtime.settings import Location

USUAL_PORT = 8765


@dataclass(frozen=True)
class Reviewing:
    csv: Location | None = setting(None, "The file that Classify or Locate wrote.")
    port: int | None = setting(
        None, f"On 127.0.0.1; {USUAL_PORT} by default, or any free one.", ge=0, le=65_535
    )
    method_file: Location | None = setting(None, "Your method's .py file, if that run used one.")

"""The flags of Locate, beside those that it shares with Classify."""

from dataclasses import dataclass

from models.settings import setting

# Eight frames take X-CLIP four seconds of video to fill, and a chunk holds a whole number of such runs.
FPS = 2.0


@dataclass(frozen=True)
class Locating:
    window: float | None = setting(
        None, "Seconds looked at together; by default it follows the examples' length.", gt=0, le=600
    )
    shortest: float = setting(0, "Leave out events of fewer seconds than this.", ge=0)

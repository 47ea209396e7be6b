"""When a player shows each frame, worked out from the packets without decoding them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from features.decoding.pictures import Turn

# A packet's fields, as its container gives them. A missing time is NaN.
PACKET = np.dtype(
    [("pts", "f8"), ("dts", "f8"), ("pos", "i8"), ("size", "i4"), ("is_key", "?"), ("is_hidden", "?")]
)
JUMP_SECONDS = 10  # as in ffmpeg: where a clock may be reset, a longer gap is no pause


@dataclass(frozen=True)
class Footage:
    """What a video's first frame and headers say."""

    stream: int
    codec: str
    pixel_format: str
    width: int
    height: int
    pixel_aspect: float
    turn: Turn
    is_interlaced: bool
    is_plain: bool  # needs no filter, and keeps its shape


@dataclass(frozen=True)
class Timeline:
    """A whole file, or a stretch of it that begins at a key frame. Times are in ticks."""

    footage: Footage
    tick: float  # seconds
    packets: np.ndarray  # of PACKET, in decoding order, hidden lead-in included
    shifts: np.ndarray  # what to add to each packet's times, to undo jumps and restarts
    shown: np.ndarray  # when each frame that a player shows appears, in order
    last_duration: float
    origin: float  # when the file's first frame appears
    indexed: bool  # each packet's pts can be trusted to name one frame
    stamped: bool  # pts are in showing order, where other containers, AVI above all, only guess them
    is_whole: bool = True
    has_broken_packets: bool = False
    missing: float = 0.0  # seconds cut off the end; NaN if that is unknown

    @property
    def duration(self) -> float:
        """Seconds from the file's first frame to the end of this timeline."""
        return float(self.shown[-1] + self.last_duration - self.origin) * self.tick

    @cached_property
    def pts(self) -> np.ndarray:
        return filled(self.packets["pts"] + self.shifts, self.last_duration)

    @cached_property
    def order(self) -> np.ndarray:
        """The number of each shown frame's packet."""
        visible = np.flatnonzero(~self.packets["is_hidden"])
        return visible[np.argsort(self.pts[visible], kind="stable")]

    @cached_property
    def keys(self) -> np.ndarray:
        """The packets that decoding can start from."""
        return np.flatnonzero(self.packets["is_key"])

    @property
    def has_open_groups(self) -> bool:
        """Whether any frame is shown before the key frame that it is decoded after."""
        latest_key = np.maximum.accumulate(np.arange(len(self.packets)) * self.packets["is_key"])
        return bool((self.pts < self.pts[latest_key]).any())

    def key_for(self, number: int) -> int:
        """Where to start for this packet's frame. One shown before its key frame needs the group before."""
        place = int(np.searchsorted(self.keys, number, side="right")) - 1
        while place >= 0 and self.pts[self.keys[place]] > self.pts[number]:
            place -= 1
        return int(self.keys[place]) if place >= 0 else 0

    def recounted(self, times: list[float]) -> Timeline:
        """The timeline of a file whose packets turned out not to be one frame each."""
        shown = np.sort(filled(np.array(times), self.last_duration))
        return replace(self, shown=shown, origin=shown[0], indexed=False)


def filled(times: np.ndarray, duration: float) -> np.ndarray:
    """A frame with no time of its own follows the latest one so far."""
    if not np.isnan(times).any():
        return times
    result, latest = np.empty_like(times), -duration
    for number, time in enumerate(map(float, times)):
        result[number] = time = latest + duration if time != time else time
        latest = max(latest, time)
    return result


def shifts_for(packets: np.ndarray, tick: float, duration: float, may_jump: bool) -> np.ndarray:
    """Wherever the clock restarts or jumps, what follows is moved to just after what went before."""
    shifts = np.zeros(len(packets))
    timed = np.flatnonzero(~np.isnan(packets["pts"] + packets["dts"]) & ~packets["is_hidden"])
    pts, dts = packets["pts"][timed], packets["dts"][timed]
    steps, far = np.diff(dts), max(JUMP_SECONDS / tick, 10 * duration)
    restarts = (steps < 0) & (np.diff(pts) < 0) & (packets["is_key"][timed[1:]] | (steps * tick < -1))
    breaks = np.flatnonzero(restarts | (may_jump & (steps > far))) + 1
    if not len(breaks):
        return shifts
    # A frame with no time of its own, just before a jump, is given one from after it.
    mended = np.where(may_jump & (pts - dts > far), dts + duration, pts)
    pieces = np.split(mended, breaks)
    for place, before, after in zip(breaks, pieces, pieces[1:], strict=False):
        shifts[timed[place]] = before.max() + duration - after.min()
    shifts = shifts.cumsum()
    shifts[timed] += mended - pts
    return shifts

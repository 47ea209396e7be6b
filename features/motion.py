"""The `motion` backbone: what moves between two nearby frames, from optical flow. It has no weights.

A step's row has two halves: what a mirror leaves as it is, then what a mirror negates. Each half ends with
two numbers for the camera's own motion. docs/method.md gives the reasons.
"""

from functools import lru_cache

import cv2
import numpy as np

VERSION = 1  # part of the cache key: raise it whenever a row would change
STEPS = 16  # rows for a clip
GAP = 0.08  # seconds between a step's two frames
AREA = 160 * 120  # pixels that flow is measured on, whatever the video's size
SIDE = AREA**0.5  # the unit of length, so that speeds are in pictures a second

DIRECTIONS, CELLS = 8, 4
DIM = 3 * CELLS * CELLS * DIRECTIONS + 4

CHANGE = 8.0  # grey levels; flow counts for half where the picture changed by this much
STILL = 0.005  # a step whose mean speed is below this fades to zeros, so that noise is not magnified
CAMERA = 0.2  # the camera's speed at which its numbers level off


def frame_size(width: float, height: float) -> tuple[int, int]:
    """The (width, height) to give `describe`: the whole picture, in its own shape."""
    scale = (AREA / (width * height)) ** 0.5
    return max(32, round(width * scale)), max(32, round(height * scale))


def pairs(times: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """(steps, 2): each of `frames` with the other frame nearest to GAP later, moved back at the clip's end.

    `times` holds the start of every frame of the clip, in seconds.
    """
    last = len(times) - 1
    middles = (times[1:] + times[:-1]) / 2
    latest = max(0, min(last - 1, int(np.searchsorted(middles, times[-1] - GAP))))
    first = np.minimum(frames, latest)
    second = np.maximum(np.searchsorted(middles, times[first] + GAP), first + 1)
    return np.stack([first, np.minimum(second, last)], 1)


def describe(first: np.ndarray, second: np.ndarray, seconds: float) -> np.ndarray:
    """(DIM,) for two upright frames, RGB or grey bytes of `frame_size`, shown `seconds` apart."""
    if seconds <= 0:
        return np.zeros(DIM, np.float32)
    first, second = _grey(first), _grey(second)
    flow = _flow(first, second)
    camera = _camera(flow)
    carried = _grid(*first.shape) @ camera
    own = (flow - carried) * _changed(first, second, carried)[..., None]
    halved = cv2.resize(own, (own.shape[1] // 2, own.shape[0] // 2), interpolation=cv2.INTER_AREA)
    histograms = _histograms(halved / np.float32(seconds * SIDE))
    left, right = histograms[:, :, : CELLS // 2], _mirrored(histograms)[:, :, : CELLS // 2]
    (pan, tilt), (u_x, v_x), (u_y, v_y) = camera / (seconds * SIDE * CAMERA)
    kept = [(left + right).ravel() / 2**0.5, np.tanh([tilt, (u_x + v_y) / 2])]
    negated = [(left - right).ravel() / 2**0.5, np.tanh([pan, (v_x - u_y) / 2])]
    return np.concatenate(kept + negated, dtype=np.float32)


def _grey(frame: np.ndarray) -> np.ndarray:
    frame = np.ascontiguousarray(frame)
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.ndim == 3 else frame


def _flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    cv2.setNumThreads(1)
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(1)
    return estimator.calc(first, second, None)  # type: ignore[call-overload]


@lru_cache(4)
def _grid(height: int, width: int) -> np.ndarray:
    """(height, width, 3): one, then x and y from the centre."""
    y, x = np.mgrid[:height, :width]
    offsets = (x - (width - 1) / 2) / SIDE, (y - (height - 1) / 2) / SIDE
    return np.dstack([np.ones_like(x), *offsets]).astype(np.float32)


def _camera(flow: np.ndarray) -> np.ndarray:
    """(3, 2): the affine flow that most of the picture follows, by reweighted least squares."""
    points, shifts = _grid(*flow.shape[:2])[4::8, 4::8].reshape(-1, 3), flow[4::8, 4::8].reshape(-1, 2)
    camera = np.zeros((3, 2), np.float32)
    camera[0] = np.median(shifts, 0)
    for _ in range(4):
        misfit = np.square(shifts - points @ camera).sum(1)
        weighted = points.T / (1 + misfit / (np.median(misfit) + 0.01)) ** 2
        camera = np.linalg.lstsq(weighted @ points, weighted @ shifts)[0]
    return camera


def _changed(first: np.ndarray, second: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """From 0 to 1: how far the camera fails to explain each pixel. Flow is guesswork on plain walls."""
    height, width = first.shape
    centre = np.array([width - 1, height - 1], np.float32) / 2
    places = _grid(height, width)[..., 1:] * SIDE + centre + carried
    # What has left the picture keeps the first frame's value, and so counts as unchanged.
    steadied = cv2.remap(second, places, None, cv2.INTER_LINEAR, first.copy(), cv2.BORDER_TRANSPARENT)
    change = np.square(cv2.blur(cv2.absdiff(first, steadied).astype(np.float32), (5, 5)))
    return change / (change + CHANGE**2)


def _histograms(flow: np.ndarray) -> np.ndarray:
    """(3, rows, columns, directions), for the flow and the gradients of its two components."""
    height, width = flow.shape[:2]
    down, across = (3 * gradient for gradient in np.gradient(flow, axis=(0, 1)))  # 3: to the flow's own size
    x = np.stack([flow[..., 0], across[..., 0], across[..., 1]]).reshape(3, -1)
    y = np.stack([flow[..., 1], down[..., 0], down[..., 1]]).reshape(3, -1)
    lengths, angles = cv2.cartToPolar(x, y)
    upper_share, lower = np.modf(angles * (DIRECTIONS / (2 * np.pi)))
    binned = np.zeros((3, DIRECTIONS, height * width), np.float32)
    for bins, share in ((lower, 1 - upper_share), (lower + 1, upper_share)):
        np.put_along_axis(binned, bins.astype(int)[:, None] % DIRECTIONS, (share * lengths)[:, None], 1)
    energy = np.square(lengths[0]).reshape(height, width) + 1e-12
    cells = _cells(energy.sum(1)) @ binned.reshape(3, DIRECTIONS, height, width) @ _cells(energy.sum(0)).T
    speeds = cells.transpose(0, 2, 3, 1) / (height * width)
    return np.sqrt(speeds / (speeds.sum((1, 2, 3), keepdims=True) + STILL))


def _cells(energy: np.ndarray) -> np.ndarray:
    """(CELLS, pixels): each pixel's share in overlapping cells, centred on what moves and sized to it."""
    pixels = np.arange(len(energy))
    centre = np.average(pixels, weights=energy)
    size = 0.8 * (np.average(np.square(pixels - centre), weights=energy) ** 0.5 + 0.5)
    places = ((pixels - centre) / size + (CELLS - 1) / 2).clip(0, CELLS - 1)
    return np.maximum(0, 1 - abs(places - np.arange(CELLS)[:, None])).astype(np.float32)


def _mirrored(histograms: np.ndarray) -> np.ndarray:
    """What the clip would give in a mirror. That also negates the flow's horizontal component."""
    bins = np.arange(DIRECTIONS)
    left_right, up_down = (DIRECTIONS // 2 - bins) % DIRECTIONS, -bins % DIRECTIONS
    orders = np.stack([left_right, up_down, left_right])[:, None, None]
    return np.take_along_axis(histograms[:, :, ::-1], orders, -1)

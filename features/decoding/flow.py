"""Stacked optical flow, from OpenCV's DIS."""

from itertools import pairwise

import cv2
import numpy as np

MAX_SHIFT = 20  # pixels; two-stream networks clip here and store bytes


def stack_flow(frames: list[np.ndarray]) -> np.ndarray:
    """Consecutive RGB frames to (height, width, 2 × pairs) bytes, where 128 is no motion."""
    cv2.setNumThreads(1)
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    grey = [cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2GRAY) for frame in frames]
    flow = np.dstack([estimator.calc(*pair, None) for pair in pairwise(grey)])  # type: ignore[call-overload]
    return (flow * (127 / MAX_SHIFT) + 128).round().clip(0, 255).astype(np.uint8)

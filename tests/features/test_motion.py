import cv2
import numpy as np
import pytest

from features import motion


def texture(seed, height, width):
    """Detail at several scales, as in a photograph."""
    random = np.random.default_rng(seed)
    layers = [cv2.resize(random.random((height // k, width // k)), (width, height)) for k in (4, 10, 20)]
    return (np.mean(layers, 0) * 400 - 70).clip(0, 255).astype(np.uint8)


def frame(time, velocity=(0, 0), pan=(0, 0), zoom=0, start=(140, 90), size=(320, 240)):
    """A patch that moves over a wall. Speeds are in pixels a second of a picture 320 wide."""
    scene = texture(0, 400, 480)
    x, y = (round(80 + place + speed * time) for place, speed in zip(start, velocity, strict=True))
    scene[y : y + 72, x : x + 42] = texture(1, 72, 42)
    view = cv2.getRotationMatrix2D((240, 200), 0, 1 + zoom * time)
    view[:, 2] -= 80 + np.multiply(pan, time)
    picture = cv2.resize(cv2.warpAffine(scene, view, (320, 240)), size)
    return cv2.resize(picture, motion.frame_size(*size), interpolation=cv2.INTER_AREA)


def row(gap=motion.GAP, **scene):
    return motion.describe(frame(0, **scene), frame(gap, **scene), gap)


def subject(described):
    return described.reshape(2, -1)[:, :-2]


def cosine(a, b):
    return a.ravel() @ b.ravel() / np.linalg.norm(a) / np.linalg.norm(b)


def test_the_second_half_alone_tells_left_from_right():
    left, right = subject(row(velocity=(-75, 0))), subject(row(velocity=(75, 0)))
    assert cosine(left[0], right[0]) > 0.9
    assert cosine(left[1], right[1]) < -0.7


def test_a_mirror_keeps_the_first_half_and_negates_the_second():
    frames = [frame(time, velocity=(75, 50), pan=(20, 10)) for time in (0, 0.08)]
    kept, negated = motion.describe(*frames, 0.08).reshape(2, -1)
    mirrored = motion.describe(*(picture[:, ::-1] for picture in frames), 0.08).reshape(2, -1)
    assert cosine(kept, mirrored[0]) > 0.98
    assert cosine(negated, mirrored[1]) < -0.93


@pytest.mark.parametrize(
    "change",
    [
        {"pan": (60, -30)},
        {"zoom": 0.3},
        {"gap": 0.04},
        {"gap": 0.16},
        {"size": (1280, 960)},
        {"start": (20, 30)},
    ],
    ids=str,
)
def test_camera_frame_rate_size_and_place_matter_far_less_than_direction(change):
    down = subject(row(velocity=(0, 75)))
    assert cosine(down, subject(row(velocity=(0, 75), **change))) > 0.9
    assert cosine(down, subject(row(velocity=(0, -75), **change))) < 0.7


def test_a_pan_is_reported_apart_from_the_subject():
    panned = row(pan=(50, 0))
    assert np.linalg.norm(subject(panned)) < 0.25 * np.linalg.norm(subject(row(velocity=(50, 0))))
    assert panned[-2] == pytest.approx(-np.tanh(25 / motion.SIDE / motion.CAMERA), abs=0.05)


def test_noise_blank_pictures_and_single_frames_are_still():
    noise = np.random.default_rng(0).normal(0, 2, (2, 120, 160))
    noisy = (frame(0) + noise).clip(0, 255).astype(np.uint8)
    assert np.linalg.norm(motion.describe(*noisy, 0.08)) < 0.35
    for size in (motion.frame_size(3200, 100), motion.frame_size(8, 256)):
        black = np.zeros((size[1], size[0], 3), np.uint8)
        assert not motion.describe(black, black, 0.08).any()
    assert motion.describe(frame(0), frame(0), 0).tolist() == [0] * motion.DIM


@pytest.mark.parametrize(("rate", "apart"), [(5, 1), (25, 2), (30, 2), (60, 5), (240, 19)])
def test_pairs_span_the_same_time_at_any_rate_and_stay_in_the_clip(rate, apart):
    found = motion.pairs(np.arange(rate) / rate, np.array([0, rate // 2, rate - 1]))
    assert np.diff(found).ravel().tolist() == [apart] * 3
    assert found.max() == rate - 1


def test_pairs_of_the_shortest_clips():
    assert motion.pairs(np.zeros(1), np.zeros(2, int)).tolist() == [[0, 0], [0, 0]]
    assert motion.pairs(np.array([0, 0.01]), np.arange(2)).tolist() == [[0, 1], [0, 1]]

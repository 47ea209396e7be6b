"""Episodes, training and intervals."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.evaluation.sampling import draw, shared_episodes, shortfall
from pipeline.evaluation.statistics import video_interval
from pipeline.evaluation.trainer import Trainer
from tests.planted import DIM, nuisance, trainer


@given(
    sizes=st.lists(st.integers(1, 12), min_size=2, max_size=9), way=st.integers(2, 5), shot=st.integers(1, 5)
)
def test_episodes_are_distinct_videos_of_distinct_classes(sizes, way, shot):
    sizes = np.array(sizes)
    if shortfall(sizes, way, shot):
        assert (sizes > shot).sum() < way
        return
    drawn, classes = shared_episodes(sizes, "test", way, shot, 50, 0), np.repeat(np.arange(len(sizes)), sizes)
    for support, query, answer in zip(drawn.support, drawn.query[:, 0], drawn.answers[:, 0], strict=True):
        assert len({*support, query}) == way * shot + 1 and len(set(classes[support])) == way
        assert (classes[support] == classes[support[:way]][drawn.support_labels]).all()
        assert classes[query] == classes[support[answer]]
    assert np.array_equal(shared_episodes(sizes, "test", way, shot, 7, 0).support, drawn.support[:7])


def test_every_video_is_equally_likely_in_every_place():
    drawn = draw(np.array([4, 4, 4]), 2, 2, 60_000, np.random.default_rng(0))
    for column in [*drawn.support.T, drawn.query[:, 0]]:
        assert np.bincount(column) == pytest.approx([5000] * 12, rel=0.06)
    assert drawn.answers.mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("shot", [1, 5])
def test_the_video_interval_predicts_how_other_videos_score(shot):
    rng, sizes, classes = np.random.default_rng(0), np.full(6, 15), np.repeat(np.arange(6), 15)
    centres, accuracies, intervals = rng.standard_normal((6, 8)), [], []
    for _ in range(60):
        videos = centres[classes] + rng.standard_normal((90, 8))
        drawn = draw(sizes, 5, shot, 8000, rng)
        distances = np.linalg.norm(videos[:, None] - videos, axis=-1)[drawn.query, drawn.support]
        correct = drawn.support_labels[distances.argmin(1)] == drawn.answers[:, 0]
        accuracies.append(100 * correct.mean())
        intervals.append(video_interval(correct, np.hstack([drawn.support, drawn.query]), classes))
    assert np.mean(intervals) == pytest.approx(1.96 * np.std(accuracies), rel=0.3)


def test_resumed_training_repeats_no_step_and_equals_an_undisturbed_run(tmp_path, monkeypatch):
    settings = {
        "steps": 12,
        "validate_every": 4,
        "learning_rate": 0.01,
        "slots": 20,
        "validation_episodes": 200,
    }
    calm, history = trainer("cmn", nuisance, tmp_path / "calm", **settings).run(DIM)
    steps, real = [], Trainer._step

    def interrupted(self, method, optimizer, step, *shape):
        steps.append(step)
        if steps == list(range(7)):
            raise KeyboardInterrupt
        return real(self, method, optimizer, step, *shape)

    monkeypatch.setattr(Trainer, "_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        trainer("cmn", nuisance, tmp_path, **settings).run(DIM)
    resumed, same_history = trainer("cmn", nuisance, tmp_path, **settings).run(DIM)
    assert steps == [*range(7), *range(4, 12)]
    assert same_history == history and history["chosen_step"] > 4 and history["evictions"] > 0
    torch.testing.assert_close(resumed.state_dict(), calm.state_dict(), atol=0, rtol=0)


def test_training_that_only_harms_stops_early_and_keeps_step_0(tmp_path):
    settings = {"learning_rate": 30, "validate_every": 1, "patience": 2, "validation_episodes": 200}
    model, history = trainer("plain-cmn", nuisance, tmp_path, **settings).run(DIM)
    assert (history["chosen_step"], history["curve"][-1]["step"]) == (0, 2)
    assert torch.equal(model.blocks[0], torch.eye(DIM))

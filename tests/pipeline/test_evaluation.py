"""Episodes, groups and intervals."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from features.errors import UserError
from features.storage import digest
from models.nearest import Nearest
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips, is_correct
from pipeline.evaluation.protocols import Protocol
from pipeline.evaluation.sampling import Sampler, TangledGroupsError
from pipeline.evaluation.statistics import Outcomes, video_interval
from pipeline.evaluation.support_sets import episodic_accuracy
from pipeline.evaluation.trainer import Trainer, Validation
from tests.planted import DIM, accuracy, make_part, noisy, nuisance, trainer

# Each class's videos, as their groups: small numbers run across classes, and 0 is none.
CLASSES = st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=14), min_size=2, max_size=9)


def sampler_of(classes):
    labels = [str(label) for label, groups in enumerate(classes) for _ in groups]
    return Sampler(labels, [str(group or "") for groups in classes for group in groups])


def assert_sound(sampler, drawn, way, shot):
    for support, query, answers, classes in zip(drawn.support, *drawn[2:], strict=True):
        assert len({*support, *query}) == way * shot + len(query) and len(set(classes)) == way
        assert (sampler.classes[support] == classes[drawn.support_labels]).all()
        assert (sampler.classes[query] == classes[answers]).all()
        assert set(sampler.groups[support]).isdisjoint(sampler.groups[query])


@given(classes=CLASSES, way=st.integers(2, 4), shot=st.integers(1, 4), has_groups=st.booleans())
@pytest.mark.parametrize("queries", ["one", "balanced", "unbalanced", "rest"])
def test_episodes_are_distinct_videos_and_no_query_has_a_supports_group(
    queries, classes, way, shot, has_groups
):
    sampler = sampler_of([[group * has_groups for group in groups] for groups in classes])
    protocol = Protocol("test", way, shot, queries)
    if protocol.shortfall(sampler):
        assert queries not in ("one", "rest") or (sampler.room > shot).sum() < way
    elif queries == "rest":
        drawn = protocol.support_set(sampler, 1)
        assert_sound(sampler, drawn, way, shot)
        assert set(drawn.answers[0]) == set(range(way))
    else:
        assert_sound(sampler, drawn := protocol.episodes(sampler, 50), way, shot)
        fewer = protocol.episodes(sampler, 7)
        assert np.array_equal(fewer.support, drawn.support[:7]) and np.array_equal(
            fewer.query, drawn.query[:7]
        )


@pytest.mark.parametrize("groups", [[], [""] * 45, list(map(str, range(45)))])
def test_without_shared_groups_the_episodes_are_those_of_the_first_release(groups):
    sampler = Sampler(np.repeat(list("abcdef"), [5, 6, 7, 8, 9, 10]).tolist(), groups)
    drawn, one = sampler.shared("test", 5, 3, 100, 7), sampler.support_set("val", 4, 2, 1, 7)
    arrays = [drawn.support, drawn.query, drawn.answers, one.support, np.sort(one.query)]
    assert digest([array.tolist() for array in arrays]) == "aea20bfba7256258"


@pytest.mark.parametrize("groups", [[0, 0, 0, 0], [1, 1, 2, 2]])
def test_every_video_is_equally_likely_in_every_place(groups):
    drawn = sampler_of([groups] * 3).draw(2, 2, 60_000, np.random.default_rng(0))
    for column in [*drawn.support.T, drawn.query[:, 0]]:
        assert np.bincount(column) == pytest.approx([5000] * 12, rel=0.06)
    assert drawn.answers.mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("groups", [[0] * 40, [1 + n // 2 for n in range(40)]])
def test_the_order_of_queries_gives_nothing_away(groups):
    sampler, rng = sampler_of([groups] * 5), np.random.default_rng(0)
    training = sampler.draw(5, 1, 300, rng, queries=15).answers
    batched = sampler.batched("test", 5, 1, 60, 0, is_balanced=False).answers
    draws = [sampler.support_set("test", 5, 1, number, 0).answers for number in range(20)]
    for answers in ([training], [batched], draws):
        steps = np.concatenate([np.diff(rows).ravel() % 5 for rows in answers])
        assert np.bincount(steps).max() < 0.32 * len(steps)  # in turn, or by class, one step has nearly all


def test_unbalanced_queries_vary_as_dirichlets_shares_do_and_balanced_ones_do_not():
    sampler = sampler_of([[0] * 400] * 6)
    balanced, unbalanced = (
        sampler.batched("test", 5, 1, 600, 0, kind).answers == 0 for kind in (True, False)
    )
    assert balanced.shape == unbalanced.shape == (600, 75) and set(balanced.sum(1)) == {15}
    assert unbalanced.sum(1).std() == pytest.approx((75 * 0.16 * 85 / 11) ** 0.5, rel=0.15)


def test_groups_that_cannot_be_kept_apart_are_named_as_the_cause():
    assert "outside their largest group" in sampler_of([[1] * 9] * 5).shortfall(5, 1)
    with pytest.raises(TangledGroupsError, match="run across classes"):
        sampler_of([[1, 2], [2, 3], [3, 1]]).support_set("test", 3, 1, 0, 0)


@pytest.mark.parametrize(("shot", "group_size"), [(1, 1), (5, 1), (1, 4)])
def test_the_video_interval_predicts_how_other_videos_score(shot, group_size):
    sampler = sampler_of([[1 + (16 * label + n) // group_size for n in range(16)] for label in range(6)])
    rng, accuracies, intervals = np.random.default_rng(0), [], []
    centres = rng.standard_normal((6, 8))
    for _ in range(50):
        videos = centres[sampler.classes] + rng.standard_normal((96, 8))[sampler.groups]
        drawn = sampler.draw(5, shot, 4000, rng)
        distances = np.linalg.norm(videos[:, None] - videos, axis=-1)[drawn.query, drawn.support]
        correct = drawn.support_labels[distances.argmin(1)] == drawn.answers[:, 0]
        members = np.hstack([drawn.support, drawn.query])
        accuracies.append(100 * correct.mean())
        intervals.append(video_interval(correct, members, sampler.classes, sampler.groups))
    assert np.mean(intervals) == pytest.approx(1.96 * np.std(accuracies), rel=0.3)


@given(seed=st.integers(0, 1000), chance=st.sampled_from([0, 0.2, 0.9, 1]), count=st.integers(2, 300))
def test_the_video_interval_is_never_zero(seed, chance, count):
    sampler, rng = sampler_of([[0] * 7] * 5), np.random.default_rng(seed)
    drawn = sampler.draw(5, 5, count, rng)
    members = np.hstack([drawn.support, drawn.query])
    assert 1 < video_interval(rng.random(count) < chance, members, sampler.classes, sampler.groups) < 200


def test_a_paired_interval_covers_the_truth_when_seeds_differ():
    rng, hits = np.random.default_rng(0), []
    for _ in range(300):
        difficulty = rng.random(2000)
        ours, theirs = (
            Outcomes("same", 1.0 * (difficulty < rng.normal(mean, 0.02, (3, 1)))) for mean in (0.72, 0.7)
        )
        gain, ci95 = ours.minus(theirs)
        hits.append(abs(gain - 2) < ci95)
    assert 0.9 < np.mean(hits) < 0.99


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda s: s * torch.nan, "gave NaN scores"), (lambda s: s[..., 1:], "shape .* gave")],
)
def test_bad_scores_are_reported_as_what_they_are(spoil, message):
    class Faulty(Nearest):
        def score(self, bank, episodes):
            return spoil(super().score(bank, episodes))

    with pytest.raises(UserError, match=f"Faulty.score .*{message}"):
        accuracy(Faulty(DIM, None), make_part(noisy, 0), episodes=5)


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


def test_training_that_only_harms_stops_early_and_keeps_step_0(tmp_path, monkeypatch):
    falling = itertools.count(100, -1)
    monkeypatch.setattr(Validation, "accuracy", lambda *_: next(falling))
    settings = {"learning_rate": 0.1, "validate_every": 1, "patience": 2}
    model, history = trainer("plain-cmn", nuisance, tmp_path, **settings).run(DIM)
    assert (history["chosen_step"], history["curve"][-1]["step"]) == (0, 2)
    start, _ = trainer("plain-cmn", nuisance, tmp_path / "start", steps=0).run(DIM)
    torch.testing.assert_close(model.state_dict(), start.state_dict(), atol=0, rtol=0)


def test_each_label_gets_the_vector_of_its_own_class_name_in_episodes_and_draws():
    class ByName(Nearest):
        uses_names = True

        def score(self, bank, episodes):
            return bank[episodes.query] @ bank.names["stream"][episodes.classes].mT

    vectors = dict(zip("abcdef", np.eye(6, dtype="f"), strict=True))
    labels = sorted("abcdef" * 4)
    clips = Clips(labels, labels, [vectors[label][None] for label in labels])
    clips = replace(
        clips, embed_classes=lambda names: {"stream": np.stack([vectors[name] for name in names])}
    )
    method, drawn = ByName(6, None), clips.sampler.shared("test", 4, 2, 50, 0)
    assert is_correct(method, embed_clips(method, clips, "cpu", 50), drawn, "cpu").all()
    assert episodic_accuracy(method, clips, clips.sampler.support_set("test", 4, 2, 0, 0), "cpu") == 100

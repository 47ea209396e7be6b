"""The head on generated features, whose right answers are known."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from features import motion
from models.bank import Bank
from models.episodic import Episodes
from models.head import by_examples
from models.head.classifier import Head
from models.head.space import Space
from models.head.streams import pool, views_of
from tests.planted import untrained

DIM = 96


class World:
    """Classes are directions; a clip is its class's plus noise."""

    def __init__(self, seed, classes=12, noise=1.5):
        self.random, self.noise = np.random.default_rng(seed), noise
        self.centres = self.random.standard_normal((classes, DIM))

    def rows(self, labels):
        clips = self.centres[labels] + self.noise * self.random.standard_normal((len(labels), DIM))
        return clips[:, None].astype(np.float32)

    def clips(self, labels):
        return {"video": pool("video", self.rows(labels))}

    def head(self, sizes, **options):
        labels = np.repeat(np.arange(len(sizes)), sizes)
        return Head(self.clips(labels), labels, len(sizes), **options)

    def names(self, order):
        """As in an image-text model, a name's cosine to its clips is only about 0.1."""
        vectors = 0.2 * self.centres[order] / DIM**0.5
        return {"video": vectors - vectors.mean(1, keepdims=True)}


def each(classes, count):
    return np.repeat(np.arange(classes), count)


def over_worlds(measure, count=12, **world):
    return np.mean([measure(World(seed, **world)) for seed in range(count)], 0)


def right(head, pile, truth, **options):
    return np.mean(head.label(pile, closed=True, **options).best == truth)


def test_it_loads_neither_torch_nor_scipy():
    code = "import sys, models.head.classifier; sys.exit(bool({'torch', 'scipy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_whitening_equals_its_definition():
    world, members = World(0), np.eye(3, dtype=np.float32)[each(3, 4)]
    examples, new = views_of(world.clips(each(3, 4))), views_of(world.clips(each(3, 2)))
    space = Space(examples, members)
    joined = space.join(examples)
    residuals = joined - members @ (members.T @ joined / 4)
    ridge = sum(space.weights[view] * noise for view, noise in space.view_noise.items())
    metric = ridge * np.linalg.inv(residuals.T @ residuals + ridge * np.eye(joined.shape[1]))
    placed, plain = space.place(new), space.join(new)
    assert placed @ placed.T == pytest.approx(plain @ metric @ plain.T, abs=1e-4)


@pytest.mark.parametrize("sizes", [(1, 200), (1, *[10] * 9)])
def test_a_class_is_not_lost_for_being_small(sizes):
    def found(world):
        pile, even = world.clips([0] * 50), [1] * len(sizes)
        others = 1 + np.arange(50) % (len(sizes) - 1)
        small = [right(world.head(s), pile, 0, use_pile=False) for s in (sizes, even)]
        return *small, right(world.head(sizes), world.clips(others), others, use_pile=False)

    beside_large, beside_equals, large = over_worlds(found)
    assert beside_large > beside_equals - 0.05
    assert large > 0.9


def test_a_class_between_two_others_is_found():
    world = World(0, noise=0.7)
    world.centres[1] = (world.centres[0] + world.centres[2]) / 2
    assert right(world.head([5] * 3), world.clips([1] * 100), 1, use_pile=False) > 0.9


def test_a_useless_stream_does_no_harm():
    def both(world):
        labels, truth = each(5, 4), each(5, 20)
        plain = world.clips(labels), world.clips(truth)
        loud = [
            {
                **clips,
                "other": World(99 + n, noise=0.3).clips(world.random.integers(12, size=len(y)))["video"],
            }
            for n, (clips, y) in enumerate(zip(plain, (labels, truth), strict=True))
        ]
        heads = Head(plain[0], labels, 5), Head(loud[0], labels, 5)
        return right(heads[0], plain[1], truth), right(heads[1], loud[1], truth), heads[1].weights["other"]

    alone, joined, share = over_worlds(both, noise=1.3)
    assert joined > alone - 0.02
    assert share < 0.2


def motion_clips(random, kinds, ways):
    """Rows whose first half follows `kinds`, and whose second half is negated where `ways` is -1."""
    shapes = np.random.default_rng(0).random((3, 2, motion.DIM // 2)) * 0.15
    rows = shapes[kinds] * [[1], [0]] + shapes[2] * [[0], [0.5]] * np.reshape(ways, (-1, 1, 1))
    rows = rows[:, None] + 0.02 * random.standard_normal((len(kinds), 1, 2, motion.DIM // 2))
    rows[..., -2:] = 0
    return {"motion": pool("motion", rows.reshape(len(kinds), 1, -1).repeat(2, 1))}


@pytest.mark.parametrize("shots", [1, 3])
def test_direction_counts_where_the_classes_need_it_and_not_elsewhere(shots):
    random, labels, truth = np.random.default_rng(0), each(2, shots), each(2, 30)
    by_way = Head(motion_clips(random, 0 * labels, 1 - 2 * labels), labels, 2)
    assert right(by_way, motion_clips(random, 0 * truth, 1 - 2 * truth), truth) == 1
    by_kind = Head(motion_clips(random, labels, (-1) ** np.arange(len(labels))), labels, 2)
    assert right(by_kind, motion_clips(random, truth, random.choice([-1, 1], 60)), truth) == 1


def test_the_views_of_motion_follow_the_backbones_layout():
    row = np.zeros((1, motion.DIM), np.float32)
    row[0, [motion.DIM // 2, -1]] = 1, 0.5  # the first negated number, and the camera's roll
    symmetric, direction, camera = views_of({"motion": pool("motion", row)}).values()
    assert not symmetric.any()
    assert np.flatnonzero(direction).tolist() == [0]
    assert camera.tolist() == [0, 0, 0, 0.5]


def test_true_names_help_and_false_ones_do_no_harm():
    def by_naming(world):
        examples, truth = world.clips(range(6)), each(6, 20)
        pile, orders = (
            world.clips(truth),
            ([0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 0], [1, 0, 2, 3, 4, 5], range(6, 12)),
        )
        heads = [Head(examples, range(6), 6, names=names) for names in (None, *map(world.names, orders))]
        return [right(head, pile, truth, use_pile=False) for head in heads]

    nameless, true, *false = over_worlds(by_naming, noise=2)
    assert true > nameless + 0.1
    assert min(false) > nameless - 0.02


@pytest.mark.parametrize("sizes", [(0, 0, 0), (3, 3, 0)])
def test_a_class_may_have_only_a_name(sizes):
    world, truth = World(0, noise=1), each(3, 20)
    verdict = world.head(sizes, names=world.names([0, 1, 2])).label(world.clips(truth))
    assert np.mean((verdict.best == truth) & ~verdict.is_none) > 0.95
    assert (verdict.nearest[:, 2] == -1).all()


def test_a_class_by_name_does_not_swallow_those_with_meaningless_names():
    world, truth = World(0, noise=1), each(3, 20)
    assert right(world.head((3, 3, 0), names=world.names([7, 8, 2])), world.clips(truth), truth) > 0.9


def test_the_pile_helps_when_even_and_does_no_harm_when_lopsided():
    def gains(world):
        head = world.head([1] * 5)
        piles = [(world.clips(truth), truth) for truth in (each(5, 20), np.r_[[0] * 180, each(5, 5)[5:]])]
        return [right(head, *pile) - right(head, *pile, use_pile=False) for pile in piles]

    even, lopsided = over_worlds(gains)
    assert even > 0.05
    assert lopsided > -0.005


@pytest.mark.parametrize("noise", [1.5, 3])
def test_confidence_follows_accuracy(noise):
    def gap(world):
        truth = each(6, 40)
        verdict = world.head([5] * 6).label(world.clips(truth), closed=True)
        return verdict.confidence.mean() - np.mean(verdict.best == truth)

    assert abs(over_worlds(gap, noise=noise)) < 0.08


def test_strangers_are_refused_and_a_pile_without_them_is_not():
    def rates(world):
        head, truth = world.head([3] * 5), each(10, 10)
        mixed, clean = head.label(world.clips(truth)), head.label(world.clips(truth[:50]))
        alone = [head.label(world.clips([label])).is_none[0] for label in (0, 9)]
        return mixed.is_none[:50].mean(), mixed.is_none[50:].mean(), clean.is_none.mean(), *alone

    members, strangers, clean, lone_member, lone_stranger = over_worlds(rates, noise=0.8)
    assert max(members, clean, lone_member) < 0.03
    assert min(strangers, lone_stranger) > 0.9


def test_classes_that_barely_differ_are_not_taken_for_strangers():
    def refused(world):
        return [world.head([shots] * 4).label(world.clips(each(4, 3))).is_none.mean() for shots in (1, 2, 3)]

    assert over_worlds(refused, 30, noise=3).max() < 0.03


def test_negative_examples_catch_what_resembles_a_class():
    world = World(0, noise=0.7)
    world.centres[2] = world.centres[0] + 0.5 * world.centres[2]
    pile = world.clips(each(3, 20))
    assert world.head([4, 4]).label(pile).is_none[40:].mean() < 0.5
    verdict = world.head([4, 4, 4], none=2).label(pile)
    assert np.mean(verdict.is_none == (each(3, 20) == 2)) > 0.9
    assert 2 not in verdict.best


@pytest.mark.parametrize("shots", [1, 2, 4])
def test_one_class_ranks_the_pile(shots):
    world = World(0, noise=0.8)
    known = world.head([shots]).label(world.clips(each(6, 10))).known
    assert set(np.argsort(-known)[:10]) == set(range(10))
    assert known[:10].mean() > 0.7
    assert known[10:].mean() < 0.1


@pytest.mark.parametrize("sizes", [[4], [3, 3, 3]], ids=str)
def test_a_lone_member_is_found_among_strangers(sizes):
    def found(world):
        is_none = world.head(sizes).label(world.clips([0, *(4 + each(6, 5))])).is_none
        return not is_none[0], is_none[1:].mean()

    assert min(over_worlds(found, noise=0.8)) > 0.9


def test_answers_in_the_asking_order_meet_more_errors_than_chance():
    def met(world):
        truth = each(6, 20)
        verdict = world.head([2] * 6).label(world.clips(truth), closed=True)
        wrong = verdict.best != truth
        return wrong[verdict.asking_order()[:20]].mean(), wrong.mean()

    first, overall = over_worlds(met, noise=2)
    assert first > 2 * overall


@pytest.mark.parametrize("sizes", [(2,) * 6, (5,) * 6, (3, 60)], ids=str)
def test_the_estimate_is_near_the_truth(sizes):
    def compared(world):
        head, truth = world.head(sizes), each(len(sizes), 50)
        said, true = head.estimate(), right(head, world.clips(truth), truth, use_pile=False)
        return said.accuracy - true, said.low <= true <= said.high

    bias, covered = over_worlds(compared, 20)
    assert -0.15 < bias < 0.03
    assert covered >= 0.8


def recordings(world, scenes, cuts):
    """Clips cut from recordings that have nothing to do with their classes."""
    return pool("video", world.rows(np.repeat(scenes, cuts)))


def test_clips_of_one_source_are_held_out_together():
    labels, groups = each(2, 24), list(map(str, each(12, 4)))
    clips = {"video": recordings(World(0, noise=0.7), range(12), 4)}
    assert Head(clips, labels, 2).estimate().accuracy > 0.95  # the leak
    assert Head(clips, labels, 2, groups).estimate().accuracy < 0.75


def test_near_copies_are_spotted_without_groups():
    clips = {"video": recordings(World(0, noise=0.15), range(12), 4)}
    head = Head(clips, each(2, 24), 2)
    assert head.copies == np.arange(48).reshape(12, 4).tolist()
    assert head.estimate().accuracy < 0.75
    assert Head({"video": clips["video"][:8]}, each(2, 4), 2).estimate() is None
    assert not World(0).head([5, 5]).copies


def test_a_mislabelled_example_is_named():
    world, labels = World(0, noise=0.8), each(3, 6)
    estimate = Head(world.clips([2, *labels[1:]]), labels, 3).estimate()
    assert [doubt[:2] for doubt in estimate.doubtful] == [(0, 2)]
    assert estimate.confused == [(0, 2, 1)]


def test_a_pile_in_chunks_is_labelled_as_a_whole_one(monkeypatch):
    world = World(0)
    head, pile = world.head([3] * 4), world.clips(each(4, 30))
    whole = head.label(pile, use_pile=False)
    nearest = whole.nearest
    monkeypatch.setattr(by_examples, "CHUNK", 50)
    chunked = head.label(pile, use_pile=False)
    assert chunked.confidence == pytest.approx(whole.confidence, abs=1e-4)
    assert (chunked.nearest == nearest).all()
    assert right(head, pile, each(4, 30)) > 0.9


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # those come from earlier tests' garbage
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.integers(1, 4), min_size=1, max_size=4),
    count=st.integers(0, 9),
    scale=st.sampled_from([0, 1e-8, 1, 1e4]),
    noise=st.sampled_from([0, 1]),
    stream=st.sampled_from(["video", "motion"]),
    has_none=st.booleans(),
)
def test_any_input_gives_probabilities(sizes, count, scale, noise, stream, has_none):
    world, labels = World(0, noise=noise), np.repeat(np.arange(len(sizes)), sizes)
    examples, pile = ({stream: pool(stream, scale * world.rows(y))} for y in (labels, np.arange(count)))
    head = Head(examples, labels, len(sizes), none=0 if has_none and len(sizes) > 1 else None)
    verdict = head.label(pile)
    assert verdict.probabilities.sum(1) == pytest.approx(np.ones(count))
    assert all(((values >= 0) & (values <= 1)).all() for values in (verdict.known, verdict.confidence))
    assert sorted(verdict.asking_order()) == list(range(count))
    assert not (said := head.estimate()) or 0 <= said.low <= said.accuracy <= said.high <= 1


@pytest.mark.parametrize(("name", "use_pile"), [("best", False), ("best-transductive", True)])
def test_the_tables_score_the_same_head(name, use_pile):
    world, labels = World(0, noise=2.5), each(4, 2)
    rows = world.rows(np.r_[labels, each(4, 8)]) + world.random.standard_normal((40, 3, DIM), np.float32)
    names, clips = world.names([0, 1, 2, 3])["video"], pool("", rows)
    head = Head({"": clips[:8]}, labels, 4, names={"": names})
    expected = head.label({"": clips[8:]}, closed=True, use_pile=use_pile).best

    method = untrained(name, DIM)
    bank = Bank(method.embed(torch.from_numpy(rows), torch.ones(40, 3, dtype=torch.bool)))
    bank.names = {"": torch.tensor(names[::-1].copy()).float()}
    videos = torch.arange(40)[None]
    episodes = Episodes(videos[:, :8], torch.from_numpy(labels), videos[:, 8:], torch.tensor([[3, 2, 1, 0]]))
    assert method.score(bank, episodes)[0].argmax(1).tolist() == expected.tolist()

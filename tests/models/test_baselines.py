"""Each batched method against a plain version of it, and each trained one on a planted signal."""

from itertools import combinations, product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from easyfsl.methods import PrototypicalNetworks
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from models import bank as bank_module
from models.bank import Bank
from models.fitted import Support
from models.pooling import unit
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips, score_episodes, to_episodes
from pipeline.evaluation.methods import built_in
from pipeline.evaluation.sampling import draw
from tests.planted import DIM, accuracy, make_part, noisy, nuisance, trainer, untrained

EPISODIC = [name for name, method in built_in().items() if method.kind == "episodic"]
PART = make_part(noisy, 0, 6, 6)


def stretched(clip, count):
    return clip[[int((n + 0.5) * len(clip) / count) for n in range(count)]]


def means(clips):
    return torch.stack([clip.mean(0) for clip in clips])


def by_class(values, labels, reduce=torch.mean):
    return torch.stack([reduce(values[labels == label], 0) for label in labels.unique()])


def plain_nearest(_, support, labels, query):
    return by_class(unit(means(support)) @ unit(query.mean(0)), labels, torch.amax)


def plain_simpleshot(method, support, labels, query):
    prototypes = by_class(unit(means(support) - method.centre), labels)
    return -(prototypes - unit(query.mean(0) - method.centre)).square().sum(1)


def plain_logistic(method, support, labels, query):
    fitted = LogisticRegression(alpha=1 / method.settings.c, tol=1e-9).fit(
        unit(means(support)).double(), labels
    )
    return torch.tensor(fitted.decision_function(unit(means([query])).double())[0]).float()


def plain_maml(method, support, labels, query):
    x = unit(method.gains(unit(means(map(method.standardize, [*support, query]))) - method.centre))
    zeros = [torch.zeros(shape, requires_grad=True) for shape in ((DIM, 3), (method.settings.hidden, 3), 3)]
    weights = [method.first.weight, method.first.bias, *zeros]

    def logits(inputs):
        w, b, a, v, c = weights
        return inputs @ a + torch.relu(inputs @ w.T + b) @ v + c

    for _ in range(method.settings.test_inner_steps):
        gradients = torch.autograd.grad(F.cross_entropy(logits(x[:-1]), labels), weights)
        weights = [w - method.settings.inner_rate * g for w, g in zip(weights, gradients, strict=True)]
    return logits(x[-1])


def plain_matching(method, support, labels, query):
    *x, q = unit(method.gains(means(map(method.standardize, [*support, query]))))
    x = torch.stack(x)
    hidden = method.settings.hidden
    both = method.support_lstm(method.narrow(x))[0]
    context = both[:, :hidden] + both[:, hidden:]
    g, f, state = unit(x + method.widen_support(context) / hidden**0.5), q, None
    for _ in range(method.settings.reads):
        read = torch.softmax(method.log_sharpness.exp() * g @ f, 0) @ (method.narrow(x) + context)
        state = method.query_lstm(torch.cat([method.narrow(q), read]), state)
        f = unit(q + method.widen_query(state[0]) / hidden**0.5)
    return by_class(torch.softmax(method.log_sharpness.exp() * g @ f, 0), labels, torch.sum).log()


def plain_episode_lstm(method, support, labels, query):
    x = unit(torch.stack([stretched(clip, 10) for clip in [*support, query]]))
    x = x - x[:-1].mean((0, 1))
    lstm = torch.nn.LSTM(DIM, method.settings.hidden, batch_first=True)
    lstm.load_state_dict(method.start.state_dict())
    lstm.bias_hh_l0.requires_grad_(False)  # the two biases are one
    head = torch.zeros(method.settings.hidden, 3, requires_grad=True)
    optimizer = torch.optim.Adam([*lstm.parameters(), head], method.settings.rate)
    for _ in range(method.settings.iterations):
        optimizer.zero_grad()
        F.cross_entropy(lstm(x[:-1])[0].mean(1) @ head, labels, reduction="sum").backward()
        optimizer.step()
    return lstm(x[-1])[0].mean(0) @ head


def frame_cosines(support, query):
    return [unit(stretched(query, 10)) @ unit(stretched(clip, 10)).T for clip in support]


def plain_frame_matching(_, support, labels, query):
    return by_class(
        torch.stack([c.amax(0).mean() + c.amax(1).mean() for c in frame_cosines(support, query)]), labels
    )


def plain_otam(method, support, labels, query):
    smoothing, moves = method.settings.smoothing, np.array(list(product((0, 1), repeat=9)))
    paths = np.array(
        [start + np.cumsum([0, *move]) for start in range(10) for move in moves if start + move.sum() < 10]
    )

    def soft_best(cosines):
        return smoothing * torch.logsumexp((cosines[paths, np.arange(10)] - 1).sum(1) / smoothing, 0)

    return by_class(
        torch.stack([soft_best(c) + soft_best(c.T) for c in frame_cosines(support, query)]), labels
    )


def plain_trx(method, support, labels, query):
    def tuples(clip, layer, order):
        frames = unit(unit(stretched(clip, 8)) - method.centre) + method.positions
        joined = torch.stack([frames[list(chosen)].flatten() for chosen in combinations(range(8), order)])
        return joined @ torch.cat(layer.weight.chunk(order), 1).T

    scores = torch.zeros(3)
    for (order, part), label in product(method.transformers.items(), range(3)):
        clips = [clip for clip, own in zip(support, labels, strict=True) if own == label]
        keys, values = (
            torch.cat([tuples(c, layer, int(order)) for c in clips]) for layer in (part.keys, part.values)
        )
        logits = part.norm(tuples(query, part.keys, int(order))) @ part.norm(keys).T / part.width**0.5
        scores[label] -= (
            (unit(tuples(query, part.values, int(order))) - unit(logits.softmax(1) @ values))
            .square()
            .sum(1)
            .mean()
        )
    return method.log_scale.exp() * scores / 2


ORACLES = {
    "nearest-pretrain": (plain_nearest, {}),
    "simpleshot": (plain_simpleshot, {}),
    "logistic-regression": (plain_logistic, {}),
    "maml": (plain_maml, {"inner_rate": 0.3}),
    "matching-net": (plain_matching, {"sharpness": 5}),
    "lstm-no-memory": (plain_episode_lstm, {}),
    "frame-matching": (plain_frame_matching, {}),
    "otam": (plain_otam, {}),
    "trx": (plain_trx, {"width": 16}),
}


@pytest.mark.parametrize("name", ORACLES)
def test_batched_method_equals_its_plain_version(name):
    oracle, settings = ORACLES[name]
    method, generator = untrained(name, **settings), torch.Generator().manual_seed(0)
    method.observe(PART.batches("cpu"))
    for parameter in method.parameters():
        parameter.data += 0.1 * torch.randn(parameter.shape, generator=generator)
    drawn = draw(PART.sizes, 3, 2, 4, np.random.default_rng(0))
    scores = score_episodes(method, embed_clips(method, PART, "cpu", 10_000), to_episodes(drawn, "cpu"))[:, 0]
    for ours, support, query in zip(scores, drawn.support, drawn.query, strict=True):
        *clips, asked = (torch.from_numpy(PART.clips[video]) for video in [*support, *query])
        expected = oracle(method, clips, torch.from_numpy(drawn.support_labels), asked).detach()
        torch.testing.assert_close(ours - ours.mean(), expected - expected.mean(), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("name", EPISODIC)
def test_scores_depend_on_neither_batch_nor_padding_nor_tables(name, monkeypatch):
    method = untrained(name)
    drawn = draw(PART.sizes, 3, 3, 4, np.random.default_rng(1))
    episodes = to_episodes(drawn, "cpu")
    monkeypatch.setattr(bank_module, "BLOCK_VECTORS", 50)
    together = score_episodes(method, embed_clips(method, PART, "cpu", 10_000), episodes)
    with torch.no_grad():
        singles = [Bank(method.embed(*PART.batch([video], "cpu"))).fields for video in range(len(PART))]
    bank = Bank({field: torch.cat([single[field] for single in singles]) for field in singles[0]})
    apart = torch.cat([score_episodes(method, bank, episodes[n : n + 1]) for n in range(4)])
    torch.testing.assert_close(together, apart, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("shot", [1, 5])
def test_protonet_predicts_as_easyfsl_does(shot):
    method, peer, vectors = (
        untrained("protonet"),
        PrototypicalNetworks(),
        means(map(torch.from_numpy, PART.clips)),
    )
    episodes = to_episodes(draw(PART.sizes, 5, shot, 500, np.random.default_rng(0)), "cpu")
    ours = score_episodes(method, embed_clips(method, PART, "cpu", 500), episodes).argmax(-1)
    for support, query, prediction in zip(episodes.support, episodes.query, ours, strict=True):
        peer.process_support_set(vectors[support], episodes.support_labels)
        assert peer(vectors[query]).argmax() == prediction


@pytest.mark.parametrize("name", ["matching-net", "maml", "plain-cmn", "lstm-emb"])
def test_default_training_learns_to_ignore_a_planted_nuisance(name, tmp_path):
    """Only the run's length and the number of validation episodes are cut, for time."""
    model, _ = trainer(name, nuisance, tmp_path, steps=30, validation_episodes=100).run(DIM)
    start, _ = trainer(name, nuisance, tmp_path, steps=0, validation_episodes=100).run(DIM)
    unseen = make_part(nuisance, 3)
    assert accuracy(model, unseen, episodes=500) >= accuracy(start, unseen, episodes=500) + 3


def test_default_trx_learns_to_ignore_a_few_loud_directions(tmp_path):
    mixing = np.random.default_rng(0).standard_normal((DIM + 4, 256))

    def loud(rng, centre):
        return np.concatenate([centre, 7 * rng.standard_normal(4)]) @ mixing + rng.standard_normal((2, 256))

    curve = trainer("trx", loud, tmp_path, steps=20, sharpness=1, validation_episodes=50).run(256)[1]["curve"]
    assert curve[-1]["accuracy"] >= curve[0]["accuracy"] + 3


@pytest.mark.parametrize("name", ["cmn", "logistic-regression", "lstm-no-memory"])
def test_real_labels_are_learned_and_shuffled_ones_give_chance(name):
    part = make_part(noisy, 4, classes=20, each=30)
    shuffled = Clips(
        part.ids, part.labels, [part.clips[n] for n in np.random.default_rng(0).permutation(len(part))]
    )
    method = untrained(name)
    assert accuracy(method, part, shot=3, episodes=100) > 60
    assert accuracy(method, shuffled, shot=3, episodes=300) == pytest.approx(20, abs=7)


def test_otam_and_trx_tell_a_sequence_from_its_reverse():
    rng = np.random.default_rng(0)
    story = rng.standard_normal((10, DIM))
    clips = [
        (story[::step] + 0.5 * rng.standard_normal(story.shape)).astype(np.float32)
        for step in [1] * 100 + [-1] * 100
    ]
    part = Clips(list(map(str, range(200))), ["forward"] * 100 + ["backward"] * 100, clips)
    assert accuracy(untrained("nearest-pretrain"), part, way=2) == pytest.approx(50, abs=5)
    assert accuracy(untrained("otam"), part, way=2) > 95
    assert accuracy(untrained("trx", width=32), part, way=2) > 95


def test_frame_votes_discounts_frames_that_do_not_belong():
    def with_cutaway(rng, centre):
        return np.vstack(
            [centre + 0.3 * rng.standard_normal((7, DIM)), 4 * rng.standard_normal((1, DIM)).repeat(3, 0)]
        )

    part = make_part(with_cutaway, 0)
    assert accuracy(untrained("frame-votes"), part) > accuracy(untrained("nearest-pretrain"), part) + 20


def test_fitted_baselines_equal_their_definitions():
    x, labels = PART.pooled("cpu"), torch.from_numpy(PART.classes)
    support, queries = Support(x[::2], labels[::2]), x[1::2]
    methods = {name: untrained(name) for name in ("knn-l1", "knn-l2", "exemplar-svm")}
    for method in methods.values():
        method.fit(support, torch.Generator())
    for name, p in (("knn-l1", 1), ("knn-l2", 2)):
        nearest = (queries[:, None] - support.features).abs().pow(p).sum(-1).argmin(1)
        assert torch.equal(methods[name].predict(queries).argmax(1), support.labels[nearest])
    margins = []
    for exemplar, label in zip(support.features, support.labels, strict=True):
        rows = torch.cat([support.features[support.labels != label], exemplar[None]])
        svm = SVC(C=0.1, kernel="linear", class_weight={1: len(rows) - 1}).fit(
            10 * rows, [0] * (len(rows) - 1) + [1]
        )
        margins.append(torch.tensor(svm.decision_function(10 * queries)).float())
    expected = by_class(torch.stack(margins), support.labels).T
    torch.testing.assert_close(methods["exemplar-svm"].predict(queries), expected, atol=5e-3, rtol=0)

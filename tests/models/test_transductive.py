"""Methods that see all of an episode's queries, against plain versions on the vectors themselves."""

import numpy as np
import pytest
import torch

from models.pooling import unit
from pipeline.evaluation.evaluator import embed_clips, is_correct, score_episodes, to_episodes
from pipeline.evaluation.methods import built_in
from pipeline.evaluation.sampling import draw
from tests.planted import make_part, noisy, untrained

CLIPS = make_part(noisy, 0, 10, 20)


def plain_soft_k_means(settings, support, members, queries):
    centres = members @ support / members.sum(1, keepdim=True)
    for _ in range(settings.iterations + 1):
        shares = (-settings.sharpness * torch.cdist(centres, queries) ** 2).softmax(0)
        centres = (members @ support + shares @ queries) / (members.sum(1) + shares.sum(1))[:, None]
    return shares.T


def plain_pt_map(settings, support, members, queries):
    centres = members @ support / members.sum(1, keepdim=True)
    for _ in range(settings.iterations + 1):
        plan = (-settings.sharpness * torch.cdist(centres, queries) ** 2).softmax(0)
        for _ in range(settings.scalings):
            plan *= len(queries) / len(centres) / plan.sum(1, keepdim=True)
            plan /= plan.sum(0)
        means = (members @ support + plan @ queries) / (members.sum(1) + plan.sum(1))[:, None]
        centres += settings.rate * (means - centres)
    return plan.T


@pytest.mark.parametrize(("name", "plain"), [("soft-k-means", plain_soft_k_means), ("pt-map", plain_pt_map)])
def test_it_equals_its_plain_version_and_gains_from_the_other_queries(name, plain):
    method = untrained(name)
    bank, drawn = embed_clips(method, CLIPS, "cpu"), draw(CLIPS.sizes, 5, 1, 60, np.random.default_rng(0), 50)
    episodes = to_episodes(drawn, "cpu")[:3]
    for number, scores in enumerate(score_episodes(method, bank, episodes)):
        vectors = bank[torch.cat([episodes.support[number], episodes.query[number]])]
        support, queries = unit(vectors - vectors.mean(0)).split([5, 50])
        expected = plain(method.settings, support, episodes.one_hot.T, queries)
        torch.testing.assert_close(scores.softmax(1), expected, atol=1e-3, rtol=0)
    unrefined = untrained(name, iterations=0)
    assert (
        is_correct(method, bank, drawn, "cpu").mean()
        > is_correct(unrefined, bank, drawn, "cpu").mean() + 0.01
    )


@pytest.mark.parametrize("name", [name for name, method in built_in().items() if method.kind == "episodic"])
def test_only_a_method_that_says_so_looks_at_the_other_queries(name):
    method, clips = untrained(name), CLIPS.subset(range(0, 200, 2))
    bank, drawn = embed_clips(method, clips, "cpu"), draw(clips.sizes, 3, 2, 2, np.random.default_rng(0), 24)
    together, fewer = (
        score_episodes(method, bank, to_episodes(drawn._replace(query=drawn.query[:, :n]), "cpu"))[:, :2]
        for n in (24, 2)
    )
    assert torch.allclose(together, fewer, atol=1e-3, rtol=1e-3) != built_in()[name].transductive

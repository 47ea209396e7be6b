"""Draw episodes, all at once. Fewer episodes are always the first rows of more.

Videos are numbered class by class. A query never shares a group with any support of its episode.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from features.errors import UserError
from features.manifest import PARTS

MAX_WAY, MAX_QUERIES = 100, 200  # of a draw, as in the abstraction memory's paper
BATCH_QUERIES = 15  # for each class of a transductive episode
CONCENTRATION = 2  # of the Dirichlet distribution of unbalanced queries (Veilleux et al. 2021)
CHUNK, MAX_EMPTY_CHUNKS = 32, 20


class Drawn(NamedTuple):
    support: np.ndarray  # (episodes, shot × way): one video of each label, then a second of each, …
    support_labels: np.ndarray  # (shot × way,)
    query: np.ndarray  # (episodes, queries)
    answers: np.ndarray  # (episodes, queries)
    classes: np.ndarray | None = None  # (episodes, way): the class that each label means


class TangledGroupsError(UserError):
    """Groups run across classes so that no choice of supports leaves every class its queries."""


class Sampler:
    """The episodes of one part. `labels` is sorted by class; a video whose group is "" shares none."""

    def __init__(self, labels: Sequence[str], groups: Sequence[str] = ()) -> None:
        self.classes = _numbered(labels)
        self.sizes = np.bincount(self.classes)
        self.groups = _numbered([group or video for video, group in enumerate(groups or [""] * len(labels))])
        self.is_grouped = len(set(self.groups.tolist())) < len(labels)

    @cached_property
    def room(self) -> np.ndarray:
        """Each class's size, with its largest group counted as one: this many can always be kept apart."""
        pairs, counts = np.unique(self._pairs(self.classes, self.groups), return_counts=True)
        largest = np.zeros_like(self.sizes)
        np.maximum.at(largest, pairs // max(1, len(self.groups)), counts)
        return self.sizes - largest + 1

    def shortfall(self, way: int, shot: int, each: int = 1) -> str:
        """Why there is no episode with `each` queries a class, or "" if there is."""
        enough = int((self.room >= shot + each).sum())
        if enough >= way:
            return ""
        if len(self.sizes) < way:
            return f"{way}-way needs {way} classes, and there are {len(self.sizes)}"
        if (self.sizes >= shot + each).sum() >= way:
            needed = f"{shot + each - 1} or more clips outside their largest group"
            return f"{way}-way {shot}-shot needs {way} classes with {needed}, and there are {enough}"
        return f"{way}-way {shot}-shot needs {way} classes of {shot + each} or more, and there are {enough}"

    def all_ways(self, shot: int, most: int | None = MAX_WAY) -> int:
        enough = int((self.room > shot).sum())
        return max(2, min(most or enough, enough))

    def largest_shot(self, way: int, wanted: int, each: int = 1) -> int:
        """The most supports a class, up to `wanted`, that `way` classes can give; 0 if they cannot."""
        return next((shot for shot in range(wanted, 0, -1) if not self.shortfall(way, shot, each)), 0)

    def shared(self, part: str, way: int, shot: int, count: int, seed: int) -> Drawn:
        """The episodes that every method is scored on."""
        return self.draw(way, shot, count, _shared_rng(part, way, shot, seed))

    def draw(self, way: int, shot: int, count: int, rng: np.random.Generator, queries: int = 1) -> Drawn:
        if not self.is_grouped:
            return draw(self.sizes, way, shot, count, rng, queries)
        if queries == 1:
            return self._around_one_query(way, shot, count, rng)
        return self._with_queries(way, shot, count, rng, queries)

    def batch_queries(self, shot: int) -> int:
        """A class's queries in a transductive episode: at most half its spare videos, so that shares vary."""
        spare = self.room[self.room > shot] - shot
        return int(np.clip(np.median(spare) // 2, 1, BATCH_QUERIES)) if len(spare) else 1

    def batched(self, part: str, way: int, shot: int, count: int, seed: int, is_balanced: bool) -> Drawn:
        """Shared episodes with many queries, for methods that see them all at once."""
        rng = _shared_rng(part, way, shot, seed, 1)
        return self._with_queries(way, shot, count, rng, way * self.batch_queries(shot), is_balanced)

    def support_set(self, part: str, way: int, shot: int, number: int, seed: int) -> Drawn:
        """One draw: a support set, with the rest of its classes as queries."""
        rng = _shared_rng(part, way, shot, seed, 2, number)
        if self.is_grouped:
            support = self._with_queries(way, shot, 1, rng, way).support[0]
        else:
            support = self.shared(part, way, shot, number + 1, seed).support[number]
        classes, is_free = self.classes[support[:way]], ~np.isin(self.groups, self.groups[support])
        rest = [np.flatnonzero(is_free & (self.classes == c))[:MAX_QUERIES] for c in classes]
        answers = np.repeat(np.arange(way), [len(videos) for videos in rest])
        order = rng.permutation(len(answers))
        query = np.concatenate(rest)[None, order]
        return Drawn(support[None], np.tile(np.arange(way), shot), query, answers[None, order], classes[None])

    def _pairs(self, classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return classes * len(self.groups) + groups

    def _around_one_query(self, way: int, shot: int, count: int, rng: np.random.Generator) -> Drawn:
        """Any video of a class is as likely to be the query; the supports then step over its group."""
        eligible = np.flatnonzero(self.room > shot)
        uniform = rng.random((count, 2 + way + shot * way)).T
        classes = eligible[_distinct(uniform[2 : 2 + way], len(eligible))]  # (way, episodes)
        starts, answers = np.cumsum(self.sizes) - self.sizes, (uniform[0] * way).astype(np.int64)
        asked = classes[answers, np.arange(count)]
        query = starts[asked] + (uniform[1] * self.sizes[asked]).astype(np.int64)

        pairs = self._pairs(self.classes, self.groups)
        by_group, barred = np.argsort(pairs, kind="stable"), self._pairs(classes, self.groups[query])
        first, last = (np.searchsorted(pairs[by_group], barred, side) for side in ("left", "right"))
        left = self.sizes[classes] - (last - first)
        places = starts[classes] + _distinct(uniform[2 + way :].reshape(shot, way, count), left)
        support = by_group[places + (places >= first) * (last - first)].reshape(-1, count).T.copy()
        return Drawn(
            support, np.tile(np.arange(way), shot), query[:, None], answers[:, None], classes.T.copy()
        )

    def _with_queries(
        self,
        way: int,
        shot: int,
        count: int,
        rng: np.random.Generator,
        queries: int,
        is_balanced: bool = True,
    ) -> Drawn:
        chunks, each = [], math.ceil(queries / way)
        for classes, support, free in self._supports(way, shot, each, rng):
            # Sorting by exponential times over weights samples without replacement, by weight.
            times = np.where(free >= 0, rng.exponential(size=free.shape), np.inf)
            if is_balanced:
                turns = times.argsort(2).argsort(2) + rng.random((len(free), way, 1))
                times = np.where(free >= 0, turns, np.inf)
            else:
                shares = rng.dirichlet(np.full(way, CONCENTRATION), len(free))
                times *= ((free >= 0).sum(2) / shares)[..., None]
            picks = rng.permuted(times.reshape(len(free), -1).argsort(1)[:, :queries], axis=1)
            query = np.take_along_axis(free.reshape(len(free), -1), picks, 1)
            chunks.append((support, query, picks // free.shape[2], classes))
            if sum(len(chunk[0]) for chunk in chunks) >= count:
                break
        support, query, answers, classes = (
            np.concatenate(part)[:count] for part in zip(*chunks, strict=True)
        )
        return Drawn(support, np.tile(np.arange(way), shot), query, answers, classes)

    def _supports(
        self, way: int, shot: int, each: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Chunks of classes, supports, and the `each` or more videos a class that may be queries; -1 pads.

        Class by class, the groups are lined up at random and cut in two; supports come from past the cut.
        A group keeps its side in the classes that follow.
        """
        eligible, rows = np.flatnonzero(self.room >= shot + each), np.arange(CHUNK)[:, None]
        starts, places = np.cumsum(self.sizes) - self.sizes, np.arange(self.sizes.max())
        groups = np.append(self.groups, self.groups.max() + 1)  # the last is padding's
        empty = 0
        while empty < MAX_EMPTY_CHUNKS:
            classes = eligible[_distinct(rng.random((way, CHUNK)), len(eligible))].T
            videos = np.where(
                places < self.sizes[classes][..., None], starts[classes][..., None] + places, -1
            )
            line = rng.random((CHUNK, groups[-1] + 1))
            support, is_apart = np.empty((CHUNK, shot, way), np.int64), np.ones(CHUNK, bool)
            for label, members in enumerate(videos.transpose(1, 0, 2)):
                positions = np.where(members >= 0, line[rows, groups[members]], np.nan)
                ordered = np.sort(positions)
                low, high = ordered[:, each - 1], ordered[rows[:, 0], self.sizes[classes[:, label]] - shot]
                is_past = positions > ((low + high) / 2)[:, None]
                is_apart &= low < high
                line[rows, groups[members]] = is_past
                picks = (rng.random(members.shape) - is_past).argsort(1)[:, :shot]
                support[:, :, label] = members[rows, picks]
            is_taken = np.zeros(line.shape, bool)
            is_taken[rows, groups[support.reshape(CHUNK, -1)]] = True
            free = np.where(is_taken[rows[..., None], groups[videos]], -1, videos)
            empty = 0 if is_apart.any() else empty + 1
            if is_apart.any():
                yield classes[is_apart], support.reshape(CHUNK, -1)[is_apart], free[is_apart]
        raise TangledGroupsError(
            f"the groups run across classes, so no {way}-way {shot}-shot supports leave every class its "
            "queries. Use fewer --ways or --shots, or other --groups"
        )


def draw(
    sizes: np.ndarray, way: int, shot: int, count: int, rng: np.random.Generator, queries: int = 1
) -> Drawn:
    """Episodes of videos that share no group. `sizes` counts each class."""
    each = shot + math.ceil(queries / way)
    eligible = np.flatnonzero(sizes >= each)
    uniform = rng.random((count, 1 + way + each * way)).T
    classes = eligible[_distinct(uniform[1 : 1 + way], len(eligible))]  # (way, episodes)
    starts = np.cumsum(sizes) - sizes
    videos = starts[classes] + _distinct(uniform[1 + way :].reshape(each, way, count), sizes[classes])
    turns = np.arange(queries)[:, None]
    if queries > 1:  # in turn, each query's place would tell its answer
        turns = rng.spawn(1)[0].permuted(np.tile(turns, count).T, axis=1).T
    answers = ((uniform[0] * way).astype(np.int64) + turns) % way
    query = videos[shot + turns // way, answers, np.arange(count)]
    support = np.ascontiguousarray(videos[:shot].reshape(-1, count).T)
    return Drawn(support, np.tile(np.arange(way), shot), query.T.copy(), answers.T.copy(), classes.T.copy())


def _shared_rng(part: str, way: int, shot: int, seed: int, *kind: int) -> np.random.Generator:
    return np.random.default_rng([seed, PARTS.index(part), way, shot, *kind])


def _numbered(names: Sequence[object]) -> np.ndarray:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)


def _distinct(uniform: np.ndarray, n: int | np.ndarray) -> np.ndarray:
    """Distinct numbers below n along the first axis, in uniformly random order: a Lehmer code, decoded."""
    picks = np.stack([(row * (n - rank)).astype(np.int32) for rank, row in enumerate(uniform)])
    for rank in reversed(range(len(picks) - 1)):
        picks[rank + 1 :] += picks[rank + 1 :] >= picks[rank]
    return picks

"""Which episodes a figure is measured on."""

from dataclasses import dataclass
from typing import Literal

from features.errors import UserError
from features.storage import digest
from pipeline.evaluation.sampling import Drawn, Sampler

Queries = Literal["one", "balanced", "unbalanced", "rest"]
BATCHED_SHARE = 10  # an episode of many queries stands for this many of one
MAX_SUPPORTS = 50_000_000  # in all the episodes of a cell, which are drawn at once


@dataclass(frozen=True)
class Protocol:
    part: str
    way: int | None  # None for every class that is large enough
    shot: int
    queries: Queries = "one"  # "rest" is a draw: all that the supports leave of their classes
    is_grouped: bool = True  # False for a published protocol, which knows no groups
    seed: int = 0

    def ways(self, sampler: Sampler) -> int:
        if self.way:
            return self.way
        if self.queries == "rest":
            return sampler.all_ways(self.shot)
        return sampler.all_ways(self.shot + self._each(sampler) - 1, most=None)

    def shortfall(self, sampler: Sampler) -> str:
        return sampler.shortfall(self.ways(sampler), self.shot, self._each(sampler))

    def count(self, episodes: int) -> int:
        """How many episodes `--episodes` means here."""
        return episodes if self.queries == "one" else max(2, episodes // BATCHED_SHARE)

    def episodes(self, sampler: Sampler, count: int) -> Drawn:
        way = self.ways(sampler)
        if count * way * self.shot > MAX_SUPPORTS:
            raise UserError(
                f"{count:,} episodes of {way}-way {self.shot}-shot hold more than {MAX_SUPPORTS:,} supports. "
                "Lower --episodes."
            )
        shape = (self.part, way, self.shot, count, self.seed)
        if self.queries == "one":
            return sampler.shared(*shape)
        return sampler.batched(*shape, is_balanced=self.queries == "balanced")

    def support_set(self, sampler: Sampler, number: int) -> Drawn:
        return sampler.support_set(self.part, self.ways(sampler), self.shot, number, self.seed)

    def _each(self, sampler: Sampler) -> int:
        return 1 if self.queries in ("one", "rest") else sampler.batch_queries(self.shot)


def episodes_key(videos: list[str], sampler: Sampler, drawn: Drawn) -> str:
    """The same for two sets of episodes if one is the first rows of the other."""
    arrays = (sampler.classes, sampler.groups, drawn.support[:2], drawn.query[:2])
    return digest(videos, [array.tolist() for array in arrays])

"""Write the evaluated episodes out, so that other code can be scored on the same ones."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from features.errors import UserError
from pipeline.evaluation.protocols import Protocol
from pipeline.evaluation.sampling import Drawn, TangledGroupsError
from pipeline.experiments.choosing import video_splits
from pipeline.experiments.settings import Sampling
from pipeline.runtime.escaping import csv_text
from pipeline.runtime.jobs import Job, OneOff
from pipeline.runtime.messages import log
from pipeline.runtime.outputs import Outputs
from pipeline.runtime.settings import resolve
from pipeline.runtime.workspace import Workspace
from pipeline.tables.choosing import variants, with_protocols
from pipeline.tables.definitions import TABLES

FIRST_RELEASE = re.compile(r"(test|val)-(videos|\dway-\dshot)\.csv")


class WriteEpisodes(OneOff):
    def __init__(self, space: Workspace, given: Mapping[str, Any]) -> None:
        super().__init__(space)
        self._sampling, self._folder = resolve(Sampling, given), space.root / "episodes"
        self._split = video_splits(space, given, self._sampling)[0]

    def needs(self) -> list[Job]:
        return [*self._split.datasets]

    def outputs(self) -> dict[str, Path]:
        return {"episodes": self._folder}

    def work(self) -> None:
        split, files, reasons = self._split, {}, {}
        for protocol in dict.fromkeys(self._protocols()):
            sampler = split.sampler(protocol.part, protocol.is_grouped)
            name = _file_name(protocol, protocol.ways(sampler))
            try:
                if reason := protocol.shortfall(sampler):
                    reasons[name] = reason
                else:
                    files[name] = _as_csv(protocol.episodes(sampler, protocol.count(self._sampling.episodes)))
            except TangledGroupsError as error:
                reasons[name] = str(error)
        if not files:
            raise UserError(f"There are no episodes to write: {next(iter(reasons.values()))}.")
        for part in filter(split.has, ("test", "val")):
            pairs = enumerate(zip(split.entries(part), split.groups(part), strict=True))
            rows = [(number, entry.id, entry.label, group) for number, (entry, group) in pairs]
            files[f"{part}-videos.csv"] = csv_text(("number", "video", "class", "group"), rows)
        outputs = Outputs(self._folder, "episodes")
        outputs.make_way(path for path in self._folder.glob("*.csv") if FIRST_RELEASE.fullmatch(path.name))
        outputs.replace(files)
        for reason in dict.fromkeys(
            f"{name.partition('-')[0]}: {reason}" for name, reason in reasons.items()
        ):
            log.info("Left out of %s.", reason)
        log.info("The episodes are in %s.", self._folder)

    def _protocols(self) -> Iterator[Protocol]:
        for usual in (table for table in TABLES if not table.by_draws and self._split.has(table.part)):
            for table in variants(with_protocols(usual, self._sampling), self._split):
                for shape in product(table.ways, table.shots, table.queries):
                    yield Protocol(table.part, *shape, table.is_grouped, self._sampling.seed)


def _file_name(protocol: Protocol, way: int) -> str:
    kind = f"-{protocol.queries}" * (protocol.queries != "one") + "-published" * (not protocol.is_grouped)
    return f"{protocol.part}-{way}way-{protocol.shot}shot{kind}.csv"


def _as_csv(drawn: Drawn) -> str:
    way, count = drawn.support_labels.max() + 1, drawn.query.shape[1]
    names = [f"support_{label}_{n // way}" for n, label in enumerate(drawn.support_labels)]
    names += [word + f"_{n}" * (count > 1) for word in ("query", "answer") for n in range(count)]
    rows = np.hstack([drawn.support, drawn.query, drawn.answers]).tolist()
    return "".join(",".join(map(str, row)) + "\n" for row in [names, *rows])

"""Write the evaluated episodes out, so that other code can be scored on the same ones."""

from collections import Counter

import numpy as np
import pandas as pd

from features.storage import atomic, write_file
from pipeline.evaluation.sampling import shared_episodes, shortfall
from pipeline.experiments.corpus import Corpus, require_split
from pipeline.experiments.settings import Sampling
from pipeline.runtime.escaping import csv_text
from pipeline.runtime.jobs import Job, OneOff
from pipeline.runtime.workspace import log
from pipeline.tables.definitions import TABLES


class WriteEpisodes(OneOff):
    def __init__(self, corpus: Corpus, sampling: Sampling) -> None:
        super().__init__(corpus.space)
        require_split(corpus.dataset)
        self._corpus, self._sampling = corpus, sampling

    def needs(self) -> list[Job]:
        return self._corpus.needs()

    def work(self) -> None:
        folder, count, seed = self.space.root / "episodes", self._sampling.episodes, self._sampling.seed
        for old in folder.glob("*-*way-*shot.csv"):
            old.unlink()
        cells = {
            (t.part, row.way or 0, shot)
            for t in TABLES
            if not t.by_draws
            for row in t.rows
            for shot in t.shots
        }
        for part in {part for part, _, _ in cells}:
            rows = [(n, entry.id, entry.label) for n, entry in enumerate(self._corpus.entries(part))]
            write_file(folder / f"{part}-videos.csv", csv_text(("number", "video", "class"), rows))
        for part, way, shot in sorted(cells):
            sizes = np.array(list(Counter(entry.label for entry in self._corpus.entries(part)).values()))
            if shortfall(sizes, way, shot):
                continue
            drawn = shared_episodes(sizes, part, way, shot, count, seed)
            names = [f"support_{label}_{n // way}" for n, label in enumerate(drawn.support_labels)]
            table = pd.DataFrame(
                np.hstack([drawn.support, drawn.query, drawn.answers]), columns=[*names, "query", "answer"]
            )
            with atomic(folder / f"{part}-{way}way-{shot}shot.csv") as partial:
                table.to_csv(partial, index=False)
        log.info("The episodes are in %s.", folder)

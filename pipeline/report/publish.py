"""The job behind EvaluateAll: gather every table's jobs, then write results/."""

import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.storage import digest, read_record, write_file, write_record
from pipeline.caching.dataset import Stage1
from pipeline.caching.images import select_images, wants_images, wants_videos
from pipeline.caching.selection import DEMO_NAME, select_videos
from pipeline.evaluation.specs import Catalogue, Layer
from pipeline.experiments.arenas import Arena
from pipeline.experiments.corpus import Corpus, require_split
from pipeline.experiments.episodic_jobs import Inspect
from pipeline.experiments.finetuning import finetuned_datasets, link_path
from pipeline.experiments.results import ResultJob
from pipeline.experiments.settings import Evaluation
from pipeline.runtime.jobs import Job
from pipeline.runtime.settings import Overrides, resolve
from pipeline.runtime.workspace import Workspace, log
from pipeline.tables.definitions import DEMO_PRESET, TABLES
from pipeline.tables.planning import Planner, chosen_tables


class Publish(Job):
    def __init__(self, space: Workspace, given: Mapping[str, Any], model_sections: Layer) -> None:
        self.space, self.folder = space, space.root / "results"
        self._is_running = False
        self.evaluation = evaluation = resolve(Evaluation, given)
        layers = (model_sections, resolve(Overrides, given).settings or {})
        catalogue = Catalogue(evaluation.models or (), layers)
        has_videos = wants_videos(given) or evaluation.demo
        tables = chosen_tables(evaluation, catalogue, has_videos)

        videos, images, finetuned, self._links = None, None, {}, []
        if wants_images(given):
            images = Arena.of_images(select_images(space, given), evaluation)
        if has_videos:
            dataset = select_videos(space, given, evaluation.demo)
            require_split(dataset)
            videos = Arena.of_videos(Corpus(dataset), evaluation)
            finetuned = {stream: Corpus(seen) for stream, seen in finetuned_datasets(dataset).items()}
            self._links = [link_path(dataset)] if finetuned else []
        self._kind = "videos" if has_videos else "images"
        if videos and videos.corpus.dataset.manifest.name == DEMO_NAME:
            catalogue, self._kind = Catalogue(evaluation.models or (), (DEMO_PRESET, *layers)), "demo"

        planner = Planner(evaluation, catalogue, videos, images, finetuned)
        self.tables = [planner.plan(table) for table in tables]
        corpora = [
            corpus for arena in (videos, images) if arena for corpus in (arena.corpus, arena.pool.corpus)
        ]
        self.stage1 = Stage1(space, list(dict.fromkeys(corpus.dataset for corpus in corpora)))
        rows = [row for planned in self.tables for row in planned.rows]
        cmn = [row.scores[0].train for row in rows if row.scores and row.row.model == "cmn"]
        self.inspection = Inspect(cmn[0], evaluation.seed) if cmn and evaluation.part == "test" else None
        jobs = [*(job for row in rows for job in row.jobs), *filter(None, [self.inspection])]
        self._jobs = list({job.key: job for job in jobs}.values())
        self.key = digest(tables, [job.key for job in self._jobs], self.stage1.key)

    def needs(self) -> list[Job]:
        return [self.stage1, *self._jobs]

    def lock_name(self) -> str:
        return "results"

    def done(self) -> bool:
        marker = self.folder / "run.json"
        needs = (
            self._jobs if self._is_running else self.needs()
        )  # another run may have redone stage 1's notes
        if not (all(job.done() for job in needs) and marker.exists()):
            return False
        run = read_record(marker)
        return run["key"] == self._results_key() and all(
            (self.folder / name).exists() for name in run["files"]
        )

    def run(self) -> None:
        self._is_running = True
        super().run()

    def work(self) -> None:
        from pipeline.report.page import report_files
        from pipeline.tables import formats
        from pipeline.tables.sheets import make_sheet

        sheets = [make_sheet(planned) for planned in self.tables]
        cells = [cell for sheet in sheets for row in sheet.cells for cell in row]
        if all(cell.accuracy is None for cell in cells):
            coverage = sheets[0].notes[-1]
            raise UserError(f"No cell of any table can be filled: {cells[-1].note}. {coverage}")
        files: dict[str, str | bytes] = {"results.csv": formats.as_csv(sheets)}
        for sheet in sheets:
            files |= {
                f"{sheet.name}.md": formats.as_markdown(sheet),
                f"{sheet.name}.tex": formats.as_latex(sheet),
            }
        files |= report_files(self, sheets)
        # The first table goes last, where it stays in view.
        files["tables.txt"] = "\n".join(map(formats.as_terminal, [*sheets[1:], sheets[0]]))
        for path in self._earlier_files():
            path.unlink(missing_ok=True)
        for name, content in files.items():
            write_file(self.folder / name, content)
        write_record(self.folder / "run.json", key=self._results_key(), files=list(files))

    def report(self) -> None:
        jobs = list(self.every_job())
        datasets = {job.corpus.dataset.path for job in jobs} | {data.path for data in self.stage1.datasets}
        self.space.note_use(f"tables-{self._kind}", [*datasets, *self._links, *(job.stored for job in jobs)])
        self.stage1.report()
        sys.stdout.write(f"\n{(self.folder / 'tables.txt').read_text('utf-8')}\n")
        sys.stdout.flush()
        log.info("Report: %s", self.folder / "report.html")

    def every_job(self) -> Iterator[ResultJob]:
        seen, waiting = set(), list(self._jobs)
        for job in waiting:
            if job.key not in seen:
                seen.add(job.key)
                waiting += [need for need in job.needs() if isinstance(need, ResultJob)]
                yield job

    def _results_key(self) -> str:
        listings = [data.path.stem for data in self.stage1.datasets]
        tables = [planned.table for planned in self.tables]
        return digest(version("fewshot-video"), tables, listings, [job.result_key for job in self._jobs])

    def _earlier_files(self) -> list[Path]:
        """Only what a run could have written; the marker first, so that a kill leaves it unclaimed."""
        names = [f"{table.name}.{suffix}" for table in TABLES for suffix in ("md", "tex")]
        return [*(self.folder / name for name in ["run.json", *names]), *self.folder.glob("figure-*.pdf")]

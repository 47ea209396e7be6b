"""The job behind EvaluateAll: gather every table's jobs, then write results/."""

import shlex
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.fingerprints import fingerprint
from features.storage import digest, record_text
from pipeline.evaluation.specs import Layer
from pipeline.experiments.finetuning import link_path
from pipeline.report import runs
from pipeline.report.runs import RunFolder
from pipeline.report.settings import LATEST, Keeping
from pipeline.runtime.jobs import Job
from pipeline.runtime.messages import log
from pipeline.runtime.settings import resolve
from pipeline.runtime.workspace import Workspace
from pipeline.tables.planning import Plan

PIPELINE = Path(__file__).parents[1]
WRITERS = ("tables/*.py", "report/*.py", "report/templates/*", "evaluation/statistics.py")


class Publish(Job):
    def __init__(self, space: Workspace, given: Mapping[str, Any], model_sections: Layer) -> None:
        if (name := resolve(Keeping, given).run) == LATEST:
            raise UserError(f"--run {LATEST} is taken: it is what Compare calls results/. Pick another name.")
        names = [LATEST] if name is None else [LATEST, name]
        self.space, self._folders = space, [RunFolder.named(space.root, name) for name in names]
        self.plan, self.folder = Plan(space, given, model_sections), self._folders[0].path
        self._command, self._is_running = shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]), False
        self._given = {name: value for name, value in given.items() if name != "invocation"}
        self.key = digest(self._tables(), [job.key for job in self.needs()], self.plan.evaluation, names)

    def needs(self) -> list[Job]:
        return [self.plan.stage1, *self.plan.jobs]

    def outputs(self) -> dict[str, Path]:
        """Of a named run, the kept copy: another run may replace results/ at any time."""
        folder = self._folders[-1]
        return {
            "results": folder.file("results.csv"),
            "report": folder.file("report.html"),
            "folder": folder.path,
        }

    def lock_name(self) -> str:
        return "results"

    def done(self) -> bool:
        # Once running, stage 1 is not asked: another run may since have redone its notes.
        if not all(job.done() for job in (self.plan.jobs if self._is_running else self.needs())):
            return False
        key = self._results_key()
        return all(folder.holds(key) for folder in self._folders)

    def run(self) -> None:
        self._is_running = True
        super().run()

    def work(self) -> None:
        from pipeline.report.page import model_settings, report_files
        from pipeline.tables import formats, latex
        from pipeline.tables.sheets import make_sheet

        sheets = [make_sheet(planned) for planned in self.plan.tables]
        cells = [cell for sheet in sheets for cell in sheet.cells]
        if all(cell.accuracy is None for cell in cells):
            coverage = next(note.text for note in sheets[0].notes if note.text.startswith("Coverage"))
            raise UserError(
                f"No cell of any table can be filled: {sheets[0].cells[-1].note}. {coverage} "
                "Lower --ways or --shots, or score on all the classes of a folder with --test-videos DIR."
            )
        files: dict[str, str | bytes] = {"results.csv": formats.as_csv(sheets)}
        for sheet, name in ((sheet, sheet.table.name) for sheet in sheets):
            files[f"{name}.md"] = formats.as_markdown(sheet)
            files |= {f"{name}.tex": latex.as_float(sheet), f"tabular/{name}.tex": latex.as_tabular(sheet)}
        files |= report_files(self.plan, sheets, self._command)
        # The first table goes last, where it stays in view.
        files["tables.txt"] = "\n".join(map(formats.as_terminal, [*sheets[1:], sheets[0]]))
        files[runs.OUTCOMES_FILE], key = runs.outcomes_text(cells), self._results_key()
        files[runs.RUN_FILE] = record_text(
            key=key,
            files=list(files),
            command=self._command,
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
            given={name: str(value) for name, value in self._given.items()},
            settings=self.plan.evaluation,
            data=[data.manifest.origin | {"name": data.manifest.name} for data in self.plan.stage1.datasets],
            models={name: settings for name, _, settings in model_settings(self.plan)},
            code={job.spec.name: job.spec.code for job in (c.prepared for c in self.plan.cells) if job},
            versions=runs.versions(),
        )
        for folder in self._folders:
            if not folder.holds(key):
                folder.write(files, key)

    def report(self) -> None:
        self._note_uses()
        self.plan.stage1.report()
        sys.stdout.write(f"\n{self._folders[-1].file('tables.txt').read_text('utf-8')}\n")
        sys.stdout.flush()
        log.info("Report: %s", self.outputs()["report"])

    def _note_uses(self) -> None:
        """For Prune, and so that Classify finds the latest of each model."""
        plan = self.plan
        datasets = [*plan.stage1.datasets, *(data for job in plan.jobs for data in job.datasets)]
        links = [path for split in plan.splits if (path := link_path(split.dataset)).exists()]
        used = [*(data.path for data in datasets), *links, *(job.stored for job in plan.jobs)]
        self.space.note_use(f"tables-{plan.kind}", used)
        plain = {row.model: train for row, train in reversed(list(plan.trainings())) if not row.settings}
        for model, train in plain.items():
            if plan.kind == "videos" and "curve" in train.result:
                self.space.note_use(f"model-{model}", [train.stored])

    def _tables(self) -> list[object]:
        return [(t.table, [row.spec.method.title for row in t.rows]) for t in self.plan.tables]

    def _results_key(self) -> str:
        code = [fingerprint(path) for pattern in WRITERS for path in sorted(PIPELINE.glob(pattern))]
        listings = [data.path.stem for data in self.plan.stage1.datasets]
        results = [job.result_key for job in self.plan.jobs]
        return digest(code, self._tables(), listings, results, self.plan.evaluation)

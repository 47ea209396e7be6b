"""The job behind Classify: a file of labels, a page to check them by, and links by class."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.storage import write_file
from pipeline.caching.dataset import Stage1
from pipeline.data.examples import read_examples, read_pile
from pipeline.data.finding import describe_passed_over
from pipeline.evaluation.specs import Layer
from pipeline.labelling import labels_file, links, page, run_record, summary
from pipeline.labelling.examples import check_example_count, load_examples
from pipeline.labelling.model import Classifier
from pipeline.labelling.pile import Outcome, Pile
from pipeline.labelling.settings import Labelling, Sorting
from pipeline.runtime.escaping import one_line
from pipeline.runtime.jobs import Job, OneOff
from pipeline.runtime.messages import counted
from pipeline.runtime.settings import resolve
from pipeline.runtime.workspace import Workspace


class LabelVideos(OneOff):
    def __init__(self, space: Workspace, given: Mapping[str, Any], model_sections: Layer) -> None:
        super().__init__(space)
        settings, self._given, self._sections = resolve(Labelling, given), given, model_sections
        if not (settings.unlabelled and (settings.examples or given.get("names"))):
            raise UserError(
                "Classify needs --unlabelled (a folder or a video), and --examples (class folders or a "
                'sheet) or --names "a,b".'
            )
        self.csv = settings.csv or space.root / "labels.csv"
        self._page, self._links = self.csv.with_suffix(".html"), resolve(Sorting, given).sort_into
        labels_file.open_sheet(self.csv)
        page.check_replaceable(self._page)
        run_record.check_replaceable(self.csv)
        if self._links:
            links.check_apart(self._links, filter(None, (settings.examples, settings.unlabelled)))
        self.classifier = Classifier(space, given, model_sections)
        examples = read_examples(settings.examples, space.root) if settings.examples else None
        check_example_count(len(examples.items) if examples else 0)
        self.classifier.check(item.label for item in (examples.items if examples else ()))
        self.unlabelled = self.classifier.dataset(read_pile(settings.unlabelled, space.root))
        self.examples = self.classifier.dataset(examples) if examples else None
        self._datasets = [*filter(None, [self.examples]), self.unlabelled]
        self._stage1 = Stage1(space, self._datasets)

    def needs(self) -> list[Job]:
        return [self._stage1]

    def outputs(self) -> dict[str, Path]:
        return {"labels": self.csv, "page": self._page} | ({"sorted": self._links} if self._links else {})

    def open_pile(self) -> Pile:
        self.classifier.examples = load_examples(self.examples) if self.examples else []
        return Pile(self.classifier, self.unlabelled, self.csv)

    def work(self) -> None:
        pile = self.open_pile()
        # First, since an open Review leaves the labels file alone from then on.
        run_record.write_run(self.csv, "classify", self.space, self._given, self._sections)
        print("\n".join(map(one_line, self.publish(pile, pile.update()))), flush=True)

    def publish(self, pile: Pile, outcome: Outcome) -> list[str]:
        """Write all that goes with the labels file, and give the summary's lines."""
        classifier = self.classifier
        skipped = {video: why for data in self._datasets for video, why in data.cache.skipped.items()}
        headline = summary.headline(outcome, len(classifier.examples))
        notes = summary.findings(outcome, classifier.classes()) + self._left_out(len(skipped))
        examples = self.examples.cache if self.examples else None
        page.check_replaceable(self._page)
        write_file(
            self._page, page.render(outcome, [headline, *notes], pile.dataset.cache, examples, skipped)
        )
        used = [data.path for data in (*self._datasets, pile.gone) if data]
        if (model := classifier.model.folder) and model.is_relative_to(self.space.root):
            used.append(model)
        self.space.note_use("classify", used)
        places = [f"Labels: {self.csv}", f"Page:   {self._page}"]
        if self._links:
            places.append(f"Links:  {self._links} ({links.sort_into(self._links, pile.links(outcome)):,})")
        table = [f"{count:>9,}  {name}" for name, count in summary.counts(outcome)]
        return [headline, *table, *notes, *places]

    def _left_out(self, n_skipped: int) -> list[str]:
        lines = []
        if n_skipped:
            lines.append(f"Skipped {counted(n_skipped, 'file')}; see {self.space.root / 'skipped.csv'}.")
        if faults := [note for data in self._datasets for note in data.cache.notes.items()]:
            lines.append(
                "Read {} despite a fault, such as {}: {}.".format(counted(len(faults), "video"), *faults[0])
            )
        collections = [data.files.collection for data in self._datasets if data.files]
        return lines + [
            f"In {found.name}, {describe_passed_over(found)}" for found in collections if found.passed_over
        ]

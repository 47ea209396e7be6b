"""The job behind Locate: a file of events, totals, a timeline picture and exports for other tools."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from features.decoding.pool import close_warm_pool
from features.errors import UserError
from pipeline.caching.dataset import SKIPPED, Stage1
from pipeline.data.collection import Item
from pipeline.data.examples import read_examples, read_pile
from pipeline.evaluation.specs import Layer
from pipeline.labelling import events_file, run_record
from pipeline.labelling.answers import Answers
from pipeline.labelling.events_file import Event, EventsFile, with_answers
from pipeline.labelling.examples import check_example_count
from pipeline.labelling.settings import Labelling
from pipeline.locating import exports
from pipeline.locating.locator import Locator, classifier_for
from pipeline.locating.recordings import Footage
from pipeline.locating.settings import Locating
from pipeline.runtime.escaping import one_line
from pipeline.runtime.jobs import Job, OneOff
from pipeline.runtime.messages import counted
from pipeline.runtime.outputs import Outputs
from pipeline.runtime.settings import resolve
from pipeline.runtime.workspace import Workspace

TOTALS, TIMELINE = "totals.csv", "timeline.png"
NAMED = 5  # lines of the summary for each kind of fault


class LocateEvents(OneOff):
    def __init__(self, space: Workspace, given: Mapping[str, Any], model_sections: Layer) -> None:
        super().__init__(space)
        settings, self._given, self._sections = resolve(Labelling, given), given, model_sections
        if not (settings.unlabelled and (settings.examples or given.get("names"))):
            raise UserError(
                "Locate needs --unlabelled (a recording, or a folder of them), and --examples (class "
                'folders, or a sheet of video,label,start,end) or --names "a,b".'
            )
        self.csv = settings.csv or space.root / "events.csv"
        self.folder = self.csv.with_name(f"{self.csv.stem}-exports")
        events_file.open_sheet(self.csv)
        run_record.check_replaceable(self.csv)
        if self.folder.exists() and not self.folder.is_dir():
            raise UserError(f"{self.folder} is a file, and the exports belong there. Choose another --csv.")
        self._settings, self.classifier = resolve(Locating, given), classifier_for(space, given)
        examples = read_examples(settings.examples, space.root) if settings.examples else None
        items = examples.items if examples else []
        check_example_count(len(items))
        self.classifier.check(item.label for item in items)
        pile = read_pile(settings.unlabelled, space.root)
        self._passed_over = [*(examples.passed_over if examples else ()), *pile.passed_over]
        self.footage = Footage(space, self.classifier.extraction, pile, items)
        self._stage1 = Stage1(space, [self.footage.dataset])
        self._fingerprints = {one.item.id: one.fingerprint for one in self.footage.recordings}

    def needs(self) -> list[Job]:
        return [self._stage1]

    def outputs(self) -> dict[str, Path]:
        files = {"totals": self.folder / TOTALS, "timeline": self.folder / TIMELINE}
        return {"events": self.csv, "exports": self.folder, **files}

    def work(self) -> None:
        close_warm_pool()  # its networks would hold memory that the search needs
        # First, so that a Review that is open on an earlier run stops writing the file.
        run_record.write_run(self.csv, "locate", self.space, self._given, self._sections)
        print("\n".join(map(one_line, self.publish(self.update()))), flush=True)

    @property
    def recordings(self) -> list[tuple[Item, str, float]]:
        """Each with its fingerprint and its seconds."""
        return [(one.item, one.fingerprint, one.seconds) for one in self.footage.recordings]

    @property
    def example_items(self) -> dict[str, Item]:
        """By the id that `Event.nearest_example` gives, with the answers that the last search learnt from."""
        return self.locator.example_items

    @property
    def classes(self) -> list[str]:
        return self.locator.classes(self.answers.current.values())

    @cached_property
    def answers(self) -> Answers:
        return Answers(self.csv)

    @cached_property
    def locator(self) -> Locator:
        """Only once the job's needs have run."""
        return Locator(self.classifier, self.footage, self._settings)

    def find(self) -> list[Event]:
        """The user's events, and those predicted wherever she has said nothing. It writes nothing."""
        answered = list(self.answers.current.values())
        return with_answers(self.locator.find(answered), answered, self._fingerprints)

    def collect(self) -> EventsFile:
        """Take in what was typed into the events file."""
        file = EventsFile(self.csv, self._fingerprints)
        file.collect(self.answers, self.classes)
        return file

    def update(self) -> list[Event]:
        """Search, and write the events file. If it is saved meanwhile, that version is taken in first."""
        while True:
            file = self.collect()
            events = self.find()
            if file.write(events):
                return events

    def publish(self, events: list[Event]) -> list[str]:
        """Write all that goes with the events file, and give the summary's lines."""
        from pipeline.locating.picture import timeline  # Matplotlib is slow to import

        self.space.note_use("locate", [self.footage.dataset.path])
        lengths = {one.item.id: one.seconds for one in self.footage.recordings}
        classes, grouped = self.classes, exports.by_video(events)
        files: dict[str, str | bytes] = {
            TOTALS: exports.totals_text(events, classes, lengths),
            TIMELINE: timeline(events, classes, lengths, self.locator.unread()),
        }
        for video in lengths:
            files[f"{video}.vtt"] = exports.webvtt(grouped[video])
            files[f"{video}.elan.txt"] = exports.elan(grouped[video])
        Outputs(self.folder, "locate").replace(files)
        return self._summary(events, sum(lengths.values()))

    def _summary(self, events: list[Event], length: float) -> list[str]:
        yours = sum(event.confidence is None for event in events)
        headline = (
            f"Found {counted(len(events), 'event')}{f' ({yours:,} yours)' * bool(yours)} in "
            f"{counted(len(self._fingerprints), 'recording')} of {exports.clock(length)[:-4]}, "
            f"with a window of {self.locator.window:g} s."
        )
        table = [
            f"{count:>9,}  {exports.clock(seconds)[:-2]}  {seconds / length:>6.1%}  {name}"
            for name, (count, seconds) in exports.totals(events, self.classes).items()
        ]
        cache, notes = self.footage.dataset.cache, []
        faults = {"Read despite a fault": self.footage.notes | cache.notes, "Skipped": cache.skipped}
        for words, reasons in faults.items():
            notes += [f"{words}: {video} ({reason})." for video, reason in list(reasons.items())[:NAMED]]
            notes += [f"{words}: {len(reasons) - NAMED:,} more."] * (len(reasons) > NAMED)
        notes += [f"{self.space.root / SKIPPED} has every reason."] * (len(cache.skipped) > NAMED)
        if others := self._passed_over:
            notes.append(f"Passed over as not video: {counted(len(others), 'file')}, such as {others[0]}.")
        if not self.locator.example_items:
            notes.append("Names alone cannot tell when nothing happens. Add examples to leave such time out.")
        places = [
            f"Events:   {self.csv}",
            f"Timeline: {self.folder / TIMELINE}, beside the totals and exports",
        ]
        return [headline, "   events        time   share  class", *table, *notes, *places]

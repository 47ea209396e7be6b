"""What a run found, in words: for the terminal and the page alike."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from pipeline.labelling.class_names import NONE
from pipeline.labelling.model import Judged
from pipeline.labelling.pile import Outcome
from pipeline.labelling.predictions import BLANK, FROZEN, NONE_OF_THESE
from pipeline.labelling.shared_sheet import ANSWER
from pipeline.runtime.messages import counted

NAMED = 5  # of a long list
LONG_FACTOR, LONG_SECONDS = 4, 20  # times the typical example, and at least
UNREAD = "not readable"


def headline(outcome: Outcome, n_examples: int) -> str:
    rows, answers = outcome.rows, len(outcome.answers)
    sources = [counted(n_examples, "example") if n_examples else "class names"]
    sources += [f"your {counted(answers, 'answer')}"] if answers else []
    labelled = sum(bool(row.label) for row in rows)
    share = f"{labelled:,} of " if labelled < len(rows) else ""
    return f"Labelled {share}{counted(len(rows), 'video')} from {' and '.join(sources)}."


def counts(outcome: Outcome) -> list[tuple[str, int]]:
    """Videos of each class, then those without one, by reason."""
    labelled = Counter(row.label for row in outcome.rows if row.label)
    reasons = [NONE_OF_THESE, BLANK, FROZEN]
    rest = Counter(row.problem if row.problem in reasons else UNREAD for row in outcome.rows if not row.label)
    classes = dict.fromkeys([*(name for name in outcome.classes if name != NONE), *labelled])
    return [(name, labelled[name]) for name in classes] + [
        (f"({reason})", rest[reason]) for reason in (*reasons, UNREAD) if rest[reason]
    ]


def findings(outcome: Outcome, given_classes: Sequence[str]) -> list[str]:
    judged, lines = outcome.judged, estimate_lines(outcome.judged)
    if new := sorted({answer.label for answer in outcome.answers} - {"", *given_classes}):
        lines.append(f"New from your answers: {_some(new)}.")
    if absent := len(outcome.answers) - sum(row.label_source == ANSWER for row in outcome.rows):
        lines.append(f"Kept {counted(absent, 'answer')} about videos that are gone or have changed.")
    lengths = [clip.seconds for clip in judged.examples if clip.seconds]
    limit = (
        max(LONG_FACTOR * median(lengths), max(lengths), LONG_SECONDS)
        if lengths
        else LONG_FACTOR * LONG_SECONDS
    )
    if long := [clip.id for clip in judged.pile if clip.seconds > limit]:
        lines.append(
            f"Far longer than {'the examples' if lengths else 'a clip'}, yet given one label: {_some(long)}. "
            "Locate (fewshot-video locate) finds when each class happens in a long recording."
        )
    return lines


def estimate_lines(judged: Judged) -> list[str]:
    estimate, classes = judged.verdicts.estimate(), judged.classes
    if len(classes) == 1:
        return [f"With one class, the videos are ranked by their likeness to {classes[0]}."]
    if not judged.examples:
        return ["With names alone there is no estimate of accuracy, and every video gets a class."]
    pairs = [" and ".join(judged.examples[n].id for n in alike[:2]) for alike in judged.verdicts.copies]
    copies = [f"These look nearly the same, so they count as one source: {_some(pairs)}."] if pairs else []
    if estimate is None:
        return [
            "There is no estimate of accuracy, and confidences are rough: that takes a class with two "
            "examples from different sources.",
            *copies,
        ]
    held_out = zip(judged.examples, estimate.held_out.tolist(), strict=True)
    tried = [(clip, classes[taken]) for clip, taken in held_out if taken >= 0]
    wrong = [(clip, taken) for clip, taken in tried if taken != clip.label]
    lines = [
        f"Estimated accuracy: {estimate.accuracy:.0%} (95% interval {estimate.low:.0%} to "
        f"{estimate.high:.0%}), from held-out examples ({len(tried) - len(wrong):,} of {len(tried):,})."
    ]
    if untried := [name for name in classes if name not in {clip.label for clip, _ in tried}]:
        lines.append(f"Not in that estimate, for want of examples from two sources: {_some(untried)}.")
    if wrong:
        confused = Counter(" and ".join(sorted((clip.label, taken))) for clip, taken in wrong).most_common()
        lines.append(f"Confused: {_some([f'{pair} ({count})' for pair, count in confused])}.")
    if estimate.doubtful:
        doubts = [f"{judged.examples[n].id} looks like {classes[other]}" for n, other in estimate.doubtful]
        lines.append(f"Doubtful examples: {_some(doubts)}.")
    return lines + copies


def _some(names: Sequence[str]) -> str:
    return "; ".join(names[:NAMED]) + (f"; and {len(names) - NAMED:,} more" if len(names) > NAMED else "")

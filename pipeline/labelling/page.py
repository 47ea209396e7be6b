"""labels.html: the least sure videos, each beside its nearest example."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from features.cache import FeatureCache
from features.errors import UserError
from pipeline.labelling.pile import Outcome
from pipeline.labelling.summary import counts

PAGE_ROWS = 500
TITLE = b"<title>Labels for"


def check_replaceable(page: Path) -> None:
    if page.is_dir() or (page.is_file() and page.stat().st_size and TITLE not in page.read_bytes()[:1000]):
        raise UserError(f"{page} exists and was not written by Classify. Choose another --csv.")


def render(
    outcome: Outcome,
    lines: Sequence[str],
    pile: FeatureCache,
    examples: FeatureCache | None,
    skipped: Mapping[str, str],
) -> str:
    import jinja2

    predictions = outcome.judged.predictions
    shown = sorted(predictions, key=lambda row: row.sureness)[:PAGE_ROWS]
    own = _pictures(pile, (row.video for row in shown))
    nearest = {row.nearest_example for row in shown}
    like = _pictures(pile, nearest) | (_pictures(examples, nearest) if examples else {})
    folders = [Path(__file__).parent, Path(__file__).parents[1] / "report/templates"]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("labels.html").render(
        folder=pile.manifest.name,
        lines=lines,
        counts=counts(outcome),
        rows=[(row, row.sureness, own[row.video], like.get(row.nearest_example)) for row in shown],
        total=len(predictions),
        skipped=skipped,
    )


def _pictures(cache: FeatureCache, videos: Iterable[str]) -> dict[str, str]:
    """The cached JPEG strips as they are, in base 64: decoding them would take most of a rerun."""
    from markupsafe import Markup

    present = [video for video in videos if video in cache]
    strips = zip(present, cache.read(present, "thumbnails"), strict=True)
    return {video: Markup(base64.b64encode(strip.tobytes()).decode()) for video, strip in strips}

"""A manifest's origin: the stage-1 settings that it was built with, as plain JSON values."""

import json
from dataclasses import replace
from typing import Any

from features.errors import UserError
from features.storage import to_json
from pipeline.caching.remembered import (
    Given,
)
from pipeline.caching.settings import Extraction
from pipeline.data.settings import Source
from pipeline.data.splits import (
    canonical_split,
    lists_digest,
)
from pipeline.runtime.settings import resolve


def stage1_settings(given: Given) -> dict[str, Any]:
    if "frames" in given and "fps" in given:
        raise UserError("frames and fps are both set. Keep one: a count, or a rate.")
    values = json.loads(to_json(vars(source_of(given)) | vars(resolve(Extraction, given))))
    return {name: value for name, value in values.items() if name in given}


def source_of(given: Given) -> Source:
    source = resolve(Source, given)
    return replace(source, split=canonical_split(source.split))


def origin_of(source: Source, extraction: Extraction | None = None) -> dict[str, Any]:
    settings = json.loads(to_json(source)) | {"lists": lists_digest(source)}
    return settings | (extraction_settings(extraction) if extraction else {})


def extraction_settings(extraction: Extraction) -> dict[str, Any]:
    return json.loads(to_json(vars(extraction))) | ({"frames": None} if extraction.fps else {})

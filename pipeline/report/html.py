"""Render a template with everything escaped and every picture inline."""

import base64

import jinja2
import numpy as np

from features import thumbnails
from features.cache import FeatureCache


def render(template: str, **values: object) -> str:
    loader = jinja2.PackageLoader("pipeline.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.get_template(template).render(values)


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def pictures(cache: FeatureCache, videos: list[str]) -> list[list[np.ndarray]]:
    """Each video's thumbnails."""
    return [thumbnails.decode(strip) for strip in cache.read(videos, "thumbnails")]

"""Moved to features.catalogue."""

from features.catalogue import RESNET50, open_clip_repository, stream_names, trained_on, uses_transformers

__all__ = ["RESNET50", "open_clip_repository", "stream_names", "trained_on", "uses_transformers"]

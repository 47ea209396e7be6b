"""Until tasks.py has moved to pipeline.tables.export."""

from importlib import import_module


def WriteEpisodes(dataset, sampling):  # type: ignore[no-untyped-def]
    given = {name: value for name, value in vars(sampling).items() if value is not None}
    return import_module("pipeline.tables.export").WriteEpisodes(dataset.space, given)

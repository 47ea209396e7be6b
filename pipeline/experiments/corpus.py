"""Until tasks.py has moved to pipeline.tables.export."""


def Corpus(dataset):  # type: ignore[no-untyped-def]
    return dataset

"""A collection whose files have been fingerprinted."""

from features.fingerprints import Fingerprints
from features.manifest import Entry
from pipeline.data.collection import Collection, Item
from pipeline.runtime.workspace import Workspace


class Files:
    def __init__(self, space: Workspace, collection: Collection) -> None:
        self.collection = collection
        self.prints = Fingerprints(space.root, str(collection.root))
        self.prints.update(item.path for item in collection.items if item.path)
        self.entries = [self._entry(item) for item in collection.items]
        pairs = zip(self.entries, collection.items, strict=True)
        self.by_fingerprint = {entry.fingerprint: item for entry, item in pairs if entry.fingerprint}

    def _entry(self, item: Item) -> Entry:
        problem = item.problem or self.prints.problems.get(item.path, "")
        return Entry(item.id, item.label, item.part, "" if problem else self.prints[item.path], problem)

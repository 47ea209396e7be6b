"""From items on disk to entries in the cache."""

import os
from typing import Any

from features.fingerprints import Fingerprints, span_fingerprint
from features.manifest import Entry, Manifest
from features.recipe import Recipe
from pipeline.data.collection import Collection, Item
from pipeline.runtime.workspace import Workspace


class Fingerprinted:
    """A collection with an entry for each item, and the way back from an entry to its file."""

    def __init__(self, space: Workspace, collection: Collection) -> None:
        self.collection = collection
        self.prints = Fingerprints(space.root, str(collection.root))
        self.prints.update(item.path for item in collection.items if item.path)
        self.entries = [self._entry(item) for item in collection.items]
        pairs = zip(self.entries, collection.items, strict=True)
        self.by_fingerprint = {entry.fingerprint: item for entry, item in pairs if entry.fingerprint}

    def manifest(self, recipe: Recipe, origin: dict[str, Any] | None = None) -> Manifest:
        name, split = self.collection.name, self.collection.split
        return Manifest(name, recipe, self.entries, split, origin or {}, self._groups())

    def _groups(self) -> dict[str, str] | None:
        """By id: the group that a sheet names, or else the recording that a span is cut from."""
        named = {
            item.id: item.group or os.path.relpath(item.path, self.collection.root)
            for item in self.collection.items
            if item.group or (item.span and item.path)
        }
        return named or None

    def _entry(self, item: Item) -> Entry:
        problem = item.problem or self.prints.problems.get(item.path, "")
        fingerprint = "" if problem else span_fingerprint(self.prints[item.path], item.span)
        return Entry(item.id, item.label, item.part, fingerprint, problem)

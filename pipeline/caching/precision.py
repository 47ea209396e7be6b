"""What `--precision auto` stands for: a work folder settles on bf16 or fp32 once, and keeps it."""

from contextlib import suppress

from features.catalogue import MOTION, keeps_its_features_in_bf16
from features.errors import DamagedError
from features.recipe import Backbone, Recipe
from features.shards import read_about
from features.storage import locked, read_record, write_record
from pipeline.runtime import devices
from pipeline.runtime.workspace import Workspace

USUAL = ("bf16", "fp32")


def precision_for(space: Workspace, asked: str, backbone: Backbone) -> str:
    """As a recipe states it: one precision, or one for each stream of a join if they differ."""
    usual = _usual(space, asked)
    if asked != "auto":
        return asked
    each = [
        usual if keeps_its_features_in_bf16(one.name) and not one.weights else "fp32"
        for one in backbone.joins or [backbone]
        if one.name != MOTION
    ]
    return "+".join(each) if len(set(each)) > 1 else next(iter(each), "fp32")


def _usual(space: Workspace, asked: str) -> str:
    """It is written down before any shard, so that unlike machines that start together agree."""
    record = space.root / "features" / "precision.json"
    with locked(space.lock("precision")):
        with suppress(FileNotFoundError, DamagedError, KeyError):
            return read_record(record)["precision"]
        cached = _cached(space) & {*USUAL} or {asked}
        usual = next((precision for precision in USUAL if precision in cached), None) or _fastest(space)
        write_record(record, precision=usual)
    return usual


def _cached(space: Workspace) -> set[str]:
    abouts = (next(read_about(folder.glob("*.h5")), None) for folder in space.stored("features"))
    recipes = [Recipe.from_record(about["recipe"]) for about in abouts if about]
    return {recipe.precision for recipe in recipes if recipe.has_network}


def _fastest(space: Workspace) -> str:
    may_use_gpu = space.machine.device != "cpu" and devices.has_driver()
    return "bf16" if devices.has_bf16() and not may_use_gpu else "fp32"

"""Every table, as data."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Row:
    model: str
    variant: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    way: int | None = 5  # None for all the novel classes
    labels: str = ""  # of the external memory
    small_vocabulary: bool = False
    is_reference: bool = False  # shown for comparison; not a reason to run the table
    is_costly: bool = False  # on videos, it waits for --all-rows


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    rows: tuple[Row, ...]
    part: str = "test"
    shots: tuple[int, ...] = (1, 2, 3, 4, 5)
    by_draws: bool = False  # a few support sets with many queries, rather than many episodes
    on_images: bool = False  # uses --images where given
    paired_with: str = ""  # each row also shows its difference from this model
    open_to: str = ""  # the kind of user's method that joins it


def _rows(*models: str, **options: Any) -> tuple[Row, ...]:
    return tuple(Row(model, **options) for model in models)


TABLES = (
    Table(
        "main",
        "CMN and its baselines (Zhu and Yang 2018, Table 1)",
        _rows("rgb-no-memory", "flow-no-memory", "lstm-no-memory", "nearest-finetune", "nearest-pretrain")
        + _rows("matching-net", "maml", "plain-cmn", "lstm-emb", "cmn", "cmn-untrained"),
        open_to="episodic",
    ),
    Table(
        "memory-size",
        "Memory size (Zhu and Yang 2018, Table 2)",
        tuple(Row("cmn", f"mem-{slots}", {"slots": slots}) for slots in (64, 128, 512, 2048)),
        part="val",
    ),
    Table(
        "descriptors",
        "Multi-saliency descriptors (Zhu and Yang 2018, Table 3)",
        tuple(Row("cmn", f"desc-{count}", {"descriptors": count}) for count in (1, 5, 10)),
        part="val",
    ),
    Table(
        "ways",
        "Classes an episode (Zhu and Yang 2018, Table 4)",
        tuple(Row("cmn", f"{way}-way", way=way) for way in (5, 6, 7, 8)),
        part="val",
    ),
    Table(
        "abstraction",
        "Abstraction memory on all novel classes (Xu, Zhu and Yang 2017, Table 1)",
        _rows(
            "knn-l1",
            "knn-l2",
            "exemplar-svm",
            "kv-memnn",
            "abstraction-memory",
            "abstraction-no-external",
            way=None,
        )
        + _rows("abstraction-shuffled", "abstraction-shortcut", way=None, is_costly=True),
        shots=(1, 5, 10),
        by_draws=True,
        on_images=True,
        open_to="fitted",
    ),
    Table(
        "abstraction-matching",
        "Abstraction memory and Matching Networks (Xu, Zhu and Yang 2017, Table 2)",
        (Row("matching-net", is_reference=True), *_rows("abstraction-memory", "abstraction-no-external")),
        shots=(1,),
        by_draws=True,
        on_images=True,
    ),
    Table(
        "abstraction-labels",
        "Given and machine labels (Xu, Zhu and Yang 2017, Table 3)",
        tuple(
            Row(
                "abstraction-memory",
                f"{labels} labels, {size} vocabulary",
                way=None,
                labels=labels,
                small_vocabulary=size == "small",
                is_costly=(labels, size) != ("given", "large"),
            )
            for labels in ("machine", "given")
            for size in ("small", "large")
        ),
        shots=(5,),
        by_draws=True,
        on_images=True,
    ),
    Table(
        "memories",
        "The two papers' models on the same support sets",
        _rows("nearest-pretrain", "cmn", is_reference=True)
        + _rows("abstraction-memory", "abstraction-no-external"),
        shots=(1, 5),
        by_draws=True,
        open_to="fitted",
    ),
    Table(
        "modern",
        "Later methods, all on frozen features",
        _rows("nearest-pretrain", is_reference=True)
        + _rows("protonet", "simpleshot", "logistic-regression", "otam", "frame-matching", "trx", "best"),
        paired_with="nearest-pretrain",
        open_to="episodic",
    ),
)

_LIGHT_TRAINING = {"steps": 20, "validate_every": 10, "batch_episodes": 8, "validation_episodes": 500}
DEMO_PRESET: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("cmn", "plain-cmn", "lstm-emb", "matching-net", "maml"), _LIGHT_TRAINING),
    "trx": {"steps": 10, "validate_every": 10, "width": 256, "validation_episodes": 100, "max_episodes": 500},
    "kv-memnn": {"steps": 25, "external_slots": 200},
    "abstraction-memory": {
        "steps": 20,
        "hidden": 256,
        "slot_width": 128,
        "slots": 120,
        "external_slots": 200,
    },
}

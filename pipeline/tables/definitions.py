"""Every table, as data."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.evaluation.protocols import Queries
from pipeline.experiments.draw_job import Vocabulary
from pipeline.tables import published
from pipeline.tables.published import Published

ALL = None  # as a number of ways: every class


@dataclass(frozen=True)
class Row:
    model: str
    variant: str = ""
    title: str = ""  # of the variant, as a paper shows it
    settings: dict[str, Any] = field(default_factory=dict)
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    versus: str = ""  # its paired difference from that row is a line of the table, if both are there
    gain_title: str = ""  # of that line; by default, one minus the other
    is_reference: bool = False  # shown for comparison; not a reason to run the table
    is_costly: bool = False  # on videos, it waits for --all-rows

    @property
    def name(self) -> str:
        return self.variant or self.model


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    rows: tuple[Row, ...]
    published: Published | None = None
    part: str = "test"
    ways: tuple[int | None, ...] = (5,)
    shots: tuple[int, ...] = (1, 2, 3, 4, 5)
    queries: tuple[Queries, ...] = ("one",)
    is_grouped: bool = True  # False under a published protocol
    ways_are_rows: bool = False  # so its rows do not compete
    on_images: bool = False  # uses --images where given
    paired_with: str = ""  # each row also shows its difference from this model
    open_to: str = ""  # the kind of method that joins it when --models names one that no table has
    compares_backbones: bool = False  # it runs with --backbones, and takes any method of that kind
    compares_labels: bool = False  # of the external memory
    is_headline: bool = False  # the report opens with it

    @property
    def by_draws(self) -> bool:
        """A few support sets with many queries, rather than many episodes."""
        return self.queries == ("rest",)


def _rows(*models: str, **options: Any) -> tuple[Row, ...]:
    return tuple(Row(model, **options) for model in models)


_DRAWS: dict[str, Any] = {"queries": ("rest",), "ways": (ALL,)}
TABLES = (
    Table(
        "main",
        "CMN and its baselines (Zhu and Yang 2018, Table 1)",
        (
            *_rows("rgb-no-memory", "flow-no-memory", "lstm-no-memory", "nearest-finetune"),
            *_rows("nearest-pretrain", "matching-net", "maml", "plain-cmn", "lstm-emb"),
            Row("cmn", versus="plain-cmn"),
            Row("cmn-as-printed", versus="plain-cmn"),
            Row("cmn-untrained"),
        ),
        published.MAIN,
        open_to="episodic",
        is_headline=True,
    ),
    Table(
        "memory-size",
        "Memory size (Zhu and Yang 2018, Table 2)",
        tuple(Row("cmn", f"mem-{n}", f"{n:,} slots", {"slots": n}) for n in (64, 128, 512, 2048)),
        published.MEMORY_SIZE,
        part="val",
    ),
    Table(
        "descriptors",
        "Multi-saliency descriptors (Zhu and Yang 2018, Table 3)",
        (
            Row("cmn", "desc-1", "1 descriptor", {"descriptors": 1}),
            Row("cmn", "desc-5", "5 descriptors", {"descriptors": 5}, versus="desc-1"),
            Row("cmn", "desc-10", "10 descriptors", {"descriptors": 10}),
        ),
        published.DESCRIPTORS,
        part="val",
    ),
    Table(
        "ways",
        "Classes an episode (Zhu and Yang 2018, Table 4)",
        _rows("cmn"),
        published.WAYS,
        part="val",
        ways=(5, 6, 7, 8),
        ways_are_rows=True,
    ),
    Table(
        "abstraction",
        "Abstraction memory and its baselines (Xu, Zhu and Yang 2017, Table 1)",
        (
            *_rows("knn-l1", "knn-l2", "class-means", "exemplar-svm", "kv-memnn"),
            Row(
                "abstraction-memory",
                versus="abstraction-no-external",
                gain_title="Gain from the external memory",
            ),
            Row("abstraction-no-external"),
            *_rows("abstraction-shuffled", "abstraction-shortcut", is_costly=True),
        ),
        published.ABSTRACTION,
        shots=(1, 5, 10),
        on_images=True,
        open_to="fitted",
        is_headline=True,
        **_DRAWS,
    ),
    Table(
        "abstraction-matching",
        "Abstraction memory and Matching Networks (Xu, Zhu and Yang 2017, Table 2)",
        (Row("matching-net", is_reference=True), *_rows("abstraction-memory", "abstraction-no-external")),
        published.MATCHING,
        shots=(1,),
        queries=("rest",),
        on_images=True,
    ),
    Table(
        "abstraction-labels",
        "Given and machine labels (Xu, Zhu and Yang 2017, Table 3)",
        tuple(
            Row(
                "abstraction-memory",
                f"{source} labels, {size} vocabulary",
                f"{source.title()} labels, {size} vocabulary",
                vocabulary=Vocabulary(source, is_small=size == "small"),
                is_costly=(source, size) != ("given", "large"),
            )
            for source in ("machine", "given")
            for size in ("small", "large")
        ),
        published.LABELS,
        shots=(5,),
        on_images=True,
        compares_labels=True,
        **_DRAWS,
    ),
    Table(
        "memories",
        "The two papers' models on the same support sets",
        _rows("nearest-pretrain", "cmn", is_reference=True)
        + _rows("abstraction-memory", "abstraction-no-external"),
        shots=(1, 5),
        queries=("rest",),
        open_to="fitted",
    ),
    Table(
        "modern",
        "Later methods, all on frozen features",
        _rows("nearest-pretrain", is_reference=True)
        + _rows("protonet", "simpleshot", "logistic-regression", "otam", "frame-matching", "trx")
        + _rows("best-no-names", "best"),
        paired_with="nearest-pretrain",
        open_to="episodic",
        is_headline=True,
    ),
    Table(
        "transductive",
        "Methods that see all of an episode's queries at once",
        _rows("soft-k-means", "pt-map", "best-transductive"),
        shots=(1, 5),
        queries=("balanced", "unbalanced"),
        open_to="transductive",
    ),
    Table(
        "backbones",
        "Methods by backbone, on the same episodes",
        _rows("nearest-pretrain", "protonet", "simpleshot", "cmn", "best"),
        shots=(1, 5),
        open_to="episodic",
        compares_backbones=True,
        is_headline=True,
    ),
)

# The demo shows every table in minutes, not what the methods can do.
DEMO_EPISODES = 2000
_LIGHT_TRAINING = {"steps": 10, "validate_every": 10, "batch_episodes": 8, "validation_episodes": 200}
DEMO_PRESET: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("cmn", "plain-cmn", "lstm-emb", "matching-net", "maml"), _LIGHT_TRAINING),
    "trx": {"steps": 10, "validate_every": 10, "width": 128, "validation_episodes": 50, "max_episodes": 300},
    "kv-memnn": {"steps": 25, "external_slots": 200, "memory_samples": 5},
    "abstraction-memory": {"steps": 10, "hidden": 128, "slot_width": 64, "slots": 120, "external_slots": 200},
}

"""What rounding does to features and tables: python -m benchmarks.precision_accuracy DATA WORKDIR

Each precision gets a work folder inside WORKDIR. bf16 needs a processor that has it.
"""

import sys
from pathlib import Path

import pandas

from benchmarks.extraction import cosines
from benchmarks.labelling_study import heading, row
from benchmarks.measuring import task
from features import FeatureCache
from pipeline.runtime.devices import has_bf16

UNTRAINED = "--tables modern --models nearest-pretrain,protonet,logistic-regression,best-no-names,best"
CASES = (
    ("resnet50", "crop", "bf16", "--tables main,modern"),
    ("resnet50", "crop", "bf16", "--tables memories --draws 30"),
    ("resnet50", "crop", "int8", UNTRAINED),
    ("xclip+motion", "whole", "bf16", UNTRAINED),
)


def measure(
    data: Path, work: Path, backbone: str, framing: str, tables: str
) -> tuple[FeatureCache, pandas.Series]:
    source = ("--videos", data / "actions", "--split", data / "splits/actions")
    task(
        "ExtractFeatures",
        work,
        *source,
        "--backbone",
        backbone,
        "--framing",
        framing,
        "--precision",
        work.name,
    )
    task("EvaluateAll", work, *tables.split())
    results = pandas.read_csv(work / "results/results.csv").dropna(subset="accuracy")
    accuracy = results.set_index(["table", "model", "way", "shot"])["accuracy"]
    return next(iter(FeatureCache.open(work).streams.values())), accuracy


def main(data: Path, workdir: Path) -> None:
    heading("Backbone", "Precision", "Mean cosine", "Least", "Cells", "Mean change", "Largest", "In")
    for backbone, framing, precision, tables in CASES:
        (exact, before), (rounded, after) = (
            measure(data, workdir / one, backbone, framing, tables) for one in ("fp32", precision)
        )
        near, changes = cosines(exact, rounded), (after - before).abs()
        table, model, _, shot = changes.idxmax()
        figures = [f"{near.mean():.5f}", f"{near.min():.5f}", str(len(changes))]
        figures += [f"{changes.mean():.2f}", f"{changes.max():.2f}", f"{table}: {model}, {shot}-shot"]
        row(backbone, [precision, *figures])


if __name__ == "__main__":
    if len(sys.argv) != 3 or not has_bf16():
        sys.exit(__doc__)
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))

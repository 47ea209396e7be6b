"""python -m benchmarks --data DIR [SECTION ...]; docs/speed.md describes DIR."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import download, finetuning, stage1, stage2

SECTIONS = {
    section.__name__.replace("_", "-"): section
    for section in (
        *(stage1.kinetics, stage1.small_inputs, stage1.classify, stage1.memory, stage1.finding),
        *(download.download, finetuning.finetuning),
        *(stage2.episodes, stage2.scaling, stage2.tables),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    print("| Work | Ours | Baseline | Result | Target |\n|---|---|---|---|---|", flush=True)
    for name in arguments.sections or SECTIONS:
        if SECTIONS[name].__module__ != stage2.__name__ and not (arguments.data / "kinetics").is_dir():
            parser.error(f"{name} needs real clips, and {arguments.data} has none; see docs/speed.md")
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[name](arguments.data.resolve(), Path(scratch))


if __name__ == "__main__":
    main()

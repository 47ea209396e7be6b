"""python -m benchmarks --data DIR [SECTION ...]; docs/speed.md describes DIR."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import download, extraction, finetuning, labelling_speed, stage2

SECTIONS = {
    section.__name__.replace("_", "-"): section
    for section in (
        *(extraction.kinetics, extraction.memory, extraction.finding),
        *(labelling_speed.classify, labelling_speed.classify_again),
        *(labelling_speed.locate, labelling_speed.locate_hour),
        *(download.download, finetuning.finetuning),
        *(stage2.episodes, stage2.sharing, stage2.demo, stage2.scaling, stage2.tables),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    print("| Work | Ours | Baseline | Result |\n|---|---|---|---|", flush=True)
    for name in arguments.sections or SECTIONS:
        if SECTIONS[name].__module__ != stage2.__name__ and not (arguments.data / "kinetics").is_dir():
            parser.error(f"{name} needs real clips, and {arguments.data} has none; see docs/speed.md")
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[name](arguments.data.resolve(), Path(scratch))


if __name__ == "__main__":
    main()

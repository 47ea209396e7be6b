"""Which runs are kept, and compared."""

from dataclasses import dataclass

from models.settings import setting

LATEST = "latest"  # the run in results/


@dataclass(frozen=True)
class Keeping:
    run: str | None = setting(None, "Also keep the results under WORKDIR/runs/NAME, for Compare.")


@dataclass(frozen=True)
class Comparison:
    first: str | None = setting(
        None, "A run's name, a row of the latest run, or RUN:ROW; add @BACKBONE to pick one."
    )
    second: str = setting(LATEST, "What is subtracted from it, named in the same way.")

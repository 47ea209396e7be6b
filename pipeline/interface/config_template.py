"""Write luigi.cfg from the settings: `python -m pipeline.interface.config_template > luigi.cfg`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from pipeline.evaluation.methods import built_in
from pipeline.interface.commands import COMMANDS, GROUPS
from pipeline.interface.config_file import SECTION

HEAD = """\
# Every setting, with its default. Remove a line's first "#" to change it; a flag beats this file.
# They ship commented out because a stage-1 setting that is set overrides the one a work folder remembers.
# Save this file as UTF-8 without a byte-order mark, which Luigi cannot read.
"""
TAIL = """\
## Luigi's own. Our commands give these the values shown, with or without this file.

[core]
# scheduler_host =            # Naming one turns the local scheduler off.
# log_level = WARNING         # INFO lists every task.

## Read by luigid: a dead worker's task goes to another within half a minute.
[scheduler]
worker_disconnect_delay = 20
retry_delay = 1
prune_on_get_work = true
"""


def template() -> str:
    return "\n".join([HEAD, *_flags(), *_models(), TAIL])


def _flags() -> Iterator[str]:
    yield f"[{SECTION}]\n"
    shown: set[str] = set()
    for group in GROUPS:
        if fields := [field for field in dataclasses.fields(group) if field.name not in shown]:
            shown.update(field.name for field in fields)
            takers = [command.name for command in COMMANDS.values() if group in command.groups]
            yield f"## For {'every command' if len(takers) == len(COMMANDS) else ', '.join(takers)}"
            yield "".join(map(_line, fields))


def _models() -> Iterator[str]:
    yield "## A section for each model that has settings. A control takes those of its model.\n"
    for name, method in sorted(built_in().items()):
        if (fields := dataclasses.fields(method.settings)) and not method.like:
            yield f"[{name}]\n" + "".join(map(_line, fields))


def _line(field: dataclasses.Field[Any]) -> str:
    default, reason = field.default, field.metadata["description"]
    if values := field.metadata.get("search"):
        reason += f" Unless set, chosen from {', '.join(f'{value:g}' for value in sorted(values))}."
    text = "" if default is None else f"{default:g}" if isinstance(default, float) else str(default)
    return f"{f'# {field.name} = {text.lower() if field.type is bool else text}':29} # {reason}\n"


if __name__ == "__main__":
    print(template(), end="")

"""Read luigi.cfg strictly, and give Luigi the defaults that it needs with or without that file."""

import configparser
import copy
import difflib
import os
import re
import sys
from collections import defaultdict

from luigi.configuration import get_config

from features.errors import UserError
from pipeline.evaluation.methods import built_in
from pipeline.interface.commands import COMMANDS, GROUPS, SPELLINGS
from pipeline.runtime.settings import names_of, unknown

SECTION = "fewshot"
# Luigi users expect a task's name to work as a section too.
ALIASES = (SECTION, "default", *(name.lower() for task, c in COMMANDS.items() for name in (task, c.name)))
LUIGI_SECTIONS = ("core", "worker", "scheduler", "retcode")
Sections = dict[str, dict[str, str]]


_taken: Sections = {}


def our_sections() -> Sections:
    """This project's part of luigi.cfg, by section. Luigi's own copy is left as it is."""
    return _taken or _take_sections(copy.deepcopy(get_config()))


def take_over() -> None:
    """Move our sections out of Luigi's hands, which would ignore misspelled keys, and set its defaults."""
    _taken.update({SECTION: {}} | _take_sections(get_config()))
    _set_luigi_defaults()


def _take_sections(config: object) -> Sections:
    if not isinstance(config, configparser.ConfigParser):
        return {}
    found: Sections = defaultdict(dict)
    flags = names_of(*GROUPS)
    shared = {key: value for key, value in config.defaults().items() if _key(key) in flags}
    for key in shared:
        config.remove_option(config.default_section, key)
    sections = {name: dict(config.items(name, raw=True)) for name in config.sections()}
    for section, raw in [(SECTION, shared), *sections.items()]:
        name = section.strip().lower().replace("_", "-")
        values = {_key(key): value for key, value in raw.items() if key not in config.defaults()}
        if name in ALIASES or name in built_in() or name.endswith(".py"):
            config.remove_section(section)
            _merge(found, SECTION if name in ALIASES else name, values)
        elif name in LUIGI_SECTIONS:
            if misplaced := [key for key in values if key in flags and (name, key) != ("worker", "timeout")]:
                raise UserError(f"luigi.cfg: {misplaced[0]} belongs under [{SECTION}], not [{section}].")
            config.read_dict({name: {key: _value(key, value) for key, value in values.items()}})
        elif _is_misnamed(name, set(values)):
            raise unknown("section in luigi.cfg", section, [SECTION, *built_in()])
    for key in found[SECTION]:
        if key not in flags:
            raise unknown("setting in luigi.cfg", key, flags)
    return dict(found)


def _set_luigi_defaults() -> None:
    config = get_config()
    central = any(word.startswith("--scheduler-") for word in sys.argv) or any(
        config.has_option("core", f"{prefix}scheduler_{part}")
        for prefix in ("", "default_")
        for part in ("host", "port", "url")
    )
    defaults: dict[str, dict[str, object]] = {
        # Luigi's lock would stop the same command in another folder; outputs have their own locks.
        "core": {"local_scheduler": not central, "no_lock": True, "log_level": "WARNING"},
        # Under a central scheduler a worker waits for, and takes over, the tasks of others.
        # Finished tasks are not checked again: another run may since have made its own videos current.
        "worker": {"check_complete_on_run": True, "keep_alive": central, "check_unfulfilled_deps": False},
        "retcode": {"task_failed": 1, "missing_data": 1, "scheduling_error": 1, "not_run": int(not central)},
    }
    for section, values in defaults.items():
        for key, value in values.items():
            if not config.has_option(section, key) or (central and key == "local_scheduler"):
                config.set(section, key, str(value))


def _is_misnamed(section: str, keys: set[str]) -> bool:
    """Sections of Luigi's and of other projects are none of our business, unless they look like ours."""
    ours = set(names_of(*GROUPS, *(method.settings for method in built_in().values()))) - {"timeout"}
    return bool(
        difflib.get_close_matches(section, [*ALIASES, *built_in()], cutoff=0.85) or (keys and keys <= ours)
    )


def _key(key: str) -> str:
    name = key.strip().lower().replace("-", "_")
    return SPELLINGS.get(name, name)


def _value(key: str, value: str) -> str:
    if re.search(r"\n\s*[\w-]+\s*[=:]", value):
        raise UserError(f"luigi.cfg: the line after {key} is indented, so it continues {key}. Unindent it.")
    value = value.replace("\xa0", " ")  # pasted from a web page
    quoted = re.fullmatch(r"""(["'“‘])(.*?)(["'”’])\s*([#;].*)?""", value.strip())
    return os.path.expandvars(quoted[2] if quoted else re.split(r"(?:^|\s)[#;]", value)[0].strip())


def _merge(found: Sections, section: str, values: dict[str, str]) -> None:
    for key, raw in values.items():
        value = _value(key, raw)
        if value and found[section].setdefault(key, value) != value:
            raise UserError(f"luigi.cfg sets {key} twice, to {found[section][key]} and {value}. Keep one.")

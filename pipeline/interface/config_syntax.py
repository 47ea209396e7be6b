"""Explain a luigi.cfg that Luigi would fail to parse: `python -m pipeline.interface.config_syntax`."""

import configparser
import sys
from pathlib import Path


def problem(path: Path) -> str | None:
    try:
        text = path.read_text(encoding="utf-8")
        if text.startswith("\ufeff"):
            return f"{path} starts with a byte-order mark, which Luigi cannot read. Save it as plain UTF-8."
        configparser.ConfigParser(interpolation=None).read_string(text, str(path))
    except FileNotFoundError:
        return None
    except UnicodeError:
        return f"{path} is not UTF-8 text. Save it as UTF-8, without a byte-order mark."
    except configparser.Error as error:
        return (
            f"{error}\nEach line of {path} must be a [section], a `key = value` given once, or a # comment."
        )
    return None


if __name__ == "__main__":
    sys.exit(problem(Path("luigi.cfg")))

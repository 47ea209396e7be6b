"""A user's method file, imported along with the files beside it."""

import importlib
import importlib.util
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from features.errors import UserError
from pipeline.evaluation.sources import OURS, is_users, with_imports


@dataclass
class MethodFile:
    path: Path
    module: ModuleType
    sources: set[Path] = field(default_factory=set)  # itself and all that it imports, ours included
    search_paths: list[tuple[list[str], str]] = field(default_factory=list)  # each with what it was lent


# One at a time, since two folders may each hold a helper.py.
_current: list[MethodFile] = []


def method_file(path: Path, afresh: bool = False) -> MethodFile:
    """With `afresh`, an edit made since this process last imported the file takes effect."""
    if afresh or not _current or _current[0].path != path:
        if _current:
            _unload(_current.pop())
        _current.append(_load(path))
    return _current[0]


def _load(path: Path) -> MethodFile:
    spec = importlib.util.spec_from_file_location(f"user_method_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise UserError(f"{path} is named as a method, and is not a file.")
    loaded = MethodFile(path, importlib.util.module_from_spec(spec), search_paths=_packages_like_ours(path))
    for search_path, folder in loaded.search_paths:
        search_path.append(folder)
    original_path, wrote_bytecode = sys.path.copy(), sys.dont_write_bytecode
    sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = True  # a .pyc misses an edit made within a second of the last
    importlib.invalidate_caches()
    try:
        _forget(with_imports([path.resolve()]))
        known = set(sys.modules)
        sys.modules[spec.name] = loaded.module
        spec.loader.exec_module(loaded.module)
        by_other_means = [file for name, file in _users_modules().items() if name not in known]
        loaded.sources = with_imports([path.resolve(), *by_other_means])
        _drop_bytecode(loaded.sources)
    except ImportError as error:
        _unload(loaded)
        raise UserError(f"{path} cannot be imported: {error}.") from error
    finally:
        # Her folders stay for imports inside functions, but last, where they hide no library.
        added = [folder for folder in dict.fromkeys(sys.path) if folder not in original_path]
        sys.path[:], sys.dont_write_bytecode = original_path + added, wrote_bytecode
        loaded.search_paths += [(sys.path, folder) for folder in added]
    return loaded


def _drop_bytecode(files: set[Path]) -> None:
    """An import inside a function comes after loading, and so does leave a .pyc."""
    for file in filter(is_users, files):
        with suppress(OSError):
            Path(importlib.util.cache_from_source(file)).unlink()


def _packages_like_ours(path: Path) -> list[tuple[list[str], str]]:
    """Her own models/ or features/, beside the file or around it, continues our package of that name."""
    root = path.parents[1] if path.parent.name in [package.name for package in OURS] else path.parent
    return [
        (importlib.import_module(package.name).__path__, str(folder))  # type: ignore[misc]
        for package in OURS
        if (folder := root / package.name).is_dir() and folder.resolve() != package
    ]


def _unload(loaded: MethodFile) -> None:
    _forget(loaded.sources)
    for search_path, folder in loaded.search_paths:
        if folder in search_path:
            search_path.remove(folder)


def _forget(files: set[Path]) -> None:
    for name, file in _users_modules().items():
        if file in files:
            del sys.modules[name]
            package, _, attribute = name.rpartition(".")
            if package in sys.modules:
                vars(sys.modules[package]).pop(attribute, None)


def _users_modules() -> dict[str, Path]:
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.items()}
    paths = {name: Path(file) for name, file in files.items() if file and name != "__main__"}
    return {
        name: path.resolve()
        for name, path in paths.items()
        if is_users(path) and path.is_absolute() and path.is_file() and is_users(path.resolve())
    }

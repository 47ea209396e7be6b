"""The code that a result depends on, found and digested without running it."""

import ast
import importlib.util
import site
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import all_suffixes
from pathlib import Path

from features.storage import digest

ROOT = Path(__file__).resolve().parents[2]
OURS = tuple(ROOT / name for name in ("features", "models", "pipeline"))
FIGURE_MAKING = (ROOT / "models", ROOT / "pipeline/evaluation")  # the rest of ours only fetches and stores
LIBRARIES = tuple(
    Path(folder).resolve()
    for folder in (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
)
Import = tuple[int, str]  # its leading dots, and the dotted name


@cache
def code_digest(*modules: str) -> str:
    """Of these modules of ours, and of all that they import in models/ and pipeline/evaluation/."""
    return digest_of(with_imports(file for module in modules for file in _locate((0, module), ROOT)[-1:]))


def digest_of(files: Iterable[Path]) -> str:
    """Comments, docstrings, layout and the files' place on disk change nothing."""
    return digest(sorted((file.stem, _read(file)[0]) for file in files))


def with_imports(files: Iterable[Path]) -> set[Path]:
    """The files, and those that they import, however indirectly, other than installed libraries."""
    found, waiting = set(), list(files)
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _imported_by_ours(file) if _is_under(file, OURS) else _imported_by(file)
    return found


def is_users(file: Path) -> bool:
    return not _is_under(file, OURS + LIBRARIES)


def _is_under(file: Path, folders: tuple[Path, ...]) -> bool:
    return str(file).startswith(tuple(f"{folder}/" for folder in folders))


def _imported_by(file: Path) -> list[Path]:
    imported = {path for name in _read(file)[1] for path in _locate(name, file)}
    return [path for path in imported if is_users(path) or _is_under(path, FIGURE_MAKING)]


@cache
def _imported_by_ours(file: Path) -> list[Path]:
    ours = [name for name in _read(file)[1] if name[1].startswith(("models.", "pipeline.evaluation."))]
    return [path for path in {_locate(name, file)[-1] for name in ours} if path.stem != "__init__"]


def _locate(name: Import, importer: Path) -> list[Path]:
    """The files that importing this name runs. Its last part may be an attribute."""
    dots, parts = name[0], name[1].split(".")
    if dots:
        folders, files = [importer.parents[dots - 1]], []
    else:
        try:
            top = importlib.util.find_spec(parts.pop(0))
        except ValueError:  # __main__ has no spec
            top = None
        if top is None:
            return []
        folders = [Path(folder) for folder in top.submodule_search_locations or ()]
        files = [Path(top.origin)] if top.origin and top.has_location else []
    for part in parts:
        forms = [f"{part}/__init__.py", *(part + suffix for suffix in all_suffixes())]
        files += [path for folder in folders for form in forms if (path := folder / form).is_file()][:1]
        folders = [folder / part for folder in folders if (folder / part).is_dir()]
    return [file.resolve() for file in files]


def _read(file: Path) -> tuple[str, frozenset[Import]]:
    return _summarize(file.read_bytes())


@cache
def _summarize(source: bytes) -> tuple[str, frozenset[Import]]:
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # a compiled module, or a fault that importing it will report
        return digest(source.hex()), frozenset()
    imports: set[Import] = set()
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            imports |= {(0, alias.name) for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            package = f"{node.module}." if node.module else ""
            imports |= {(node.level, package + alias.name) for alias in node.names}
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return digest(ast.unparse(tree)), frozenset(imports)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)

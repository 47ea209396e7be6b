"""The built-in methods, read from the syntax trees of models/, since importing one would load torch."""

import ast
import importlib
from functools import cache, partial
from typing import Any

from models.registry import Registration
from pipeline.evaluation.sources import ROOT

LIGHT_MODULES = ("dataclasses", "typing", "models.settings")


@cache
def built_in() -> dict[str, Registration]:
    found: dict[str, Registration] = {}
    for file in sorted((ROOT / "models").glob("*.py")):
        if b"\n@register(" in file.read_bytes():
            for method in _declared(f"models.{file.stem}")[0]:
                if found.setdefault(method.name, method) is not method:
                    raise ValueError(f"{method.target} and {found[method.name].target} share a name")
    return found


@cache
def _declared(module: str) -> tuple[list[Registration], dict[str, Any]]:
    """A file's registrations, and its settings classes by name."""
    file = ROOT.joinpath(*module.split(".")).with_suffix(".py")
    methods: list[Registration] = []
    names: dict[str, Any] = {"__name__": __name__}
    for node in ast.parse(file.read_bytes(), file).body:
        if isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                if node.module in LIGHT_MODULES:
                    names[alias.name] = getattr(importlib.import_module(node.module), alias.name)
                elif alias.name.endswith("Settings"):
                    names[alias.name] = _declared(node.module)[1][alias.name]
        elif isinstance(node, ast.ClassDef) and node.name.endswith("Settings"):
            exec(compile(ast.Module([node], []), file, "exec"), names)
        elif isinstance(node, ast.ClassDef):
            describe = {"register": partial(Registration, target=f"{module}:{node.name}")}
            methods += [
                eval(compile(ast.Expression(call), file, "eval"), names | describe)
                for call in node.decorator_list
                if isinstance(call, ast.Call) and ast.unparse(call.func) == "register"
            ]
    return methods, names

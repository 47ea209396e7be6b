"""How a built-in method names itself. This file loads no torch.

A run is planned from each model file's syntax tree, of which only the `register` calls and the classes
named `…Settings` are run. So those may use literals, `models.settings` and one another, and nothing else.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from models.settings import NoSettings


@dataclass(frozen=True)
class Registration:
    name: str  # as users type it
    title: str  # as a paper's table shows it
    settings: type = NoSettings
    kind: Literal["episodic", "fitted"] = "episodic"
    features: Literal["pretrained", "rgb", "flow"] = "pretrained"  # the last two are fine-tuned
    external: Literal["none", "given", "shuffled"] = "none"  # the labels of its external memory
    transductive: bool = False  # it sees all of an episode's queries at once
    like: str = ""  # a control takes this model's settings
    fixed: dict[str, Any] = field(default_factory=dict)
    target: str = ""  # "module:Class", or "/path/file.py:Class" for a user's
    own_code: str = ""  # of a user's method: a digest of her files
    shared_code: str = ""  # and one of those of ours that they import

    @property
    def file(self) -> str:
        """The file of a user's method; "" for a built-in one."""
        module = self.target.rpartition(":")[0]
        return module if module.endswith(".py") else ""


def register[Class: type](
    name: str, title: str, settings: type = NoSettings, **options: Any
) -> Callable[[Class], Class]:
    """Makes the class a built-in method; the options are `Registration`'s. A class may have several names."""
    registration = Registration(name, title, settings, **options)

    def mark(method: Any) -> Any:
        method.Settings, method.transductive = settings, registration.transductive
        return method

    return mark

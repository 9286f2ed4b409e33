"""Finds a plugin's components, and passes each function the arguments that it names."""

from __future__ import annotations

import difflib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, overload

from ._errors import BadInput

Target = TypeVar("Target", bound=Callable[..., Any])

_components: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Setup:
    """A constructor gets this by naming a parameter `setup`."""

    options: dict[str, Any]
    """Every option in the manifest, with defaults filled in and paths made absolute."""

    folder: Path = Path()
    """Where the plugin's manifest is."""

    seed: int = 0
    """For starting weights. From 0 to 2**64 - 1."""

    device: str = "cpu"
    """Where the model computes, as PyTorch writes it: "cpu", "cuda:0" and so on."""

    threads: int = 1


@overload
def component(target: str, /) -> Callable[[Target], Target]: ...
@overload
def component(target: Target, /) -> Target: ...
def component(target: Any, /) -> Any:
    """Offers a function or class as the manifest's component of the same name, in snake_case.

    `@component("name")` gives it another name. The function or class itself is left as it is.
    """

    def register(name: str, made: Target) -> Target:
        _components[name] = made
        return made

    if isinstance(target, str):
        return lambda made: register(target, made)
    snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", target.__name__)
    return register(snake_case.lower(), target)


def _hint(word: str, choices: Collection[str]) -> str:
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"the choices are {', '.join(choices)}"


def _run_file(file: Path) -> ModuleType:
    """Runs the file as a script would be run, with its neighbours importable."""
    spec = importlib.util.spec_from_file_location(file.stem, file)
    if spec is None or spec.loader is None:
        raise BadInput(f"{file} is not a Python file")
    sys.path.insert(0, str(file.parent))
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module


def load_function(file: Path, name: str) -> Callable[..., Any]:
    module = _run_file(file)
    found: Callable[..., Any] | None = vars(module).get(name)
    if not callable(found):
        own = [
            key for key, it in vars(module).items() if getattr(it, "__module__", "") == file.stem
        ]
        hint = _hint(name, own) if own else "it defines none"
        raise BadInput(f"there is no function or class '{name}'; {hint}")
    return found


def load_component(file: Path, name: str) -> Callable[..., Any]:
    _run_file(file)
    if name not in _components:
        hint = _hint(name, _components) if _components else "mark it with @redraft.component"
        raise BadInput(f"{file} lacks the component '{name}' that its manifest lists; {hint}")
    return _components[name]


def is_async(function: Any) -> bool:
    """Also of an object's `__call__`, and behind a plain decorator."""
    called = (function, type(function).__call__)
    return any(
        inspect.iscoroutinefunction(it) for one in called for it in (one, inspect.unwrap(one))
    )


class ByName:
    """A function that is given only the arguments that it names."""

    def __init__(self, function: Callable[..., Any], offered: Collection[str] | None) -> None:
        """Refuses a parameter that is not among `offered`, unless that is None."""
        self._function = function
        parameters = inspect.signature(function).parameters.values()
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        self._names = {p.name for p in named}
        self._with_default = {p.name for p in named if p.default is not p.empty}
        for name in sorted(self._names):
            if offered is None or name in offered:
                continue
            # A parameter with a default may be the author's own, unless it looks like a slip.
            untaken = [other for other in offered if other not in self._names]
            if name not in self._with_default or difflib.get_close_matches(name, untaken, 1, 0.8):
                raise BadInput(
                    f"`{getattr(function, '__qualname__', function)}` takes '{name}', which its "
                    f"manifest does not offer; {_hint(name, offered)}"
                )

    def __call__(self, main: Mapping[str, Any], extras: Mapping[str, Any]) -> Any:
        """`**kwargs` gets the rest of `main`. None leaves a parameter's own default in place."""
        arguments = {name: value for name, value in extras.items() if name in self._names}
        for name, value in main.items():
            if self._takes_any or name in self._names:
                arguments[name] = value
        for name in self._with_default:
            if arguments.get(name) is None:
                arguments.pop(name, None)
        return self._function(**arguments)

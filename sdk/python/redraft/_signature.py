"""Reads a manifest from the signature of a function or class: `use = "reward.py:name"`."""

from __future__ import annotations

import collections.abc
import functools
import inspect
import json
import os
import re
import sys
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Literal, Union

from ._component import is_async, load_function
from ._errors import BadInput, describe_exception, with_way_to_install

EMPTY = inspect.Parameter.empty
UNIONS = Union, getattr(types, "UnionType", Union)
LISTS = list, collections.abc.Sequence
RECORDS = dict, collections.abc.Mapping
PLAIN = {bool: "bool", int: "integer", float: "real", str: "text", bytes: "bytes", Any: "any"}

# A function may name these, and they are no ports.
GIVEN = "item", "seed", "setup"


def _without_none(hint: Any) -> Any:
    if typing.get_origin(hint) not in UNIONS:
        return hint
    others = [it for it in typing.get_args(hint) if it is not type(None)]
    return others[0] if len(others) == 1 else Any


def _element(hint: Any) -> Any:
    """Of a list, or else None."""
    hint = _without_none(hint)
    is_list = (typing.get_origin(hint) or hint) in LISTS
    return next(iter(typing.get_args(hint)), Any) if is_list else None


def _is_typed_dict(hint: Any) -> bool:
    return isinstance(hint, type) and hasattr(hint, "__required_keys__")


def _port_type(hint: Any, owner: str) -> str:
    hint = _without_none(hint)
    kind = typing.get_origin(hint) or hint
    pillow = sys.modules.get("PIL.Image")
    if element := _element(hint):
        return f"list<{_port_type(element, owner)}>"
    if kind is Literal:
        return _port_type(type(typing.get_args(hint)[0]), owner)
    if kind in PLAIN:
        return PLAIN[kind]
    if kind in RECORDS or _is_typed_dict(kind):
        return "record"
    if pillow and kind in (pillow, pillow.Image):  # The module is often written for its class.
        return "image"
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return "path"
    raise BadInput(
        f"{owner} is a {getattr(hint, '__name__', hint)}, which no port carries; use str, int, "
        "float, bool, bytes, Path, a Pillow Image, or a list or dict of those"
    )


def _as_setting(value: Any) -> Any:
    """As a config would write it, or EMPTY if none can."""
    try:
        text = json.dumps(value, allow_nan=False, default=os.fspath)
    except (TypeError, ValueError):
        return EMPTY
    return json.loads(text)


@dataclass
class Parameter:
    name: str
    hint: Any
    default: Any
    is_keyword_only: bool

    def type(self, hint: Any) -> str:
        """With no hint, a default tells."""
        if hint is Any and type(self.default) in (bool, str):
            hint = type(self.default)
        return _port_type(hint, f"the parameter '{self.name}'")

    def is_input(self) -> bool:
        """A request must not be able to change a default such as a file's name."""
        is_blank = self.default is None or _as_setting(self.default) in ("", [], {})
        return not self.is_keyword_only and (self.default is EMPTY or is_blank)

    def as_input(self, hint: Any) -> dict[str, Any]:
        kind = self.type(hint)
        may_be_none = typing.get_origin(hint) in UNIONS and type(None) in typing.get_args(hint)
        return {
            "type": kind.replace("path", "text"),
            "path": "path" in kind,
            "optional": self.default is not EMPTY or may_be_none,
        }

    def can_be_option(self) -> bool:
        """A default that no config can write is the author's own business."""
        if self.default is not EMPTY and _as_setting(self.default) is EMPTY:
            return isinstance(self.default, float)
        return self.default is EMPTY or not re.search("image|bytes|<path", self.type(self.hint))

    def as_option(self) -> dict[str, Any]:
        """With no default, so that the parameter's own stays in force."""
        option = {"type": self.type(self.hint), "required": self.default is EMPTY}
        hint = _without_none(self.hint)
        if typing.get_origin(hint) is Literal and option["type"] == "text":
            option["choices"] = list(typing.get_args(hint))
        return option


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    while isinstance(function, functools.partial):
        function = function.func
    try:
        return typing.get_type_hints(inspect.unwrap(function))
    except (NameError, TypeError) as error:
        raise BadInput(f"its type hints cannot be read: {error}") from None


def _parameters(function: Callable[..., Any], is_method: bool) -> list[Parameter]:
    hints = _hints(function)
    return [
        Parameter(it.name, hints.get(it.name, Any), it.default, it.kind is it.KEYWORD_ONLY)
        for it in list(inspect.signature(function).parameters.values())[is_method:]
        if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)
    ]


def _keys_looked_up(function: Callable[..., Any], kwargs: str) -> list[str]:
    """TRL's reward functions find their columns as `kwargs["answer"]` or `kwargs.get("answer")`."""
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        return []
    return sorted(set(re.findall(rf"""\b{kwargs}(?:\[|\.get\(|\.pop\()\s*["'](\w+)["']""", source)))


class Signature:
    def __init__(self, target: Callable[..., Any]) -> None:
        is_plain = inspect.isroutine(target) or isinstance(target, functools.partial)
        owner = target if inspect.isclass(target) else type(target)
        if not is_plain and not any("__call__" in vars(it) for it in owner.__mro__):
            raise BadInput(f"the class {owner.__name__} needs the method `__call__`")
        call = target if is_plain else owner.__call__
        has_constructor = inspect.isclass(target) and inspect.isfunction(target.__init__)
        self._of_constructor = _parameters(target.__init__, True) if has_constructor else []
        self._of_call = [it for it in _parameters(call, not is_plain) if it.name not in GIVEN]
        rest = [
            it for it in inspect.signature(call).parameters.values() if it.kind is it.VAR_KEYWORD
        ]
        self._takes_any = bool(rest)
        named = {it.name for it in self._of_call} | set(GIVEN)
        looked_up = _keys_looked_up(call, rest[0].name) if rest else []
        self._of_call += [
            Parameter(name, Any, None, False) for name in looked_up if name not in named
        ]
        self._help = (inspect.getdoc(target) or "").partition("\n\n")[0].replace("\n", " ")

        returned = _hints(call).get("return", float)
        made_with = {it.name for it in self._of_constructor}
        self.inputs = [it for it in self._of_call if it.is_input() and it.name not in made_with]
        self.is_batched = bool(_element(returned)) and self._takes_lists()
        self.returned = _without_none(_element(returned) if self.is_batched else returned)
        self._is_async = is_async(call)

        every = [*self._of_constructor, *self._of_call]
        self.paths = {it.name for it in every if _without_none(it.hint) is Path}
        self.gives_scores = not _is_typed_dict(self.returned) and self._returns() == "record"

    def _takes_lists(self) -> bool:
        needed = [it for it in self.inputs if it.default is EMPTY]
        if any(it.hint is not Any and not _element(it.hint) for it in needed):
            return False
        if needed and not any(_element(it.hint) for it in needed):
            name = needed[0].name
            raise BadInput(
                f"it returns a list, so say what '{name}' is: `{name}: list[str]` for a batch of "
                f"items, or `{name}: str` for one"
            )
        return bool(needed)

    def _returns(self) -> str:
        return _port_type(self.returned, "its result").replace("path", "text")

    def _outputs(self) -> dict[str, Any]:
        if _is_typed_dict(self.returned):
            return {
                name: {
                    "type": _port_type(hint, f"the result '{name}'").replace("path", "text"),
                    "optional": name not in self.returned.__required_keys__,
                }
                for name, hint in typing.get_type_hints(self.returned).items()
            }
        kind = self._returns()
        if kind in ("any", "bool", "integer", "real"):
            return {"score": {"type": "real"}}
        names = {"text": "text", "image": "image", "record": "scores"}
        return {names.get(kind, "value"): {"type": kind}}

    def component(self) -> dict[str, Any]:
        """Its table in a manifest."""
        inputs = {
            it.name: it.as_input((_element(it.hint) or Any) if self.is_batched else it.hint)
            for it in self.inputs
        }
        settable = [it for it in self._of_constructor if it.name != "setup"]
        settable += [it for it in self._of_call if it.name not in inputs]
        outputs = self._outputs()
        uses_device = any(it.name == "setup" for it in self._of_constructor)
        return {
            "role": "reward" if outputs.get("score", {}).get("type") == "real" else "tool",
            "help": self._help,
            "uses_device": uses_device,
            "remote": self._is_async and not self.is_batched and not uses_device,
            "inputs": inputs,
            "other_inputs": "any" if self._takes_any else None,
            "outputs": outputs,
            "options": {it.name: it.as_option() for it in settable if it.can_be_option()},
        }


def _as_name(text: str) -> str:
    words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", text)
    return "_".join(words).lower()[:64] or "function"


def manifest_of(file: Path, name: str) -> dict[str, Any]:
    component = Signature(load_function(file, name)).component()
    return {
        "name": _as_name(file.stem),
        "version": str(getattr(sys.modules.get(file.stem), "__version__", "0.1.0")),
        "python": file.name,
        "components": {_as_name(name): {"function": name, **component}},
    }


def main(file: str, name: str) -> None:
    """Prints the manifest, or {"error": ...}. What the file itself prints goes to stderr."""
    with open(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        try:
            described = manifest_of(Path(file), name)
        except BadInput as error:
            described = {"error": f"{Path(file).name}:{name}: {error}"}
        except BaseException as error:  # The file may call sys.exit.
            gist, traceback = describe_exception(error)
            gist = with_way_to_install(gist) if isinstance(error, ModuleNotFoundError) else gist
            described = {"error": f"cannot import {Path(file).name}: {gist}\n{traceback.rstrip()}"}
        json.dump(described, answer)
    sys.stdout.flush()
    os._exit(0)  # Without waiting for threads that the file has started.

"""Calls a function that has no manifest as its signature asks: see _signature.py."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ._call import Item
from ._component import ByName
from ._errors import Error
from ._signature import Signature


class Function:
    def __init__(self, target: Callable[..., Any], options: Mapping[str, Any]) -> None:
        self._signature = Signature(target)
        self.is_batched = self._signature.is_batched
        self.options = self._with_paths(options)

    def _with_paths(self, values: Mapping[str, Any]) -> dict[str, Any]:
        paths = self._signature.paths
        return {
            name: Path(value) if name in paths and isinstance(value, str) else value
            for name, value in values.items()
        }

    def _outputs(self, result: Any) -> Any:
        is_scores = self._signature.gives_scores and not isinstance(result, Error)
        return {"scores": result} if is_scores else result

    def _then(self, result: Any, finish: Callable[[Any], Any]) -> Any:
        async def later() -> Any:
            return finish(await result)

        return later() if inspect.isawaitable(result) else finish(result)

    def for_one(self, function: Callable[..., Any]) -> Callable[[Item], Any]:
        bound = ByName(function, None)

        def call(item: Item) -> Any:
            given = {name: value for name, value in item.input.items() if value is not None}
            ports = self._with_paths({**item.input, **self._set_options(), **given})
            extras = {"item": item, "seed": item.seed, **self.options}
            return self._then(bound(ports, extras), self._outputs)

        return call

    def _set_options(self) -> dict[str, Any]:
        """Those that stand in for an input."""
        names = (it.name for it in self._signature.inputs)
        return {name: self.options[name] for name in names if self.options.get(name) is not None}

    def for_batch(self, function: Callable[..., Any]) -> Callable[[list[Item]], Any]:
        bound = ByName(function, None)

        def call(items: list[Item]) -> Any:
            columns = {name: [item.input[name] for item in items] for name in items[0].input}
            for it in self._signature.inputs:
                if it.default is not inspect.Parameter.empty and not any(
                    value is not None for value in columns[it.name]
                ):
                    del columns[it.name]
            extras = {"item": items, "seed": [item.seed for item in items], **self.options}
            return self._then(bound(columns, extras), lambda all_: [*map(self._outputs, all_)])

        return call

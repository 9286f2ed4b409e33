"""Calls a function that has no manifest as its signature asks: see _signature.py."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ._call import Item
from ._component import ByName
from ._errors import BadInput, Error, Fatal
from ._signature import EMPTY, Signature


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
        if result is None:
            return BadInput("it returned None, so the item has no score", output={"at_fault": ""})
        if isinstance(result, list) and self._signature.returned is float:
            raise Fatal(
                "it returned a list in place of a score; to take a batch, hint each input as a "
                "list, such as `list[str]`, and the result as `-> list[float]`"
            )
        is_scores = self._signature.gives_scores and not isinstance(result, Error)
        return {"scores": result} if is_scores else result

    def _then(self, result: Any, finish: Callable[[Any], Any]) -> Any:
        async def later() -> Any:
            return finish(await result)

        return later() if inspect.isawaitable(result) else finish(result)

    def for_one(self, function: Callable[..., Any]) -> Callable[[Item], Any]:
        bound = ByName(function, None)
        optional = [it.name for it in self._signature.inputs if it.default is not EMPTY]

        def call(item: Item) -> Any:
            ports = self._with_paths(item.input)
            for name in optional:
                if ports[name] is None:
                    del ports[name]
            extras = {"item": item, "seed": item.seed, **self.options}
            return self._then(bound(ports, extras), self._outputs)

        return call

    def for_batch(self, function: Callable[..., Any]) -> Callable[[list[Item]], Any]:
        bound = ByName(function, None)

        def call(items: list[Item]) -> Any:
            columns = {name: [item.input[name] for item in items] for name in items[0].input}
            for it in self._signature.inputs:
                if it.default is not EMPTY and all(value is None for value in columns[it.name]):
                    del columns[it.name]
            extras = {"item": items, "seed": [item.seed for item in items], **self.options}
            return self._then(bound(columns, extras), lambda all_: [*map(self._outputs, all_)])

        return call

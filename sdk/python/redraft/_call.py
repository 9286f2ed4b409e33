"""One call, as a plugin sees it: it pulls items, and emits a result for each."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ._channel import Channel, Record
from ._errors import Error
from ._host import raise_if_cancelled

ROLLOUTS, BASE_WEIGHTS = 1, 2

# Bounds the shared memory that one message needs.
ITEMS_IN_A_MESSAGE = 32


@dataclass(eq=False)
class Item:
    input: dict[str, Any]
    """One entry for each input port. An optional port that has nothing holds None."""

    id: str = ""
    """The data set's name for the item, for messages."""

    seed: int = 0
    """The only randomness that the result may depend on. From 0 to 2**64 - 1."""

    group: int = 0
    """Adjacent items with the same group have the same input."""

    sampling: dict[str, Any] = field(default_factory=dict)
    """The options that the manifest marks `sampling`. A call's items have the same ones, unless
    the manifest says `sampling_per_item`. The next two are one for a call."""

    wants_rollout: bool = False
    wants_base_weights: bool = False
    _handle: int = field(default=0, repr=False)


AnyItem = TypeVar("AnyItem", bound=Item)


def _as_outputs(result: Any, ports: Mapping[str, str]) -> Record:
    """`ports` has the type of each output that is not optional."""
    if isinstance(result, Mapping):
        outputs = dict(result)
    elif len(ports) == 1 and result is not None:
        outputs = dict.fromkeys(ports, result)
    else:
        raise TypeError(f"expected a dict of the outputs {list(ports)}, but got {result!r:.80}")
    for name, value in outputs.items():
        if ports.get(name) == "real" and hasattr(value, "__float__"):
            outputs[name] = float(value)
    return outputs


class Stream(Generic[AnyItem]):
    """What a call and a training call share. Safe on any thread."""

    def __init__(self, channel: Channel, request: Record, ports: Mapping[str, str]) -> None:
        self.sampling: dict[str, Any] = request["sampling"]
        self._channel = channel
        self._request = request
        self._ports = ports

    def take(self, count: int | None = None) -> list[AnyItem]:
        """Up to `count` of the items that are waiting now, or all of them. Never blocks."""
        items: list[AnyItem] = []
        left = sys.maxsize if count is None else count
        while left > 0:
            raise_if_cancelled()
            more = self._trade([], min(left, ITEMS_IN_A_MESSAGE))
            items += more
            left = left - len(more) if len(more) == ITEMS_IN_A_MESSAGE else 0
        return items

    def batches(self, size: int | None = None) -> Iterator[list[AnyItem]]:
        while items := self.take(size):
            yield items

    def __iter__(self) -> Iterator[AnyItem]:
        for (item,) in self.batches(1):
            yield item

    def fail(self, item: AnyItem, error: Error) -> None:
        self._trade([(item, error)], 0)

    def _make_item(self, fields: Record) -> AnyItem:
        raise NotImplementedError

    def _ask(self, message: Record) -> Record:
        return self._channel.ask(message, within=self._request)

    def _trade(self, results: Sequence[tuple[AnyItem, Any]], take: int) -> list[AnyItem]:
        """Hands back results and pulls more items, in one exchange."""
        packed = [{"handle": item._handle, **self._result(result)} for item, result in results]
        answer = self._ask({"type": "trade", "results": packed, "take": take})
        return [
            self._make_item(
                {
                    "input": item["input"],
                    "id": item["id"],
                    "seed": item["seed"] % 2**64,
                    "group": item["group"] % 2**64,
                    "sampling": item["sampling"],
                    "wants_rollout": bool(self._request["flags"] & ROLLOUTS),
                    "wants_base_weights": bool(self._request["flags"] & BASE_WEIGHTS),
                    "_handle": item["handle"],
                }
            )
            for item in answer["items"]
        ]

    def as_outputs(self, result: Any) -> Any:
        return result if isinstance(result, Error) else _as_outputs(result, self._ports)

    def _result(self, result: Any) -> Record:
        if isinstance(result, Error):
            return {"status": result.status, "output": result.output, "message": str(result)}
        if isinstance(result, BaseException):
            raise result
        return {"status": 0, "output": _as_outputs(result, self._ports), "message": ""}


class Call(Stream[Item]):
    """Every item that is pulled must be emitted or failed: once, in any order."""

    def emit(self, item: Item, outputs: Any) -> None:
        self._trade([(item, outputs)], 0)

    def _make_item(self, fields: Record) -> Item:
        return Item(**fields)


def answer_each(call: Call, function: Callable[[Item], Any]) -> None:
    items = call.take(1)
    while items:
        raise_if_cancelled()
        try:
            result = function(items[0])
        except Error as error:
            result = error
        items = call._trade([(items[0], result)], 1)


def answer_batches(call: Call, function: Callable[[list[Item]], Any], size: int | None) -> None:
    for items in call.batches(size):
        try:
            results = list(function(list(items)))
        except Error as error:
            results = [error] * len(items)
        if len(results) != len(items):
            raise ValueError(f"`batch` gave {len(results)} results for {len(items)} items")
        pairs = list(zip(items, results))
        for first in range(0, len(pairs), ITEMS_IN_A_MESSAGE):
            call._trade(pairs[first : first + ITEMS_IN_A_MESSAGE], 0)

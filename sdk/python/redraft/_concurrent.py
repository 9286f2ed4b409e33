"""Runs a component that is `async`."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any

from ._call import Call, Item
from ._errors import (
    BadInput,
    Error,
    OutOfMemory,
    describe_exception,
    is_out_of_memory,
    output_of_fault,
)
from ._host import raise_if_cancelled


@functools.cache  # One for the life of the process, as a component's clients are bound to it.
def loop() -> asyncio.AbstractEventLoop:
    made = asyncio.new_event_loop()
    asyncio.set_event_loop(made)
    return made


async def _outcome(call: Call, item: Item, function: Callable[[Item], Awaitable[Any]]) -> Any:
    """An exception fails its own item here, or the others in flight would be asked again."""
    try:
        return call.as_outputs(await function(item))
    except Error as error:
        return error
    except Exception as error:
        if is_out_of_memory(error):
            return OutOfMemory(str(error))
        gist, traceback = describe_exception(error, show=True)
        return BadInput(gist, output=output_of_fault(error, traceback))


async def _answer(call: Call, function: Callable[[Item], Awaitable[Any]]) -> None:
    running: dict[asyncio.Task[Any], Item] = {}
    try:
        while True:
            for item in call.take():
                running[asyncio.create_task(_outcome(call, item, function))] = item
            if not running:
                return
            # Not for long, since more items may have come.
            ended, _ = await asyncio.wait(running, timeout=0.02, return_when="FIRST_COMPLETED")
            raise_if_cancelled()
            for task in ended:
                call.emit(running.pop(task), task.result())
    finally:
        for task in running:
            task.cancel()


def answer_concurrently(call: Call, function: Callable[[Item], Awaitable[Any]]) -> None:
    loop().run_until_complete(_answer(call, function))

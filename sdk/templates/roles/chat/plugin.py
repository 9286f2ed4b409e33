"""Repeats the last message, which shows what a prompted component sends.

A parameter gets the input or the option of its name in plugin.toml.
"""

from typing import Any

import redraft


@redraft.component
def chat(messages: list[dict[str, Any]]) -> dict[str, object]:
    # A message has a `role` and a `content`: a list of texts and images.
    if not messages:
        raise redraft.BadInput("there is no message")
    return {"content": messages[-1]["content"], "finish": "stop"}  # "length" when cut off.

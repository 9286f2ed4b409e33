"""Rewards reasoning that keeps to a number of lines.

A parameter gets the input or the option of its name in plugin.toml.
"""

import redraft


@redraft.component
def reward(trace: str, limit: int) -> float:
    lines = 1 + trace.count("\n")
    return min(1.0, limit / lines)

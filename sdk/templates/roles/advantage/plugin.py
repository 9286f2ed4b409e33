"""Takes each rollout's reward less the mean of its group.

A parameter gets the input or the option of its name in plugin.toml.
"""

from __future__ import annotations

from statistics import fmean

import redraft


@redraft.component
def advantage(reward: list[float | None]) -> list[float]:
    mean = fmean([score for score in reward if score is not None] or [0.0])
    return [0.0 if score is None else score - mean for score in reward]

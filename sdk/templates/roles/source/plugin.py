"""Prompts that ask for ever more circles.

A parameter gets the input or the option of its name in plugin.toml.
"""

import redraft


@redraft.component
class Source:
    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, object]:
        circles = index + 2
        return {"prompt": f"Draw {circles} circles.", "circles": circles}

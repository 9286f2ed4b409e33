"""Asks for detail when a request is short.

A parameter gets the input or the option of its name in plugin.toml.
"""

import redraft


@redraft.component
def thinker(prompt: str, shortest: int) -> dict[str, str]:
    if len(prompt.encode()) < shortest:
        return {"trace": "The request is short.", "instruction": f"{prompt} Add fine detail."}
    return {"trace": "The request is complete.", "instruction": prompt}

"""Passes a picture unless it is blank.

A parameter gets the input or the option of its name in plugin.toml.
"""

import redraft
from PIL import Image


@redraft.component
def verifier(output: Image.Image) -> dict[str, object]:
    blank = output.getcolors(maxcolors=1) is not None
    return {
        "verdict": not blank,
        "confidence": 0.0 if blank else 1.0,  # That the picture is right.
        "edit": "Draw what was asked for." if blank else "",
    }

"""Mirrors or flips a picture.

A parameter gets the input or the option of its name in plugin.toml.
"""

import redraft
from PIL import Image, ImageOps

EDITS = {"mirror": ImageOps.mirror, "flip": ImageOps.flip}


@redraft.component
def editor(instruction: str, images: list[Image.Image]) -> Image.Image:
    if not images or instruction not in EDITS:
        raise redraft.BadInput("give a picture, and say 'mirror' or 'flip'")
    return EDITS[instruction](images[0])

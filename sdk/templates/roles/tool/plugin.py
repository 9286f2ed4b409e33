"""Measures a picture.

A parameter gets the input or the option of its name in plugin.toml.
"""

import redraft
from PIL import Image


@redraft.component
def tool(image: Image.Image) -> dict[str, int]:
    return {"width": image.width, "height": image.height}

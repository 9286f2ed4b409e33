"""Scores a picture's brightness and contrast, from 0 to 1.

A parameter gets the input or the option of its name in plugin.toml.
"""

import redraft
from PIL import Image, ImageStat


@redraft.component
def judge(output: Image.Image) -> dict[str, dict[str, float]]:
    channels = ImageStat.Stat(output.convert("RGB"))
    darkest = min(low for low, _ in channels.extrema)
    lightest = max(high for _, high in channels.extrema)
    brightness = sum(channels.mean) / 3 / 255
    return {"scores": {"brightness": brightness, "contrast": (lightest - darkest) / 255}}

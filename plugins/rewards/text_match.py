"""What rewards/text looks for, where it looks, and how a reading is scored."""

from __future__ import annotations

import math
import re

import redraft
from PIL import Image
from redraft.pictures import flattened, white_where_marked

QUOTED = re.compile('"([^"]*)"|“([^”]*)”')


def wanted_text(wanted: str | None, prompt: str | None) -> tuple[str, str]:
    """The text, and the port that gave it."""
    port = "wanted"
    if wanted is None:
        if prompt is None:
            raise redraft.BadInput("there is neither `wanted` nor `prompt`", port="wanted")
        quoted = QUOTED.search(prompt)
        if quoted is None:
            message = "the prompt has no text in double quotes; quote it, or bind `wanted`"
            raise redraft.BadInput(message, port="prompt")
        wanted, port = quoted[0][1:-1], "prompt"
    if not wanted.strip():
        raise redraft.BadInput("the wanted text is blank", port=port)
    return wanted, port


def line_of(
    picture: Image.Image, box: list[float] | None, mask: Image.Image | None, mask_edits: str
) -> Image.Image:
    """The region is relative, since an editor may draw at another size than the data's."""
    if box is not None:
        if len(box) != 4 or not (0 <= box[0] < box[2] <= 1000 and 0 <= box[1] < box[3] <= 1000):
            message = f"the box is {box}, and not a left, top, right and bottom from 0 to 1000"
            raise redraft.BadInput(message, port="box")
        return _crop(picture, box, (1000, 1000))
    if mask is not None:
        marked = white_where_marked(mask, mask.size, mask_edits).getbbox()
        assert marked is not None  # An empty mask was refused.
        return _crop(picture, list(marked), mask.size)
    return flattened(picture)


def _crop(picture: Image.Image, box: list[float], frame: tuple[int, int]) -> Image.Image:
    """Rounds outwards, so that even a tiny picture keeps a pixel."""
    left, right = (edge * picture.width / frame[0] for edge in box[0::2])
    top, bottom = (edge * picture.height / frame[1] for edge in box[1::2])
    edges = math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
    return flattened(picture.crop(edges))


def edit_distance(first: str, second: str) -> int:
    """Levenshtein's."""
    above = list(range(len(second) + 1))
    for done, letter in enumerate(first, 1):
        row = [done]
        for at, other in enumerate(second):
            row.append(min(above[at] + (letter != other), above[at + 1] + 1, row[at] + 1))
        above = row
    return above[-1]


def match(wanted: str, read: str) -> float:
    """Flow-GRPO's OCR reward, in which other text around the wanted one costs nothing."""
    wanted, read = ("".join(text.lower().split()) for text in (wanted, read))
    if wanted in read:
        return 1.0
    return max(0.0, 1 - edit_distance(wanted, read) / len(wanted))

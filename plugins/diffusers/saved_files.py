"""What is saved with trained weights. The planner reads this too, so it imports no PyTorch."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import redraft
from redraft.planning import Outline

DIFFUSERS_STEM, PEFT_STEM = "pytorch_lora_weights", "adapter_model"
PEFT_CONFIG = "adapter_config.json"

# To diffusers the size is an argument of each call, so its files have no place for one.
SIZE_FILE = "picture_size.json"
SIDES = ("width", "height")
LIMIT = "max_pixels"


def with_saved_size(options: dict[str, Any]) -> dict[str, Any]:
    """Unless they are set, the sizes that the adapter, or else the checkpoint, was trained at."""
    arguments = options["arguments"] or {}
    has_size = any(options[side] or side in arguments for side in SIDES)
    if has_size and options[LIMIT]:
        return options
    for option, revision in ("adapter", "main"), ("checkpoint", options["revision"]):
        if options[option] and (size := Outline(options[option], revision).settings(SIZE_FILE)):
            keys = [LIMIT] if size.keys() == {LIMIT} else [*SIDES, *size.keys() & {LIMIT}]
            if not all(type(size.get(key)) is int and size[key] > 0 for key in keys):
                raise redraft.BadInput(
                    f"its {SIZE_FILE} needs a `width` and a `height`, or `{LIMIT}`, in pixels",
                    option=option,
                )
            given = {*(SIDES if has_size else ()), *([LIMIT] if options[LIMIT] else ())}
            return options | {key: size[key] for key in keys if key not in given}
    return options


def save_size(options: dict[str, Any], folder: Path) -> None:
    if size := {key: options[key] for key in (*SIDES, LIMIT) if options[key]}:
        (folder / SIZE_FILE).write_text(json.dumps(size))

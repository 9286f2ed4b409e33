"""What can be trained. The planner reads this too, so it imports no PyTorch."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import redraft

PIPELINES = (
    *("QwenImagePipeline", "QwenImageEditPipeline", "QwenImageEditPlusPipeline"),
    *("QwenImage21Pipeline", "FluxKontextPipeline", "Flux2Pipeline", "Flux2KleinPipeline"),
)

# The most main memory for the encoded inputs that wait between their rollouts and their training.
CACHE_BYTES = 2**30

# Most step-distilled models say so only in their names.
DISTILLED = re.compile(r"(?<![a-z])(schnell|turbo|lightning|lcm|hyper|distill(ed)?)(?![a-z])", re.I)


def name_in_block(layer: str) -> str | None:
    found = re.fullmatch(r"(?:single_)?transformer_blocks\.\d+\.(.+)", layer)
    return found[1] if found else None


def is_usual_target(name: str) -> bool:
    """Of a block's linear layers, those of attention and feed-forward; not the modulation."""
    return not re.match(r"norm|(img|txt)_mod\.", name)


def require_trainable(pipeline: str, option: str = "") -> None:
    if pipeline not in PIPELINES:
        raise redraft.BadInput(
            f"{pipeline} cannot be trained, adapted, quantised, batched, or sampled with `noise` "
            f"or `frames`; only {', '.join(PIPELINES)} can, on items with no `mask`",
            option=option,
        )


def why_distilled(config: Any, options: dict[str, Any]) -> str | None:
    """What shows that the model is step-distilled, if anything does. `config` is the pipeline's."""
    if config.get("is_distilled"):
        return f"{options['checkpoint']} has `is_distilled`"
    for option in "checkpoint", "adapter":
        name = Path(options[option] or "").name
        if found := DISTILLED.search(name):
            return f"the {option} {name} has '{found[0]}' in its name"
    return None

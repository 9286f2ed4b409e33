"""What the components and their planners share. It imports no PyTorch."""

from __future__ import annotations

BATCH_SIZE = 16


def processor_for(checkpoint: str) -> str | None:
    """PickScore's authors use the processor of the CLIP that they tuned."""
    if checkpoint == "yuvalkirstain/PickScore_v1":
        return "laion/CLIP-ViT-H-14-laion2B-s32B-b79K"
    return None

"""The option `max_pixels`. Few pipelines have an argument for the size of their input pictures."""

from __future__ import annotations

import contextlib
import inspect
import math
from typing import Any
from unittest import mock

from PIL.Image import Image, Resampling
from pipelines import parameters

MEGAPIXEL = 1024**2

# The Qwen-Image pipelines scale each picture to a fixed area, through a function of this name.
SCALER = "calculate_dimensions"


def scaling_to_at_most(limit: int | None, pipeline: Any) -> contextlib.AbstractContextManager[Any]:
    """Within it, a pipeline that scales its pictures to an area takes `limit` if that is less."""
    module = inspect.getmodule(type(pipeline))
    usual = getattr(module, SCALER, None)
    if not limit or not usual:
        return contextlib.nullcontext()
    return mock.patch.object(module, SCALER, lambda area, ratio: usual(min(area, limit), ratio))


def _shrunk(picture: Image, limit: int) -> Image:
    zoom = math.sqrt(limit / (picture.width * picture.height))
    if zoom >= 1:
        return picture
    width, height = (max(1, int(zoom * side)) for side in picture.size)
    return picture.resize((width, height), Resampling.LANCZOS)


def _size_to_draw(pipeline: Any, limit: int) -> dict[str, int]:
    """For an item with no picture, where the pipeline's own size is over the limit."""
    unet = getattr(pipeline, "unet", None)
    usual = (unet.config.sample_size * pipeline.vae_scale_factor) ** 2 if unet else MEGAPIXEL
    takes = parameters(type(pipeline))
    if limit >= usual or "width" not in takes:
        return {}
    side = math.isqrt(limit) // 32 * 32
    return {"width": side, "height": side} | ({"max_area": side**2} if "max_area" in takes else {})


def within_limit(
    pipeline: Any, pictures: list[Image], arguments: dict[str, Any], limit: int
) -> tuple[list[Image], dict[str, Any]]:
    """The pictures and arguments for a pipeline that `scaling_to_at_most` does not reach."""
    if not pictures:
        return pictures, _size_to_draw(pipeline, limit) | arguments
    if hasattr(inspect.getmodule(type(pipeline)), SCALER):
        return pictures, arguments
    if "_auto_resize" in parameters(type(pipeline)) and limit < MEGAPIXEL:
        arguments = {"_auto_resize": False, "max_area": limit} | arguments  # Kontext would enlarge.
    pictures = [_shrunk(picture, limit) for picture in pictures]
    if "mask_image" in arguments:
        mask = arguments["mask_image"].resize(pictures[0].size, Resampling.NEAREST)
        arguments = arguments | {"mask_image": mask}
    return pictures, arguments

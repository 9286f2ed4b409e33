"""The arguments of a pipeline's call."""

from __future__ import annotations

import difflib
import math
from typing import Any

import redraft
from input_size import scaling_to_at_most, within_limit
from PIL.Image import Image
from pipelines import Family, parameters
from redraft.pictures import flattened, white_where_marked

# What each item decides, or what would change the form of the result.
RESERVED = {
    *("prompt", "image", "mask_image", "generator", "output_type", "return_dict"),
    *("callback_on_step_end", "num_images_per_prompt", "num_videos_per_prompt"),
}


def call_arguments(options: dict[str, Any], name: str, known: dict[str, Any]) -> dict[str, Any]:
    """The options, under the names that the pipeline called `name` has for them."""
    is_qwen = name.startswith("QwenImage")
    named = {
        "steps": "num_inference_steps",
        "guidance": "true_cfg_scale" if is_qwen else "guidance_scale",
    }
    if (options["width"] is None) != (options["height"] is None):
        option = "width" if options["width"] else "height"
        raise redraft.BadInput("set both `width` and `height`, or neither", option=option)
    arguments = {side: options[side] for side in ("width", "height") if options[side]}
    for option, key in named.items():
        if options[option] is not None:
            if key not in known:
                raise redraft.BadInput(f"{name} takes no `{key}`", option=option)
            arguments[key] = options[option]
    for key, value in (options["arguments"] or {}).items():
        if key in RESERVED or key in arguments:
            raise redraft.BadInput(f"`{key}` is already set by redraft", option="arguments")
        if key not in known:
            nearest = difflib.get_close_matches(key, known.keys() - RESERVED, n=1)
            hint = f"; did you mean '{nearest[0]}'?" if nearest else ""
            raise redraft.BadInput(f"{name} takes no `{key}`{hint}", option="arguments")
        arguments[key] = value
    # Without a negative prompt it is not guided at all; and unguided, it warns of one.
    if is_qwen and arguments.get("true_cfg_scale", known.get("true_cfg_scale", 1)) > 1:
        arguments.setdefault("negative_prompt", " ")
    if options["width"] and "max_area" in known:  # Or Kontext scales the size to a megapixel.
        arguments.setdefault("max_area", options["width"] * options["height"])
    return arguments


def after_step(pipeline: Any, step: int, _timestep: Any, tensors: Any) -> Any:
    redraft.raise_if_cancelled()
    redraft.progress("denoising", step + 1, getattr(pipeline, "num_timesteps", 0))
    return tensors


def size_like(picture: Image, pipeline: Any, takes: dict[str, Any]) -> dict[str, int]:
    """The picture's shape, for the pipelines that would squeeze any picture into a square."""
    if "max_area" in takes:  # It scales any size to that area.
        return {"width": picture.width, "height": picture.height}
    if "strength" not in takes or takes.get("width", "absent") is not None:
        return {}
    unet = getattr(pipeline, "unet", None)
    side = unet.config.sample_size if unet else getattr(pipeline, "default_sample_size", None)
    scale = getattr(pipeline, "vae_scale_factor", None)
    if not isinstance(side, int) or not scale:
        return {}
    step, zoom = max(8, 2 * scale), side * scale / math.sqrt(picture.width * picture.height)
    width, height = (step * max(1, round(zoom * length / step)) for length in picture.size)
    return {"width": width, "height": height}


def call_for(
    ports: dict[str, Any], options: dict[str, Any], family: Family
) -> tuple[Any, dict[str, Any]]:
    """The pipeline that serves an item, and all its arguments but the generator."""
    pictures = [flattened(image) for image in ports.get("images") or []]
    mask = ports.get("mask")
    if mask is not None and not pictures:
        raise redraft.BadInput("there is a mask, and no picture for it", port="images")
    pipeline = family.choose(len(pictures), mask is not None)
    takes = parameters(type(pipeline))

    # An argument such as `strength` is for the sibling that takes it.
    offered = call_arguments(options, family.name, family.parameters())
    offered |= {"prompt": ports["instruction"], "callback_on_step_end": after_step}
    arguments = {key: value for key, value in offered.items() if key in takes}
    if mask is not None:
        arguments["mask_image"] = white_where_marked(mask, pictures[0].size, options["mask_edits"])
    if options["width"] and "width" not in takes:  # Its result has its picture's size.
        pictures = [picture.resize((options["width"], options["height"])) for picture in pictures]
    if pictures and not {"width", "height"} & offered.keys():
        arguments |= size_like(pictures[0], pipeline, takes)
    if options["max_pixels"]:
        pictures, arguments = within_limit(pipeline, pictures, arguments, options["max_pixels"])
    if len(pictures) > 1:
        arguments["image"] = pictures
        with scaling_to_at_most(options["max_pixels"], pipeline):
            family.require_several(pipeline, arguments)
    elif pictures:
        arguments["image"] = pictures[0]
    return pipeline, arguments

"""diffusers' own pipelines, with M-RoPE positions that are worked out here."""

import itertools

import diffusers
import torch


def positions(tokens, grids, image_token):
    """Text counts on along all three axes. A picture's tokens count along its rows and columns."""
    grids, found = iter(grids), []
    for is_picture, run in itertools.groupby(tokens, lambda token: token == image_token):
        start = max(map(max, found), default=-1) + 1
        if is_picture:
            _, rows, columns = next(grids)
            cells = itertools.product(range(rows // 2), range(columns // 2))
            found += [(start, start + row, start + column) for row, column in cells]
        else:
            found += [(start + at,) * 3 for at, _ in enumerate(run)]
    return found


def give_positions(encoder, _, inputs):
    if inputs.get("image_grid_thw") is not None:
        (tokens,), grids = inputs["input_ids"].tolist(), inputs["image_grid_thw"].tolist()
        found = positions(tokens, grids, encoder.config.image_token_id)
        inputs["position_ids"] = torch.tensor(found).T[:, None]


def stock(checkpoint, adapter=None, dtype=torch.float32, kind="DiffusionPipeline"):
    pipeline = getattr(diffusers, kind).from_pretrained(checkpoint, torch_dtype=dtype)
    pipeline.set_progress_bar_config(disable=True)
    pipeline.text_encoder.register_forward_pre_hook(give_positions, with_kwargs=True)
    if adapter:
        pipeline.load_lora_weights(adapter)
    return pipeline

"""Runs the transformer, with guidance, on a batch of latents."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from condition import EMBEDDINGS, Condition

# The transformer's arguments with an entry for each row. It takes the others once for the batch.
BY_ROW = (*EMBEDDINGS, "encoder_hidden_states_mask", "guidance", "img_mask", "img_shapes")


class Point(NamedTuple):
    condition: Condition
    latent: torch.Tensor
    level: int
    """The latent's noise is `condition.sigmas[level]`."""


def velocities(points: Sequence[Point]) -> list[torch.Tensor]:
    """One for each point, in the network's type. Points of one layout share a pass."""
    places = defaultdict(list)
    for place, point in enumerate(points):
        places[point.condition.layout].append(place)
    found: dict[int, torch.Tensor] = {}
    for alike in places.values():
        rows = _guided([points[at] for at in alike])
        found |= {place: rows[row, None] for row, place in enumerate(alike)}
    return [found[place] for place in range(len(points))]


def _joined(calls: Sequence[dict[str, Any]], device: torch.device) -> dict[str, Any]:
    joined = {}
    for name, value in calls[0].items():
        rows = [call[name] for call in (calls if name in BY_ROW else calls[:1])]
        if isinstance(value, torch.Tensor):
            value = torch.cat(rows).to(device)
        elif isinstance(value, list):
            value = [entry for row in rows for entry in row]
        joined[name] = value
    return joined


def _guided(points: list[Point]) -> torch.Tensor:
    conditions, latents, _ = zip(*points, strict=True)
    first: Condition = conditions[0]
    flow, own = first.flow, first.shape[1]
    inputs = torch.cat([condition.inputs for condition in conditions]).to(first.device)
    parts = [torch.cat(latents).to(inputs.dtype), inputs]
    tokens = torch.cat(parts[::-1] if flow.inputs_first else parts, dim=1)
    times = torch.stack([point.condition.timesteps[point.level] for point in points]).to(inputs)
    passes = []
    for calls in zip(*(condition.calls for condition in conditions), strict=True):
        output: torch.Tensor = flow.pipeline.transformer(
            hidden_states=tokens, timestep=times / 1000, **_joined(calls, first.device)
        )[0]
        passes.append(output[:, -own:] if flow.inputs_first else output[:, :own])
    return passes[0] if len(passes) == 1 else flow.guide(passes[0], passes[1], first.guidance)

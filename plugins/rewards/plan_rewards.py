"""The planners of the two models. Weights are counted; the rest is estimated."""

from __future__ import annotations

import functools
from typing import Any

import redraft
from redraft.planning import Outline, count
from reward_options import BATCH_SIZE

# The constructors import PyTorch and transformers, so in main memory those count as the model's.
LIBRARIES = 300 * 2**20


def patches(encoder: dict[str, Any]) -> int:
    return int(encoder["image_size"] // encoder["patch_size"]) ** 2 + 1


def encoding(encoder: dict[str, Any]) -> int:
    """The floats for one picture: its pixels, and one layer's activations."""
    layer = 6 * encoder["hidden_size"] + 2 * encoder["intermediate_size"]
    return int(3 * 3 * encoder["image_size"] ** 2 + patches(encoder) * layer)


class Planner:
    def __init__(self, checkpoint: str, revision: str, setup: redraft.Setup) -> None:
        self._outline = Outline(checkpoint, revision)
        self._setup = setup

    def __call__(self, item: redraft.Item) -> dict[str, Any]:
        weights, one_item = self._sizes
        return {
            "weights": weights + (LIBRARIES if self._setup.device == "cpu" else 0),
            "training_state": 0,
            "working": one_item * min(item.input["items"], BATCH_SIZE),
            "least_working": one_item,
            "advice": "choose a smaller checkpoint",
        }

    @functools.cached_property
    def _sizes(self) -> tuple[int, int]:
        try:
            floats = self._floats_an_item(self._outline.settings("config.json") or {})
        except (KeyError, TypeError) as error:
            raise redraft.BadInput(f"cannot tell the sizes from config.json: {error!r}") from error
        return 4 * count(self._outline.shapes()), 4 * floats

    def _floats_an_item(self, config: dict[str, Any]) -> int:
        raise NotImplementedError


@redraft.component
class Preference(Planner):
    def _floats_an_item(self, config: dict[str, Any]) -> int:
        return encoding(config["vision_config"])


@redraft.component
class Text(Planner):
    def _floats_an_item(self, config: dict[str, Any]) -> int:
        encoder, decoder = config["encoder"], config["decoder"]
        tokens = patches(encoder) + self._setup.options["max_tokens"]
        kv_cache = 2 * decoder["decoder_layers"] * decoder["d_model"] * tokens
        return encoding(encoder) + int(kv_cache)

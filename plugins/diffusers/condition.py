"""An item's prompt and pictures, encoded: all that the transformer needs beside a latent."""

from __future__ import annotations

import hashlib
import inspect
from typing import Any
from unittest import mock

import redraft
import torch
from families import flow_of
from PIL.Image import Image
from several_pictures import after_first_step
from trainable import CACHE_BYTES

# The transformer's arguments that may differ among the rows of a batch.
EMBEDDINGS = ("encoder_hidden_states", "pooled_projections")


def _first_step(pipeline: Any, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The transformer's calls, for the prompt and then the negative; and `prepare_latents`' call.

    So the pipeline's own code scales the pictures, words the prompts and shifts the schedule. The
    transformer does not run.
    """
    calls = []
    prepared: dict[str, Any] = {}
    prepare = pipeline.prepare_latents

    def record(**call: Any) -> tuple[torch.Tensor]:
        calls.append(call)
        return (call["hidden_states"],)

    def watch(*given: Any, **named: Any) -> Any:
        prepared.update(inspect.signature(prepare).bind(*given, **named).arguments)
        return prepare(*given, **named)

    with (
        mock.patch.object(pipeline.transformer, "forward", record),
        mock.patch.object(pipeline, "prepare_latents", watch),
    ):
        after_first_step(pipeline, arguments)
    return calls, prepared


def _summary(name: str, value: Any) -> object:
    if not isinstance(value, torch.Tensor):
        return value
    if name in EMBEDDINGS:
        return value.shape
    return value.shape, hashlib.sha256(value.double().numpy().tobytes()).digest()


class Condition:
    """Its tensors are in main memory. Nothing here is trained."""

    def __init__(self, pipeline: Any, arguments: dict[str, Any]) -> None:
        self.flow = flow_of(pipeline)
        calls, prepared = _first_step(pipeline, arguments | self.flow.arguments)
        self.sigmas: torch.Tensor = pipeline.scheduler.sigmas.cpu()
        """Where each step starts, and then where the last ends."""

        self.timesteps: torch.Tensor = pipeline.scheduler.timesteps.cpu()
        key = self.flow.guidance_argument
        usual = inspect.signature(pipeline.__call__).parameters[key].default
        self.guidance: float = arguments.get(key, usual)

        step = 2 * pipeline.vae_scale_factor
        self._size = prepared["height"] // step * step, prepared["width"] // step * step
        self._noise_arguments = prepared | dict.fromkeys(prepared.keys() & {"image", "images"})
        self.device: torch.device = calls[0]["hidden_states"].device
        self.shape = self.start(torch.Generator()).shape
        """Of a latent."""

        tokens, own = calls[0]["hidden_states"], self.shape[1]
        inputs = tokens[:, :-own] if self.flow.inputs_first else tokens[:, own:]
        self.inputs: torch.Tensor = inputs.to("cpu", copy=True)
        """The input pictures' tokens."""

        self.calls: list[dict[str, Any]] = [
            {
                name: value.cpu() if isinstance(value, torch.Tensor) else value
                for name, value in call.items()
                if name not in ("hidden_states", "timestep")
            }
            for call in calls
        ]
        summaries = [{name: _summary(name, call[name]) for name in call} for call in self.calls]
        self.layout = repr((type(self.flow), self.shape, inputs.shape, self.guidance, summaries))
        """Those with the same can share a batch, with no padding."""

    @property
    def nbytes(self) -> int:
        values = [self.inputs, *(value for call in self.calls for value in call.values())]
        return sum(value.nbytes for value in values if isinstance(value, torch.Tensor))

    def start(self, generator: torch.Generator) -> torch.Tensor:
        """The noise that the pipeline would begin with, in fp32."""
        arguments = self._noise_arguments | {"generator": generator}
        prepared = self.flow.pipeline.prepare_latents(**arguments)
        noise: torch.Tensor = prepared[0] if isinstance(prepared, tuple) else prepared
        return noise.float()

    @torch.no_grad()
    def encode(self, picture: Image) -> torch.Tensor:
        latent = self.flow.encode(picture, self._size).float()
        if not latent.isfinite().all():
            raise redraft.BadInput("the target's latent is not finite; try another `dtype`")
        return latent

    @torch.no_grad()
    def decode(self, latent: torch.Tensor) -> Image:
        pixels = self.flow.decode(latent.to(self.flow.vae.dtype), self._size)
        if not (latent.isfinite().all() and pixels.isfinite().all()):
            raise redraft.BadInput(
                "the picture is not finite (NaN or infinity); try another `dtype`, or if it is "
                "being trained, a lower learning rate"
            )
        picture: Image = self.flow.pipeline.image_processor.postprocess(pixels)[0]
        return picture


def _key(value: Any) -> object:
    if isinstance(value, Image):
        return value.size, hashlib.sha256(value.tobytes()).digest()
    return list(map(_key, value)) if isinstance(value, list) else value


class Conditions:
    """Encodes an input once for its group, and keeps those of rollouts for their training."""

    def __init__(self) -> None:
        self._kept: dict[str, Condition] = {}
        self._version = 0
        self._last: dict[str, Condition] = {}

    def get(self, pipeline: Any, arguments: dict[str, Any], version: int | None) -> Condition:
        """`version` is that of the weights, for a rollout. A new one ends the last one's need."""
        key = repr((type(pipeline), {name: _key(arguments[name]) for name in sorted(arguments)}))
        found = self._kept.get(key) or self._last.get(key) or Condition(pipeline, arguments)
        self._last = {key: found}
        if version is not None:
            if version != self._version:
                self._kept, self._version = {}, version
            if sum(one.nbytes for one in [found, *self._kept.values()]) <= CACHE_BYTES:
                self._kept[key] = found
        return found

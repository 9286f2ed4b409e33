"""What differs among the trainable pipelines: their guidance, and their latents' layout.

A latent is packed, as the transformer takes it: 1 x tokens x channels. A size is (height, width).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import redraft
import torch
from PIL.Image import Image
from trainable import require_trainable

Size = tuple[int, int]


class Flow(ABC):
    guidance_argument = "true_cfg_scale"
    """The argument of the call that weighs the prompt's velocity against the negative's."""

    inputs_first = False
    """Whether the input pictures' tokens come before the result's."""

    arguments: ClassVar[dict[str, Any]] = {}
    """What the pipeline is called with, so that each of its steps stands alone."""

    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline
        self.vae = pipeline.vae

    @abstractmethod
    def encode(self, picture: Image, size: Size) -> torch.Tensor:
        """Stretched to `size`."""

    @abstractmethod
    def decode(self, latent: torch.Tensor, size: Size) -> torch.Tensor:
        """Pixels from -1 to 1, rounded as the pipeline does. `latent` has the VAE's type."""

    def unguided(self) -> dict[str, Any]:
        """The arguments that leave out the negative prompt's pass."""
        return {"true_cfg_scale": 1, "negative_prompt": None}

    def guide(self, wanted: torch.Tensor, unwanted: torch.Tensor, scale: float) -> torch.Tensor:
        return unwanted + scale * (wanted - unwanted)

    def _pixels(self, picture: Image, size: Size) -> torch.Tensor:
        pixels: torch.Tensor = self.pipeline.image_processor.preprocess(picture, *size)
        return pixels.to(self.vae.device, self.vae.dtype)

    def _pack(self, grid: torch.Tensor) -> Any:
        return self.pipeline._pack_latents(grid, 1, grid.shape[1], *grid.shape[-2:])

    def _unpack(self, latent: torch.Tensor, size: Size) -> Any:
        return self.pipeline._unpack_latents(latent, *size, self.pipeline.vae_scale_factor)


class _VideoVae(Flow):
    def encode(self, picture: Image, size: Size) -> Any:
        grid = self.vae.encode(self._pixels(picture, size).unsqueeze(2)).latent_dist.mode().float()
        mean, deviation = self._statistics(grid)
        return self._pack((grid - mean) / deviation)

    def _statistics(self, like: torch.Tensor) -> torch.Tensor:
        config = self.vae.config
        return like.new_tensor([config.latents_mean, config.latents_std]).view(2, 1, -1, 1, 1, 1)


class QwenImage(_VideoVae):
    def decode(self, latent: torch.Tensor, size: Size) -> Any:
        mean, deviation = self._statistics(latent)
        return self.vae.decode(self._unpack(latent, size) / (1 / deviation) + mean).sample[:, :, 0]

    def guide(self, wanted: torch.Tensor, unwanted: torch.Tensor, scale: float) -> Any:
        guided = super().guide(wanted, unwanted, scale)
        return guided * (wanted.norm(dim=-1, keepdim=True) / guided.norm(dim=-1, keepdim=True))


class QwenImage21(_VideoVae):
    inputs_first = True
    arguments: ClassVar = {"use_kv_cache": False}  # The gradient goes through the prompt's tokens.

    def encode(self, picture: Image, size: Size) -> Any:
        return super().encode(picture.convert("RGBA"), size)

    def decode(self, latent: torch.Tensor, size: Size) -> Any:
        mean, deviation = self._statistics(latent)
        return self.vae.decode(self._unpack(latent, size) * deviation + mean).sample[:, :, 0]


class Kontext(Flow):
    def encode(self, picture: Image, size: Size) -> Any:
        return self._pack(self.pipeline._encode_vae_image(self._pixels(picture, size), None))

    def decode(self, latent: torch.Tensor, size: Size) -> Any:
        config = self.vae.config
        grid = self._unpack(latent, size) / config.scaling_factor + config.shift_factor
        return self.vae.decode(grid).sample


class Flux2(Flow):
    guidance_argument = "guidance_scale"

    def unguided(self) -> dict[str, Any]:
        """Klein guides by a second pass. To FLUX.2 itself the scale is an input, which stays."""
        return {} if self.pipeline.transformer.config.guidance_embeds else {"guidance_scale": 1}

    def encode(self, picture: Image, size: Size) -> Any:
        grid = self.pipeline._encode_vae_image(self._pixels(picture, size), None)
        return self.pipeline._pack_latents(grid)

    def decode(self, latent: torch.Tensor, size: Size) -> Any:
        norm, rows = self.vae.bn, size[0] // (2 * self.pipeline.vae_scale_factor)
        deviation = (norm.running_var + self.vae.config.batch_norm_eps).sqrt()
        grid = (latent * deviation.to(latent) + norm.running_mean.to(latent)).mT
        grid = self.pipeline._unpatchify_latents(grid.unflatten(2, (rows, -1)))
        return self.vae.decode(grid).sample


def flow_of(pipeline: Any) -> Flow:
    name = type(pipeline).__name__
    require_trainable(name)
    kind, config = type(pipeline.scheduler).__name__, pipeline.scheduler.config
    if kind != "FlowMatchEulerDiscreteScheduler" or config.get("stochastic_sampling"):
        raise redraft.BadInput(
            "`noise`, `frames`, `batch_size` and training need a FlowMatchEulerDiscreteScheduler "
            f"without `stochastic_sampling`, and the checkpoint's {kind} is not that"
        )
    if name.startswith("QwenImage"):
        return QwenImage21(pipeline) if name == "QwenImage21Pipeline" else QwenImage(pipeline)
    return Flux2(pipeline) if name.startswith("Flux2") else Kontext(pipeline)

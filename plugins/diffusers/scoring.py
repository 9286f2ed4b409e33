"""How an example is scored: at which points the velocity is needed, and what each one gives."""

from __future__ import annotations

import math
import random
from abc import ABC, abstractmethod
from typing import Any

import flow
import redraft
import torch
from condition import Condition
from PIL.Image import Image
from torch.utils.dlpack import from_dlpack
from velocity import Point


class Scorer(ABC):
    points: list[Point]
    needs_reference = True
    needs_lagging = False

    @abstractmethod
    def logp(self, at: int, velocity: torch.Tensor, lagging: torch.Tensor) -> torch.Tensor:
        """A vector, of the steps that the runtime is told of for `points[at]`."""

    @abstractmethod
    def kl(self, at: int, velocity: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
        """One number, for each of those steps."""


class Target(Scorer):
    """Flow matching at one sigma. The straight line from the picture to noise has one velocity."""

    needs_reference = False

    def __init__(self, condition: Condition, picture: Image, seed: int) -> None:
        clean, generator = condition.encode(picture), flow.generator_of(seed)
        level = int(torch.randint(len(condition.sigmas) - 1, (), generator=generator))
        noise = flow.noise_like(clean, generator)
        self.points = [Point(condition, clean.lerp(noise, float(condition.sigmas[level])), level)]
        self._wanted = noise - clean

    def logp(self, at: int, velocity: torch.Tensor, lagging: torch.Tensor) -> torch.Tensor:
        return -torch.nn.functional.mse_loss(velocity.float(), self._wanted)[None]

    def kl(self, at: int, velocity: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
        """A target has no distribution to take a KL from."""
        return self._wanted.new_zeros(())


def _stored(rollout: dict[str, Any], name: str, condition: Condition) -> torch.Tensor:
    stored = rollout.get(name)
    if (
        stored is None
        or tuple(stored.shape)[-3:] != condition.shape
        or rollout.get("steps") != len(condition.sigmas) - 1
    ):
        raise redraft.BadInput("there is no target, and no rollout of this size and these `steps`")
    tensor = from_dlpack(stored).to(condition.device)
    if not tensor.isfinite().all():
        raise redraft.BadInput("the rollout's picture is not finite")
    return tensor


class Replay(Scorer):
    """A rollout's noisy steps. With `centred`, as GRPO-Guard scores them."""

    def __init__(
        self, condition: Condition, rollout: dict[str, Any], options: dict[str, Any], centred: bool
    ) -> None:
        self._latents = _stored(rollout, "latents", condition)
        self._old_means = _stored(rollout, "means", condition) if centred else None
        first = rollout["first"]
        steps = flow.steps_along(condition.sigmas.tolist(), options["noise"], options["sde"])
        self._steps = steps[first:]
        spans = zip(rollout["spans"], self._steps, strict=False)
        if not all(math.isclose(span, -step.dt, rel_tol=1e-4) for span, step in spans):
            raise redraft.BadInput("the rollout was drawn under another schedule of noise levels")
        self.points = [
            Point(condition, latent, level)
            for level, latent in enumerate(self._latents[:-1], first)
        ]

    def logp(self, at: int, velocity: torch.Tensor, lagging: torch.Tensor) -> torch.Tensor:
        step = self._steps[at]
        mean = step.mean(self._latents[at], velocity)
        logp = step.logp(mean, self._latents[at + 1])
        if self._old_means is not None:
            logp = logp + step.bias(mean, self._old_means[at])
        return logp[None]

    def kl(self, at: int, velocity: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
        step, latent = self._steps[at], self._latents[at]
        return step.kl(step.mean(latent, velocity), step.mean(latent, reference))


class Contrast(Scorer):
    """DiffusionNFT: a rollout's result, noised again to some of the schedule's sigmas."""

    needs_lagging = True

    def __init__(
        self, condition: Condition, rollout: dict[str, Any], options: dict[str, Any], seed: int
    ) -> None:
        self._clean = clean = _stored(rollout, "result", condition)
        self._beta: float = options["nft_beta"]
        self._sigmas: list[float] = condition.sigmas.tolist()
        chance = random.Random(seed)
        # `seed` itself may have given the noise that this result came from.
        generator = flow.generator_of(chance.getrandbits(64))
        self.points = [
            Point(condition, clean.lerp(flow.noise_like(clean, generator), self._sigmas[at]), at)
            for at in flow.contrast_levels(len(self._sigmas) - 1, options, chance)
        ]

    def logp(self, at: int, velocity: torch.Tensor, lagging: torch.Tensor) -> torch.Tensor:
        _, noised, level = self.points[at]
        sigma = self._sigmas[level]
        return flow.contrast_scores(self._clean, noised, sigma, velocity, lagging, self._beta)

    def kl(self, at: int, velocity: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(velocity.float(), reference.float())

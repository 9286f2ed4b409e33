"""The formulas of Flow-GRPO, CPS, GRPO-Guard and DiffusionNFT. Sigma 1 is noise, and 0 the picture.

Whatever type the network computes in, latents and log-probabilities are in fp32.
"""

from __future__ import annotations

import itertools
import math
import random
from dataclasses import dataclass
from typing import Any

import redraft
import torch


@dataclass(frozen=True)
class Step:
    """Flow-GRPO's: of the stochastic equation whose marginals are those of the flow."""

    sigma: float
    dt: float
    g: float

    @property
    def deviation(self) -> float:
        return self.g * math.sqrt(-self.dt)

    def mean(self, latent: torch.Tensor, velocity: torch.Tensor) -> torch.Tensor:
        pull = self.g**2 / (2 * self.sigma)
        kept, moved = 1 + pull * self.dt, self.dt * (1 + pull * (1 - self.sigma))
        return kept * latent + moved * velocity.float()

    def logp(self, mean: torch.Tensor, reached: torch.Tensor) -> torch.Tensor:
        """The mean over elements of the Gaussian's log-density."""
        distance = ((reached - mean) / self.deviation).square().mean()
        return -distance / 2 - math.log(self.deviation * math.sqrt(math.tau))

    def kl(self, mean: torch.Tensor, reference_mean: torch.Tensor) -> torch.Tensor:
        """As Flow-GRPO's code has it, without the Gaussians' factor of 1 / -dt."""
        return (mean - reference_mean).square().mean() / (2 * self.g**2)

    def bias(self, mean: torch.Tensor, old_mean: torch.Tensor) -> torch.Tensor:
        """What the log-ratio falls short of 0 by, on average. GRPO-Guard adds it back."""
        return (mean - old_mean).square().mean() / (2 * self.deviation**2)


class PreservingStep(Step):
    """CPS: trades a part of the predicted noise for new noise of equal size, which is `g`."""

    @property
    def deviation(self) -> float:
        return self.g

    def mean(self, latent: torch.Tensor, velocity: torch.Tensor) -> torch.Tensor:
        following = self.sigma + self.dt
        clean = latent - self.sigma * velocity.float()
        noise = latent + (1 - self.sigma) * velocity.float()
        return (1 - following) * clean + math.sqrt(max(0, following**2 - self.g**2)) * noise

    def logp(self, mean: torch.Tensor, reached: torch.Tensor) -> torch.Tensor:
        """As its authors' code has it, not divided by the variance."""
        return -(reached - mean).square().mean()


def require_noise_in_range(noise: float, sde: str) -> None:
    if sde == "cps" and noise > 1:
        raise redraft.BadInput(
            f'with sde = "cps", `noise` is at most 1, which replaces all of it; it is {noise}',
            option="noise",
        )


def steps_along(sigmas: list[float], noise: float, sde: str = "flow_grpo") -> list[Step]:
    require_noise_in_range(noise, sde)
    steps = []
    kind: type[Step]
    for sigma, following in itertools.pairwise(sigmas):
        if not 0 <= following < min(sigma, 1):
            raise redraft.BadInput(
                f"the schedule goes from sigma {sigma} to {following}, and must fall from 1 to 0; "
                "change `steps`"
            )
        level = noise if following > 0 else 0  # The last step's would stay in the picture.
        if sde == "cps":
            kind, g = PreservingStep, following * math.sin(level * math.pi / 2)
        else:
            signal = 1 - (sigma if sigma < 1 else following)  # At 1 there is none to divide by.
            kind, g = Step, level * math.sqrt(sigma / signal)
        steps.append(kind(sigma, following - sigma, g))
    return steps


def _window_range(steps: int, options: dict[str, Any]) -> int:
    return min(options["window_within"] or steps, steps - 1)


def noisy_steps(steps: int, options: dict[str, Any], seed: int) -> range:
    if not options["noise"]:
        return range(0)
    within = _window_range(steps, options)
    if not options["window"]:
        return range(within)
    length = min(options["window"], within)
    first = random.Random(seed).randint(0, within - length)
    return range(first, first + length)


def contrast_levels(steps: int, options: dict[str, Any], chance: random.Random) -> list[int]:
    """The steps at whose starting sigmas DiffusionNFT trains a result."""
    within = max(1, _window_range(steps, options))
    if not options["window"]:
        return list(range(within if options["window_within"] else steps))
    return sorted(chance.sample(range(within), min(options["window"], within)))


def contrast_scores(
    clean: torch.Tensor,
    noised: torch.Tensor,
    sigma: float,
    velocity: torch.Tensor,
    old: torch.Tensor,
    beta: float,
) -> torch.Tensor:
    """DiffusionNFT: minus the errors of the positive and the negative velocity, over beta."""
    scores = []
    for signed in beta, -beta:
        error = noised - sigma * old.float().lerp(velocity.float(), signed) - clean
        scores.append(-error.square().mean() / error.detach().abs().mean().clamp(min=1e-5) / beta)
    return torch.stack(scores)


def generator_of(seed: int) -> torch.Generator:
    """On the CPU, so that it is the same for every device."""
    return torch.Generator().manual_seed(seed)


def noise_like(latent: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    return torch.randn(latent.shape, generator=generator).to(latent.device)

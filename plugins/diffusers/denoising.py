"""Takes a batch of items from noise to their pictures."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import flow
import redraft
import torch
from condition import Condition
from velocity import Point, velocities


class Trajectory:
    """One item's. It stands before step number `level`."""

    def __init__(self, condition: Condition, options: dict[str, Any], seed: int) -> None:
        self.condition = condition
        self.steps = flow.steps_along(condition.sigmas.tolist(), options["noise"], options["sde"])
        self.noisy = flow.noisy_steps(len(self.steps), options, seed)
        self.level = 0
        self._generator = flow.generator_of(seed)
        self._latent = condition.start(self._generator)
        self._has_frames = options["frames"]
        self._estimates: list[torch.Tensor] = []
        self._latents: list[torch.Tensor] = []
        self._means: list[torch.Tensor] = []
        self._logp: list[float] = []

    def point(self) -> Point:
        return Point(self.condition, self._latent, self.level)

    def continue_from(self, shared: Trajectory) -> None:
        """Takes the place and the window of one that has had no noisy step, but not its noise."""
        self.noisy, self.level, self._latent = shared.noisy, shared.level, shared._latent
        self._estimates = copy.copy(shared._estimates)

    def advance(self, velocity: torch.Tensor) -> None:
        step, latent = self.steps[self.level], self._latent
        if self._has_frames:
            self._estimates.append(latent - step.sigma * velocity.float())
        if self.level in self.noisy:
            mean = step.mean(latent, velocity)
            self._latent = mean + step.deviation * flow.noise_like(mean, self._generator)
            self._latents = [*(self._latents or [latent.cpu()]), self._latent.cpu()]
            self._means.append(mean.cpu())
            self._logp.append(float(step.logp(mean, self._latent)))
        else:  # Rounded as diffusers' Euler step is, so that the picture is the pipeline's own.
            dt = self.condition.sigmas.diff()[self.level].to(velocity.device)
            self._latent = (latent + dt * velocity).to(velocity.dtype).float()
        self.level += 1

    def pictures(self) -> dict[str, Any]:
        """The outputs, once it has ended. A frame is where a step's velocity points at sigma 0."""
        output: dict[str, Any] = {"image": self.condition.decode(self._latent)}
        if self._has_frames:
            output["frames"] = [*map(self.condition.decode, self._estimates[:-1]), output["image"]]
        return output

    def rollout(self, version: int) -> dict[str, Any]:
        steps = [self.steps[level] for level in self.noisy]
        rollout = {
            "logp": self._logp,
            "version": version,
            "deviations": [step.deviation for step in steps],
            "spans": [-step.dt for step in steps],
            "steps": len(self.steps),
            "first": self.noisy.start,
            "result": self._latent.cpu().contiguous(),
        }
        if steps:
            rollout |= {"latents": torch.stack(self._latents), "means": torch.stack(self._means)}
        return rollout


def _advance(trajectories: Sequence[Trajectory], ends: Sequence[int]) -> None:
    total = max((end - one.level for one, end in zip(trajectories, ends, strict=True)), default=0)
    for done in range(total):
        redraft.raise_if_cancelled()
        going = [one for one, end in zip(trajectories, ends, strict=True) if one.level < end]
        for one, velocity in zip(going, velocities([one.point() for one in going]), strict=True):
            one.advance(velocity)
        redraft.progress("denoising", done + 1, total)


class Denoiser:
    """For one call. A group of rollouts shares its first item's trajectory up to any window."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Trajectory, Trajectory | None]] = []
        self._shared: tuple[int, Trajectory] | None = None
        """The latest group's, which may go on in the next batch."""

    def add(self, item: redraft.Item, condition: Condition, options: dict[str, Any]) -> Trajectory:
        own, shared = Trajectory(condition, options, item.seed), None
        if options["window"] and own.noisy and item.wants_rollout:
            if self._shared is None or self._shared[0] != item.group:
                self._shared = item.group, Trajectory(condition, options, item.seed)
            shared = self._shared[1]
        self._waiting.append((own, shared))
        return own

    def finish(self) -> None:
        """Takes those that were added to their ends."""
        waiting, self._waiting = self._waiting, []
        distinct = list(dict.fromkeys(shared for _, shared in waiting if shared))
        _advance(distinct, [shared.noisy.start for shared in distinct])
        for own, shared in waiting:
            if shared:
                own.continue_from(shared)
        _advance([own for own, _ in waiting], [len(own.steps) for own, _ in waiting])

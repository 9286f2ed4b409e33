"""Trainable components. The plugin owns weights and gradients; the runtime owns the objective."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ._call import Item, Stream
from ._channel import Channel, Record

KL, CHECK_ONLY, SCORE_ONLY, CENTRED, CONTRAST = 1, 2, 4, 8, 16


@dataclass(eq=False)
class Example(Item):
    """An input, with the rollout that was drawn for it or the outputs that it should give."""

    rollout: dict[str, Any] | None = None
    target: dict[str, Any] | None = None


class Weights(NamedTuple):
    """The loss's derivative by each step's `logp` and `kl`. `kl` is empty unless it is wanted."""

    logp: list[float]
    kl: list[float]


@dataclass(frozen=True)
class Update:
    """One step of AdamW."""

    gradient_scale: float
    """Multiplies the gradients before anything else."""

    max_gradient_norm: float
    """Then they are clipped to this joint norm; 0 for no limit."""

    learning_rate: float
    beta1: float
    beta2: float
    epsilon: float
    weight_decay: float
    lag: float = 0.0
    """How much of the lagging weights stays: see policy.h."""


def _floats(values: Any) -> list[float]:
    return [float(value) for value in (values.tolist() if hasattr(values, "tolist") else values)]


class Training(Stream[Example]):
    """Every example that is pulled must be weighed and then emitted, or else failed."""

    def __init__(self, channel: Channel, request: Record) -> None:
        super().__init__(channel, request, {})
        self.wants_kl = bool(request["objective"] & KL)
        self.check_only = bool(request["objective"] & CHECK_ONLY)
        self.score_only = bool(request["objective"] & SCORE_ONLY)
        self.centred = bool(request["objective"] & CENTRED)
        """For GRPO-Guard; policy.h says what a flow policy then reports."""

        self.contrast = bool(request["objective"] & CONTRAST)
        """The same for DiffusionNFT."""

    def weigh(self, example: Example, logp: Any, kl: Any = None) -> Weights:
        """`logp` and `kl` have one number for each step, as lists or as tensors."""
        steps = {"logp": _floats(logp), "kl": _floats(kl) if kl is not None else []}
        if self.wants_kl and len(steps["kl"]) != len(steps["logp"]):
            raise ValueError("this training wants a `kl` for each `logp`")
        answer = self._ask({"type": "weigh", "handle": example._handle, **steps})
        return Weights(answer["logp"], answer["kl"])

    def emit(self, example: Example) -> None:
        self._trade([(example, {})], 0)

    def _make_item(self, fields: Record) -> Example:
        given = fields.pop("input")
        return Example(
            given["input"], rollout=given.get("rollout"), target=given.get("target"), **fields
        )


class Policy(ABC):
    """The base of a component whose manifest says `trainable = true`.

    When `item.wants_rollout`, each output has a field "rollout", a cut-off one too:
    {"logp": [one for each step], "version": optimiser steps taken, ...whatever `train` needs}.
    """

    @abstractmethod
    def begin(self, keep_reference: bool) -> None:
        """Starts a stage: clears the gradients and the optimiser's state.

        With `keep_reference`, the present weights become the reference for `kl`.
        """

    @abstractmethod
    def train(self, training: Training) -> None:
        """Adds the gradient of sum(weights.logp * logp + weights.kl * kl) to those held.

        Rollouts are scored under `training.sampling`, as they were drawn; targets are not. With
        `training.check_only`, computes nothing, and only emits or fails each example.

        Only examples that are emitted may have added anything: when memory runs out, the runtime
        tries the others again.
        """

    @abstractmethod
    def step(self, update: Update) -> float:
        """Applies the gradients and clears them.

        Returns their norm after scaling and before clipping. When that is not finite, only clears.
        """

    @abstractmethod
    def gradients(self) -> Mapping[str, Any]:
        """The gradients held, by parameter name. The runtime may overwrite them in place."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Writes weights, optimiser state, reference and version into an empty folder."""

    @abstractmethod
    def load(self, folder: Path) -> None:
        """Reads what `save` wrote, and clears the gradients."""

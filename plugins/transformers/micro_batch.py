"""Scores some examples together, has the runtime weigh each, and adds their gradient."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import redraft
import torch
from conversation import Pass
from redraft.training import TrainedWeights
from sampling import Sampler
from transformers.modeling_layers import GradientCheckpointingLayer


@dataclass(frozen=True)
class Sample:
    example: redraft.Example
    passes: list[Pass]

    def lengths(self) -> list[int]:
        return [len(one) for one in self.passes]


class Trainer:
    def __init__(self, model: Any, sampler: Sampler, weights: TrainedWeights) -> None:
        self._model, self._sampler, self._weights = model, sampler, weights

    def learn(self, samples: list[Sample], training: redraft.Training) -> None:
        """Adds the gradient of all of them, or of none."""
        passes = [one for sample in samples for one in sample.passes]
        counts = [sum(len(one.places) for one in sample.passes) for sample in samples]
        score = functools.partial(self._sampler.score, passes)
        reference = None
        if training.wants_kl:
            with self._weights.as_reference():
                reference = score().cpu()
        with self._mode(training, samples[0].example):
            logp = score()
            present = logp.detach().cpu()
            gaps = torch.zeros_like(present) if reference is None else reference - present
            parts = zip(
                samples, torch.split(present, counts), torch.split(gaps, counts), strict=True
            )
            factors = torch.cat(
                [_weigh(training, one.example, own, gap) for one, own, gap in parts]
            )
            if factors.any():
                self._weights.add_gradient([logp @ factors.to(logp)])

    def _mode(
        self, training: redraft.Training, example: redraft.Example
    ) -> contextlib.AbstractContextManager[Any]:
        if not training.score_only:
            return self._checkpointing()
        return self._weights.as_at_start() if example.wants_base_weights else torch.no_grad()

    @contextlib.contextmanager
    def _checkpointing(self) -> Iterator[None]:
        """A layer is checkpointed only in training mode. Its parts stay out of that mode."""
        layers = [
            module
            for module in self._model.modules()
            if isinstance(module, GradientCheckpointingLayer) and module.gradient_checkpointing
        ]
        try:
            for layer in layers:
                layer.training = True
            yield
        finally:
            for layer in layers:
                layer.training = False


def _weigh(
    training: redraft.Training, example: redraft.Example, logp: torch.Tensor, gap: torch.Tensor
) -> torch.Tensor:
    """The loss's derivative by each `logp`, through `kl` too. `gap` is the reference's lead."""
    weights = training.weigh(example, logp, gap.expm1() - gap if training.wants_kl else None)
    factors = logp.new_tensor(weights.logp)
    return factors - logp.new_tensor(weights.kl) * gap.expm1() if any(weights.kl) else factors

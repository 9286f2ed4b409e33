"""Reports a batch's scores to the runtime, and adds the gradient that it asks for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import redraft
import torch
from redraft.training import TrainedWeights
from scoring import Scorer
from velocity import velocities

Velocities = dict[Scorer, torch.Tensor]
Scores = dict[Scorer, torch.Tensor]
"""Of one point of each example: a row of `logp`, and a row of `kl`."""


def _rounds(scorers: Sequence[Scorer]) -> Iterator[tuple[int, Velocities]]:
    """The velocities at each one's first point, then at each one's second, and so on."""
    total = max((len(scorer.points) for scorer in scorers), default=0)
    for at in range(total):
        redraft.raise_if_cancelled()
        going = [scorer for scorer in scorers if at < len(scorer.points)]
        yield at, dict(zip(going, velocities([one.points[at] for one in going]), strict=True))
        redraft.progress("scoring", at + 1, total)


class _Batch:
    """Holds the velocities under the reference and the lagging weights, which need no gradient."""

    def __init__(self, scorers: Sequence[Scorer], weights: TrainedWeights, wants_kl: bool) -> None:
        with weights.as_reference():
            self._reference = dict(_rounds([s for s in scorers if wants_kl and s.needs_reference]))
        lags = bool(weights.lagging)
        with weights.as_lagging():
            self._lagging = dict(_rounds([s for s in scorers if lags and s.needs_lagging]))

    def scores(self, scorers: Sequence[Scorer]) -> Iterator[Scores]:
        for at, found in _rounds(scorers):
            yield {scorer: self._score(scorer, at, velocity) for scorer, velocity in found.items()}

    def _score(self, scorer: Scorer, at: int, velocity: torch.Tensor) -> torch.Tensor:
        logp = scorer.logp(at, velocity, self._lagging.get(at, {}).get(scorer, velocity.detach()))
        reference = self._reference.get(at, {}).get(scorer)
        kl = logp.new_zeros(()) if reference is None else scorer.kl(at, velocity, reference)
        return torch.stack([logp, kl.expand_as(logp)])


def learn(
    examples: dict[Scorer, redraft.Example], training: redraft.Training, weights: TrainedWeights
) -> None:
    """No step is weighed until all of its example's are scored, and no device holds all graphs.

    So steps are scored twice: without gradients, and then one round at a time. A single round, as
    in SFT, keeps its graph.
    """
    scorers = list(examples)
    batch = _Batch(scorers, weights, training.wants_kl)
    keeps_graph = all(len(scorer.points) == 1 for scorer in scorers) and not training.score_only
    with torch.set_grad_enabled(keeps_graph):
        rounds = list(batch.scores(scorers))

    factors: dict[Scorer, tuple[torch.Tensor, ...]] = {}
    for scorer, example in examples.items():
        scores = torch.cat([one[scorer].detach() for one in rounds if scorer in one], dim=1)
        wanted = training.weigh(example, scores[0], scores[1] if training.wants_kl else None)
        if any(wanted.logp) or any(wanted.kl):
            both = scores.new_tensor([wanted.logp, wanted.kl or [0.0] * len(wanted.logp)])
            factors[scorer] = both.chunk(len(scorer.points), dim=1)

    # An example without weight leaves the graph, since 0 times a NaN of its own would be NaN.
    if not keeps_graph or len(factors) < len(scorers):
        rounds.clear()
    if factors:
        weights.add_gradient(
            torch.stack([(factors[one][at] * scores[one]).sum() for one in scores]).sum()
            for at, scores in enumerate(rounds or batch.scores(list(factors)))
        )

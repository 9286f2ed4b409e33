from __future__ import annotations

import json
import math
import os
from array import array
from pathlib import Path
from typing import Any

import redraft


def chance_of_heads(w: float) -> float:
    return 1 / (1 + math.exp(-w))


def log_chance(w: float, heads: float) -> float:
    return math.log(chance_of_heads(w if heads else -w))


@redraft.component
class Coin(redraft.Policy):
    def __init__(self, dies_if: str | None) -> None:
        self.dies_if = dies_if
        self.w = self.reference = 0.0
        self.version = 0
        self.gradient = array("d", [0])

    def __call__(self, item: redraft.Item) -> dict[str, Any]:
        if self.version > 0 and self.dies_if and os.path.exists(self.dies_if):
            os.remove(self.dies_if)
            os._exit(1)
        w = 0 if item.wants_base_weights else self.w
        heads = float(item.seed / 2**64 < chance_of_heads(w))
        if not item.wants_rollout:
            return {"heads": heads}
        rollout = {"logp": [log_chance(w, heads)], "version": self.version, "heads": heads}
        return {"heads": heads, "rollout": rollout}

    def begin(self, keep_reference: bool) -> None:
        self.gradient[0] = 0
        if keep_reference:
            self.reference = self.w

    def train(self, training: redraft.Training) -> None:
        p = chance_of_heads(self.w)
        kl = sum(
            chance * (log_chance(self.w, heads) - log_chance(self.reference, heads))
            for heads, chance in ((1, p), (0, 1 - p))
        )
        for example in training:
            shown = example.rollout or example.target
            if shown and not training.check_only:
                weights = training.weigh(example, [log_chance(self.w, shown["heads"])], [kl])
                self.gradient[0] += weights.logp[0] * (shown["heads"] - p)
                if training.wants_kl:
                    self.gradient[0] += weights.kl[0] * p * (1 - p) * (self.w - self.reference)
            training.emit(example)

    def step(self, update: redraft.Update) -> float:
        gradient, self.gradient[0] = self.gradient[0] * update.gradient_scale, 0
        if math.isfinite(gradient):
            limit = update.max_gradient_norm or math.inf
            self.w -= update.learning_rate * max(-limit, min(limit, gradient))
            self.version += 1
        return abs(gradient)

    def gradients(self) -> dict[str, redraft.Tensor]:
        return {"w": redraft.Tensor(self.gradient, "float64", [1])}

    def save(self, folder: Path) -> None:
        (folder / "coin.json").write_text(json.dumps([self.w, self.reference, self.version]))

    def load(self, folder: Path) -> None:
        self.w, self.reference, self.version = json.loads((folder / "coin.json").read_text())
        self.gradient[0] = 0

    def digest(self, base_weights: bool) -> str:
        return (0.0 if base_weights else self.w).hex()

    def export(self, form: str, folder: Path) -> None:
        if form != "merged":
            raise redraft.BadInput("a coin has no adapter")
        (folder / "w.txt").write_text(str(self.w))

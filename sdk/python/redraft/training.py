"""Trains a PyTorch module: its weights, their earlier selves, and their optimiser.

Unlike the rest of the package, this imports torch and safetensors.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from ._errors import BadInput, Fatal
from ._policy import Policy, Update
from ._ranks import Ranks
from .sharding import Sharding, Tensors, norm_of

FORMAT = 1
MOMENTS = ("exp_avg", "exp_avg_sq")


def _digest(tensors: Tensors) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(name.encode())
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


class TrainedWeights:
    """Those of a module's parameters that require a gradient."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.present: Tensors = {
            name.replace(".default.", "."): parameter
            for name, parameter in module.named_parameters()
            if parameter.requires_grad
        }
        self.start: Tensors = {}
        """Empty until the weights first change."""

        self.reference: Tensors = {}
        self.lagging: Tensors = {}
        """A moving average in fp32, which draws the rollouts. Empty unless steps have a `lag`."""

        self.version = 0
        self._digests: dict[bool, str] = {}
        self._gradients: Tensors = {}
        self._sharding: Sharding | None = None

    def shard(self, ranks: Ranks) -> None:
        """From now on the moments, and the weights in fp32, are divided among the ranks."""
        self._sharding = Sharding(ranks, self.present)

    def as_at_start(self) -> contextlib.AbstractContextManager[None]:
        """Within it, the module has the weights that it was made with, and no gradients."""
        return self._replaced_by(self.start)

    def as_reference(self) -> contextlib.AbstractContextManager[None]:
        """The same with the weights that `begin` kept."""
        return self._replaced_by(self.reference or self.start)

    def as_lagging(self) -> contextlib.AbstractContextManager[None]:
        """The same with the lagging weights, or the present ones while there are none."""
        return self._replaced_by(self.lagging)

    @contextlib.contextmanager
    def _replaced_by(self, others: Tensors) -> Iterator[None]:
        held = {name: self.present[name].data for name in others}
        try:
            for name, tensor in others.items():
                self.present[name].data = tensor.to(held[name])
            with torch.no_grad():
                yield
        finally:
            for name, tensor in held.items():
                self.present[name].data = tensor

    def digest(self, files: str, at_start: bool, started_elsewhere: bool = False) -> str:
        """`files` is the digest of what was loaded, which is enough until the weights change.

        `started_elsewhere` says that it leaves out some of the weights that training starts from.
        """
        if (at_start or not self.start) and not started_elsewhere:
            return files
        at_start = at_start and bool(self.start)
        if at_start not in self._digests:
            self._digests[at_start] = _digest(self.start if at_start else self.present)
        return f"{files}+{self._digests[at_start]}"

    def begin(self, keep_reference: bool) -> None:
        self._clear()
        self.reference = {}
        if keep_reference:
            self.reference = {name: now.detach().clone() for name, now in self.present.items()}

    def add_gradient(self, losses: Iterable[torch.Tensor]) -> None:
        """Adds that of their sum or nothing, so that an item can be tried again if memory runs out.

        Each loss's graph is freed before the next is asked for.
        """
        totals = self.gradients()
        found: Tensors = {}
        for loss in losses:
            parts = torch.autograd.grad(loss, list(self.present.values()), allow_unused=True)
            for name, part in zip(self.present, parts):
                if part is not None:
                    found[name] = found[name].float() + part if name in found else part
        try:
            for name, gradient in found.items():
                totals[name] += gradient
        except (RuntimeError, MemoryError) as error:
            raise Fatal(f"only part of a gradient was added: {error}") from error

    def changeable(self) -> Iterator[torch.Tensor]:
        """Every tensor that loading the checkpoint again would not give."""
        if self.start:
            yield from self.present.values()
        yield from self.start.values()
        yield from self.reference.values()
        yield from self.lagging.values()
        yield from self._gradients.values()
        if "_masters" in vars(self):
            for master in self._masters.values():
                yield master
                yield from self._optimiser.state.get(master, {}).values()

    def gradients(self) -> Tensors:
        if not self._gradients:
            self._gradients = {
                name: torch.zeros_like(now, dtype=torch.float32)
                for name, now in self.present.items()
            }
        return self._gradients

    def step(self, update: Update) -> float:
        if not update.lag:
            self.lagging = {}
        elif not self.lagging:
            self.lagging = {name: whole.clone() for name, whole in self._in_fp32().items()}
        with self._in_lockstep():
            norm = self._scale_and_clip(update)
            if math.isfinite(norm):
                self._optimiser.param_groups[0].update(
                    lr=update.learning_rate,
                    betas=(update.beta1, update.beta2),
                    eps=update.epsilon,
                    weight_decay=update.weight_decay,
                )
                with self._changing():
                    self._optimiser.step()
                    for name, whole in self._wholes(self._masters):
                        self.present[name].copy_(whole)
                for name, whole in (self._in_fp32() if self.lagging else {}).items():
                    self.lagging[name].lerp_(whole, 1 - update.lag)
                self.version += 1
        self._drop_gradients()
        return norm

    def save(self, folder: Path) -> None:
        writes = self._sharding is None or self._sharding.ranks.rank == 0

        def gathered(tensors: Tensors, prefix: str = "") -> Tensors:
            wholes = self._wholes(tensors)
            return {prefix + name: whole for name, whole in wholes if writes}

        with self._in_lockstep():
            files = {"weights": gathered(self._masters), "reference": self.reference}
            files["optimiser"] = {}
            if states := self._optimiser.state:
                count = next(iter(states.values()))["step"]
                files["optimiser"] = {f"step.{name}": count.clone() for name in self.present}
                for moment in MOMENTS:
                    parts = {name: states[master][moment] for name, master in self._masters.items()}
                    files["optimiser"] |= gathered(parts, f"{moment}.")
        if not writes:
            return
        if self.lagging:
            files["lagging"] = self.lagging
        for name, tensors in files.items():
            packed = {key: tensor.contiguous() for key, tensor in tensors.items()}
            save_file(packed, folder / f"{name}.safetensors")
        (folder / "policy.json").write_text(json.dumps({"format": FORMAT, "version": self.version}))

    def load(self, folder: Path) -> None:
        facts = json.loads((folder / "policy.json").read_text())
        if facts["format"] != FORMAT:
            raise BadInput(f"{folder} has format {facts['format']}, and not {FORMAT}")
        weights, reference, moments = (
            load_file(folder / f"{name}.safetensors")
            for name in ("weights", "reference", "optimiser")
        )
        lagging_file = folder / "lagging.safetensors"
        lagging = load_file(lagging_file) if lagging_file.exists() else {}
        shapes = {name: now.shape for name, now in self.present.items()}
        for tensors in weights, lagging or weights:
            if {name: saved.shape for name, saved in tensors.items()} != shapes:
                raise BadInput(f"{folder} was saved with another `checkpoint` or `lora`")
        self._clear()
        with self._changing():
            for name, part in self._parts(weights).items():
                self._masters[name].copy_(part)
            for name, now in self.present.items():
                now.copy_(weights[name])
        if moments:
            state = self._optimiser.state_dict()
            parts = {
                moment: self._parts({name: moments[f"{moment}.{name}"] for name in self.present})
                for moment in MOMENTS
            }
            for index, name in enumerate(self._masters):
                state["state"][index] = {moment: parts[moment][name] for moment in MOMENTS}
                state["state"][index]["step"] = moments[f"step.{name}"]
            self._optimiser.load_state_dict(state)
        # A copy is aligned as in `begin`. On the CPU, the order of a sum can depend on that.
        self.reference = {
            name: kept.to(self.present[name], copy=True) for name, kept in reference.items()
        }
        self.lagging = {
            name: kept.to(self.present[name].device, copy=True) for name, kept in lagging.items()
        }
        self.version = facts["version"]

    @functools.cached_property
    def _masters(self) -> Tensors:
        """In fp32, so that no small update is lost. One that already is shares its memory."""
        if self._sharding:
            return self._sharding.parts_of(self.present)
        return {name: now.detach().float() for name, now in self.present.items()}

    def _in_fp32(self) -> Tensors:
        if self._sharding:
            return {name: now.detach().float() for name, now in self.present.items()}
        return self._masters

    def _parts(self, wholes: Tensors) -> Tensors:
        return self._sharding.parts_of(wholes) if self._sharding else wholes

    def _wholes(self, parts: Tensors) -> Iterable[tuple[str, torch.Tensor]]:
        return self._sharding.all_gather(parts) if self._sharding else parts.items()

    def _scale_and_clip(self, update: Update) -> float:
        """Gives the masters their gradients, and returns the norm of all."""
        sharding = self._sharding
        sums = sharding.reduce_scatter(self.gradients()) if sharding else self.gradients()
        for name, master in self._masters.items():
            master.grad = sums[name].mul_(update.gradient_scale)
        norm = sharding.norm(sums) if sharding else norm_of(sums)
        if 0 < update.max_gradient_norm < norm:
            for gradient in sums.values():
                gradient *= update.max_gradient_norm / float(norm)
        return float(norm)

    @contextlib.contextmanager
    def _in_lockstep(self) -> Iterator[None]:
        """The runtime would try again after running out of memory, and the other ranks not."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if self._sharding is None:
                raise
            raise Fatal(f"the ranks cannot go on together: {error}") from error

    def _drop_gradients(self) -> None:
        self._gradients = {}
        self._optimiser.zero_grad()

    @functools.cached_property
    def _optimiser(self) -> torch.optim.AdamW:
        return torch.optim.AdamW(self._masters.values())

    def _clear(self) -> None:
        self.lagging = {}
        self._optimiser.state.clear()
        self._drop_gradients()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with torch.no_grad():
            if not self.start:
                self.start = {name: now.to("cpu", copy=True) for name, now in self.present.items()}
            yield
        self._digests.pop(False, None)


class TorchPolicy(Policy):
    """A policy that sets `weights`, and has only `train` left to write."""

    weights: TrainedWeights

    def begin(self, keep_reference: bool) -> None:
        self.weights.begin(keep_reference)

    def shard(self, ranks: Ranks) -> None:
        self.weights.shard(ranks)

    def step(self, update: Update) -> float:
        return self.weights.step(update)

    def gradients(self) -> Tensors:
        return self.weights.gradients()

    def save(self, folder: Path) -> None:
        self.weights.save(folder)

    def load(self, folder: Path) -> None:
        self.weights.load(folder)

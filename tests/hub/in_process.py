"""Calls a Python component in the test's own process, since a child spends seconds on imports."""

import tomllib

import redraft
import torch


def setup(manifest, component, **options):
    """With the manifest's defaults."""
    described = tomllib.loads(manifest.read_text())["components"][component]["options"]
    assert options.keys() <= described.keys()
    defaults = {name: option.get("default") for name, option in described.items()}
    return redraft.Setup(defaults | options)


def floats(values):
    return torch.as_tensor(values).tolist()


class Exchange:
    """Stands for a redraft.Call or a redraft.Training."""

    check_only = score_only = centred = contrast = False

    def __init__(self, items, sampling, logp_weights=(), kl_weight=None, **flags):
        """An item's weight is one number, or one for each step."""
        self.items = items
        self.sampling = {"temperature": 1.0, "top_p": 1.0, "max_tokens": 6} | sampling
        self.logp_weights = dict(zip(items, logp_weights, strict=False))
        self.kl_weight = kl_weight
        self.wants_kl = kl_weight is not None
        assert all(hasattr(self, flag) for flag in flags)
        vars(self).update(flags)
        self._results = {}

    def __iter__(self):
        return iter(self.items)

    def batches(self, size):
        return (self.items[first : first + size] for first in range(0, len(self.items), size))

    def emit(self, item, outputs=None):
        self._results.setdefault(item, outputs)

    def fail(self, item, error):
        self._results[item] = error

    def weigh(self, item, logp, kl):
        self._results[item] = {"logp": floats(logp), "kl": floats(kl) if self.wants_kl else []}
        kl_weights = [self.kl_weight] * len(logp) if self.wants_kl else []
        weight = self.logp_weights[item]
        return redraft.Weights(
            weight if isinstance(weight, list) else [weight] * len(logp), kl_weights
        )

    def results(self):
        return [self._results[item] for item in self.items]


def answers(component, items):
    """Of a component that has `stream`. A failure is raised."""
    call = Exchange(items, {})
    component.stream(call)
    for result in call.results():
        if isinstance(result, Exception):
            raise result
    return call.results()

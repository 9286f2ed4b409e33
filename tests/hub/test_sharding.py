"""TrainedWeights on three ranks, which are threads here, against PyTorch's AdamW on one."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redraft
import torch
from redraft import sharding
from redraft.training import TrainedWeights
from safetensors.torch import load_file

RANKS = 3
UPDATE = redraft.Update(0.5, 0.1, 0.01, 0.9, 0.99, 1e-3, 0.1)


class Threads:
    def __init__(self, rank, slots, barrier):
        self.rank, self.size, self.slots, self.barrier = rank, RANKS, slots, barrier

    def all_gather(self, part):
        self.slots[self.rank] = part.detach().clone()
        self.barrier.wait()
        whole = torch.cat(self.slots)
        self.barrier.wait()
        return whole

    def reduce_scatter(self, whole):
        return self.all_gather(whole).view(RANKS, RANKS, -1).sum(0)[self.rank]


def test_buckets_of_any_size_give_stock_adamw_s_steps_across_a_checkpoint(monkeypatch, tmp_path):
    monkeypatch.setattr(sharding, "USUAL_BUCKET", 40)
    torch.manual_seed(0)
    start = torch.nn.Sequential(*(torch.nn.Linear(*sides) for sides in ((5, 7), (7, 11), (11, 2))))
    inputs = torch.randn(2, RANKS, 5)
    slots, barrier = [None] * RANKS, threading.Barrier(RANKS, timeout=60)

    def train(rank):
        for step in range(2):
            module = copy.deepcopy(start)
            weights = TrainedWeights(module)
            weights.shard(Threads(rank, slots, barrier))
            if step > 0:
                weights.load(tmp_path / "0")
            weights.add_gradient([module(inputs[step, rank]).square().sum()])
            norm = weights.step(UPDATE)
            (tmp_path / str(step)).mkdir(exist_ok=True)
            weights.save(tmp_path / str(step))
            barrier.wait()
        return module, norm

    with ThreadPoolExecutor(RANKS) as pool:
        results = list(pool.map(train, range(RANKS)))

    stock = copy.deepcopy(start)
    optimiser = torch.optim.AdamW(stock.parameters(), 0.01, (0.9, 0.99), 1e-3, 0.1)
    for step in range(2):
        optimiser.zero_grad()
        (stock(inputs[step]).square().sum() / 2).backward()
        expected = float(torch.nn.utils.clip_grad_norm_(stock.parameters(), 0.1))
        optimiser.step()
    torch.testing.assert_close(
        load_file(tmp_path / "1/weights.safetensors"), dict(stock.state_dict())
    )
    for module, norm in results:
        assert norm == pytest.approx(expected, rel=1e-5)
        torch.testing.assert_close(module.state_dict(), stock.state_dict())


def test_the_norm_of_ten_million_gradients_is_exact():
    gradient = torch.rand(10**7, generator=torch.Generator().manual_seed(0))
    expected = float(gradient.double().norm())
    assert float(sharding.norm_of({"w": gradient})) == pytest.approx(expected, rel=1e-6)


def test_a_stage_without_a_reference_drops_that_of_the_one_before(tmp_path):
    weights = TrainedWeights(torch.nn.Linear(2, 2))
    weights.begin(keep_reference=True)
    weights.begin(keep_reference=False)
    weights.save(tmp_path)
    assert not load_file(tmp_path / "reference.safetensors")

import hashlib
import os
import types

import redraft
import torch
from redraft.parking import Parked

MIB = 2**20
WEIGHTS = 256 * MIB
IS_REAL = torch.cuda.is_available()
WIDTH = 8192 if IS_REAL else 8


class StandIn:
    """For a PyTorch without CUDA: keeps the accounts that CUDA's would, while the CPU computes."""

    def __init__(self):
        self.current = self.weights = self.workspace = self.pinned = 0
        torch.cuda.is_available = lambda: True
        torch.cuda.set_device = lambda name: setattr(self, "current", torch.device(name).index)
        torch.cuda.current_device = lambda: self.current
        torch.cuda.get_device_properties = lambda _: types.SimpleNamespace(total_memory=2**34)
        torch.cuda.memory_reserved = lambda _: self.weights + self.workspace
        torch.cuda.max_memory_reserved = torch.cuda.memory_reserved
        torch._C._cuda_clearCublasWorkspaces = lambda: setattr(self, "workspace", 0)
        torch._C._host_emptyCache = lambda: setattr(self, "pinned", 0)
        for name in "init", "reset_peak_memory_stats", "set_per_process_memory_fraction":
            setattr(torch.cuda, name, lambda *_: None)


accounts = types.SimpleNamespace() if IS_REAL else StandIn()


def pinned_bytes():
    return torch.cuda.host_memory_stats()["allocated_bytes.current"] if IS_REAL else accounts.pinned


@redraft.component
class Model:
    def __init__(self, setup):
        self.device = "cuda" if IS_REAL else "cpu"
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(WIDTH, WIDTH, bias=False).to(self.device)
        self.name = setup.device
        self.held_while_parked = None
        accounts.weights = WEIGHTS

    def __call__(self):
        torch.manual_seed(0)
        start = torch.randn(3, 1, 2, WIDTH // 4, 64).to(self.device).requires_grad_()
        for dtype in torch.float32, torch.bfloat16:  # Each has its own kernel.
            attended = torch.nn.functional.scaled_dot_product_attention(*start.to(dtype))
            attended.square().sum().backward()
        with torch.no_grad():
            product = self.layer(torch.ones(2, WIDTH, device=self.device))
        accounts.workspace = 32 * MIB
        # No device has a deterministic kernel for put_.
        tensor = product[0, :2].put_(torch.tensor([0], device=self.device), product[1, :1])
        facts = {
            "current": torch.cuda.current_device(),
            "deterministic": torch.are_deterministic_algorithms_enabled(),
            "cudnn": torch.backends.cuda.cudnn_sdp_enabled(),
            "order": os.environ.get("CUDA_DEVICE_ORDER"),
            "held_while_parked": self.held_while_parked,
            "pinned": pinned_bytes(),
        }
        digest = hashlib.sha256(start.grad.cpu().numpy()).hexdigest()
        return {"facts": facts, "gradient": digest, "tensor": tensor}

    def park(self, folder):
        self.parked = Parked(folder, self.layer)
        accounts.weights, accounts.pinned = 0, WEIGHTS

    def restore(self):
        self.held_while_parked = torch.cuda.memory_reserved(self.name)
        self.parked.restore()
        accounts.weights = WEIGHTS

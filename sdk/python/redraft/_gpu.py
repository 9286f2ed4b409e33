"""PyTorch on the model's GPU, set up as redraft/sdk/torch/bridge.hpp sets up LibTorch.

The plugin imports PyTorch, if it uses it at all, so each function is given the module.
"""

from __future__ import annotations

import functools
from typing import Any

# These have deterministic kernels, but take them only when the lack of one would be an error.
ATTENTION_GRADIENTS = [
    "_scaled_dot_product_flash_attention_backward",
    "_scaled_dot_product_efficient_attention_backward",
]


def _strictly(torch: Any, name: str, *arguments: Any, **options: Any) -> Any:
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("error" if mode else "default")
    try:
        with torch._C._AutoDispatchBelowAutograd():
            return getattr(torch.ops.aten, name).default(*arguments, **options)
    finally:
        torch.set_deterministic_debug_mode(mode)


@functools.cache  # Once, and the overrides last as long as what this returns.
def choose_kernels(torch: Any) -> object:
    """Equal runs give equal results. An operator that cannot promise that still runs, and warns."""
    torch.set_deterministic_debug_mode("warn")
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch.backends.cuda.enable_cudnn_sdp(False)  # It plans anew for each shape: for each token.
    overrides = torch.library.Library("aten", "IMPL")
    for name in ATTENTION_GRADIENTS:
        overrides.impl(name, functools.partial(_strictly, torch, name), "AutogradCUDA")
    return overrides


def release_workspaces(torch: Any) -> None:
    """cuBLAS keeps up to 32 MiB for each thread, which `empty_cache` takes to be in use."""
    torch._C._cuda_clearCublasWorkspaces()


def release_caches(torch: Any) -> None:
    torch.cuda.empty_cache()
    torch._C._host_emptyCache()  # Pinned blocks, which count as main memory.

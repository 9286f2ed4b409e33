"""Opens a checkpoint."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import diffusers
import diffusers.hooks
import redraft
import torch
import transformers
from redraft.checkpoints import loading

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def refuse_bundled_code(folder: Path) -> None:
    """diffusers would import these, from a local folder, without asking."""
    for name, entry in diffusers.DiffusionPipeline.load_config(folder).items():
        if isinstance(entry, list) and entry:
            code = folder / ("" if name == "_class_name" else name) / f"{entry[0]}.py"
            if code.exists():
                raise ValueError(f"it comes with code of its own, {code}, which is never run here")


def load(checkpoint: str, revision: str, dtype: str, **parts: Any) -> tuple[Any, Path]:
    """`parts` are used as they are, and not loaded."""
    diffusers.utils.logging.disable_progress_bar()
    transformers.utils.logging.disable_progress_bar()
    loader = diffusers.DiffusionPipeline
    try:
        with loading(checkpoint, "checkpoint"):
            folder = Path(checkpoint)
            if not folder.exists():
                folder = Path(loader.download(checkpoint, revision=revision))
            refuse_bundled_code(folder)
            return loader.from_pretrained(folder, torch_dtype=DTYPES[dtype], **parts), folder
    except AttributeError as error:
        raise redraft.BadInput(
            f"diffusers {diffusers.__version__} may be too old for {checkpoint}: {error}",
            option="checkpoint",
        ) from error


def place(pipeline: Any, device: str, offload_text_encoder: bool) -> None:
    for name, network in networks(pipeline).items():
        if offload_text_encoder and name.startswith("text_encoder"):
            # Layer by layer, since on a small GPU the whole would not fit beside the transformer.
            diffusers.hooks.apply_group_offloading(network, device, offload_type="leaf_level")
        else:
            network.to(device)


def networks(pipeline: Any) -> torch.nn.ModuleDict:
    parts = pipeline.components.items()
    return torch.nn.ModuleDict({n: part for n, part in parts if isinstance(part, torch.nn.Module)})

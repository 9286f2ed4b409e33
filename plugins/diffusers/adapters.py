"""LoRA on a pipeline's transformer."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
import redraft
import torch
from redraft.checkpoints import digest_folder, fetch_folder, loading
from redraft.lora import check_loaded, new_config
from safetensors.torch import load_file
from saved_files import DIFFUSERS_STEM, PEFT_CONFIG, PEFT_STEM
from trainable import is_usual_target, name_in_block

NAME = "default"
PART, PEFT_PREFIX = "transformer.", "base_model.model."


class SavedLora:
    """In the layout of diffusers, or of PEFT, where a file beside the weights has their alpha."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._file = Path(name)
        if not self._file.is_file():
            ours, pefts = f"{DIFFUSERS_STEM}.safetensors", f"{PEFT_STEM}.safetensors"
            with self._refusing():
                folder = fetch_folder(name, [ours, pefts, PEFT_CONFIG])
                self._file = folder / (pefts if (folder / PEFT_CONFIG).exists() else ours)
                if not self._file.exists():
                    raise ValueError(f"it needs {ours}, or {pefts} and {PEFT_CONFIG}")

    def digest(self) -> str:
        folder, names = self._file.parent, (self._file.name, PEFT_CONFIG)
        return digest_folder(folder, [name for name in names if (folder / name).exists()])

    def put_on(self, pipeline: Any, lora: dict[str, Any] | None) -> None:
        transformer = pipeline.transformer
        with self._refusing():
            saved, alphas, settings = self._read(pipeline)
            if strays := [name for name in saved if "lora" not in name]:
                raise ValueError(f"it is no LoRA alone, as it holds {strays[0]}")
            transformer.load_lora_adapter(
                saved, adapter_name=NAME, network_alphas=alphas, metadata=settings
            )
        config = getattr(transformer, "peft_config", {}).get(NAME)
        if config is None:
            raise redraft.BadInput(
                f"{self._name} has no weights for a transformer", option="adapter"
            )
        held = {f"{PART}{name}" for name in tensors_of(transformer)}
        check_loaded(self._name, config, held ^ saved.keys(), lora)
        ready_to_train(transformer)
        # diffusers has rounded them to the transformer's type.
        exact = {name.removeprefix(PART): tensor for name, tensor in saved.items()}
        peft.set_peft_model_state_dict(transformer, exact, NAME)

    def _read(self, pipeline: Any) -> tuple[dict[str, torch.Tensor], Any, Any]:
        """The tensors, any layers' own alphas, and the settings, as diffusers names them."""
        saved = load_file(self._file)
        if any(name.startswith(PEFT_PREFIX) for name in saved):
            if not self._file.with_name(PEFT_CONFIG).exists():
                raise ValueError(f"its alpha is in PEFT's {PEFT_CONFIG}; put that file beside it")
            config = peft.PeftConfig.from_pretrained(str(self._file.parent))
            settings = config.to_dict() | {"inference_mode": False}
            return (
                {PART + name.removeprefix(PEFT_PREFIX): one for name, one in saved.items()},
                None,
                {PART + key: value for key, value in settings.items()},
            )
        if dropped := [name for name in saved if "dora_scale" in name]:
            raise ValueError(f"diffusers would leave out its {dropped[0]}")
        # FLUX's loader drops the alphas unless asked for them. The others fold them in.
        keeps_alphas = "return_alphas" in inspect.signature(pipeline.lora_state_dict).parameters
        saved, *alphas, metadata = pipeline.lora_state_dict(
            str(self._file.parent),
            weight_name=self._file.name,
            use_safetensors=True,
            return_lora_metadata=True,
            **({"return_alphas": True} if keeps_alphas else {}),
        )
        settings = metadata and metadata | {f"{PART}inference_mode": False}
        return saved, next(filter(None, alphas), None), settings

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            with loading(self._name, "adapter", RuntimeError, TypeError):
                yield
        except LookupError as error:
            message = f"{self._name} is no LoRA: each layer needs a lora_A and a lora_B"
            raise redraft.BadInput(message, option="adapter") from error


def add_new(transformer: Any, lora: dict[str, Any]) -> None:
    layers = {
        name: kind
        for name, module in transformer.named_modules()
        if isinstance(module, torch.nn.Linear) and (kind := name_in_block(name))
    }
    usual = set(filter(is_usual_target, layers.values()))
    transformer.add_adapter(new_config(lora, layers, usual), NAME)
    ready_to_train(transformer)


def ready_to_train(transformer: Any) -> None:
    transformer.eval()  # An adapter's dropout would make a step's score differ from its draw.
    for parameter in transformer.parameters():
        if parameter.requires_grad:  # In 16 bits a small update would not show.
            parameter.data = parameter.data.float()


def tensors_of(transformer: Any) -> dict[str, torch.Tensor]:
    return dict(peft.get_peft_model_state_dict(transformer, save_embedding_layers=False))


def has_adapter(pipeline: Any) -> bool:
    return hasattr(pipeline.transformer, "peft_config")


def export_adapter(pipeline: Any, folder: Path) -> None:
    if not has_adapter(pipeline):
        raise redraft.BadInput("a model without `lora` has no adapter; export it merged")
    # Without these settings diffusers would take alpha to be the rank.
    settings = pipeline.transformer.peft_config[NAME].to_dict()
    settings["lora_dropout"] = 0.0  # It was trained without, and diffusers would leave it on.
    settings = {key: sorted(one) if isinstance(one, set) else one for key, one in settings.items()}
    pipeline.save_lora_weights(
        folder, tensors_of(pipeline.transformer), transformer_lora_adapter_metadata=settings
    )


def export_merged(pipeline: Any, folder: Path) -> None:
    transformer = pipeline.transformer
    if has_adapter(pipeline):  # On a copy, as unmerging would round the weights.
        transformer = copy.deepcopy(transformer)
        transformer.fuse_lora(safe_fusing=True)
        transformer.unload_lora()
    type(pipeline)(**pipeline.components | {"transformer": transformer}).save_pretrained(folder)

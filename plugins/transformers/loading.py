"""Opens a checkpoint."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import redraft
import torch
import transformers
from redraft.checkpoints import loading

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


class Source:
    """The folder or Hugging Face id that an option names."""

    folder: Path

    def __init__(self, option: str, options: dict[str, Any]) -> None:
        self._option = option
        self._name = self._source = options[option]
        self._how = {"trust_remote_code": options["trust_remote_code"]}

    def open(self, kind: Any, **arguments: Any) -> Any:
        with self.refusing():
            return kind.from_pretrained(self._source, **self._how, **arguments)

    def refusing(self) -> contextlib.AbstractContextManager[None]:
        return loading(self._name, self._option, RuntimeError)


class Checkpoint(Source):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__("checkpoint", options)
        self._how["revision"] = options["revision"]
        self.config = self.open(transformers.AutoConfig)
        config = transformers.utils.cached_file(
            self._name, "config.json", revision=options["revision"]
        )
        self.folder = Path(str(config)).parent
        if self.config.is_encoder_decoder:
            raise redraft.BadInput("encoder-decoder models are not supported", option="checkpoint")

    def model(self, dtype: str) -> Any:
        """On the CPU."""
        reads_pictures = (
            type(self.config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
            or "AutoModelForImageTextToText" in getattr(self.config, "auto_map", {})
        )
        kind = (
            transformers.AutoModelForImageTextToText
            if reads_pictures
            else transformers.AutoModelForCausalLM
        )
        model, report = self.open(kind, dtype=DTYPES[dtype], output_loading_info=True)
        if missing := sorted(report["missing_keys"]):
            raise redraft.BadInput(
                f"{self._name} lacks {len(missing)} of the model's weights, such as {missing[0]}",
                option="checkpoint",
            )
        self._source = self.folder  # The hub's branch may move while the model is parked.
        return model

"""The models behind rewards/preference and rewards/text."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import redraft
import torch
import transformers
from PIL.Image import Image
from redraft.checkpoints import loading
from redraft.parking import Parked


def folder_of(name: str, revision: str, file: str) -> Path:
    found = transformers.utils.cached_file(
        name, file, revision=revision, _raise_exceptions_for_missing_entries=False
    )
    if found is None:
        raise ValueError(f"it has no {file}")
    return Path(found).parent


class Pretrained:
    """A frozen model and its processor, which is the checkpoint's unless another is named."""

    architecture: Any

    def __init__(self, checkpoint: str, revision: str, processor: str | None, device: str) -> None:
        transformers.utils.logging.disable_progress_bar()
        transformers.utils.logging.set_verbosity_error()
        self._checkpoint, self._revision = checkpoint, revision
        with loading(checkpoint, "checkpoint"):
            weights = folder_of(checkpoint, revision, "config.json")
            self.module = self._load()
        name, version = (processor, "main") if processor else (checkpoint, revision)
        with loading(name, "processor" if processor else "checkpoint"):
            # Without its files, transformers would make a tokenizer that knows no word.
            words = folder_of(name, version, "tokenizer_config.json")
            self.tokenizer = self._load_tokenizer(name, version)
            self._resizer = transformers.AutoImageProcessor.from_pretrained(name, revision=version)
        self.folders = [weights] if words == weights else [weights, words]
        self.module.to(device)

    def _load(self) -> Any:
        kind = self.architecture.config_class
        settings, _ = kind.get_config_dict(self._checkpoint, revision=self._revision)
        if (found := settings.get("model_type")) != kind.model_type:
            raise ValueError(f"its model_type is {found}, and not {kind.model_type}")
        module, report = self.architecture.from_pretrained(
            self._checkpoint, revision=self._revision, dtype=torch.float32, output_loading_info=True
        )
        self._drop_unused(module)
        if missing := set(report["missing_keys"]) & module.state_dict().keys():
            raise ValueError(f"it lacks the weight {min(missing)}")
        return module

    def _load_tokenizer(self, name: str, revision: str) -> Any:
        return transformers.AutoTokenizer.from_pretrained(name, revision=revision)

    def _drop_unused(self, module: Any) -> None:
        """Removes the parts that no score depends on, which a checkpoint may therefore lack."""

    def pixels(self, pictures: list[Image]) -> Any:
        return self._resizer(pictures, return_tensors="pt").pixel_values.to(self.module.device)

    def park(self, folder: Path) -> None:
        self._parked = Parked(folder, self.module, reload=self._load)

    def restore(self) -> None:
        self._parked.restore()


class Clip(Pretrained):
    architecture = transformers.CLIPModel

    @torch.no_grad()
    def logits(self, prompts: list[str], pictures: list[Image]) -> list[float]:
        tokens = self.tokenizer(
            prompts,
            padding=True,
            truncation=True,
            max_length=self.module.config.text_config.max_position_embeddings,
            split_special_tokens=True,  # CLIP would stop at an end token that a prompt spells.
            return_tensors="pt",
        )
        found = self.module(**tokens.to(self.module.device), pixel_values=self.pixels(pictures))
        return list(found.logits_per_image.diagonal().tolist())


class LineReader(Pretrained):
    architecture = transformers.VisionEncoderDecoderModel

    def __init__(self, checkpoint: str, revision: str, max_tokens: int, device: str) -> None:
        super().__init__(checkpoint, revision, None, device)
        self.max_tokens = max_tokens
        positions = getattr(self.module.config.decoder, "max_position_embeddings", max_tokens)
        if max_tokens > positions:
            message = f"`max_tokens` is {max_tokens}, and the model has {positions} positions"
            raise redraft.BadInput(message, option="max_tokens")

    def _load_tokenizer(self, name: str, revision: str) -> Any:
        """By the model's type, transformers would pick a class that cannot read TrOCR's files."""
        untyped = transformers.PreTrainedConfig()
        return transformers.AutoTokenizer.from_pretrained(name, revision=revision, config=untyped)

    def _drop_unused(self, module: Any) -> None:
        module.encoder.pooler = None

    def tokens_for(self, text: str) -> int:
        """TrOCR's models of print answer in capitals, which take more tokens."""
        return max(map(len, self.tokenizer([text, text.upper()]).input_ids))

    @torch.no_grad()
    def read(self, lines: list[Image]) -> list[str]:
        tokens = self.module.generate(
            self.pixels(lines),
            max_new_tokens=self.max_tokens,
            do_sample=False,
            num_beams=1,
            use_cache=True,  # TrOCR's checkpoints turn it off.
        )
        return list(self.tokenizer.batch_decode(tokens, skip_special_tokens=True))

"""The plugin's components. `kept` needs no PyTorch, so only the constructors import it."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import redraft
from PIL import Image
from redraft.checkpoints import digest_folder
from redraft.pictures import flattened, white_where_marked
from reward_options import BATCH_SIZE, processor_for
from text_match import line_of, match, wanted_text

if TYPE_CHECKING:
    from reward_models import Pretrained


class ModelReward:
    batch_size = BATCH_SIZE
    _model: Pretrained

    def batch(self, items: list[redraft.Item]) -> list[Any]:
        """A bad item fails alone, and the others share one pass through the model."""
        results: dict[int, Any] = {}
        ready = {}
        for index, item in enumerate(items):
            try:
                ready[index] = self._prepare(item.input)
            except redraft.BadInput as error:
                results[index] = error
        if ready:
            texts, pictures = map(list, zip(*ready.values(), strict=True))
            results.update(zip(ready, self._score(texts, pictures), strict=True))
        return [results[index] for index in range(len(items))]

    def _prepare(self, inputs: dict[str, Any]) -> tuple[str, Image.Image]:
        raise NotImplementedError

    def _score(self, texts: list[str], pictures: list[Image.Image]) -> list[Any]:
        raise NotImplementedError

    def park(self, folder: Path) -> None:
        self._model.park(folder)

    def restore(self) -> None:
        self._model.restore()

    def digest(self, base_weights: bool) -> str:
        return self._files_digest

    @functools.cached_property
    def _files_digest(self) -> str:
        return "+".join(map(digest_folder, self._model.folders))


@redraft.component
class Preference(ModelReward):
    def __init__(
        self, checkpoint: str, revision: str, processor: str | None, setup: redraft.Setup
    ) -> None:
        from reward_models import Clip

        processor = processor or processor_for(checkpoint)
        self._model = self._clip = Clip(checkpoint, revision, processor, setup.device)

    def _prepare(self, inputs: dict[str, Any]) -> tuple[str, Image.Image]:
        if not inputs["prompt"].strip():
            raise redraft.BadInput("the prompt is blank", port="prompt")
        return inputs["prompt"], flattened(inputs["output"])

    def _score(self, texts: list[str], pictures: list[Image.Image]) -> list[float]:
        return self._clip.logits(texts, pictures)


@redraft.component
class Text(ModelReward):
    def __init__(
        self, checkpoint: str, revision: str, max_tokens: int, mask_edits: str, setup: redraft.Setup
    ) -> None:
        from reward_models import LineReader

        self._model = self._reader = LineReader(checkpoint, revision, max_tokens, setup.device)
        self._mask_edits = mask_edits

    def _prepare(self, inputs: dict[str, Any]) -> tuple[str, Image.Image]:
        wanted, port = wanted_text(inputs["wanted"], inputs["prompt"])
        needed, limit = self._reader.tokens_for(wanted), self._reader.max_tokens
        if needed > limit:  # No picture could score 1.
            message = f"the wanted text takes {needed} tokens, and `max_tokens` is {limit}"
            raise redraft.BadInput(message, port=port)
        return wanted, line_of(inputs["output"], inputs["box"], inputs["mask"], self._mask_edits)

    def _score(self, texts: list[str], pictures: list[Image.Image]) -> list[dict[str, Any]]:
        pairs = zip(texts, self._reader.read(pictures), strict=True)
        return [{"score": match(wanted, read), "read": read} for wanted, read in pairs]


@redraft.component
def kept(
    images: list[Image.Image], output: Image.Image, mask: Image.Image | None, mask_edits: str
) -> float:
    if not images:
        raise redraft.BadInput("there is no picture to compare the output with", port="images")
    before = flattened(images[0])
    after = flattened(output).resize(before.size, Image.Resampling.LANCZOS)
    difference = np.abs(np.asarray(before, np.int16) - np.asarray(after, np.int16))
    if mask is not None:
        outside = np.asarray(white_where_marked(mask, before.size, mask_edits)) == 0
        if not outside.any():
            message = "the mask covers the whole picture, so nothing is left to keep"
            raise redraft.BadInput(message, port="mask")
        difference = difference[outside]
    return 1 - float(difference.mean()) / 255

"""The component sam/segment."""

from __future__ import annotations

import functools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import redraft
import torch
import transformers
from masks import Candidate, alone, distinct, full_size
from PIL.Image import Image
from redraft.checkpoints import digest_folder, loading
from redraft.parking import Parked
from redraft.pictures import flattened
from sam_options import POINTS_AT_ONCE, check_options
from transformers import Sam2Config, Sam2ImageProcessor, Sam2Model


def load(folder: Path, size: int) -> Any:
    """A checkpoint also has the parts for video, which are left out."""
    transformers.utils.logging.disable_progress_bar()
    transformers.utils.logging.set_verbosity_error()
    settings, _ = Sam2Config.get_config_dict(folder)
    if settings.get("model_type") not in ("sam2", "sam2_video"):
        raise ValueError(f"its model_type is {settings.get('model_type')}, and not sam2")
    config = Sam2Config.from_pretrained(folder)
    config.prompt_encoder_config.image_size = size
    config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
    model, report = Sam2Model.from_pretrained(
        folder, config=config, dtype=torch.float32, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"it lacks the weight {min(report['missing_keys'])}")
    return model


def fetch(checkpoint: str, revision: str) -> Path:
    config = transformers.utils.cached_file(checkpoint, "config.json", revision=revision)
    transformers.utils.cached_file(checkpoint, "model.safetensors", revision=revision)
    return Path(config).parent


@redraft.component
class Segment:
    def __init__(self, checkpoint: str, revision: str, size: int, setup: redraft.Setup) -> None:
        self._options = setup.options
        check_options(setup.options)
        with loading(checkpoint, "checkpoint"):
            self._folder = fetch(checkpoint, revision)
            self._load = functools.partial(load, self._folder, size)
            self._model = self._load()
        self._model.to(setup.device)
        self._processor = Sam2ImageProcessor(size={"height": size, "width": size})

    def __call__(
        self, image: Image, seed: int, max_objects: int, margin: float, in_place: bool
    ) -> dict[str, Any]:
        picture = flattened(image)
        found = distinct(self._candidates(picture))
        chosen = random.Random(seed).sample(range(len(found)), min(max_objects, len(found)))
        outputs: dict[str, list[Any]] = {"masks": [], "areas": [], "boxes": [], "crops": []}
        for index in sorted(chosen):
            mask = full_size(found[index], picture.size, round(margin * max(picture.size)))
            if box := mask.getbbox():  # A picture of a few pixels can lose an object.
                sides = zip(box, picture.size * 2, strict=True)
                outputs["masks"].append(mask)
                outputs["areas"].append(found[index].area)
                outputs["boxes"].append([round(1000 * edge / side) for edge, side in sides])
                outputs["crops"].append(alone(picture, mask) if in_place else picture.crop(box))
        return outputs

    @torch.no_grad()
    def _candidates(self, picture: Image) -> Iterator[Candidate]:
        """The model offers three masks for each point."""
        options, device = self._options, self._model.device
        pixels = self._processor(picture, return_tensors="pt").pixel_values
        features = self._model.get_image_embeddings(pixels.to(device))
        line = (torch.arange(options["points"]) + 0.5) * options["size"] / options["points"]
        for points in torch.split(torch.cartesian_prod(line, line), POINTS_AT_ONCE):
            redraft.raise_if_cancelled()
            prompts = points[None, :, None].to(device)
            output = self._model(image_embeddings=features, input_points=prompts)
            is_good = output.iou_scores >= options["min_quality"]
            for one in map(Candidate, output.pred_masks[is_good].cpu()):
                if one.area > 0 and options["min_area"] <= one.area <= options["max_area"]:
                    yield one

    def park(self, folder: Path) -> None:
        self._parked = Parked(folder, self._model, reload=self._load)

    def restore(self) -> None:
        self._parked.restore()

    def digest(self, base_weights: bool) -> str:
        return self._files_digest

    @functools.cached_property
    def _files_digest(self) -> str:
        return digest_folder(self._folder)

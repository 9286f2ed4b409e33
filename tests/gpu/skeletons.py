"""Writes checkpoints with no weights, only their shapes: skeletons.py tiny|real FOLDER

It needs transformers, which the tests that fill them in do not. `real` adds models with the widths
and vocabularies of SmolVLM-256M, Qwen2.5-VL-3B and Qwen3-VL-2B, and a few of their layers.
"""

import json
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "parity"))

import qwen
import reference
import torch
import transformers

TEXT_KEYS = "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads"
REAL_TEXT = {
    "smolvlm": (576, 1536, 9, 3),
    "qwen2_5_vl": (2048, 11008, 16, 2),
    "qwen3_vl": (2048, 6144, 16, 8),
}
REAL_VISION = {
    "smolvlm": {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    | {"image_size": 512, "patch_size": 16},
    "qwen2_5_vl": {"hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16}
    | {"out_hidden_size": 2048},
    "qwen3_vl": {"hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16}
    | {"out_hidden_size": 2048, "num_position_embeddings": 2304},
}
ROPE_SECTIONS = {"qwen2_5_vl": [16, 24, 24], "qwen3_vl": [24, 20, 20]}


def enlarge(family, config, processor):
    text = config.text_config
    text.update(dict(zip(TEXT_KEYS, REAL_TEXT[family], strict=True)))
    text.head_dim = text.hidden_size // text.num_attention_heads
    config.vision_config.update(REAL_VISION[family])
    if family == "smolvlm":
        text.vocab_size = 49280
        config.scale_factor = 4
        reference.resize_tiles(processor, 512, 512, 64)
    else:
        text.vocab_size = 151936
        text.rope_parameters["mrope_section"] = ROPE_SECTIONS[family]
        config.tie_word_embeddings = True


def write(family, size, folder):
    processor = reference.tiny_processor(family)
    config = (reference.tiny_smolvlm_config if family == "smolvlm" else qwen.tiny_config)(processor)
    config.text_config.intermediate_size = 64  # `quantize` needs whole groups of 32.
    config.vision_config.intermediate_size = 44  # As Qwen2.5-VL's, which a GPU pads.
    if size == "real":
        enlarge(family, config, processor)
    save(config, processor, folder)


def save(config, processor, folder):
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(config)
    model.config.save_pretrained(folder)
    processor.save_pretrained(folder)
    shapes = {name: list(weight.shape) for name, weight in model.named_parameters()}
    (folder / "shapes.json").write_text(json.dumps(shapes))


if __name__ == "__main__":
    for size in {"tiny", sys.argv[1]}:
        for family in reference.FAMILIES:
            write(family, size, Path(sys.argv[2], f"{family}-{size}"))

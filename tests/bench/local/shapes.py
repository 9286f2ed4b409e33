"""A checkpoint with the shapes of Qwen2.5-VL-7B, and random weights in bf16.

Its settings need transformers. Its weights need only PyTorch, so another machine can write them.
"""

import itertools
import json
import string
import sys
from pathlib import Path

import torch

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in ("gpu", "parity")]

import tensor_files

# The real checkpoint's.
LAYERS, TOWER_LAYERS = 28, 32
PARAMETERS = 8_292_166_656
TEXT_TOKENS = 151_643
SHARD_BYTES = 4 * 10**9
TEXT = {
    "vocab_size": 152_064,
    "hidden_size": 3584,
    "intermediate_size": 18_944,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "max_position_embeddings": 128_000,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]},
}
TOWER = {"hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584}
PIXELS = {"shortest_edge": 4 * 28**2, "longest_edge": 16_384 * 28**2}


def vocabulary_and_merges(alphabet):
    """As many tokens as the real tokenizer has: the bytes, then words of two and three letters."""
    letters = "Ġ" + string.ascii_letters + string.digits  # The first stands for a blank.
    words = ("".join(word) for size in (2, 3) for word in itertools.product(letters, repeat=size))
    merged = list(itertools.islice(words, TEXT_TOKENS - len(alphabet)))
    vocabulary = {token: place for place, token in enumerate([*alphabet, *merged])}
    return vocabulary, [(word[:-1], word[-1]) for word in merged]


def write_skeleton(folder, layers=LAYERS, tower_layers=TOWER_LAYERS):
    """All but the weights, whose shapes go into shapes.json."""
    import qwen
    import skeletons
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    tokenizer = qwen.tokenizer(*vocabulary_and_merges(sorted(ByteLevel.alphabet())))
    tokenizer.eos_token = "<|im_end|>"
    processor = transformers.Qwen2_5_VLProcessor(
        qwen.Qwen2VLImageProcessorPil(size=PIXELS),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=qwen.SYSTEM_TEMPLATE,
    )
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    unwindowed = sorted(range(tower_layers)[::-8])
    config = transformers.Qwen2_5_VLConfig(
        text_config=TEXT | ends | {"num_hidden_layers": layers},
        vision_config=TOWER | {"depth": tower_layers, "fullatt_block_indexes": unwindowed},
        tie_word_embeddings=False,
        dtype="bfloat16",
        image_token_id=processor.image_token_id,
        video_token_id=processor.video_token_id,
        vision_start_token_id=tokenizer.convert_tokens_to_ids("<|vision_start|>"),
        vision_end_token_id=tokenizer.convert_tokens_to_ids("<|vision_end|>"),
    )
    skeletons.save(config, processor, folder)


def read_shapes(folder):
    return json.loads((folder / "shapes.json").read_text())


def write_weights(folder):
    """Into a skeleton. With every layer they take 16.6 GB, in five files."""
    tensor_files.write_random_shards(folder, read_shapes(folder), torch.bfloat16, SHARD_BYTES)


def write_checkpoint(folder, layers=LAYERS, tower_layers=TOWER_LAYERS):
    write_skeleton(folder, layers, tower_layers)
    write_weights(folder)
    return folder

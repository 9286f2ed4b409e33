"""Small random Qwen models and their processors, as transformers makes them."""

import transformers
from tokenizers import AddedToken, pre_tokenizers
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

SPECIALS = [
    *("<|im_start|>", "<|im_end|>"),
    *("<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"),
]

# These render what Qwen's own templates do for a conversation without tools or videos.
TURNS = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
    "{% for part in turn.content %}"
    "{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ TEXT }}{% endif %}"
    "{% endfor %}<|im_end|>\n{% endfor %}"
)
INSTRUCT_TEMPLATE = TURNS.replace("TEXT", "part.text") + r"{{ '<|im_start|>assistant\n' }}"
SYSTEM_TEMPLATE = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nLet's be brief.<|im_end|>\n"
    "{% endif %}" + INSTRUCT_TEMPLATE
)
THINKING_TEMPLATE = (
    TURNS.replace(
        "TEXT",
        r"part.text.split('</think>')[-1].lstrip('\n') if turn.role == 'assistant' else part.text",
    )
    + r"{{ '<|im_start|>assistant\n<think>\n' }}"
)

TEXT = {
    "vocab_size": 320,
    "hidden_size": 64,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-3,
    "bos_token_id": None,
    "eos_token_id": None,
}


def tokenizer(vocabulary=None, merges=()):
    """By default, with one token for each byte."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = vocabulary or {letter: i for i, letter in enumerate(alphabet)}
    made = transformers.Qwen2Tokenizer(vocabulary, list(merges))
    made.add_special_tokens({"additional_special_tokens": SPECIALS})
    made.add_tokens([AddedToken(word, normalized=False) for word in ("<think>", "</think>")])
    return made


def tiny_processor(family):
    size = {"shortest_edge": 56 * 56, "longest_edge": 200 * 200}
    if family == "qwen2_5_vl":
        kind, template = transformers.Qwen2_5_VLProcessor, SYSTEM_TEMPLATE
        images = Qwen2VLImageProcessorPil(size=size)
    else:
        kind, template = transformers.Qwen3VLProcessor, INSTRUCT_TEMPLATE
        halves = [0.5] * 3
        images = Qwen2VLImageProcessorPil(
            size=size, patch_size=16, image_mean=halves, image_std=halves
        )
    return kind(images, tokenizer(), transformers.Qwen2VLVideoProcessor(), chat_template=template)


def tiny_config(processor):
    """The towers' heads are as wide as real ones. Qwen3-VL's embeddings are tied."""
    ids = {
        "image_token_id": processor.image_token_id,
        "video_token_id": processor.video_token_id,
    }
    vision = {"depth": 3, "num_heads": 2, "intermediate_size": 40, "out_hidden_size": 64}
    rope = {"rope_type": "default", "rope_theta": 50.0}
    if isinstance(processor, transformers.Qwen2_5_VLProcessor):
        return transformers.Qwen2_5_VLConfig(
            text_config=TEXT | {"rope_parameters": rope | {"mrope_section": [2, 3, 3]}},
            vision_config=vision | {"hidden_size": 160, "fullatt_block_indexes": [1]},
            **ids,
        )
    rope |= {"mrope_section": [6, 3, 3], "mrope_interleaved": True}
    return transformers.Qwen3VLConfig(
        text_config=TEXT | {"head_dim": 24, "rope_parameters": rope},
        vision_config=vision
        | {"hidden_size": 144, "num_position_embeddings": 49, "deepstack_visual_indexes": [0, 2]},
        tie_word_embeddings=True,
        **ids,
    )

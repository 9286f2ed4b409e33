"""Qwen2.5-VL and Qwen3-VL, as small random checkpoints that transformers writes."""

import json

import numpy as np
import pytest
import qwen
import reference
import torch
import transformers
from driver import Plugin, PluginError, noise, user
from safetensors.torch import load_file, save_file

# The first picture is 6 x 5 tokens in Qwen2.5-VL, so its windows are of four sizes.
CONVERSATION = [
    user("Compare ", noise(173, 131), " with", noise(45, 99, seed=1), "cafe\u0301"),
    {"role": "assistant", "content": ["<think>\nHm.\n</think>\n\nThey differ."]},
    user("How?"),
]


@pytest.fixture(params=["qwen2_5_vl", "qwen3_vl"])
def family(request):
    return request.param


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def assert_same(checkpoint, model, processor, options="", messages=CONVERSATION):
    with Plugin(checkpoint, options) as plugin:
        ours = plugin.details(messages)
    inputs = reference.encode(processor, messages)
    positions, _ = model.model.get_rope_index(
        inputs["input_ids"], inputs["mm_token_type_ids"], image_grid_thw=inputs["image_grid_thw"]
    )
    gap = np.abs(ours["logits"] - reference.last_logits(model, processor, messages)).max()
    pixel_gap = np.abs(ours["pixels"] - inputs["pixel_values"].numpy()).max()
    print(f"largest gap in logits {gap:.1e}, and in pixels {pixel_gap:.1e}")
    assert ours["prompt_tokens"] == inputs["input_ids"][0].tolist()
    assert ours["positions"] == positions[:, 0].T.tolist()
    assert pixel_gap < 1e-5
    assert gap < 1e-3


def test_two_pictures_of_odd_sizes(checkpoint, model, processor):
    assert_same(checkpoint, model, processor)


def test_thousands_of_patches(checkpoint, model, processor):
    processor.image_processor.size.longest_edge = 10**6
    messages = [user(noise(1100, 850), "?")]
    assert_same(checkpoint, model, processor, "max_pixels = 1000000", messages)


@pytest.mark.parametrize(("least", "most"), [(3136, 40000), (1, 900), (20000, 30000)])
def test_smart_resize(checkpoint, processor, least, most):
    processor.image_processor.size = transformers.image_utils.SizeDict(
        shortest_edge=least, longest_edge=most
    )
    ties = [(70, 98), (80, 112), (14, 16)]
    others = np.random.default_rng(0).integers(2, 400, (12, 2)).tolist()
    with Plugin(checkpoint, f"min_pixels = {least}\nmax_pixels = {most}") as plugin:
        for size in [*ties, (1, 1), (600, 3), (56, 64), *others]:
            messages = [user(noise(*size))]
            ours = plugin.details(messages)
            theirs = reference.encode(processor, messages)
            assert ours["prompt_tokens"] == theirs["input_ids"][0].tolist(), size
            np.testing.assert_allclose(ours["pixels"], theirs["pixel_values"], atol=1e-5)
        with pytest.raises(PluginError, match=r"601x3, .* over 200 times"):
            plugin.details([user(noise(601, 3))])


def test_bf16_shards(checkpoint, model, processor):
    (checkpoint / "model.safetensors").unlink()
    model.to(torch.bfloat16).save_pretrained(checkpoint, max_shard_size="1MB")
    assert len(list(checkpoint.glob("*.safetensors"))) > 2
    exact = type(model).from_pretrained(checkpoint, dtype=torch.float32)
    assert_same(checkpoint, exact, processor)

    rounded = type(model).from_pretrained(checkpoint, dtype=torch.bfloat16)
    truth = reference.last_logits(exact, processor, CONVERSATION)
    theirs = np.linalg.norm(reference.last_logits(rounded, processor, CONVERSATION) - truth)
    with Plugin(checkpoint, "dtype = 'bf16'") as plugin:
        ours = np.linalg.norm(plugin.details(CONVERSATION)["logits"] - truth)
    print(f"bf16's distance from fp32's logits: ours {ours:.3f}, transformers' {theirs:.3f}")
    assert 0 < ours < 2 * theirs


@pytest.mark.parametrize("old_keys", [False, True])
def test_the_published_layouts(checkpoint, model, processor, family, old_keys):
    """The keys that the files on the hub have, from before transformers 5."""

    def older_config(config):
        text = config["text_config"]
        rope = text.pop("rope_parameters")
        text["rope_theta"] = rope.pop("rope_theta")
        text["rope_scaling"] = rope
        del config["vision_config"]["rope_parameters"]
        config["vision_config"]["model_type"] = family
        if family == "qwen2_5_vl":
            text["rope_scaling"] = {"type": "mrope", "mrope_section": rope["mrope_section"]}
            text |= {"sliding_window": 8, "max_window_layers": 1, "use_sliding_window": False}
            config |= config.pop("text_config") | {"model_type": family, "torch_dtype": "bfloat16"}
            config["vision_config"] |= {"in_chans": 3, "spatial_patch_size": 14}

    edit(checkpoint / "config.json", older_config)
    images = processor.image_processor
    settings = {key: getattr(images, key) for key in ("patch_size", "image_mean", "image_std")}
    if family == "qwen2_5_vl":
        settings |= {"min_pixels": 56 * 56, "max_pixels": 200 * 200}
    else:
        settings["size"] = {"shortest_edge": 56 * 56, "longest_edge": 200 * 200}
    (checkpoint / "processor_config.json").unlink()
    (checkpoint / "preprocessor_config.json").write_text(json.dumps(settings))
    (checkpoint / "chat_template.jinja").unlink()
    template = {"chat_template": processor.chat_template}
    (checkpoint / "chat_template.json").write_text(json.dumps(template))

    weights = {name: weight.clone() for name, weight in model.state_dict().items()}
    if old_keys:
        weights = {
            name.replace("model.visual", "visual").replace(".language_model", ""): weight
            for name, weight in weights.items()
        }
    save_file(weights, checkpoint / "model.safetensors")
    assert_same(checkpoint, model, processor, messages=[*CONVERSATION, user(noise(400, 300))])


def published_config(family):
    """The sizes and layouts of Qwen2.5-VL-7B and Qwen3-VL-4B."""
    if family == "qwen2_5_vl":
        return {
            "hidden_size": 3584,
            "intermediate_size": 18944,
            "num_hidden_layers": 28,
            "num_attention_heads": 28,
            "num_key_value_heads": 4,
            "vocab_size": 152064,
            "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]},
            "sliding_window": 32768,
            "use_sliding_window": False,
            "tie_word_embeddings": False,
            "vision_config": {"hidden_size": 1280, "in_chans": 3, "out_hidden_size": 3584},
        }
    rope = {"mrope_interleaved": True, "mrope_section": [24, 20, 20], "rope_type": "default"}
    return {
        "text_config": {
            "hidden_size": 2560,
            "intermediate_size": 9728,
            "num_hidden_layers": 36,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
            "vocab_size": 151936,
            "rope_scaling": rope,
            "rope_theta": 5000000,
        },
        "tie_word_embeddings": True,
        "vision_config": {
            "deepstack_visual_indexes": [5, 11, 17],
            "depth": 24,
            "hidden_size": 1024,
            "intermediate_size": 4096,
            "out_hidden_size": 2560,
        },
    }


def test_real_sizes_are_accepted_up_to_the_memory_check(checkpoint, family):
    """The weights' file is a header and a hole, which takes no room on the disk."""
    config = published_config(family) | {"model_type": family}
    (checkpoint / "config.json").write_text(json.dumps(config))
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(checkpoint)
        model = transformers.AutoModelForImageTextToText.from_config(config)
    header, size = {}, 0
    for name, weight in model.named_parameters():
        offsets = [size, size + 2 * weight.numel()]
        header[name] = {"dtype": "BF16", "shape": list(weight.shape), "data_offsets": offsets}
        size = offsets[1]
    text = json.dumps(header).encode()
    with (checkpoint / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + size)
    kind = "int4" if family == "qwen2_5_vl" else "int8"
    sizes = f'need {size / 2**29:.1f} GiB, .* dtype = "bf16" and quantize = "{kind}"'
    with Plugin(checkpoint, budget=7 * 2**30) as plugin, pytest.raises(PluginError, match=sizes):
        plugin.do("peak")


@pytest.mark.parametrize("family", ["qwen3_vl"])
def test_a_model_that_always_thinks(checkpoint, model, processor):
    processor.chat_template = qwen.THINKING_TEMPLATE
    processor.save_pretrained(checkpoint)
    assert_same(checkpoint, model, processor)

    targets = {"<think>\nHm.\n</think>\n\nUp": "Hm.\n</think>\n\nUp", "Up": "\n</think>\n\nUp"}
    with Plugin(checkpoint) as plugin:
        assert plugin.call([CONVERSATION])[0]["content"][0].startswith("<think>\n")
        plugin.do("begin")
        for target, rest in targets.items():
            item = {"input": {"messages": CONVERSATION}, "target": {"content": [target]}}
            ours = plugin.do(
                "train", inputs=[item], groups=[0], sampling="", logp_weights=[0], kl_weight=0
            )
            tokens = processor.tokenizer.encode(rest + "<|im_end|>")
            logp = reference.reply_logp(model, processor, CONVERSATION, tokens, 1.0)
            np.testing.assert_allclose(ours[0]["logp"], logp.detach(), atol=1e-4)


@pytest.mark.parametrize("kind", [transformers.Qwen2Config, transformers.Qwen3Config])
def test_text_models(tmp_path, kind):
    torch.manual_seed(0)
    model = reference.randomised(transformers.AutoModelForCausalLM.from_config(kind(**qwen.TEXT)))
    model.save_pretrained(tmp_path)
    tokenizer = qwen.tokenizer()
    tokenizer.chat_template = qwen.SYSTEM_TEMPLATE
    tokenizer.save_pretrained(tmp_path)
    turn = {"role": "user", "content": [{"type": "text", "text": "Which way?"}]}
    logits = model(**tokenizer.apply_chat_template([turn], return_tensors="pt")).logits[0, -1]
    with Plugin(tmp_path) as plugin:
        ours = plugin.details([user("Which way?")])
    np.testing.assert_allclose(ours["logits"], logits.detach(), atol=1e-4)


@pytest.mark.parametrize("family", ["qwen3_vl"])
@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("text_config", {"rope_scaling": {"type": "yarn"}}, "yarn"),
        ("text_config", {"rope_scaling": {"mrope_section": [1, 2]}}, r"mrope_section is \[1, 2\]"),
        ("text_config", {"use_sliding_window": True}, "use_sliding_window"),
        ("vision_config", {"deepstack_visual_indexes": [0, 3]}, r"below the depth \(3\)"),
        ("vision_config", {"patch_size": 14}, "patch_size = 16, and only 14"),
        ("vision_config", {"num_heads": 8}, "the vision width is 144"),
    ],
)
def test_unsupported_settings_are_named(checkpoint, table, change, message):
    edit(checkpoint / "config.json", lambda config: config[table].update(change))
    with Plugin(checkpoint) as plugin, pytest.raises(PluginError, match=message):
        plugin.details(CONVERSATION)


@pytest.mark.parametrize("family", ["qwen3_vl"])
def test_a_tied_head_that_differs(checkpoint):
    path = checkpoint / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(path).items()}
    save_file(weights | {"lm_head.weight": torch.zeros(320, 64)}, path)
    with Plugin(checkpoint) as plugin, pytest.raises(PluginError, match="tie_word_embeddings"):
        plugin.details(CONVERSATION)

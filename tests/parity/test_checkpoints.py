"""Small random checkpoints that transformers writes: whole, changed and damaged."""

import json
import re

import numpy as np
import pytest
import reference
import torch
from driver import ROLLOUTS, Plugin, PluginError, noise, user
from safetensors.torch import load_file, save_file

QUESTION = [user(noise(50, 31), "Which way?")]


def assert_same_logits(checkpoint, model, processor, options=""):
    with Plugin(checkpoint, options) as plugin:
        ours = plugin.details(QUESTION)["logits"]
    theirs = model(**reference.encode(processor, QUESTION)).logits[0, -1]
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-4)


def assert_refused(checkpoint, message):
    with Plugin(checkpoint) as plugin, pytest.raises(PluginError, match=message):
        plugin.details(QUESTION)


@pytest.mark.parametrize(("longest_edge", "split"), [(24, True), (90, True), (61, False)])
def test_tiles_and_pixels(checkpoint, processor, longest_edge, split):
    reference.resize_tiles(processor, 24, longest_edge, 9, split)
    sizes = [(24, 24), (1, 1), (500, 3), (7, 300), (333, 217), (49, 96), (72, 48)]
    with Plugin(
        checkpoint, f"longest_edge = {longest_edge}\nsplit = {json.dumps(split)}"
    ) as plugin:
        for size in sizes:
            messages = [user(noise(*size), "?")]
            ours = plugin.details(messages)
            theirs = reference.encode(processor, messages)
            assert ours["prompt_tokens"] == theirs["input_ids"][0].tolist(), size
            np.testing.assert_allclose(ours["pixels"], theirs["pixel_values"][0], atol=1e-6)


@pytest.mark.parametrize("tile_size", [8, 16, 24, 40])
def test_positions_of_other_tile_sizes(checkpoint, model, processor, tile_size):
    reference.resize_tiles(processor, tile_size, 2 * tile_size, (tile_size // 8) ** 2)
    assert_same_logits(checkpoint, model, processor, f"tile_size = {tile_size}")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_shards(checkpoint, model, processor, dtype):
    (checkpoint / "model.safetensors").unlink()
    model.to(dtype).save_pretrained(checkpoint, max_shard_size="20KB")
    shards = sorted(checkpoint.glob("*.safetensors"))
    assert len(shards) > 2
    assert_same_logits(checkpoint, type(model).from_pretrained(checkpoint).float(), processor)
    shards[1].unlink()
    assert_refused(checkpoint, f"it has no {shards[1].name}")


def test_placeholders_and_spare_rows_are_never_sampled(checkpoint, model, processor):
    # Whatever the state is, one of each pair of opposite rows has a huge logit.
    end = processor.tokenizer.convert_tokens_to_ids("<end_of_utterance>")
    direction = 100 * torch.randn(32)
    for first, second in [(processor.image_token_id, 319), (318, 256)]:
        model.lm_head.weight.data[first] = direction
        model.lm_head.weight.data[second] = -direction
    model.save_pretrained(checkpoint)
    with Plugin(checkpoint) as plugin:
        assert plugin.details(QUESTION)["logits"].argmax() >= 256
        outputs = plugin.call([QUESTION] * 4, "max_tokens = 20", ROLLOUTS)
    for output in outputs:
        tokens = output["rollout"]["tokens"]
        assert all(token < 256 or token == end for token in tokens)
        logp = reference.reply_logp(model, processor, QUESTION, tokens, 1.0)
        np.testing.assert_allclose(output["rollout"]["logp"], logp.detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("file", "path", "value", "message"),
    [
        ("config.json", "model_type", "llava", "llava.*openai/chat.*transformers/chat"),
        ("config.json", "text_config.model_type", "mistral", "mistral"),
        ("config.json", "text_config.rope_parameters.rope_type", "llama3", "llama3"),
        ("config.json", "text_config.rope_scaling", {"type": "linear"}, "rope_scaling.*linear"),
        ("config.json", "text_config.attention_bias", True, "attention_bias"),
        ("config.json", "text_config.num_attention_heads", 0, "num_attention_heads is 0"),
        ("config.json", "text_config.hidden_size", "wide", "config.json is cut off or damaged"),
        ("config.json", "text_config.intermediate_size", 40, r"down_proj.weight is \[32, 48\]"),
        ("config.json", "text_config.vocab_size", 100, "its model only 100"),
        ("config.json", "vision_config.hidden_act", "relu", "relu"),
        ("config.json", "quantization_config", {"bits": 4}, "quantization_config"),
        ("tokenizer.json", "model.type", "Unigram", "Unigram"),
        ("tokenizer.json", "model.byte_fallback", True, "byte_fallback"),
        ("tokenizer.json", "model.merges", [["no", "such"]], "no such"),
        ("tokenizer.json", "model.vocab", {"a": 1e43}, "impossible id 1e\\+43"),
        ("config.json", "text_config.hidden_size", 1e43, "no possible size"),
        ("tokenizer.json", "normalizer", {"type": "NFKC"}, "NFKC"),
        ("tokenizer.json", "pre_tokenizer", {"type": "Metaspace"}, "Metaspace"),
        ("processor_config.json", "image_processor.resample", 3, "resample = 3"),
    ],
)
def test_unsupported_settings_are_named(checkpoint, file, path, value, message):
    content = json.loads((checkpoint / file).read_text())
    *parents, key = path.split(".")
    table = content
    for parent in parents:
        table = table[parent]
    table[key] = value
    (checkpoint / file).write_text(json.dumps(content))
    assert_refused(checkpoint, message)


def test_unknown_chat_template(checkpoint):
    (checkpoint / "chat_template.jinja").write_text("[INST] {{ messages }} [/INST]")
    assert_refused(checkpoint, r"chat template is not SmolVLM's.*\[INST\]")


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_cut_off_and_missing_files(checkpoint, file):
    content = (checkpoint / file).read_bytes()
    for size in (len(content) - 4, 100, 0):
        (checkpoint / file).write_bytes(content[:size])
        assert_refused(checkpoint, f"{file}.*(cut off|empty)")
    (checkpoint / file).unlink()
    assert_refused(checkpoint, f"it has no {file}")


def test_a_model_too_large_says_so_before_it_loads(checkpoint, model):
    size = 4 * model.num_parameters()
    sizes = rf'need {size / 2**20:.1f} MiB, .* dtype = "bf16" \({size / 2**21:.1f} MiB'
    with Plugin(checkpoint, budget=size - 1) as plugin, pytest.raises(PluginError, match=sizes):
        plugin.do("peak")
    with Plugin(checkpoint, "dtype = 'bf16'", budget=2 * size) as plugin:
        assert size / 2 <= plugin.do("peak") < size
        with pytest.raises(PluginError, match=r"optimiser's state need .* MiB.*`lora`"):
            plugin.do("begin")


def test_missing_and_unmatched_weights(checkpoint):
    path = checkpoint / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(path).items()}
    save_file(weights | {"model.extra.weight": torch.zeros(1)}, path)
    assert_refused(checkpoint, "model.extra.weight matches no part")
    del weights["lm_head.weight"]
    save_file(weights, path)
    assert_refused(checkpoint, "lm_head.weight is missing")


def test_logprobs_are_at_temperature_one(checkpoint, model, processor):
    with Plugin(checkpoint) as plugin:
        sampling = "temperature = 3\nmax_tokens = 8"
        assert "logprobs" not in plugin.call([QUESTION], sampling)[0]
        output = plugin.call([QUESTION], sampling, want_logprobs=True)[0]
    tokens = output["details"]["tokens"]
    table = reference.reply_table(model, processor, QUESTION, tokens, 1.0).detach()
    for token, row, ours in zip(tokens, table, output["logprobs"], strict=True):
        assert ours["text"] == processor.decode([token])
        assert ours["logp"] == pytest.approx(row[token].item(), abs=1e-4)
        logp, likeliest = row.topk(5)
        texts = [processor.decode([other], skip_special_tokens=True) for other in likeliest]
        assert [other["text"] for other in ours["likeliest"]] == texts
        assert [other["logp"] for other in ours["likeliest"]] == pytest.approx(logp, abs=1e-4)


def test_any_bytes_decode_to_valid_text(checkpoint, processor):
    def without_repeats(text):  # Decoders differ in how many U+FFFD stand for a broken character.
        return re.sub("\ufffd+", "\ufffd", text)

    with Plugin(checkpoint) as plugin:
        outputs = plugin.call([QUESTION] * 50, "temperature = 5\nmax_tokens = 60")
    for output in outputs:
        text = processor.decode(output["details"]["tokens"], skip_special_tokens=True)
        assert without_repeats(output["content"][0]) == without_repeats(text.removeprefix(" "))

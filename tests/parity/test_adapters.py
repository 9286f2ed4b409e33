"""Adapters in and out in PEFT's format, merged exports, and digests of the weights."""

import json
import shutil

import numpy as np
import peft
import pytest
import reference
import torch
import transformers
from driver import BASE_WEIGHTS, Plugin, PluginError
from safetensors.torch import load_file, save_file
from test_training import LORA, OTHER_PICTURE, step, train


def logits(plugin, flags=0):
    return plugin.details(OTHER_PICTURE, flags=flags)["logits"]


def learn(plugin):
    plugin.do("begin")
    for _ in range(2):
        train(plugin)
        step(plugin)


def assert_gives(ours, model, processor):
    theirs = reference.last_logits(model, processor, OTHER_PICTURE)
    print(f"largest gap in logits {np.abs(ours - theirs).max():.1e}")
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def assert_differ(first, second):
    assert np.abs(first - second).max() > 0.05


def write_adapter(model, folder, **settings):
    """Its short targets also match layers of SmolVLM's and Qwen2.5-VL's towers."""
    targets = ["q_proj", "v_proj", "up_proj", "qkv"]
    config = peft.LoraConfig(r=4, lora_alpha=6, target_modules=targets, **settings)
    adapted = peft.get_peft_model(model, config)
    for name, parameter in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.1)
    adapted.save_pretrained(folder)
    return adapted


@pytest.fixture
def adapter(model, checkpoint, tmp_path):
    """Written after `checkpoint`, as it changes `model`."""
    write_adapter(model, tmp_path / "adapter")
    return tmp_path / "adapter"


@pytest.mark.parametrize("family", reference.FAMILIES)
def test_our_adapter_loads_in_peft(checkpoint, model, processor, tmp_path):
    with Plugin(checkpoint, LORA) as plugin:
        learn(plugin)
        plugin.do("export", form="adapter", folder=tmp_path / "ours")
        ours = logits(plugin)
        assert_differ(ours, logits(plugin, BASE_WEIGHTS))
    assert_gives(ours, peft.PeftModel.from_pretrained(model, tmp_path / "ours"), processor)
    with Plugin(checkpoint, f"{LORA}\nadapter = '{tmp_path / 'ours'}'") as plugin:
        np.testing.assert_equal(logits(plugin), ours)


@pytest.mark.parametrize("family", reference.FAMILIES)
@pytest.mark.parametrize("rslora", [False, True])
def test_pefts_adapter_loads_and_trains_here(checkpoint, model, processor, tmp_path, rslora):
    base = reference.last_logits(model, processor, OTHER_PICTURE)
    adapted = write_adapter(model, tmp_path / "theirs", use_rslora=rslora)
    with Plugin(checkpoint, f"adapter = '{tmp_path / 'theirs'}'") as plugin:
        loaded = logits(plugin)
        learn(plugin)
        trained = logits(plugin)
        np.testing.assert_equal(logits(plugin, BASE_WEIGHTS), loaded)
        plugin.do("export", form="adapter", folder=tmp_path / "ours")
    assert_gives(loaded, adapted, processor)
    assert_differ(loaded, base)
    assert_differ(trained, loaded)
    again = peft.PeftModel.from_pretrained(reference.tiny_vlm(processor), tmp_path / "ours")
    assert_gives(trained, again, processor)


def rename_keys(adapter, rename):
    path = adapter / "adapter_model.safetensors"
    save_file({rename(key): tensor.clone() for key, tensor in load_file(path).items()}, path)


@pytest.mark.parametrize("family", ["qwen2_5_vl"])
def test_keys_of_the_old_layout(checkpoint, adapter, model, processor):
    rename_keys(
        adapter, lambda key: key.replace(".language_model", "").replace("model.visual", "visual")
    )
    with Plugin(checkpoint, f"adapter = '{adapter}'") as plugin:
        assert_gives(logits(plugin), model, processor)


def assert_refused(checkpoint, adapter, message, options=""):
    with (
        Plugin(checkpoint, f"adapter = '{adapter}'\n{options}") as plugin,
        pytest.raises(PluginError, match=message),
    ):
        logits(plugin)


def test_keys_that_match_no_layer(checkpoint, adapter):
    rename_keys(adapter, lambda key: key.replace("text_model.layers.1", "text_model.layers.7"))
    assert_refused(checkpoint, adapter, r"layers\.7.* matches no part")


def test_adapters_that_are_not_supported(checkpoint, adapter):
    assert_refused(checkpoint, adapter, "it has rank 4 and alpha 6", LORA)
    assert_refused(checkpoint, checkpoint, "it has no adapter_config.json")
    path = adapter / "adapter_config.json"
    config = json.loads(path.read_text())
    for key, value, message in [
        ("peft_type", "IA3", "IA3"),
        ("use_dora", True, "use_dora"),
        ("rank_pattern", {"q_proj": 2}, "rank_pattern"),
        ("alpha_pattern", {"q_proj": 2}, "alpha_pattern"),
        ("modules_to_save", ["lm_head"], "modules_to_save"),
        ("init_lora_weights", "pissa", "pissa"),
        ("lora_alpha", 0, "would do nothing"),
        ("r", 5, r"is \[4, 32\]; expected \[5, 32\]"),
    ]:
        path.write_text(json.dumps(config | {key: value}))
        assert_refused(checkpoint, adapter, message)


@pytest.mark.parametrize("family", reference.FAMILIES)
@pytest.mark.parametrize("options", [LORA, ""])
def test_merged_export(checkpoint, model, tmp_path, options):
    model.to(torch.bfloat16).save_pretrained(checkpoint)
    merged = tmp_path / "merged"
    with Plugin(checkpoint, options) as plugin:
        base = logits(plugin)
        learn(plugin)
        plugin.do("export", form="merged", folder=merged)
        ours = logits(plugin)
    assert_differ(ours, base)
    theirs = transformers.AutoModelForImageTextToText.from_pretrained(merged)
    assert_gives(ours, theirs, reference.load_processor(merged))
    with Plugin(merged) as plugin:
        np.testing.assert_allclose(logits(plugin), ours, atol=1e-4)


def test_a_full_fine_tune_exports_only_merged(checkpoint, tmp_path):
    with Plugin(checkpoint, "dtype = 'bf16'") as plugin:
        learn(plugin)
        ours = logits(plugin)
        plugin.do("export", form="merged", folder=tmp_path / "merged")
        with pytest.raises(PluginError, match="export it merged"):
            plugin.do("export", form="adapter", folder=tmp_path / "adapter")
    assert json.loads((tmp_path / "merged/config.json").read_text())["dtype"] == "bfloat16"
    with Plugin(tmp_path / "merged", "dtype = 'bf16'") as plugin:
        np.testing.assert_equal(logits(plugin), ours)


def test_digests_tell_starting_weights_apart(checkpoint, adapter, processor, tmp_path):
    def digest(folder, options=""):
        with Plugin(folder, options) as plugin:
            return plugin.do("digest")

    copy = shutil.copytree(checkpoint, tmp_path / "copy")
    digests = [digest(checkpoint)]
    assert digest(copy) == digest(checkpoint, LORA) == digests[0]
    digests.append(digest(copy, "dtype = 'bf16'"))
    digests.append(digest(copy, f"adapter = '{adapter}'"))
    config = adapter / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"use_rslora": True}))
    digests.append(digest(copy, f"adapter = '{adapter}'"))
    reference.randomised(reference.tiny_vlm(processor)).save_pretrained(copy)
    digests.append(digest(copy))
    processor.image_processor.image_mean = [0, 0, 0]
    processor.save_pretrained(copy)
    digests.append(digest(copy))
    assert len(set(digests)) == len(digests)


@pytest.mark.parametrize("options", [LORA, "", "dtype = 'bf16'"])
def test_digests_follow_training(checkpoint, tmp_path, options):
    with Plugin(checkpoint, options) as plugin:
        digests = [plugin.do("digest")]
        for _ in range(2):
            learn(plugin)
            digests.append(plugin.do("digest"))
        plugin.do("save", folder=tmp_path)
    assert len(set(digests)) == 3
    with Plugin(checkpoint, options) as resumed:
        resumed.do("load", folder=tmp_path)
        assert resumed.do("digest") == digests[2]
        assert resumed.do("digest", flags=BASE_WEIGHTS) == digests[0]

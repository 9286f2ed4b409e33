"""`quantize`, against transformers on weights that are rounded here."""

import copy

import numpy as np
import peft
import pytest
import qwen
import reference
import test_training
import torch
import transformers
from budgets import MIB, planned_peak
from driver import ROLLOUTS, Plugin, PluginError
from harness import ROOT, Workspace, settings
from test_adapters import assert_differ, assert_gives, learn, logits
from test_plan import planned_mib
from test_training import LORA, PICTURED

BITS = {"int8": 8, "int4": 4}


@pytest.fixture
def model(processor):
    """The usual one, with widths that hold whole groups."""
    torch.manual_seed(0)
    smol = reference.is_smolvlm(processor)
    config = (reference.tiny_smolvlm_config if smol else qwen.tiny_config)(processor)
    config.text_config.intermediate_size = 96
    return reference.randomised(transformers.AutoModelForImageTextToText.from_config(config))


def rounded(weight, bits):
    groups = weight.view(-1, 32)
    largest = groups.gather(1, groups.abs().argmax(1, keepdim=True))
    lowest = -(2 ** (bits - 1))
    scales = (largest / lowest).bfloat16().float()
    return ((groups / scales).round().clamp(lowest, -lowest - 1) * scales).view_as(weight)


def decoder_matrices(model, kind):
    """Each with its bits."""
    for name, weight in model.named_parameters():
        if weight.dim() == 2 and not any(part in name for part in ("vis", "connector")):
            yield weight, BITS[kind] if ".layers." in name else 8


def round_weights(model, kind):
    for weight, bits in decoder_matrices(model, kind):
        weight.data = rounded(weight.data, bits)
    return model


@pytest.mark.parametrize("family", reference.FAMILIES)
@pytest.mark.parametrize("kind", BITS)
def test_logits_and_gradients_are_those_of_the_rounded_weights(
    checkpoint, model, processor, tmp_path, kind
):
    round_weights(model, kind)
    with Plugin(checkpoint, f"quantize = '{kind}'") as plugin:
        assert_gives(logits(plugin), model, processor)
    options = f"{LORA}\nquantize = '{kind}'"
    test_training.test_gradients(checkpoint, model, processor, tmp_path, options)


@pytest.mark.parametrize("kind", BITS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1)])
def test_the_trainer_scores_a_reply_as_it_was_sampled(checkpoint, kind, dtype, tolerance):
    with Plugin(checkpoint, f"{LORA}\nquantize = '{kind}'\ndtype = '{dtype}'") as plugin:
        learn(plugin)
        sampling = "max_tokens = 12\nfixed_length = true\ntemperature = 1"
        rollout = plugin.call([PICTURED], sampling, ROLLOUTS)[0]["rollout"]
        item = {"input": {"messages": PICTURED}, "rollout": rollout}
        (scored,) = plugin.do(
            "train", inputs=[item], groups=[0], sampling=sampling, logp_weights=[0], kl_weight=0
        )
    np.testing.assert_allclose(scored["logp"], rollout["logp"], atol=tolerance)


@pytest.mark.parametrize("family", ["smolvlm", "qwen3_vl"])
def test_both_exports_give_the_trained_logits(checkpoint, model, processor, tmp_path):
    with Plugin(checkpoint, f"{LORA}\nquantize = 'int4'") as plugin:
        before = logits(plugin)
        learn(plugin)
        ours = logits(plugin)
        for form in "adapter", "merged":
            plugin.do("export", form=form, folder=tmp_path / form)
    assert_differ(ours, before)
    assert_gives(ours, type(model).from_pretrained(tmp_path / "merged"), processor)
    adapted = peft.PeftModel.from_pretrained(round_weights(model, "int4"), tmp_path / "adapter")
    assert_gives(ours, adapted, processor)


def test_each_quantisation_has_its_own_digest(checkpoint):
    digests = set()
    for options in "", "quantize = 'int8'", "quantize = 'int4'":
        with Plugin(checkpoint, options) as plugin:
            digests.add(str(plugin.do("digest")))
    assert len(digests) == 3


def test_bf16_weights_stay_so_in_an_fp32_model_and_change_no_result(model, processor, tmp_path):
    model.bfloat16().save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    model = type(model).from_pretrained(tmp_path, dtype="float32")
    narrow = sum(weight.numel() for weight, _ in decoder_matrices(model, "int8"))
    with Plugin(tmp_path) as plugin:
        assert plugin.do("peak") == pytest.approx(4 * model.num_parameters() - 2 * narrow, rel=0.02)
        assert_gives(logits(plugin), model, processor)
    test_training.test_gradients(tmp_path, model, processor, tmp_path, "")


@pytest.fixture
def check_large(model, processor, tmp_path):
    """Checks a training config on the settings of a larger model, which it gives too."""
    config = copy.deepcopy(model.config)
    config.text_config.intermediate_size *= 600
    with torch.device("meta"):
        large = type(model)(config)
    config.save_pretrained(tmp_path / "settings")
    processor.save_pretrained(tmp_path / "settings")

    workspace = Workspace(tmp_path)

    def check(*changes, status=0):
        vlm = f"models.vlm={{ use = 'vlm/chat', checkpoint = '{tmp_path / 'settings'}' }}"
        arguments = ROOT / "configs/real_thinker.toml", *settings(vlm, *changes)
        return workspace.redraft("check", *arguments, status=status)

    return check, large


RANK_1 = "models.vlm.lora={ rank = 1, alpha = 1, targets = ['q_proj'] }"


@pytest.mark.parametrize("kind", BITS)
def test_the_plan_counts_codes_and_scales(check_large, kind):
    check, large = check_large
    saved = sum(w.numel() * (4 - bits / 8 - 2 / 32) for w, bits in decoder_matrices(large, kind))
    plan = check(RANK_1, f"models.vlm.quantize={kind}").stdout
    expected = (4 * large.num_parameters() - saved) / MIB
    assert planned_mib(plan, "vlm")[0] == pytest.approx(expected, abs=0.06)


def test_a_model_that_cannot_fit_is_told_the_mildest_option_that_would_do(check_large):
    check, _ = check_large  # Its 11.1 million weights take 21.2, 11.3 or 6.0 MiB.

    def advice(budget):
        refused = check(RANK_1, "models.vlm.dtype=bf16", f"memory.cpu={budget}", status=2)
        return refused.stderr

    assert 'quantize = "int8" (11.3 MiB' in advice("15MiB")
    assert 'quantize = "int4" (6.0 MiB' in advice("8MiB")
    assert "quantize" not in advice("4MiB")


def test_more_memory_never_makes_an_evaluation_take_smaller_batches(check_large):
    check, large = check_large
    stage = "stages=[{ kind = 'eval', data = 'test' }]"
    enough_to_train = 20 * large.num_parameters()
    peaks = [
        planned_peak(check(stage, f"memory.cpu={enough_to_train + more}B").stdout)
        for more in (-MIB, MIB)
    ]
    assert peaks[0] <= peaks[1]


def test_a_reply_whose_cache_cannot_fit_is_refused_by_name(check_large):
    check, large = check_large
    budget = f"memory.cpu={4 * large.num_parameters() + 100_000}B"  # A token takes 512 bytes.
    stage = "stages=[{ kind = 'eval', data = 'test' }]"
    check(stage, budget, "models.vlm.max_tokens=150")
    assert (
        "a lower max_tokens" in check(stage, budget, "models.vlm.max_tokens=250", status=2).stderr
    )


def test_training_without_lora_is_refused(check_large, checkpoint):
    check, _ = check_large
    refused = check("models.vlm.quantize=int8", status=2).stderr
    assert "stage 'sft' cannot use 'vlm': `quantize` freezes its weights; add lora" in refused
    with (
        Plugin(checkpoint, "quantize = 'int8'") as plugin,
        pytest.raises(PluginError, match="lora"),
    ):
        plugin.do("begin")

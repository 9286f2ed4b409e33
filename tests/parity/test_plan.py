"""The planner's sums against transformers' tensors, and checkpoints that are parked."""

import json
import os
import re

import peft
import pytest
import torch
from budgets import MIB, planned_peak
from harness import ROOT, Workspace, settings
from safetensors.torch import load_file
from test_qwen import published_config

FAMILIES = ["smolvlm", "qwen2_5_vl", "qwen3_vl"]
TWO_MODELS = """
models.first = {{ use = "vlm/chat", checkpoint = "{0}", max_tokens = 3, temperature = 1 }}
models.second = {{ use = "vlm/chat", checkpoint = "{0}", max_tokens = 3, dtype = "bf16" }}
graphs.g.first = {{ model = "first" }}
graphs.g.second = {{ model = "second" }}
[[stages]]
kind = "eval"
batch = 1
"""
QUESTION = {"messages": [{"role": "user", "content": ["Why?"]}]}


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def planned_mib(plan, model):
    """Its weights, and its training state if it has one."""
    (row,) = re.findall(rf"^  {model} +([\d.]+) MiB +(?:-|([\d.]+) MiB)", plan, re.MULTILINE)
    return [float(figure) for figure in row if figure]


@pytest.mark.parametrize("family", FAMILIES)
def test_weights_and_training_state_are_planned_from_the_settings_alone(
    workspace, tmp_path, model, processor
):
    config = model.config
    config.text_config.intermediate_size *= 300  # So that tenths of a MiB tell.
    config.vision_config.intermediate_size *= 300
    with torch.device("meta"):
        large = type(model)(config)
    config.save_pretrained(tmp_path / "settings")
    processor.save_pretrained(tmp_path / "settings")
    frozen = large.num_parameters()
    targets = r".*(text_model|language_model).*\.(q|down)_proj"
    adapted = peft.get_peft_model(large, peft.LoraConfig(r=16, target_modules=targets))
    trained = adapted.get_nb_trainable_parameters()[0]

    plan = workspace.redraft(
        "check",
        ROOT / "configs/real_thinker.toml",
        *settings(
            f"models.vlm={{ use = 'vlm/chat', checkpoint = '{tmp_path / 'settings'}' }}",
            "models.vlm.lora={ rank = 16, alpha = 1, targets = ['q_proj', 'down_proj'] }",
        ),
    ).stdout
    expected = [4 * (frozen + trained) / MIB, 12 * trained / MIB]
    assert planned_mib(plan, "vlm") == pytest.approx(expected, abs=0.051)


@pytest.mark.parametrize("family", ["qwen2_5_vl"])
def test_omniverifier_with_all_weights_fits_eight_cards_and_not_two(workspace, checkpoint, family):
    config = published_config(family) | {"model_type": family}
    (checkpoint / "config.json").write_text(json.dumps(config))
    changes = f"models.vlm.checkpoint={checkpoint}", "models.vlm.lora=false", "memory.cuda:0=80GB"
    command = "check", ROOT / "configs/omniverifier.toml", "--no-data", *settings(*changes)
    plan = workspace.redraft(*command, "--ranks", "8").stdout
    print(plan)
    (row,) = re.findall(r"^  vlm +([\d.]+) GiB +([\d.]+) GiB", plan, re.MULTILINE)
    weights = 8_292_166_656 / 2**30
    expected = [weights * (2 + 4 / 8), weights * (4 + 8 / 8)]
    assert [float(figure) for figure in row] == pytest.approx(expected, abs=0.006)
    assert planned_peak(plan) < 80e9 and "halved" not in plan
    assert "alone needs" in workspace.redraft(*command, "--ranks", "2", status=2).stderr


def test_the_plan_of_the_real_checkpoint_is_near_its_measured_peak(workspace, smolvlm):
    short = settings(
        f"models.vlm.checkpoint={smolvlm}",
        "models.vlm.device=cpu",
        "threads=1",
        "data.test.count=1",
        "stages.sft.steps=2",
        "stages.sft.batch=16",  # The plan is for a micro-batch that is full.
        "stages.bppo.steps=1",
        "stages.bppo.batch=1",
    )
    config = ROOT / "configs/real_thinker.toml"
    measured = workspace.run(config, *short).summary()["memory"]["cpu"]["peak"]
    plan = workspace.redraft("check", config, *short).stdout
    assert planned_peak(plan) == pytest.approx(measured, rel=0.15)


def room_for_one(checkpoint):
    tensors = load_file(checkpoint / "model.safetensors").values()
    return settings(
        f"memory.cpu={sum(5.5 * tensor.numel() for tensor in tensors):.0f}B", "threads=1"
    )


def test_parked_checkpoints_are_read_again_and_answer_the_same(workspace, checkpoint):
    config = workspace.config(TWO_MODELS.format(checkpoint), [QUESTION] * 3)
    roomy = workspace.run(config, "--set", "threads=1", out="roomy", status=3)
    parked = workspace.run(config, *room_for_one(checkpoint), status=3)
    assert parked.summary()["memory"]["cpu"]["swaps"] >= 6
    assert parked.items() == roomy.items()


def test_a_checkpoint_that_changes_while_it_is_parked_ends_the_run(workspace, checkpoint):
    # Replies that are cut off then fail no item, so that nothing else ends the run.
    endless = TWO_MODELS.format(checkpoint) + 'tested = ["first", "second"]'
    config = workspace.config(endless, [QUESTION] * 5000)
    process = workspace.start("run", config, "--out", "out", *room_for_one(checkpoint))
    workspace.wait_for(process, "SELECT 1 FROM items")
    os.utime(checkpoint / "model.safetensors")
    assert "have changed since it was loaded" in process.communicate()[1]
    assert process.returncode == 1

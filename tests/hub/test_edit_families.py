"""Each family that diffusers/edit trains, against its pipeline in diffusers."""

import dataclasses

import numpy as np
import plan_edit
import pytest
import redraft
import torch
from driver import noise
from edit import Edit
from in_process import answers
from safetensors.torch import save_file
from stock import stock
from test_edit_training import LORA, NOISY, UPDATE, distance, options_for, train
from test_memory import size_of

pytestmark = pytest.mark.usefixtures("small_inputs")

PICTURES = [noise(64, 64, seed=seed) for seed in range(2)]
SIZE = {"width": 64, "height": 32}
NEGATIVE = {"negative_prompt": "blur", "true_cfg_scale": 3.0}
FLUX2 = {"text_encoder_out_layers": [1, 2, 3], "max_sequence_length": 320, "guidance_scale": 3.0}

# The arguments of each one's call. All but FLUX.2 itself then take a second pass for guidance.
FAMILIES = {
    "qwen_edit": NEGATIVE,
    "qwen_edit_plus": NEGATIVE,
    "qwen_21": NEGATIVE | {"output_resolution": 128},
    "kontext": NEGATIVE | {"_auto_resize": False, "max_area": 2048, "max_sequence_length": 16},
    "flux2": FLUX2,
    "klein": FLUX2 | {"max_sequence_length": 32},
}
each_family = pytest.mark.parametrize("name", FAMILIES)

# The first two can share a pass. In Qwen's families the third's prompt is too long to.
INPUTS = [
    {"instruction": "a fox", "images": PICTURES[:1]},
    {"instruction": "a dog", "images": PICTURES[1:]},
    {"instruction": "a heron", "images": PICTURES[:1]},
]


def setup_for(saved, name, **options):
    return options_for(saved(name), arguments=FAMILIES[name], **SIZE | options)


def items(inputs=INPUTS, **fields):
    return [redraft.Item(ports, seed=at, group=at, **fields) for at, ports in enumerate(inputs)]


def pictures(editor, inputs=INPUTS, **sampling):
    return [one["image"] for one in answers(editor, items(inputs, sampling=sampling))]


def stock_pictures(pipeline, name, inputs=INPUTS):
    return [
        pipeline(
            prompt=ports["instruction"],
            image=ports["images"][0] if ports["images"] else None,
            num_inference_steps=3,
            generator=torch.Generator().manual_seed(seed),
            **FAMILIES[name] | SIZE,
        ).images[0]
        for seed, ports in enumerate(inputs)
    ]


def rows_of_each_pass(editor):
    rows = []
    editor._pipeline.transformer.transformer_blocks[0].register_forward_pre_hook(
        lambda _, given, named: rows.append(len(given[0] if given else named["hidden_states"])),
        with_kwargs=True,
    )
    return rows


@each_family
def test_without_noise_a_picture_is_the_pipelines_batched_or_not(saved, name):
    inputs = INPUTS if "edit" in name else [*INPUTS, {"instruction": "a fox", "images": []}]
    theirs = stock_pictures(stock(saved(name)), name, inputs)
    assert distance(theirs[0], theirs[1]) > 8
    alone = pictures(Edit(setup_for(saved, name)), inputs, frames=True)
    editor = Edit(setup_for(saved, name, batch_size=4))
    rows = rows_of_each_pass(editor)
    gaps = [max(map(distance, ours, theirs)) for ours in (alone, pictures(editor, inputs))]
    print(f"{name}: a pixel differs by {gaps[0]} alone, and by {gaps[1]} in a batch")
    assert max(rows) == (2 if "qwen" in name else 3)
    assert gaps[0] <= (name == "qwen_21")  # Its pipeline caches the prompt's keys and values.
    assert gaps[1] <= 1


@each_family
def test_it_trains_from_a_ratio_of_1_and_its_lora_draws_the_same_in_diffusers(
    saved, tmp_path, name
):
    made = setup_for(saved, name, lora=LORA, batch_size=2, gradient_checkpointing=True)
    editor, first = Edit(made), INPUTS[:1]
    planned = plan_edit.Edit(made)(redraft.Item({"training": True, "reference": False}))
    assert planned["weights"] == pytest.approx(size_of(editor._networks.parameters()), rel=0.001)
    editor.begin(keep_reference=False)
    train(editor, [redraft.Example(INPUTS[0], target={"image": PICTURES[1]})])
    editor.step(dataclasses.replace(UPDATE, learning_rate=0.1))

    drawn = answers(editor, items(INPUTS[:2], sampling=NOISY, wants_rollout=True))
    examples = [
        redraft.Example(ports, rollout=one["rollout"])
        for ports, one in zip(INPUTS, drawn, strict=False)
    ]
    scored = np.array([one["logp"] for one in train(editor, examples)])
    gap = np.abs(np.expm1(scored - [one["rollout"]["logp"] for one in drawn])).max()
    assert scored.shape == (2, 2) and gap < 1e-6
    assert editor.step(UPDATE) > 0

    (ours,), pipeline = pictures(editor, first), stock(saved(name))
    assert distance(*stock_pictures(pipeline, name, first), ours) > 4
    editor.export("adapter", tmp_path)
    pipeline.load_lora_weights(tmp_path)
    apart = distance(*stock_pictures(pipeline, name, first), ours)
    print(f"{name}: the ratio is within {gap:.1e} of 1; the export's pixels are within {apart}")
    assert apart <= 1
    again = Edit(setup_for(saved, name, adapter=str(tmp_path), batch_size=2))
    assert pictures(again, first) == [ours]


@pytest.mark.parametrize("name", ["qwen_21", "kontext", "klein"])
def test_a_target_is_encoded_as_the_pipeline_encodes_an_input(saved, name):
    arguments = FAMILIES[name] | ({"output_resolution": 64} if name == "qwen_21" else {})
    editor = Edit(options_for(saved(name), arguments=arguments, width=64, height=64))
    if name == "kontext":
        arguments["max_area"] = 64 * 64
    pictures(editor, INPUTS[:1], frames=True)
    (condition,) = editor._conditions._last.values()
    torch.testing.assert_close(condition.encode(PICTURES[0]), condition.inputs)


def test_a_flux_lora_keeps_the_alpha_that_is_among_its_tensors(saved, tmp_path):
    torch.manual_seed(0)
    layer, file = "transformer.transformer_blocks.0.attn.to_v", tmp_path / "lora.safetensors"
    tensors = {"lora_A.weight": torch.randn(2, 16), "lora_B.weight": torch.randn(16, 2)}
    found = []
    for alpha in 2.0, 8.0:
        whole = tensors | {"alpha": torch.tensor(alpha)}
        save_file({f"{layer}.{key}": one for key, one in whole.items()}, file)
        found += pictures(Edit(setup_for(saved, "kontext", adapter=str(file))), INPUTS[:1])
    assert [found[1]] == stock_pictures(stock(saved("kontext"), file), "kontext", INPUTS[:1])
    assert found[0] != found[1]

"""diffusers/edit as a policy, against the worked formulas and against diffusers itself."""

import json
import math
import shutil

import diffusers
import flow
import numpy as np
import peft
import plan_edit
import pytest
import redraft
import scoring
import torch
from condition import Condition
from denoising import Trajectory
from driver import noise
from edit import Edit
from harness import ROOT
from in_process import Exchange, answers, setup
from redraft.checkpoints import digest_folder
from safetensors.torch import load_file, save_file
from stock import positions, stock
from test_memory import size_of

MANIFEST = ROOT / "manifests/diffusers.toml"
LORA = {"rank": 4, "alpha": 12.0}
UPDATE = redraft.Update(1.0, 1.0, 0.02, 0.9, 0.99, 1e-8, 0.0)
PICTURE, WANTED = noise(50, 31), noise(50, 31, seed=2)
PORTS = {"instruction": "a fox", "images": [PICTURE]}
NOISY = {"noise": 0.7}


pytestmark = pytest.mark.usefixtures("small_inputs")


def options_for(checkpoint, **options):
    return setup(MANIFEST, "edit", checkpoint=str(checkpoint), **{"steps": 3} | options)


def open_editor(checkpoint, **options):
    return Edit(options_for(checkpoint, **options))


def draw(editor, ports=PORTS, seed=0, base=False, **sampling):
    item = redraft.Item(ports, seed=seed, sampling=sampling, wants_base_weights=base)
    return answers(editor, [item])[0]


def roll_out(editor, ports=PORTS, seed=0, sampling=NOISY):
    item = redraft.Item(ports, seed=seed, sampling=sampling, wants_rollout=True)
    (output,) = answers(editor, [item])
    return redraft.Example(ports, seed=seed, rollout=output["rollout"])


def lesson(seed=0):
    return redraft.Example(PORTS, seed=seed, target={"image": WANTED})


def train(editor, examples, weight=-1.0, sampling=NOISY, **more):
    training = Exchange(examples, sampling, [weight] * len(examples), **more)
    editor.train(training)
    return training.results()


def trained(editor):
    editor.begin(keep_reference=True)
    train(editor, [lesson()])
    editor.step(UPDATE)
    return editor


def stock_arguments(images=(PICTURE,), **more):
    image = {"image": list(images) if len(images) > 1 else images[0]} if images else {}
    generator = torch.Generator().manual_seed(0)
    usual = {"prompt": "a fox", "negative_prompt": " ", "num_inference_steps": 3}
    return usual | image | {"generator": generator} | more


def distance(picture, other):
    return np.abs(np.asarray(picture, int) - np.asarray(other, int)).max()


def test_a_step_has_the_worked_values():
    first, _, step, last = flow.steps_along([1.0, 0.75, 0.5, 0.4, 0.0], 0.7)
    mean = step.mean(torch.ones(2), torch.full([2], 2.0))
    assert mean.tolist() == pytest.approx([0.702] * 2, abs=1e-6)
    assert step.deviation == pytest.approx(0.22136, abs=1e-5)
    reached = torch.tensor([0.5, 1.0])
    expected = torch.distributions.Normal(0.702, 0.22136).log_prob(reached).mean()
    assert step.logp(mean, reached) == pytest.approx(expected, abs=1e-5)
    assert step.kl(mean, mean + torch.tensor([0.7, 0.0])) == pytest.approx(0.25)
    assert (first.g, last.g) == (pytest.approx(0.7 * math.sqrt(1 / 0.25)), 0)


def test_the_velocity_that_matching_aims_at_leads_to_the_picture(saved):
    condition = Condition(stock(saved("qwen_edit")), stock_arguments())
    picture = condition.encode(WANTED)

    def straight(point):
        return (point.latent - picture) / condition.sigmas[point.level]

    for seed in range(8):
        target = scoring.Target(condition, WANTED, seed)
        assert -target.logp(0, straight(*target.points), None) < 1e-8
    options = options_for("", frames=True, **NOISY).options
    trajectory = Trajectory(condition, options, seed=0)
    for _ in range(3):
        trajectory.advance(straight(trajectory.point()))
    torch.testing.assert_close(trajectory.rollout(0)["result"], picture)
    frames = trajectory.pictures()["frames"]
    assert max(distance(frame, condition.decode(picture)) for frame in frames) <= 1


def test_the_text_encoder_gets_rows_and_columns_for_a_picture(saved):
    worked = [
        (0, 0, 0),
        (1, 1, 1),
        (1, 1, 2),
        (1, 1, 3),
        (1, 2, 1),
        (1, 2, 2),
        (1, 2, 3),
        (4, 4, 4),
    ]
    assert positions([7, *[9] * 6, 7], [[1, 4, 6]], 9) == worked

    editor, seen = open_editor(saved("qwen_edit"), guidance=1.0, lora=LORA), []
    encoder = editor._pipeline.text_encoder
    encoder.register_forward_pre_hook(lambda _, __, inputs: seen.append(inputs), with_kwargs=True)
    encoder.model.language_model.register_forward_pre_hook(
        lambda _, __, inputs: seen[-1].update(got=inputs["position_ids"]), with_kwargs=True
    )
    draw(editor)
    train(editor, [lesson()])
    assert len(seen) == 2
    for call in seen:
        (tokens,), grids = call["input_ids"].tolist(), call["image_grid_thw"].tolist()
        expected = positions(tokens, grids, encoder.config.image_token_id)
        assert list(map(tuple, call["got"][:, 0].T.tolist())) == expected


def test_a_target_is_encoded_as_the_pipeline_encodes_an_input(saved):
    pipeline = stock(saved("qwen_edit"))
    condition = Condition(pipeline, stock_arguments())
    pixels = pipeline.image_processor.preprocess(PICTURE, 64, 128).unsqueeze(2)
    _, expected = pipeline.prepare_latents(pixels, 1, 4, 64, 128, torch.float32, "cpu", None)
    torch.testing.assert_close(condition.encode(PICTURE), expected)


@pytest.mark.parametrize(
    ("name", "images", "dtype", "guidance"),
    [
        ("qwen_edit", [PICTURE], "fp32", 4.0),
        ("qwen_edit", [PICTURE], "bf16", 2.5),
        ("qwen_edit", [], "fp32", 1.0),
        ("qwen_edit_plus", [PICTURE, noise(20, 40)], "fp32", 4.0),
    ],
)
def test_without_noise_the_picture_is_the_pipelines(saved, name, images, dtype, guidance):
    size = {"width": 96, "height": 64}
    editor = open_editor(saved(name), dtype=dtype, guidance=guidance, lora=LORA, **size)
    ports = PORTS | {"images": images}
    ours = draw(editor, ports, frames=True)
    pipeline = stock(saved(name), dtype=torch.bfloat16 if dtype == "bf16" else torch.float32)
    if not images:
        parts = {key: part for key, part in pipeline.components.items() if key != "processor"}
        pipeline = diffusers.QwenImagePipeline(**parts)
    (theirs,) = pipeline(**stock_arguments(images, true_cfg_scale=guidance, **size)).images
    assert ours["image"] == ours["frames"][-1] == theirs
    assert len({frame.tobytes() for frame in ours["frames"]}) == 3
    assert draw(editor, ports, **NOISY)["image"] != theirs
    if dtype == "fp32":
        assert distance(draw(editor, ports, noise=1e-6)["image"], theirs) <= 1


@pytest.mark.parametrize(("name", "dtype"), [("qwen_edit", "fp32"), ("qwen_edit_plus", "bf16")])
def test_the_ratio_is_1_until_an_update_which_follows_the_weights(saved, name, dtype):
    editor = open_editor(saved(name), dtype=dtype, lora=LORA, gradient_checkpointing=True)
    trained(editor).begin(keep_reference=True)
    examples = [roll_out(editor), roll_out(editor, PORTS | {"instruction": "a dog"}, seed=1)]
    drawn = np.array([example.rollout["logp"] for example in examples])
    before = train(editor, examples, kl_weight=0.1)
    gap = np.abs(np.exp([one["logp"] for one in before] - drawn) - 1).max()
    print(f"{name} in {dtype}: the ratio is within {gap:.1e} of 1")
    assert drawn.shape == (2, 2) and gap < 1e-4
    assert not np.any([one["kl"] for one in before])

    editor.step(redraft.Update(1.0, 1.0, 1e-3, 0.9, 0.99, 1e-8, 0.0))
    after = train(editor, examples, kl_weight=0.1)
    assert np.sum([one["logp"] for one in after]) > drawn.sum()
    assert np.all([one["kl"] for one in after])


def replayed_by(pipeline, latents):
    """Flow-GRPO's mean, g and dt of each noisy step, from the velocities in the pipeline's loop."""
    found = []

    def step(v, _timestep, x, **_):
        s, following = pipeline.scheduler.sigmas[len(found) : len(found) + 2]
        dt, g = following - s, 0.7 * (s / (1 - (following if s == 1 else s))).sqrt()
        found.append(
            (x * (1 + g**2 * dt / (2 * s)) + v * dt * (1 + g**2 * (1 - s) / (2 * s)), g, dt)
        )
        return (latents[len(found)],)

    pipeline.scheduler.step = step
    with_gradients = type(pipeline).__call__.__wrapped__
    with_gradients(pipeline, **stock_arguments(latents=latents[0], output_type="latent"))
    return found[:-1]


def test_the_gradient_is_that_of_the_pipelines_own_loop(saved, tmp_path):
    checkpoint = saved("qwen_edit")
    editor = trained(open_editor(checkpoint, lora=LORA, gradient_checkpointing=True))
    example = roll_out(editor)
    (ours,) = train(editor, [example], weight=-0.6, kl_weight=0.3)

    editor.export("adapter", tmp_path)
    pipeline = stock(checkpoint, tmp_path)
    latents = [*example.rollout["latents"], example.rollout["result"]]
    steps = replayed_by(pipeline, latents)
    logp, kl = [], []
    for (mean, g, dt), (start, _, _), reached in zip(
        steps, replayed_by(stock(checkpoint), latents), latents[1:-1], strict=True
    ):
        logp.append(torch.distributions.Normal(mean, g * (-dt).sqrt()).log_prob(reached).mean())
        kl.append(((mean - start.detach()) ** 2 / (2 * g**2)).mean())
    np.testing.assert_allclose(ours["logp"], torch.stack(logp).detach(), atol=1e-5)
    np.testing.assert_allclose(ours["kl"], torch.stack(kl).detach(), rtol=1e-3)

    (-0.6 * sum(logp) + 0.3 * sum(kl)).backward()
    errors = []
    for name, parameter in pipeline.transformer.named_parameters():
        if parameter.grad is not None and parameter.grad.any():
            gradient = editor.gradients()[name.replace(".default_0.", ".")]
            errors.append((gradient - parameter.grad).norm() / parameter.grad.norm())
    print(f"largest relative error in a tensor's gradient {max(errors):.1e}")
    assert len(errors) == sum(bool(one.any()) for one in editor.gradients().values())
    assert max(errors) < 1e-4


def test_sft_lowers_the_loss_on_other_noise(saved):
    editor = open_editor(saved("qwen_edit"), lora=LORA)

    def loss():
        held_out = [lesson(seed) for seed in range(1000, 1008)]
        mean = -np.mean([one["logp"] for one in train(editor, held_out)])
        editor.begin(keep_reference=False)
        return mean

    before = loss()
    for seed in range(30):
        train(editor, [lesson(seed)])
        editor.step(UPDATE)
    after = loss()
    print(f"the loss falls from {before:.3f} to {after:.3f}")
    assert after < 0.8 * before


def test_exports_draw_the_trained_picture(saved, tmp_path):
    checkpoint = saved("qwen_edit")
    editor = trained(open_editor(checkpoint, lora=LORA))
    expected = draw(editor, frames=True)["image"]
    for form in "adapter", "merged":
        editor.export(form, tmp_path / form)
    assert draw(editor)["image"] == expected
    (untrained,) = stock(checkpoint)(**stock_arguments()).images
    assert draw(editor, base=True)["image"] == untrained
    print(f"training changed a pixel by up to {distance(untrained, expected)}")
    assert distance(untrained, expected) > 8

    assert stock(checkpoint, tmp_path / "adapter")(**stock_arguments()).images == [expected]
    assert distance(stock(tmp_path / "merged")(**stock_arguments()).images[0], expected) <= 1
    again = open_editor(checkpoint, adapter=str(tmp_path / "adapter"), lora=LORA)
    assert draw(again)["image"] == expected
    assert trained(again).gradients().keys() == editor.gradients().keys()
    assert draw(again, base=True)["image"] == expected != draw(again)["image"]
    assert len({editor.digest(True), again.digest(True), again.digest(False)}) == 3


@pytest.mark.parametrize(("lora", "dtype"), [(LORA, "fp32"), (LORA, "bf16"), (None, "fp32")])
def test_an_export_keeps_the_size_that_it_was_trained_at(saved, tmp_path, lora, dtype):
    checkpoint, size = saved("qwen_edit"), {"width": 96, "height": 32}
    editor = trained(open_editor(checkpoint, lora=lora, dtype=dtype, **size))
    expected = draw(editor)["image"]
    editor.export("adapter" if lora else "merged", tmp_path)
    source, adapter = (checkpoint, str(tmp_path)) if lora else (tmp_path, None)
    assert draw(open_editor(source, adapter=adapter, dtype=dtype))["image"] == expected
    if dtype == "fp32":
        assert stock(source, adapter)(**stock_arguments(**size)).images == [expected]
    assert draw(open_editor(source, adapter=adapter, width=32, height=64))["image"].size == (32, 64)


def test_a_lora_in_pefts_layout_is_loaded_with_its_alpha(saved, tmp_path):
    checkpoint, folder = saved("qwen_edit"), tmp_path / "lora"
    pipeline = stock(checkpoint)
    torch.manual_seed(0)
    config = peft.LoraConfig(
        r=2, lora_alpha=6, target_modules=["attn.to_v"], init_lora_weights=False, lora_dropout=0.5
    )
    peft.get_peft_model(pipeline.transformer, config).eval().save_pretrained(folder)
    (expected,) = pipeline(**stock_arguments()).images
    file = folder / "adapter_model.safetensors"
    for adapter in file, folder:
        made = options_for(checkpoint, adapter=str(adapter))
        editor = Edit(made)
        assert draw(editor)["image"] == expected
        planned = plan_edit.Edit(made)(redraft.Item({"training": False, "reference": False}))
        assert planned["weights"] == size_of(editor._networks.parameters())
    digest = editor.digest(False)

    after = draw(trained(editor))["image"]
    editor.export("adapter", tmp_path / "export")
    theirs = stock(checkpoint, tmp_path / "export")
    assert theirs(**stock_arguments()).images == [after] != [expected]

    settings = json.loads((folder / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(json.dumps(settings | {"lora_alpha": 2}))
    weaker = open_editor(checkpoint, adapter=str(file))
    assert draw(weaker)["image"] != expected and weaker.digest(False) != digest
    (folder / "adapter_config.json").unlink()
    with pytest.raises(redraft.BadInput, match="its alpha is in PEFT's adapter_config.json"):
        open_editor(checkpoint, adapter=str(file))


@pytest.mark.parametrize("options", [{"lora": LORA, "dtype": "bf16"}, {}])
def test_training_goes_on_bit_for_bit_after_a_load_and_parking(saved, tmp_path, options):
    def go_on(editor, name, pause):
        pause(editor)
        train(editor, [roll_out(editor)], kl_weight=0.1)
        pause(editor)
        editor.step(UPDATE)
        (tmp_path / name).mkdir()
        editor.save(tmp_path / name)
        return digest_folder(tmp_path / name)

    def park(editor):
        editor.park(tmp_path / "parked")
        assert size_of([*editor._networks.parameters(), *editor.weights.changeable()]) == 0
        editor.restore()

    unbroken = trained(open_editor(saved("qwen_edit"), **options))
    unbroken.save(tmp_path)
    resumed = open_editor(saved("qwen_edit"), **options)
    park(resumed)
    resumed.load(tmp_path)
    assert resumed.digest(False) == unbroken.digest(False) != resumed.digest(True)
    assert go_on(resumed, "resumed", park) == go_on(unbroken, "unbroken", lambda _: None)
    assert roll_out(resumed).rollout["version"] == 2


def test_a_rollout_that_runs_out_of_memory_adds_no_gradient(saved):
    editor = open_editor(saved("qwen_edit"), lora=LORA, guidance=1.0)
    passes = []

    def refuse_the_second(_):
        passes.append(None)
        if len(passes) == 2:
            raise torch.OutOfMemoryError

    editor.weights.present["transformer_blocks.0.attn.to_q.lora_B.weight"].register_hook(
        refuse_the_second
    )
    with pytest.raises(torch.OutOfMemoryError):
        train(editor, [roll_out(editor)])
    assert not any(gradient.any() for gradient in editor.gradients().values())


@pytest.mark.parametrize(
    "options",
    [{"dtype": "bf16"}, {"lora": LORA}, {"lora": LORA | {"targets": ["attn.to_q", "img_mod.1"]}}],
)
def test_the_editor_holds_what_was_planned(saved, options):
    made = options_for(saved("qwen_edit"), **options)
    planned = plan_edit.Edit(made)(redraft.Item({"training": True, "reference": True}))
    editor = Edit(made)
    assert planned["weights"] == size_of(editor._networks.parameters())
    editor.begin(keep_reference=True)
    editor.step(UPDATE)
    weights = editor.weights
    tensors = [*editor._networks.parameters(), *weights.changeable(), *weights.gradients().values()]
    held = size_of(tensor for tensor in tensors if tensor.dim() > 0)  # Not AdamW's step counts.
    assert planned["weights"] + planned["training_state"] == held


@pytest.mark.parametrize(
    "options",
    [
        *({"lora": LORA}, {"adapter": "any"}, {"noise": 0.7}, {"frames": True}),
        *({"batch_size": 2}, {"quantize": "int8"}),
    ],
)
def test_another_pipeline_refuses_the_options_of_training(saved, options):
    with pytest.raises(redraft.BadInput, match="StableDiffusionPipeline cannot be") as caught:
        open_editor(saved("sd"), **options)
    assert [caught.value.option] == list(options)


@pytest.mark.parametrize(
    ("name", "options", "changes", "words"),
    [
        ("sd", {}, {}, "StableDiffusionImg2ImgPipeline cannot be trained"),
        ("qwen_edit", {}, {"input": PORTS | {"mask": PICTURE}}, "with no `mask`"),
        ("qwen_edit", {}, {"target": {"frames": [WANTED]}}, "the target needs a picture"),
        ("qwen_edit", {"dtype": "fp16"}, {}, 'dtype = "bf16"'),
    ],
)
def test_what_cannot_be_learnt_is_found_before_training(saved, name, options, changes, words):
    example = redraft.Example(**{"input": PORTS, "target": {"image": WANTED}} | changes)
    (error,) = train(open_editor(saved(name), **options), [example], check_only=True)
    assert words in str(error)


def test_sampling_that_cannot_be_trained_on_is_refused(saved):
    editor = open_editor(saved("qwen_edit"), lora=LORA)
    for sampling in {"noise": 0.0}, NOISY | {"steps": 1}:
        with pytest.raises(redraft.Fatal, match="`noise` above 0 and at least 2 `steps`"):
            train(editor, [redraft.Example(PORTS)], sampling=sampling, check_only=True)
    longer = roll_out(editor, sampling=NOISY | {"steps": 4})
    assert "no rollout of this size" in str(train(editor, [longer])[0])
    with pytest.raises(redraft.BadInput, match="must fall from 1 to 0"):
        flow.steps_along([1.0, 0.5, 0.5, 0.0], 0.7)


def test_an_adapter_that_does_not_fit_is_refused(saved, tmp_path):
    def refused(words, adapter=None, **lora):
        with pytest.raises(redraft.BadInput, match=words):
            open_editor(saved("qwen_edit"), adapter=adapter and str(adapter), lora=LORA | lora)

    refused("layers are attn.add_k_proj", targets=["to_q"])
    refused("cannot load", tmp_path)
    open_editor(saved("qwen_edit"), lora=LORA).export("adapter", tmp_path)
    file = shutil.move(tmp_path / "pytorch_lora_weights.safetensors", tmp_path / "a.safetensors")
    refused("rank 4 and alpha 12", file, rank=8)
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    for old, new, words in [
        ("blocks.1", "blocks.7", "does not fit"),
        ("transformer.", "unet.", "no weights"),
        ("lora_B", "other", "is no LoRA"),
    ]:
        save_file({name.replace(old, new): one for name, one in tensors.items()}, file)
        refused(words, file)

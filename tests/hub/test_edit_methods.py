"""Windows, CPS, GRPO-Guard and DiffusionNFT in diffusers/edit, against the published formulas."""

import dataclasses
import math
import random

import flow
import numpy as np
import pytest
import redraft
import scoring
import torch
from in_process import Exchange, answers
from redraft.training import TrainedWeights
from safetensors.torch import load_file
from stock import stock
from test_edit_families import FAMILIES, rows_of_each_pass
from test_edit_training import (
    LORA,
    NOISY,
    PORTS,
    UPDATE,
    draw,
    lesson,
    open_editor,
    roll_out,
    stock_arguments,
    train,
    trained,
)

pytestmark = pytest.mark.usefixtures("small_inputs")

LAGGING = dataclasses.replace(UPDATE, lag=0.75)


def group_of(editor, seeds, sampling, groups=None):
    items = [
        redraft.Item(PORTS, seed=seed, group=group, sampling=sampling, wants_rollout=True)
        for seed, group in zip(seeds, groups or [0] * len(seeds), strict=True)
    ]
    return [output["rollout"] for output in answers(editor, items)]


def test_a_step_of_cps_has_the_worked_values():
    """From 0.5 to 0.4 at 30 degrees: clean = 1 - 0.5 x 2 = 0, and noise = 1 + 0.5 x 2 = 2."""
    _, step, last = flow.steps_along([1.0, 0.5, 0.4, 0.0], 1 / 3, "cps")
    mean = step.mean(torch.tensor([1.0, 3.0]), torch.tensor([2.0, 2.0]))
    kept = 0.4 * math.sqrt(3) / 2
    assert mean.tolist() == pytest.approx([kept * 2, 0.6 * 2 + kept * 4])
    assert (step.deviation, last.deviation) == (pytest.approx(0.2), 0)
    assert step.logp(mean, mean + torch.tensor([0.1, -0.3])) == pytest.approx(-0.05, abs=1e-6)


def test_the_errors_of_nft_have_the_worked_values():
    """With beta 0.5: v+ = (2, 1) and v- = (0, -1), so e+ = (0, 1.5) and e- = (1, 2.5)."""
    velocity = torch.tensor([3.0, 2.0], requires_grad=True)
    clean, noised, old = torch.tensor([[1.0, 0.0], [2.0, 2.0], [1.0, 0.0]])
    scores = flow.contrast_scores(clean, noised, 0.5, velocity, old, 0.5)
    assert scores.tolist() == pytest.approx([-1.125 / 0.75 / 0.5, -3.625 / 1.75 / 0.5])
    scores[0].backward()  # The divisor is a constant: e x sigma / 0.75.
    assert velocity.grad.tolist() == pytest.approx([0, 1])


def test_windows_and_levels_lie_evenly_within_their_range():
    def firsts(steps, **options):
        options = NOISY | {"window_within": None} | options
        windows = [flow.noisy_steps(steps, options, seed) for seed in range(400)]
        return {len(one) for one in windows}, np.bincount([one.start for one in windows]).tolist()

    assert firsts(10, window=2, window_within=5) == ({2}, pytest.approx([100] * 4, abs=30))
    assert firsts(4, window=2, window_within=None) == ({2}, pytest.approx([200] * 2, abs=35))
    assert firsts(4, window=9, window_within=7) == firsts(4, window=None) == ({3}, [400])
    assert firsts(4, window=None, window_within=2) == ({2}, [400])
    options = {"window": 2, "window_within": 3}
    levels = {tuple(flow.contrast_levels(9, options, random.Random(seed))) for seed in range(40)}
    assert levels == {(0, 1), (0, 2), (1, 2)}


@pytest.mark.parametrize("sde", ["flow_grpo", "cps"])
def test_a_group_shares_its_trajectory_up_to_the_window(saved, sde):
    options = {"lora": LORA, "guidance": 1.0, "steps": 6}
    editor = open_editor(saved("qwen_edit"), batch_size=2, **options)
    sampling, rows = NOISY | {"sde": sde, "window": 2}, rows_of_each_pass(editor)
    *group, other = group_of(editor, [0, 1, 2, 1], sampling, groups=[0, 0, 0, 1])
    assert [one["first"] for one in (*group, other)] == [3, 3, 3, 1]
    assert sum(rows) == (3 + 3 * 3) + 6
    assert all(torch.equal(one["latents"][0], group[0]["latents"][0]) for one in group)
    assert len({tuple(one["logp"]) for one in group}) == 3

    pipeline, plain = stock(saved("qwen_edit")), []
    arguments = stock_arguments(num_inference_steps=6, true_cfg_scale=1, negative_prompt=None)
    pipeline(**arguments, callback_on_step_end=lambda *all: plain.append(all[3]["latents"]) or {})
    torch.testing.assert_close(group[2]["latents"][0], plain[2])
    s, following = pipeline.scheduler.sigmas[3:5], pipeline.scheduler.sigmas[4:6]
    deviations = 0.7 * (s / (1 - s) * (s - following)).sqrt()
    if sde == "cps":
        deviations = following * math.sin(0.35 * math.pi)
    assert group[2]["deviations"] == pytest.approx(deviations.tolist(), rel=1e-5)
    assert group[2]["spans"] == pytest.approx((s - following).tolist(), rel=1e-5)
    kicks = (group[0]["latents"][1:] - group[0]["means"]).flatten(1)
    assert kicks.std(1).tolist() == pytest.approx(deviations.tolist(), rel=0.25)

    unbatched = group_of(open_editor(saved("qwen_edit"), **options), [0, 1, 2], sampling)
    torch.testing.assert_close(unbatched[2]["result"], group[2]["result"])
    examples = [redraft.Example(PORTS, rollout=one) for one in (group[2], other)]
    for example, scored in zip(examples, train(editor, examples, sampling=sampling), strict=True):
        assert scored["logp"] == pytest.approx(example.rollout["logp"], abs=1e-6)


def stock_velocity(pipeline, latent, level):
    """The guided velocity in the pipeline's own loop, with its graph."""
    found = []
    pipeline.scheduler.step = lambda velocity, *_, **__: (found.append(velocity), latent)[1:]
    with_gradients = type(pipeline).__call__.__wrapped__
    with_gradients(pipeline, **stock_arguments(latents=latent, output_type="latent"))
    return found[level]


def exported(editor, checkpoint, folder):
    editor.export("adapter", folder)
    return stock(checkpoint, folder)


def gradient_error(editor, pipeline, loss):
    loss.backward()
    named = pipeline.transformer.named_parameters()
    theirs = {n.replace(".default_0.", "."): p.grad for n, p in named if p.grad is not None}
    ours = torch.cat([editor.gradients()[name].flatten() for name in theirs])
    wanted = torch.cat([gradient.flatten() for gradient in theirs.values()])
    return float((ours - wanted).norm() / wanted.norm())


def test_guard_adds_the_bias_of_the_ratio_with_its_gradient(saved, tmp_path):
    checkpoint = saved("qwen_edit")
    editor = open_editor(checkpoint, lora=LORA)
    example = roll_out(editor)
    (before,) = train(editor, [example], centred=True)
    assert before["logp"] == example.rollout["logp"]
    (ours,) = train(trained(editor), [example], weight=[0.5, -2.0], centred=True)

    new, old = exported(editor, checkpoint, tmp_path), stock(checkpoint)
    latents, scores = example.rollout["latents"], []
    for at, x in enumerate(latents[:-1]):
        v, old_v = stock_velocity(new, x, at), stock_velocity(old, x, at).detach()
        s, following = new.scheduler.sigmas[at : at + 2]
        dt, g = following - s, 0.7 * (s / (1 - (following if s == 1 else s))).sqrt()
        gain, deviation = dt * (1 + g**2 * (1 - s) / (2 * s)), g * (-dt).sqrt()
        mean = x * (1 + g**2 * dt / (2 * s)) + v * gain
        bias = (gain * (v - old_v)).square().mean() / (2 * deviation**2)
        assert bias > 1e-4
        logp = torch.distributions.Normal(mean, deviation).log_prob(latents[at + 1]).mean()
        scores.append(logp + bias)
    assert ours["logp"] == pytest.approx(torch.stack(scores).tolist(), abs=1e-5)
    error = gradient_error(editor, new, 0.5 * scores[0] - 2 * scores[1])
    print(f"Guard's gradient is within {error:.1e}")
    assert error < 1e-4


@pytest.mark.parametrize("lags", [False, True])
def test_nft_has_the_papers_loss_and_gradient(saved, tmp_path, lags):
    checkpoint, beta, sampling = saved("qwen_edit"), 0.3, {"noise": 0.0, "nft_beta": 0.3}
    editor = open_editor(checkpoint, lora=LORA)
    editor.begin(keep_reference=True)
    train(editor, [lesson()])
    editor.step(LAGGING if lags else UPDATE)
    with editor.weights.as_lagging():
        old = exported(editor, checkpoint, tmp_path / "old")
    new, reference = exported(editor, checkpoint, tmp_path / "new"), stock(checkpoint)

    example = roll_out(editor, sampling=sampling)
    rollout, x0 = example.rollout, example.rollout["result"]
    assert rollout["logp"] == rollout["deviations"] == rollout["spans"] == []
    torch.testing.assert_close(x0, old(**stock_arguments(output_type="latent")).images)
    assert [draw(editor)["image"]] == new(**stock_arguments()).images

    weights = [-5 * 0.8, -5 * 0.2] * 3
    (ours,) = train(editor, [example], weights, sampling, kl_weight=0.1, contrast=True)
    (condition,) = editor._conditions._last.values()
    points = scoring.Contrast(condition, rollout, editor._options, example.seed).points
    assert not torch.allclose(points[0].latent, condition.start(flow.generator_of(0)), atol=0.5)
    errors, kl = [], []
    for at, (_, x, _) in enumerate(points):
        v, t = stock_velocity(new, x, at), new.scheduler.sigmas[at]
        assert ((x - (1 - t) * x0) / t).std() == pytest.approx(1, abs=0.25)
        v_old, v_ref = (stock_velocity(one, x, at).detach() for one in (old, reference))
        for implicit in (1 - beta) * v_old + beta * v, (1 + beta) * v_old - beta * v:
            e = x - t * implicit - x0
            errors.append((e**2).mean() / e.abs().mean().item() / beta)
            kl.append(((v - v_ref) ** 2).mean())
    errors, kl = torch.stack(errors), torch.stack(kl)
    assert ours["logp"] == pytest.approx((-errors).tolist(), rel=1e-5)
    assert ours["kl"] == pytest.approx(kl.tolist(), rel=1e-3)
    error = gradient_error(editor, new, -errors @ torch.tensor(weights) + 0.1 * kl.sum())
    print(f"NFT's gradient is within {error:.1e}")
    assert error < 1e-4
    (windowed,) = train(editor, [example], 0.0, sampling | {"window": 1}, contrast=True)
    assert len(windowed["logp"]) == 2


def test_lagging_weights_are_a_moving_average_that_is_saved(tmp_path):
    """AdamW moves a weight by the rate at each step, when its gradient stays the same."""

    def opened():
        layer = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.ones_(layer.weight)
        return layer, TrainedWeights(layer)

    def step(lag):
        weights.add_gradient([layer.weight.sum()])
        weights.step(redraft.Update(1.0, 0.0, 0.1, 0.9, 0.99, 1e-12, 0.0, lag))
        with weights.as_lagging():
            lagging = layer.weight.item()
        return pytest.approx((layer.weight.item(), lagging))

    layer, weights = opened()
    assert step(0.0) == (0.9, 0.9)
    weights.save(tmp_path)
    assert not (tmp_path / "lagging.safetensors").exists()
    assert step(0.75) == (0.8, 0.875)
    assert any(one is weights.lagging["weight"] for one in weights.changeable())
    weights.save(tmp_path)
    assert load_file(tmp_path / "lagging.safetensors").keys() == {"weight"}

    layer, weights = opened()
    weights.load(tmp_path)
    assert step(0.2) == (0.7, 0.735)
    assert step(0.0) == (0.6, 0.6)
    assert step(0.5) == (0.5, 0.55)
    weights.begin(keep_reference=False)
    assert not weights.lagging
    step(0.5)
    (tmp_path / "lagging.safetensors").unlink()
    weights.load(tmp_path)
    assert not weights.lagging


def test_a_method_that_does_not_suit_is_refused_by_name(saved, tmp_path):
    def check(editor, sampling=NOISY, **flags):
        return train(editor, [redraft.Example(PORTS)], sampling=sampling, check_only=True, **flags)

    editor = open_editor(saved("klein"), arguments=FAMILIES["klein"])
    assert check(editor, {"noise": 0.0}, contrast=True) == [None]
    with pytest.raises(redraft.Fatal, match='GRPO-Guard .* "cps"'):
        check(editor, NOISY | {"sde": "cps"}, centred=True)
    assert "at most 1" in str(check(editor, {"noise": 1.5, "sde": "cps"})[0])

    (tmp_path / "Editor-Turbo").symlink_to(saved("klein"))
    for folder, why in (
        (saved("klein_few_steps"), "is_distilled"),
        (tmp_path / "Editor-Turbo", "Turbo"),
    ):
        editor = open_editor(folder)
        assert check(editor) == [None]
        with pytest.raises(redraft.Fatal, match=f"DiffusionNFT .* step-distilled .*{why}"):
            check(editor, contrast=True)


def test_a_picture_that_is_not_finite_fails_alone_and_reaches_no_weight(saved):
    editor = open_editor(saved("qwen_edit"), lora=LORA, batch_size=2, guidance=1.0)

    def spoil_the_first_row(_, __, output):
        output[0, 0, 0] = torch.nan

    hook = editor._pipeline.transformer.proj_out.register_forward_hook(spoil_the_first_row)
    items = [redraft.Item(PORTS, seed=at, sampling=NOISY, wants_rollout=True) for at in range(2)]
    editor.stream(call := Exchange(items, {}))
    hook.remove()
    bad, good = call.results()
    assert isinstance(bad, redraft.BadInput) and "not finite" in str(bad)

    spoilt = good["rollout"] | {"latents": good["rollout"]["latents"] * torch.inf}
    examples = [redraft.Example(PORTS, rollout=one) for one in (spoilt, good["rollout"])]
    assert "not finite" in str(train(editor, examples)[0])
    assert 0 < editor.step(UPDATE) < math.inf

    editor._pipeline.vae.decoder.conv_out.bias.data.fill_(torch.nan)
    with pytest.raises(redraft.BadInput, match="not finite"):
        roll_out(editor)

import numpy as np
import peft
import pytest
import reference
import torch
from driver import BASE_WEIGHTS, ROLLOUTS, Plugin, noise, user
from safetensors.torch import load_file, save_file

LORA = "lora = { rank = 4, alpha = 12 }"
CHECKPOINTING = "\ngradient_checkpointing = true"
TEMPERATURE = 0.7
KL_WEIGHT = 0.3
UPDATE = {"lr": 0.01, "betas": (0.8, 0.95), "eps": 1e-6, "weight_decay": 0.1}

PICTURED = [user(noise(50, 31), "Which way?")]
OTHER_PICTURE = [user(noise(50, 31, seed=1), "Which way?", noise(141, 75))]
PLAIN = [user("Which way?")]

# Replies of several lengths, that share starts, repeat, and are starts of each other.
ROLLOUT_CASES = [
    (PICTURED, [5, 6, 7], 1.0),
    (PICTURED, [5, 6, 9, 10, 11, 12, 13, 14, 15], -0.5),
    (PICTURED, [5, 6, 7], 0.25),
    (PICTURED, [5], 2.0),
    (PICTURED, [200, 6], 0.0),
    (OTHER_PICTURE, [5, 6, 7, 8], -1.5),
    (PLAIN, [40, 41], 0.75),
]
TARGET = "Left, then up."


def train(plugin):
    inputs = [
        {"input": {"messages": messages}, "rollout": {"tokens": tokens}}
        for messages, tokens, _ in ROLLOUT_CASES
    ]
    inputs.append({"input": {"messages": PLAIN}, "target": {"content": [TARGET]}})
    return plugin.do(
        "train",
        inputs=inputs,
        groups=[0, 0, 0, 0, 0, 1, 2, 2],
        sampling=f"temperature = {TEMPERATURE}",
        logp_weights=[weight for *_, weight in ROLLOUT_CASES] + [-1.0],
        kl_weight=KL_WEIGHT,
    )


def step(plugin, **changes):
    return plugin.do("step", **{"gradient_scale": 1, "max_gradient_norm": 0} | UPDATE | changes)


def saved_weights(plugin, folder):
    folder.mkdir()
    plugin.do("save", folder=folder)
    return load_file(folder / "weights.safetensors")


def plain_logps(model, processor):
    prefix = " " if reference.is_smolvlm(processor) else ""
    target = processor.tokenizer.encode(prefix + TARGET + reference.end_token(processor))
    return [
        reference.reply_logp(model, processor, messages, tokens, TEMPERATURE)
        for messages, tokens, _ in ROLLOUT_CASES
    ] + [reference.reply_logp(model, processor, PLAIN, target, 1.0)]


def trained(model):
    """By the names that save_pretrained gives them."""
    return {
        name.replace(".default", ""): parameter
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    }


def move_both(plugin, model, folder):
    """Gives the plugin and the model the same new weights. lora_B is no longer zero."""
    weights = saved_weights(plugin, folder)
    weights = {name: weight + 0.05 * torch.randn_like(weight) for name, weight in weights.items()}
    save_file(weights, folder / "weights.safetensors")
    plugin.do("load", folder=folder)
    assert weights.keys() == trained(model).keys()
    for name, parameter in trained(model).items():
        parameter.data = weights[name].clone()


def with_lora(model):
    config = peft.LoraConfig(r=4, lora_alpha=12, target_modules=r".*(text|language)_model.*_proj")
    return peft.get_peft_model(model, config)


@pytest.mark.parametrize("family", reference.FAMILIES)
@pytest.mark.parametrize("options", [LORA, LORA + "\ntraining_batch_tokens = 4", ""])
def test_gradients(checkpoint, model, processor, tmp_path, options):
    model = with_lora(model) if options else model
    with torch.no_grad():
        starting_logps = plain_logps(model, processor)
    with Plugin(checkpoint, options) as plugin:
        plugin.do("begin")
        move_both(plugin, model, tmp_path / "moved")
        reported = train(plugin)
        gradients = plugin.do("gradients")

    weights = [weight for *_, weight in ROLLOUT_CASES] + [-1.0]
    rows = zip(plain_logps(model, processor), starting_logps, weights, reported, strict=True)
    for logp, starting_logp, weight, ours in rows:
        gap = starting_logp - logp
        kl = gap.exp() - gap - 1
        np.testing.assert_allclose(ours["logp"], logp.detach(), atol=1e-4)
        np.testing.assert_allclose(ours["kl"], kl.detach(), atol=1e-4, rtol=1e-4)
        (weight * logp + KL_WEIGHT * kl).sum().backward()

    errors = []
    for name, parameter in trained(model).items():
        ours = gradients[name.removeprefix("base_model.model.")]
        # Without RoPE softmax ignores this bias, so both sides hold only rounding.
        if "vision_model" in name and name.endswith("k_proj.bias"):
            assert np.abs(ours).max() < 1e-5
        else:
            errors.append(np.linalg.norm(ours - parameter.grad.numpy()) / parameter.grad.norm())
    print(f"largest relative error in a tensor's gradient {max(errors):.1e}")
    assert max(errors) < 1e-4


@pytest.mark.parametrize("family", reference.FAMILIES)
@pytest.mark.parametrize("options", [LORA, ""])
def test_checkpointing_changes_no_gradient(checkpoint, options):
    def gradients(options):
        with Plugin(checkpoint, options + "\ntraining_batch_tokens = 4096") as plugin:
            plugin.do("begin")
            train(plugin)
            step(plugin)
            train(plugin)
            return plugin.do("gradients"), plugin.do("peak")

    plain, plain_peak = gradients(options)
    recomputed, peak = gradients(options + CHECKPOINTING)
    print(f"peak {plain_peak:,} bytes, and {peak:,} with checkpointing")
    assert peak < plain_peak
    assert all(gradient.any() for gradient in plain.values())
    np.testing.assert_equal(recomputed, plain)


@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_vl"])
@pytest.mark.parametrize("options", [LORA, ""])
def test_bf16_keeps_small_updates(checkpoint, tmp_path, options):
    def train_once(dtype):
        with Plugin(checkpoint, f"{options}\ndtype = '{dtype}'") as plugin:
            plugin.do("begin")
            before = saved_weights(plugin, tmp_path / f"{dtype}-before")
            train(plugin)
            gradient = np.concatenate([part.ravel() for part in plugin.do("gradients").values()])
            step(plugin, lr=1e-6, weight_decay=0, eps=1e-12)
            after = saved_weights(plugin, tmp_path / f"{dtype}-after")
        return gradient, torch.cat([(after[name] - before[name]).ravel() for name in sorted(after)])

    exact, _ = train_once("fp32")
    gradient, change = train_once("bf16")
    assert np.dot(gradient, exact) > 0.99 * np.linalg.norm(gradient) * np.linalg.norm(exact)
    # AdamW's first step is the learning rate, against the gradient. bf16 would round it away.
    moved = np.abs(gradient) > 1e-6
    np.testing.assert_allclose(change[moved], -1e-6 * np.sign(gradient[moved]), rtol=0.1)


def test_adamw(checkpoint, tmp_path):
    with Plugin(checkpoint) as plugin:
        plugin.do("begin")
        parameters = saved_weights(plugin, tmp_path / "before")
        optimiser = torch.optim.AdamW(parameters.values(), **UPDATE)
        for scale, limit in [(1.0, 0.0), (0.25, 0.5), (0.001, 100.0), (2.0, 1.0)]:
            train(plugin)
            for name, gradient in plugin.do("gradients").items():
                parameters[name].grad = torch.from_numpy(gradient) * scale
            norm = torch.nn.utils.clip_grad_norm_(parameters.values(), limit or torch.inf)
            optimiser.step()
            ours = step(plugin, gradient_scale=scale, max_gradient_norm=limit)
            assert ours == pytest.approx(norm.item(), rel=1e-5)
        after = saved_weights(plugin, tmp_path / "after")
        torch.testing.assert_close(after, parameters, atol=1e-6, rtol=0)


@pytest.mark.parametrize("family", reference.FAMILIES)
@pytest.mark.parametrize("options", [LORA, ""])
def test_sampling_with_current_and_base_weights(checkpoint, model, processor, tmp_path, options):
    def assert_samples_from_model(flags):
        conversations = [PICTURED, OTHER_PICTURE, PLAIN, PLAIN]
        sampling = f"temperature = {TEMPERATURE}\nmax_tokens = 12"
        outputs = plugin.call(conversations, sampling, ROLLOUTS | flags)
        for messages, output in zip(conversations, outputs, strict=True):
            tokens = output["rollout"]["tokens"]
            logp = reference.reply_logp(expected[flags], processor, messages, tokens, TEMPERATURE)
            np.testing.assert_allclose(output["rollout"]["logp"], logp.detach(), atol=1e-4)

    expected = {0: with_lora(model) if options else model}
    expected[BASE_WEIGHTS] = reference.tiny_vlm(processor)
    with Plugin(checkpoint, options) as plugin:
        move_both(plugin, expected[0], tmp_path / "moved")
        assert_samples_from_model(0)
        assert_samples_from_model(BASE_WEIGHTS)

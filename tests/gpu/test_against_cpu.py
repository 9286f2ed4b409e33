import contextlib
import random
from pathlib import Path

import pytest
import tensor_files
import torch
from budgets import TIGHT
from driver import ROLLOUTS, Plugin, user
from harness import MAZE, MAZE_EDITOR, SMALL_MAZE_EDITOR, settings


class OnDevice(Plugin):
    def __init__(self, checkpoint, device, options):
        super().__init__(checkpoint, f"device = '{device}'\n{options}")

    def read_floats(self, path, shape):
        content = bytearray(Path(path).read_bytes())
        return torch.frombuffer(content, dtype=torch.float32).view(shape)


class Noise:
    def __init__(self, width, height):
        self.width = width
        self.height = height

    def tobytes(self):
        return random.Random(0).randbytes(3 * self.width * self.height)


PICTURED = [user(Noise(141, 75), "Which way?")]
PLAIN = [user("Which way?")]
LORA = "lora = { rank = 4, alpha = 12 }"
INT4 = f"{LORA}\nquantize = 'int4'"
FULL = "gradient_checkpointing = true"
SHORT_DEMO = settings(
    "models.vlm.max_tokens=12",
    "data.test.count=4",
    "stages.sft.steps=20",
    "stages.sft.batch=8",
    "stages.sft.optimizer.warmup=0",
    "stages.bppo.steps=2",
    "stages.bppo.batch=2",
)


def assert_near(found, expected, tolerance):
    """Within a share of the largest magnitude."""
    found, expected = torch.as_tensor(found), torch.as_tensor(expected)
    limit = tolerance * expected.abs().max().item() + 1e-6
    torch.testing.assert_close(found, expected, rtol=0, atol=limit)


def train(plugin):
    """One update. Gives its steps' log-probabilities, their KL, and the gradient's norm."""
    replies = [(PICTURED, [5, 6, 7]), (PICTURED, [5, 6, 9, 10, 11]), (PLAIN, [40, 41])]
    rows = plugin.do(
        "train",
        inputs=[{"input": {"messages": asked}, "rollout": {"tokens": it}} for asked, it in replies],
        groups=[0, 0, 1],
        sampling="temperature = 0.7",
        logp_weights=[1.0, -0.5, 0.75],
        kl_weight=0.3,
    )
    # A large epsilon, or a gradient that is nothing but rounding would move its weight in full.
    update = {"lr": 1e-4, "betas": (0.8, 0.95), "eps": 1e-2, "weight_decay": 0.1}
    norm = plugin.do("step", gradient_scale=0.5, max_gradient_norm=0, **update)
    return [[step for row in rows for step in row[key]] for key in ("logp", "kl")] + [norm]


def test_replies(checkpoint, device):
    def replies(on, options=""):
        with OnDevice(checkpoint, on, options) as plugin:
            sampling = "max_tokens = 6\ntemperature = 0.01"
            return plugin.call([PICTURED, PLAIN], sampling, ROLLOUTS, want_logprobs=True)

    rounded = replies(device, "dtype = 'bf16'")
    for found, rough, expected in zip(replies(device), rounded, replies("cpu"), strict=True):
        assert_near(found["details"]["logits"], expected["details"]["logits"], 1e-4)
        assert_near(rough["details"]["logits"], expected["details"]["logits"], 0.1)
        assert found["details"]["tokens"] == expected["details"]["tokens"]
        assert found["rollout"]["logp"] == pytest.approx(expected["rollout"]["logp"], abs=0.01)


@pytest.mark.parametrize("sampling", ["temperature = 0.05", "temperature = 1\ntop_p = 0.02"])
def test_groups_that_wait_for_rows_write_what_the_cpu_does(checkpoint, device, sampling):
    def rollouts(on):
        with OnDevice(checkpoint, on, "sampling_batch = 4\nquantize = 'int8'") as plugin:
            outputs = plugin.do(
                "call",
                inputs=[{"messages": asked} for asked in [PICTURED] * 3 + [PLAIN] * 3],
                groups=[0, 0, 0, 1, 1, 1],
                sampling=f"max_tokens = 4\ndetails = true\n{sampling}",
                flags=0,
            )
        return [output["details"]["tokens"] for output in outputs]

    assert rollouts(device) == rollouts("cpu")


def test_bf16_samples_and_trains_as_fp32_does_within_its_rounding(checkpoint, device):
    def gradient_norm(on, dtype):
        with OnDevice(checkpoint, on, f"{LORA}\ndtype = '{dtype}'") as plugin:
            plugin.do("begin")
            inputs = [{"messages": asked} for asked in (PICTURED, PICTURED, PLAIN)]
            call = {"groups": [0, 0, 1], "sampling": "max_tokens = 6\ntemperature = 1"}
            outputs = plugin.do("call", inputs=inputs, flags=ROLLOUTS, **call)
            items = [
                {"input": asked, "rollout": output["rollout"]}
                for asked, output in zip(inputs, outputs, strict=True)
            ]
            rows = plugin.do("train", inputs=items, logp_weights=[0] * 3, kl_weight=0, **call)
            for row, output in zip(rows, outputs, strict=True):
                assert row["logp"] == pytest.approx(output["rollout"]["logp"], abs=0.15)
            return train(plugin)[2]

    assert gradient_norm(device, "bf16") == pytest.approx(gradient_norm("cpu", "fp32"), rel=0.05)


@pytest.mark.parametrize("options", [LORA, INT4, FULL], ids=["lora", "int4", "full"])
def test_training_matches_the_cpu_and_repeats_exactly(checkpoint, device, options):
    def two_updates(on):
        with OnDevice(checkpoint, on, options) as plugin:
            plugin.do("begin")
            return train(plugin) + train(plugin)

    found = two_updates(device)
    assert found[0] != found[3]
    for ours, expected in zip(found, two_updates("cpu"), strict=True):
        assert ours == pytest.approx(expected, rel=2e-3, abs=1e-4)
    assert two_updates(device) == found


@pytest.mark.parametrize("options", [LORA, FULL], ids=["lora", "full"])
def test_every_gradient_and_what_is_saved(checkpoint, device, options, tmp_path):
    if checkpoint.name.endswith("real") and options == FULL:
        pytest.skip("it would write gigabytes")
    with contextlib.ExitStack() as stack:
        plugins = {}
        for name, on in {"found": device, "expected": "cpu"}.items():
            plugin = plugins[name] = stack.enter_context(OnDevice(checkpoint, on, options))
            plugin.do("begin")
            train(plugin)
            (tmp_path / name).mkdir()
            plugin.do("save", folder=tmp_path / name)

        # After one step, the optimiser's first moments are the gradients, scaled.
        found = tensor_files.read(tmp_path / "found/optimiser.safetensors")
        expected = tensor_files.read(tmp_path / "expected/optimiser.safetensors")
        assert found.keys() == expected.keys()
        for name in expected:
            assert_near(found[name], expected[name], 2e-3)

        plugins["found"].do("load", folder=tmp_path / "expected")
        assert plugins["found"].do("digest") == plugins["expected"].do("digest")
        assert train(plugins["found"])[2] == pytest.approx(train(plugins["expected"])[2], rel=2e-3)
        if checkpoint.name.endswith("tiny"):
            plugins["found"].do("export", form="merged", folder=tmp_path / "merged")
            assert tensor_files.read(tmp_path / "merged/model.safetensors")


def test_the_demo_learns_as_on_the_cpu(workspace, device):
    def run(on, out):
        return workspace.run(MAZE, *SHORT_DEMO, *settings(f"models.vlm.device={on}"), out=out)

    found = run(device, "found")
    losses = found.curve("loss")
    assert losses[:10] == pytest.approx(run("cpu", "expected").curve("loss")[:10], rel=1e-2)
    assert losses[19] < 0.9 * losses[0]
    assert found.summary()["memory"][device]["peak"] > 0
    assert run(device, "again").checkpoint("bppo") == found.checkpoint("bppo")


def test_the_flow_editor_learns_as_on_the_cpu(workspace, device):
    def run(on, out):
        choices = settings(f"models.editor.device={on}", "stages.flow_grpo.kl=0.01")
        return workspace.run(MAZE_EDITOR, *SMALL_MAZE_EDITOR, *choices, out=out)

    found = run(device, "found")
    expected = run("cpu", "expected").curve("loss")[:10]
    assert found.curve("loss")[:10] == pytest.approx(expected, rel=1e-2)
    assert max(found.curve("train/logp_gap")) < 1e-4
    assert found.summary()["memory"][device]["peak"] > 0


def test_parking_a_model_or_moving_it_to_the_first_gpu_changes_nothing(workspace, device):
    small = ["stages.rl.steps=2", "memory.cpu=16GiB"]
    for name in "writer", "checker", "critic":
        small += [f"models.{name}.config.text.layers=1", f"models.{name}.device={device}"]
    first = "cpu" if device == "cpu" else "cuda:0"
    tight = workspace.run(TIGHT, *settings(*small, f"memory.{device}=48MiB"), out="tight")
    spread = workspace.run(TIGHT, *settings(*small, f"models.critic.device={first}"), out="spread")
    assert tight.summary()["memory"][device]["swaps"] > 0
    assert spread.summary()["memory"][first]["models"]["critic"] > 0
    assert tight.items() == spread.items()
    assert tight.checkpoint("rl") == spread.checkpoint("rl")

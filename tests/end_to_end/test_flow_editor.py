"""The config that trains flow/editor, cut short."""

from harness import MAZE_EDITOR, ROOT, SMALL_MAZE_EDITOR, settings
from PIL import Image


def test_the_editor_learns_by_flow_matching_takes_flow_grpo_steps_and_is_exported(workspace):
    run = workspace.run(MAZE_EDITOR, *SMALL_MAZE_EDITOR)
    loss = run.curve("loss")
    assert loss[59] < loss[0] / 2
    assert max(run.curve("train/logp_gap")) < 1e-4
    warm, after = (run.checkpoint(stage)["weights.safetensors"] for stage in ("sft", "flow_grpo"))
    assert warm != after
    assert run.metrics("after")["solved"]["n"] == 8

    workspace.redraft("export", run.folder, "--to", "exported", "--merged")
    only_after = settings(
        'models.editor={ use = "flow/editor", checkpoint = "exported" }',
        *(f"stages.{stage}.skip=true" for stage in ("sft", "flow_grpo")),
    )
    again = workspace.run(MAZE_EDITOR, *SMALL_MAZE_EDITOR, *only_after, out="again")
    assert again.outputs("draw", "image")[8:] == run.outputs("draw", "image")[8:]

    both = *SMALL_MAZE_EDITOR, *settings("models.editor.checkpoint=exported")
    other = workspace.run(
        MAZE_EDITOR, *both, "--set=models.editor.config.heads=2", status=2, out="o"
    )
    assert "it is not that of `checkpoint`" in other.stderr


BRIGHTER = """
threads = 1
models.bright.use = "pupil/brightness"
graphs.g.draw = { model = "editor", in.instruction = "item.prompt" }
graphs.g.rate = { model = "bright", in.output = "draw.image" }

[models.editor]
use = "flow/editor"
config = { patch_size = 2, width = 16, heads = 1, feed_forward = 16, encoder_layers = 1 }

[[stages]]                        # it then draws black or white, by chance
kind = "sft"
train = "draw"
target.image = "item.reference"
steps = 100
batch = 16
optimizer.learning_rate = 1e-2

[[stages]]
kind = "rl"
train = "draw"
steps = 30
batch = 1
group = 16
rewards.brightness = "rate.score"
advantage = { use = "advantages/grpo", weights.brightness = 1 }
optimizer = { learning_rate = 3e-3, epsilon = 1e-12 }
"""


def test_flow_grpo_moves_the_pictures_the_way_that_the_reward_asks(workspace):
    for colour in "grey", "black", "white":
        Image.new("RGB", (2, 2), colour).save(workspace.folder / f"{colour}.png")
    rows = [
        {"prompt": "draw", "images": "grey.png", "reference": f"{colour}.png"}
        for colour in ("black", "white")
    ]
    config = workspace.config(BRIGHTER, rows)
    plugins = "--plugin-path", ROOT / "tests/python_plugins"
    last = {}
    for sign in 1, -1:
        changes = (
            "data.rows.images=['images', 'reference']",
            f"stages.rl.advantage.weights.brightness={sign}",
        )
        run = workspace.run(config, *plugins, *settings(*changes), out=f"out{sign}")
        last[sign] = run.metrics("rl")["brightness"]["mean"]
    assert last[1] > 0.8
    assert last[-1] < 0.2


def test_diffusion_nft_goes_on_from_a_checkpoint_with_its_lagging_weights(workspace):
    def run(steps, out, *more):
        changes = settings(
            *more,
            f"stages.rl.steps={steps}",
            "stages.rl.optimizer.decay_share=0",
            "stages.rl.rewards.solved=check.progress",
        )
        return workspace.run(ROOT / "configs/editor_rl.toml", *SMALL_MAZE_EDITOR, *changes, out=out)

    whole = run(6, "whole").checkpoint("rl")
    assert whole["lagging.safetensors"] != whole["weights.safetensors"]
    # After the first step nothing lags, though its last minibatches may be flat.
    first = run(1, "first", "stages.rl.kl=0", "stages.rl.updates=16", "stages.rl.group=2")
    assert first.curve("train/gradient_norm", "rl")
    assert "lagging.safetensors" not in first.checkpoint("rl")
    run(3, "parts")
    assert run(6, "parts").checkpoint("rl") == whole

"""Both plugins in child processes, through the program."""

import json
import re

import pytest
import torch
from driver import noise
from harness import EVAL, ROOT, manual_section, settings, slow
from PIL import Image
from safetensors.torch import load
from small_models import outline_of_qwen_image_edit
from stock import stock

SPY_MANIFEST = """
name = "spy"
version = "0.1.0"
abi = 1
python = "spy.py"
components.seed_as_picture.role = "editor"
[components.keep]
role = "reward"
inputs = { instruction = { type = "text" }, image = { type = "image" } }
options.folder = { type = "path" }
[components.digest]
role = "reward"
inputs = { first = { type = "any" }, second = { type = "any" } }
"""
SPY = """
import zlib
from pathlib import Path
from PIL import Image
import redraft

@redraft.component
def seed_as_picture(seed):
    return Image.frombytes("RGB", (3, 1), seed.to_bytes(9))

@redraft.component
def keep(instruction, image, seed, folder):
    image.save(f"{folder}/{seed}.png")
    Path(f"{folder}/{seed}.txt").write_bytes(instruction.encode())
    return seed / 2**64

@redraft.component
def digest(first, second, seed):
    return zlib.crc32(repr([first, second, seed]).encode()) / 2**32
"""
TRAINING = """
threads = 1
data.rows = { use = "files/table", path = "rows.jsonl", images = ["images"] }

[models]
thinker = { use = "prompted/thinker", backend = "chat", trace_end = "", template = "{{ prompt }}" }
keep = { use = "spy/keep" }

[graphs.solve]
think = { model = "thinker" }
draw = { model = "editor", in = { instruction = "think.instruction" } }
keep = { model = "keep", in = { instruction = "think.instruction", image = "draw.image" } }

[[stages]]
name = "sft"
kind = "sft"
train = "think"
target = { trace = { value = "" }, instruction = { value = "go" } }
steps = 20
batch = 1
optimizer = { learning_rate = 0.01, epsilon = 0.001 }

[[stages]]
name = "rl"
kind = "rl"
train = "think"
steps = 1
batch = 1
group = 2
kl = 0.1
rewards = { score = "keep.score" }
advantage = { use = "advantages/grpo" }
"""


def test_an_rl_graph_gets_the_pictures_that_diffusers_gives(workspace, saved):
    """A first run, with vlm/chat and an editor that draws its own seed, tells the seeds."""

    def run(name, chat, *editor):
        (workspace.folder / f"{name}-kept").mkdir()
        changes = settings(
            f"models.chat.use={chat}",
            f"models.chat.checkpoint={saved('smolvlm')}",
            f"models.keep.folder={name}-kept",
            *(f"models.editor.{setting}" for setting in editor),
        )
        return workspace.run("config.toml", "--plugin-path", "spy", *changes, out=name)

    workspace.write("spy/plugin.toml", SPY_MANIFEST)
    workspace.write("spy/spy.py", SPY)
    workspace.write("config.toml", TRAINING)
    workspace.write("rows.jsonl", '{"prompt": "Which way?", "images": ["start.png"]}\n')
    start = noise(40, 32)
    start.save(workspace.folder / "start.png")
    native = run("native", "vlm/chat", "use=spy/seed_as_picture")
    editor = f"checkpoint={saved('qwen_edit')}", "steps=2", "guidance=2", "width=64", "height=32"
    python = run("python", "transformers/chat", "use=diffusers/edit", *editor)

    losses = python.curve("loss")[:20]
    assert losses == pytest.approx(native.curve("loss")[:20], abs=1e-3)
    assert losses[-1] < losses[0] / 10

    pipeline = stock(saved("qwen_edit"))
    pictures = list((workspace.folder / "python-kept").glob("*.png"))
    assert len({picture.read_bytes() for picture in pictures}) == 2
    for picture in pictures:
        seed = int.from_bytes(Image.open(workspace.folder / "native-kept" / picture.name).tobytes())
        (expected,) = pipeline(
            start,
            picture.with_suffix(".txt").read_bytes().decode(),
            negative_prompt=" ",
            true_cfg_scale=2,
            num_inference_steps=2,
            width=64,
            height=32,
            generator=torch.Generator().manual_seed(seed),
        ).images
        assert Image.open(picture).tobytes() == expected.tobytes()


VIGOR = """
include = "{config}"
threads = 1
data.test.count = 1
models.editor = {editor}
models.keep = {{ use = "spy/keep", folder = "{kept}" }}

[graphs.solve.keep]
model = "keep"
in = {{ instruction = "item.prompt", image = "draw.image" }}

[stages]
sft = {{ steps = 1, batch = 1, optimizer = {{ learning_rate = 0.02, warmup = 0 }} }}
warm.skip = true

[stages.flow_grpo]
steps = 1
batch = 1
updates = 1
group = 2
sampling.steps = 2
rewards.solved = "keep.score"  # At random, as a random pipeline solves no maze.
"""


def test_vigor_takes_a_step_and_its_lora_draws_the_same_in_diffusers(workspace, saved):
    """A first run, with an editor that draws its own seed, tells the seed."""

    def run(name, editor, *more):
        config = VIGOR.format(config=ROOT / "configs/vigor_editor.toml", editor=editor, kept=name)
        workspace.write(f"{name}.toml", config)
        (workspace.folder / name).mkdir()
        arguments = "--plugin-path", "spy", *settings(*more)
        return workspace.run(f"{name}.toml", *arguments, out=f"{name}-run")

    workspace.write("spy/plugin.toml", SPY_MANIFEST)
    workspace.write("spy/spy.py", SPY)
    untrained = "stages.sft.skip=true", "stages.flow_grpo.skip=true"
    run("seeds", '{ use = "spy/seed_as_picture" }', *untrained)
    (seed_picture,) = (workspace.folder / "seeds").glob("*.png")
    checkpoint = saved("qwen_edit_plus")
    editor = f'checkpoint = "{checkpoint}", dtype = "fp32", steps = 2, width = 64, height = 64'
    editor += ", max_pixels = 1048576"  # As diffusers has it.
    trained = run("pictures", f"{{ {editor} }}")

    assert trained.metrics("after")["solved"]["n"] == 1
    assert trained.curve("train/logp_gap") == [pytest.approx(0, abs=1e-4)]
    warm, after = (
        load(trained.checkpoint(name)["weights.safetensors"]) for name in ("sft", "flow_grpo")
    )
    moved = max((after[name] - warm[name]).abs().max() for name in warm)
    print(f"the ratio's gap is {trained.curve('train/logp_gap')}; RL moved a weight by {moved:.1e}")
    assert moved > 1e-6

    workspace.redraft("export", trained.folder, "--to", "lora")
    (item,) = (item["item"] for item in trained.items() if item["stage"] == "after")
    pipeline = stock(checkpoint)
    maze = Image.open(trained.folder / item["images"][0]["image"]).convert("RGB")
    seed = int.from_bytes(Image.open(seed_picture).tobytes())

    def theirs():
        arguments = {"negative_prompt": " ", "num_inference_steps": 2, "width": 64, "height": 64}
        generator = torch.Generator().manual_seed(seed)
        return pipeline(maze, item["prompt"], generator=generator, **arguments).images[0].tobytes()

    ours = Image.open(workspace.folder / "pictures" / seed_picture.name).tobytes()
    assert theirs() != ours
    pipeline.load_lora_weights(workspace.folder / "lora")
    assert theirs() == ours


def test_vigor_is_planned_within_one_card(workspace, tmp_path):
    checkpoint = outline_of_qwen_image_edit(tmp_path / "outline")

    def planned(budget, *more):
        changes = settings(
            f"models.editor.checkpoint={checkpoint}", f"memory.cuda:0={budget}", *more
        )
        checked = workspace.redraft("check", ROOT / "configs/vigor_editor.toml", *changes)
        print(checked.stdout)
        (peak,) = re.findall(r"on cuda:0.*?planned peak: ([\d.]+) GiB", checked.stdout, re.S)
        return float(peak) * 2**30

    # The transformer has 20.4 billion weights, of 16 bits and then of 4.5.
    assert 40.8e9 < planned("80GiB") < 80e9
    assert 11.4e9 < planned("24GiB", "models.editor.quantize=int4") < 24e9


METHODS = """
threads = 1
data.rows = {{ use = "files/table", path = "rows.jsonl" }}
models.keep = {{ use = "spy/keep", folder = "." }}
graphs.g.draw = {{ model = "editor", in = {{ instruction = "item.prompt" }} }}
graphs.g.keep = {{ model = "keep", in = {{ instruction = "item.prompt", image = "draw.image" }} }}

[models.editor]
use = "diffusers/edit"
checkpoint = "{checkpoint}"
lora = {{ rank = 2, alpha = 4 }}
quantize = "int8"
batch_size = 2
steps = 4
width = 16
height = 16
arguments.max_sequence_length = 8
"""
METHOD = """
[[stages]]
name = "{name}"
kind = "rl"
train = "draw"
objective = "{name}"
sampling = {{ {sampling} }}
steps = 2
batch = 1
group = 4
kl = 0.1
rewards = {{ score = "keep.score" }}
advantage = {{ use = "advantages/grpo" }}
"""


def test_the_editor_trains_by_each_method(workspace, saved):
    methods = {"ppo": 'sde = "cps", window = 2', "guard": "window = 2", "nft": "noise = 0"}
    stages = "".join(METHOD.format(name=name, sampling=one) for name, one in methods.items())
    workspace.write("spy/plugin.toml", SPY_MANIFEST)
    workspace.write("spy/spy.py", SPY)
    workspace.write("rows.jsonl", '{"prompt": "a fox"}\n')
    workspace.write("config.toml", METHODS.format(checkpoint=saved("kontext")) + stages)
    run = workspace.run("config.toml", "--plugin-path", "spy")
    for name in methods:
        assert [norm > 0 for norm in run.curve("train/gradient_norm", name)] == [True] * 2
        assert ("lagging.safetensors" in run.checkpoint(name)) == (name == "nft")
    for name in "ppo", "guard":
        assert run.curve("train/logp_gap", name) == pytest.approx([0, 0], abs=1e-5)


def test_the_manuals_models_pass_check(workspace):
    section = manual_section("models.md", "Models from transformers and diffusers")
    models = re.findall(r"```toml\n(.*?)```", section, re.S)
    config = workspace.config('graphs.g.draw.model = "editor"\n' + "\n".join(models) + EVAL)
    checked = workspace.redraft("check", config, "--no-data", "--plugin-path", ROOT / "examples")
    assert "diffusers/edit" in checked.stdout


TWO_CHATS = """
threads = 1
data.rows = { use = "files/table", path = "rows.jsonl" }
models.digest.use = "spy/digest"

[models.learner]
use = "transformers/chat"
checkpoint = "HuggingFaceTB/SmolLM2-135M-Instruct"
device = "cpu"
lora = { rank = 4, alpha = 8 }
training_batch_tokens = 1
max_prompt_tokens = 64
max_tokens = 16
temperature = 0.7

[models.critic]
use = "transformers/chat"
checkpoint = "HuggingFaceTB/SmolLM2-135M-Instruct"
device = "cpu"
max_prompt_tokens = 64
max_tokens = 32

[graphs.g]
learn.model = "learner"
criticise.model = "critic"
digest = { model = "digest", in = { first = "learn.content", second = "criticise.content" } }

[[stages]]
name = "rl"
kind = "rl"
train = "learn"
steps = 2
batch = 1
group = 4
kl = 0.1
rewards = { score = "digest.score" }
advantage = { use = "advantages/grpo" }
"""


@slow
def test_two_real_models_train_in_a_budget_that_holds_one(workspace):
    workspace.write("spy/plugin.toml", SPY_MANIFEST)
    workspace.write("spy/spy.py", SPY)
    workspace.write("config.toml", TWO_CHATS)
    question = {"role": "user", "content": ["What is the capital of France?"]}
    workspace.write("rows.jsonl", json.dumps({"messages": [question]}))

    def run(budget):
        limit = settings(f"memory.cpu={budget}")
        return workspace.run("config.toml", "--plugin-path", "spy", *limit, out=budget)

    roomy, tight = run("16GiB"), run("950MiB")
    assert all(roomy.curve("gradient_norm"))
    assert tight.curve("score") == roomy.curve("score")
    assert tight.checkpoint("rl") == roomy.checkpoint("rl")
    memory = tight.summary()["memory"]["cpu"]
    assert memory["peak"] <= memory["budget"] < roomy.summary()["memory"]["cpu"]["peak"]
    assert memory["swaps"] >= 4

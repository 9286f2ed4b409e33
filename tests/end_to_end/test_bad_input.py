"""Each fault exits 2 before any work, with its file, its line and the likely fix."""

import pytest
from harness import EVAL, MAZE

# What the demo's config says, what is written in its place, and what the message must hold.
FAULTS = [
    ("seed = 0", "sede = 0", "did you mean 'seed'"),
    ("seed = 0", "seed = ", "config.toml:"),
    ("[models.painter]", "[model.painter]", "did you mean 'models'"),
    ('"puzzles/painter"', '"puzles/painter"', "did you mean 'puzzles'"),
    ('"puzzles/painter"', '"puzzles/paintr"', "did you mean 'puzzles/painter'"),
    ('use = "puzzles/painter"', 'ues = "puzzles/painter"', "did you mean 'use'"),
    ("max_tokens = 32", "temprature = 0", "did you mean 'temperature'"),
    ("max_tokens = 32", 'max_tokens = "32"', "must be an integer of at least 1"),
    ("rope_theta", "rope_teta", "did you mean 'rope_theta'"),
    ('split = "test"', 'split = "tset"', "did you mean 'test'"),
    ('backend = "vlm"', 'backend = "vml"', "did you mean 'vlm'"),
    ('backend = "vlm"', 'backend = "painter"', "must be a chat model"),
    ('trace_start = ""', "sampling = { temprature = 0 }", "did you mean 'temperature'"),
    ('model = "painter"', 'model = "panter"', "did you mean 'painter'"),
    ('model = "painter"', 'modle = "painter"', "did you mean 'model'"),
    ("{ output =", "{ ouptut =", "did you mean 'output'"),
    ('images = "item.images" }', 'imges = "item.images" }', "did you mean 'images'"),
    ('output = "draw.image"', 'output = "draw.imgae"', "did you mean 'image'"),
    ('output = "draw.image"', 'output = "drew.image"', "did you mean 'draw'"),
    ('"item.prompt"', '"item.promt"', "did you mean 'prompt'"),
    ('"item.prompt"', '"solve"', '{ value = "solve" }'),
    ('output = "draw.image"', 'output = "think.trace"', "takes image, but think.trace is text"),
    (', in = { output = "draw.image" }', "", "needs 'output'"),
    ('output = "draw.image"', 'output = "draw.image", prompt = "check.edit"', "check -> check"),
    ('kind = "sft"', 'kind = "stf"', "did you mean 'sft'"),
    ('data = "train"', 'data = "trian"', "did you mean 'train'"),
    ('train = "think"', 'train = "draw"', "cannot be trained"),
    ('tested = "think"', 'tested = "thnk"', "did you mean 'think'"),
    ('solved = "check.verdict"', 'solved = "check.edit"', "a metric takes numbers"),
    ("learning_rate = 2e-3", "learning_rte = 2e-3", "did you mean 'learning_rate'"),
    ("target = { trace =", "target = { trce =", "did you mean 'trace'"),
    ("rewards = { image", "rewards = { imag", "did you mean 'image'"),
    ("alpha = 0.5", "alpah = 0.5", "did you mean 'alpha'"),
    ("alpha = 0.5", "alpha = 1.5", "from 0 to 1"),
    ("group = 8", "group = 1", "at least 2"),
    ('bppo", alpha = 0.5, beta = 0.2', 'grpo", weights = { trce = 2 }', "did you mean 'trace'"),
]


@pytest.mark.parametrize(("right", "wrong", "hint"), FAULTS)
@pytest.mark.parametrize("command", ["check", "run"])
def test_a_fault_in_the_demo_s_config(workspace, command, right, wrong, hint):
    text = MAZE.read_text()
    line = text[: text.index(right)].count("\n") + 1
    workspace.write("config.toml", text.replace(right, wrong, 1))
    stderr = workspace.redraft(command, "config.toml", status=2).stderr
    assert stderr.startswith(f"config.toml:{line}:"), stderr
    assert hint in stderr
    assert not (workspace.folder / "runs").exists()


INNER = """
graphs.inner = { e = { model = "echo", in = { value = "item.x" } }, out = { y = "e.seed" } }
"""


@pytest.mark.parametrize(
    ("graphs", "hint"),
    [
        (
            'a = { model = "echo", when = "b.value" }, b = { model = "echo", when = "a.value" }',
            "a -> b -> a",
        ),
        ('a = { graph = "g" }', "g -> g"),
        ('a = { graph = "inner", in = { z = 1 } }', "the choices are: x, "),
        ('a = { graph = "inner", samples = 2, select = "y" }', "takes number, but y is text"),
        ('a = { graph = "inner", repeat = { max = 2, until = "yy" } }', "did you mean 'y'"),
        ('a = { graph = "inner", repeat = { max = 2, carry = { xx = "y" } } }', "did you mean 'x'"),
        ('a = { model = "echo", each = "valeu" }', "did you mean 'value'"),
        ('a = { model = "echo", each = "value", in = { value = 1 } }', "takes list, but 1 is"),
        ('a = { model = "echo", select = "noise" }', "needs 'samples'"),
    ],
)
def test_a_fault_in_a_graph(workspace, graphs, hint):
    config = workspace.config(f'{INNER}graphs.g = {{ {graphs} }}{EVAL}graph = "g"')
    stderr = workspace.redraft("check", config, status=2).stderr
    assert stderr.startswith("config.toml:5:")
    assert hint in stderr


def test_a_mistyped_column_is_found_before_work_once_the_file_is_read(workspace):
    config = 'graphs.g.e = { model = "echo", in = { value = "item.promt" } }' + EVAL
    run = workspace.run(workspace.config(config, [{"prompt": "x"}]), status=2)
    assert "config.toml:3:" in run.stderr
    assert "did you mean 'prompt'" in run.stderr
    assert not run.folder.exists()


def test_a_fault_that_only_the_plugin_sees_points_at_its_option(workspace):
    change = "models.thinker.template='{{ prompt'"
    stderr = workspace.run(MAZE, "--set", change, status=2).stderr
    assert stderr.startswith("--set models.thinker.template: 'thinker' (prompted/thinker)")


def test_a_verifier_may_not_share_the_weights_in_training(workspace):
    shared = ["--set", "models.verifier={ use = 'prompted/verifier', backend = 'vlm' }"]
    assert 'backend = "vlm.base"' in workspace.redraft("check", MAZE, *shared, status=2).stderr
    workspace.redraft("check", MAZE, *shared, "--set", "models.verifier.backend=vlm.base")


def test_a_budget_too_small_for_the_model_is_named(workspace):
    assert "memory.cpu" in workspace.run(MAZE, "--set", "memory.cpu=100KiB", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["rnu"], "did you mean 'run'"),
        (["run"], "usage: redraft run CONFIG"),
        (["run", "absent.toml"], "absent.toml: cannot read"),
        (["run", MAZE, "--otu", "x"], "did you mean '--out'"),
        (["run", MAZE, "--limit", "0"], "at least 1"),
        (["check", MAZE, "--set", "stages.bpo.steps=1"], "did you mean 'bppo'"),
        (["check", MAZE, "--plugin-path", "absent"], "no plugin.toml"),
        (["export", "."], "not a run's folder"),
        (["plugin", "show", "vlm/caht"], "did you mean 'vlm/chat'"),
    ],
)
def test_bad_usage(workspace, arguments, hint):
    assert hint in workspace.redraft(*arguments, status=2).stderr


@pytest.mark.parametrize("change", ["temperature=0", "top_p=0.8"])
def test_sampling_that_rl_cannot_train_on_is_refused_before_the_stages_ahead_of_it(
    workspace, change
):
    run = workspace.run(MAZE, "--set", f"models.vlm.{change}", status=2)
    assert change.split("=")[0] in run.stderr
    assert not run.folder.exists()

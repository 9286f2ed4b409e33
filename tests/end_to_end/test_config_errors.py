"""One message has each of a config's errors, and none that follows from another."""

import random

import pytest
from harness import EVAL, MAZE, settings
from test_bad_input import FAULTS

# In the order of their parts: the top, a data set, two models, a node, and two stages.
INDEPENDENT = [
    ("seed = 0", "sede = 0", "did you mean 'seed'"),
    ('split = "test"', 'split = "tset"', "did you mean 'test'"),
    ("max_tokens = 32", "temprature = 0", "did you mean 'temperature'"),
    ("rope_theta", "rope_teta", "did you mean 'rope_theta'"),
    ('trace_start = ""', "trace_start = 1", "must be text"),
    ('model = "painter"', 'modle = "painter"', "did you mean 'model'"),
    ("{ output =", "{ ouptut =", "did you mean 'output'"),
    ("learning_rate = 2e-3", "learning_rte = 2e-3", "did you mean 'learning_rate'"),
    ("alpha = 0.5", "alpha = 1.5", "from 0 to 1"),
    ("group = 8", "group = 1", "at least 2"),
]


def errors(workspace, faults, *arguments):
    text = MAZE.read_text()
    for right, wrong, _ in faults:
        assert right in text
        text = text.replace(right, wrong, 1)
    workspace.write("config.toml", text)
    return workspace.redraft("check", "config.toml", *arguments, status=2).stderr.splitlines()


def assert_just(workspace, faults):
    lines = errors(workspace, faults)
    assert len(lines) == len(faults), lines
    for _, _, hint in faults:
        assert any(hint in line for line in lines), lines


def test_independent_errors_are_all_shown(workspace):
    dice = random.Random(0)
    for count in len(INDEPENDENT), 2, 3, 3, 4, 5, 7:
        assert_just(workspace, dice.sample(INDEPENDENT, count))


def test_one_fault_gives_one_error(workspace):
    for fault in FAULTS:
        assert_just(workspace, [fault])


def test_a_part_that_cannot_be_read_hides_no_other_part_s_error(workspace):
    faults = [
        ('use = "puzzles/maze"', 'use = "puzzles/mase"', "did you mean 'puzzles/maze'"),
        ('"vlm/chat"', '"vlm/caht"', "did you mean 'vlm/chat'"),
        ('output = "draw.image"', 'output = "drew.image"', "did you mean 'draw'"),
        ("group = 8", "gruop = 8", "did you mean 'group'"),
        ('kind = "sft"', 'kind = "stf"', "did you mean 'sft'"),
    ]
    assert_just(workspace, faults)


def test_nothing_is_said_of_what_uses_a_faulty_graph_or_generated_data(workspace):
    config = """
    graphs.inner = { e = { model = "echo", sampels = 2 }, out = { y = "e.noise" } }
    graphs.g.a = { graph = "inner" }
    graphs.g.b = { model = "echo", each = "value", in = { value = "a.y" } }
    graphs.other.c = { model = "echo", in = { value = "c.nothing.more", status = "d.x" } }
    stages = [
      { kind = "generate", graph = "other", columns.x = "c.value" },
      { kind = "eval", graph = "g", data = "generate" },
    ]
    """
    stderr = workspace.redraft("check", workspace.config(config), status=2).stderr
    first, second = stderr.splitlines()
    assert "did you mean 'samples'" in first
    assert "unknown node 'd'" in second


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ('by = ["label"]', 'write "item.label"'),
        ('metrics.m = { ports = "e.noise", macro = "task" }', 'write "item.task"'),
        ('metrics.m = "e"', 'write "e.PORT"'),
    ],
)
def test_a_bare_name_is_told_to_be_a_port(workspace, keys, advice):
    config = workspace.config('graphs.g.e.model = "echo"' + EVAL + keys)
    assert advice in workspace.redraft("check", config, status=2).stderr


def test_an_advantage_is_given_by_its_name(workspace):
    change = "stages.bppo.advantage=advantages/grpo"
    assert "advantages/grpo on" in workspace.redraft("check", MAZE, "--set", change).stdout


@pytest.mark.parametrize("template", ["{{ prompt }} Think first.", "[INST] {{ prompt }}", "{a}"])
def test_a_template_needs_no_quotes(workspace, template):
    workspace.redraft("check", MAZE, "--set", f"models.thinker.template={template}")


def test_a_mistyped_list_or_table_is_not_taken_for_text(workspace):
    changes = [
        "stages.after.by=[item.size]",
        "stages.bppo.advantage={ use = advantages/grpo }",
        "models.thinker.variables=[a, b]",
        "graphs.solve.draw.in.images={ value = a.b }",
        "data.test={ use = puzzles/maze }",
    ]
    for change in changes:
        (line,) = workspace.redraft("check", MAZE, *settings(change), status=2).stderr.splitlines()
        assert line.startswith(f"--set {change.split('=')[0]}:")
        assert "text inside a table or list needs quotes" in line

"""`redraft export`, and the event files of training, through other people's readers."""

import csv
import io
import random
import subprocess

import pytest
from harness import EVAL, PROGRAM, query
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

ECHO = 'graphs.g.e.model = "echo"' + EVAL


def exported(run, *arguments):
    command = [PROGRAM, "export", run.folder, "--format", "csv", *arguments]
    text = subprocess.check_output(command).decode()  # In bytes, which keeps each line's ending.
    return list(csv.DictReader(io.StringIO(text, newline=""), strict=True))


def test_a_formula_stays_text_and_a_negative_number_stays_a_number(workspace):
    formulas = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1+1", "\r\n =1+1", "＝1+1"]
    rows = [{"id": formula, "value": formula, "number": -1.5} for formula in formulas]
    run = workspace.run(workspace.config(ECHO, rows))
    for row, formula in zip(exported(run), formulas, strict=True):
        assert row["id"] == row["item.value"] == row["calls.e.output.value"] == "'" + formula
        assert row["item.number"] == "-1.5"
    assert run.outputs("e", "value") == formulas


def test_any_other_text_comes_back_as_it_was(workspace):
    draw = random.Random(0)
    texts = ["x" + "".join(draw.choices("a=,;\"' \t\r\n\\迷", k=i % 12)) for i in range(300)]
    run = workspace.run(workspace.config(ECHO, [{"value": text} for text in texts]))
    rows = exported(run)  # More than the store reads at once.
    assert [row["item.value"] for row in rows] == texts
    assert [row["calls.e.output.value"] for row in rows] == texts


def test_columns_cover_every_item_and_a_stage_can_be_chosen(workspace):
    rows = [{"value": [1, "a"]}, {"status": 4}]
    run = workspace.run(workspace.config(ECHO + EVAL + 'name = "again"', rows), status=3)
    assert [row["stage"] for row in exported(run)] == ["eval", "eval", "again", "again"]
    good, bad = exported(run, "--stage", "again")
    assert (good["item.value"], good["failure.status"]) == ('[1,"a"]', "")
    assert (bad["item.value"], bad["failure.status"]) == ("", "refused")
    for flag, value, meant in ("--stage", "agian", "again"), ("--format", "cvs", "csv"):
        refusal = workspace.redraft("export", "out", flag, value, status=2).stderr
        assert f"did you mean '{meant}'" in refusal


RL = """
models.coin.use = "probe/coin"
models.slow = { use = "probe/echo", sleep_ms = 5 }
graphs.g.flip.model = "coin"
graphs.g.judge = { model = "slow", in = { value = "flip.heads" } }
[[stages]]
kind = "rl"
train = "flip"
steps = 20000
batch = 1
save_every = 100
rewards = { heads = "judge.value" }
advantage.use = "advantages/grpo"
optimizer = { learning_rate = 0.2, warmup = 20000 }
"""


def test_a_training_stage_says_what_its_figures_cover_and_that_it_has_no_items(workspace):
    run = workspace.run(workspace.config(RL), "--set", "stages.rl.steps=2")
    (row,) = (line for line in run.stdout.splitlines() if line.split()[:2] == ["rl", "heads"])
    assert row.endswith("in the last tenth of training")
    export = workspace.redraft("export", "out", "--stage", "rl")
    assert export.stdout == ""
    assert "stores no items; --to DIR" in export.stderr


def scalars(folder, tag):
    """As TensorBoard's two readers give them, which must agree."""
    plain = event_accumulator.EventAccumulator(str(folder)).Reload()
    tensors = plugin_event_accumulator.EventAccumulator(str(folder), {"tensors": 0}).Reload()
    events = {event.step: event.value for event in plain.Scalars(tag)}
    assert [event.step for event in plain.Scalars(tag)] == list(events)
    assert [event.step for event in tensors.Tensors(tag)] == list(events)
    return events


def kill_past_a_checkpoint(workspace, config, step):
    process = workspace.start("run", config, "--out", "out")
    workspace.wait_for(process, f"SELECT 1 FROM stages WHERE step >= {step}")
    events = max((workspace.folder / "out/tensorboard/rl").iterdir())
    saved = events.stat().st_size
    while events.stat().st_size < saved + 2000:  # Several steps.
        assert process.poll() is None
    process.kill()
    process.communicate()
    return query(workspace.folder / "out", "SELECT step FROM stages")[0][0]


def test_tensorboard_sees_each_step_once_after_a_kill_and_a_resume(workspace):
    config = workspace.config(RL)
    folder = workspace.folder / "out/tensorboard/rl"
    first = kill_past_a_checkpoint(workspace, config, 100)
    assert max(scalars(folder, "heads")) > 100
    kill_past_a_checkpoint(workspace, config, first + 100)

    rates = scalars(folder, "train/learning_rate")
    assert len(rates) > first + 100
    assert rates == pytest.approx({step: 1e-5 * step for step in range(1, len(rates) + 1)})
    stored = query(folder.parents[1], "SELECT step + 1, mean FROM metrics WHERE name = 'heads'")
    assert list(scalars(folder, "heads").items())[: len(stored)] == sorted(stored)

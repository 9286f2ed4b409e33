"""The objectives, on a coin whose updates can be worked out by hand.

The coin shows heads with probability sigmoid(w). At w = 0, d logp / dw is +1/2 for heads and -1/2
for tails. It steps by plain gradient descent.
"""

import math
import re

import numpy as np
import pytest
from harness import settings
from scipy import stats

COIN = """
models.coin = { use = "probe/coin", alternate = true }
graphs.g.flip.model = "coin"
graphs.g.judge = { model = "echo", in = { value = "flip.heads" } }
[[stages]]
train = "flip"
optimizer = { learning_rate = 1 }
"""
RL = (
    COIN
    + """
kind = "rl"
steps = 1
batch = 1
group = 2
rewards = { heads = "judge.value" }
advantage = { use = "advantages/grpo", scale = "none" }
"""
)
SFT = COIN + 'kind = "sft"\ntarget = { heads = "item.heads" }\n'
ALWAYS_FIVE = (
    "models.max.use=ops/max",
    'graphs.g.judge={ model = "max", in.values = ["flip.heads", 5] }',
)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def weight(run, stage="rl"):
    return float(run.checkpoint(stage)["coin.txt"].split()[0])


def rl(workspace, *changes, rows=({},), status=0):
    changes = settings(
        *(c if c.startswith(("models", "graphs")) else f"stages.0.{c}" for c in changes)
    )
    return workspace.run(workspace.config(RL, rows), *changes, status=status)


def test_one_rl_step(workspace):
    # Advantages +1/2 and -1/2: each of the two rollouts gives 1/4.
    run = rl(workspace)
    assert weight(run) == pytest.approx(0.25)
    assert run.curve("heads") == [0.5]
    assert run.curve("train/logp_gap")[0] < 1e-6


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([], 0.5 / 8),
        (["reduction=sequence"], 0.5 / 4),
        (["reduction=constant", "reduction_length=10"], 0.5 / 40),
    ],
)
def test_a_flat_group_counts_in_the_divisor(workspace, changes, expected):
    # One group of single flips is rewarded for heads, and one of triple flips scores alike.
    rows = [{"flips": 1, "real": True}, {"flips": 3, "real": False}]
    graph = [
        "graphs.g.judge.when=item.real",
        "models.first.use=ops/first",
        "graphs.g.join={ model = 'first', in = { values = ['judge.value', 5] } }",
    ]
    run = rl(workspace, "batch=2", "rewards.heads=join.value", *graph, *changes, rows=rows)
    assert weight(run) == pytest.approx(expected)
    assert run.curve("train/flat_groups") == [0.5]


def test_a_second_pass_is_clipped_on_the_low_side_only(workspace):
    # After w = 1/4, heads has the ratio 1.124 and tails 0.876.
    run = rl(workspace, "passes=2", "clip={ low = 0.1, high = 0.2 }")
    p = sigmoid(0.25)
    assert weight(run) == pytest.approx(0.25 + 0.5 * (p / 0.5) * (1 - p) / 2)
    assert run.curve("train/clipped") == [1 / 4]


@pytest.mark.parametrize("twice", [["passes=2"], ["batch=2", "updates=2"]])
def test_a_later_update_is_held_to_the_probabilities_before_the_first(workspace, twice):
    # Against those, 1.124 and 0.876 are both clipped. Against its own, it would move again.
    run = rl(workspace, "objective=gspo", *twice)
    assert weight(run) == pytest.approx(0.25)
    assert run.curve("train/clipped") == [1 / 2]


def test_cispo_caps_a_ratio_and_keeps_its_gradient(workspace):
    run = rl(workspace, "objective=cispo", "passes=2", "clip.high=0.1", "importance_limit=2")
    p = sigmoid(0.25)
    assert weight(run) == pytest.approx(0.25 + 0.5 * (1.1 * (1 - p) + (1 - p) / 0.5 * p) / 2)


def test_each_update_is_divided_by_its_own_tokens(workspace):
    # At a rate this small, the second update sees the same gradient as the first.
    run = rl(workspace, "batch=4", "updates=2", "optimizer.learning_rate=1e-6")
    assert weight(run) == pytest.approx(2 * 0.25e-6, rel=1e-4)


def test_kl_pulls_towards_the_weights_that_the_stage_began_with(workspace):
    p = sigmoid(0.25)
    gain = (0.5 * (1 - p) + 0.5 * p) / 2
    pull = ((1 - 0.5 / p) * (1 - p) - (1 - 0.5 / (1 - p)) * p) / 2
    assert weight(rl(workspace, "steps=2", "kl=3")) == pytest.approx(0.25 + gain - 3 * pull)


def test_the_overlong_penalty_lowers_the_reward(workspace):
    run = rl(workspace, "overlong={ limit = 100, buffer = 20 }", rows=[{"flips": 90}])
    assert run.curve("train/overlong_penalty") == [-0.5]
    assert run.curve("heads") == [0.5]


def test_a_bad_reply_keeps_its_rollout_and_takes_the_lowest_score(workspace):
    run = rl(workspace, "models.coin.unreadable_tails=true", "lowest=-3")
    assert weight(run) == pytest.approx(1)  # Rewards 1 and -3, so advantages of 2.
    assert run.curve("train/bad_replies") == [0.5]


def test_a_failed_reward_is_left_out_rather_than_zero(workspace):
    rows = [{"status": 0}, {"id": "lost", "status": 4}]
    run = rl(workspace, "batch=2", rows=rows, status=3)
    assert weight(run) == pytest.approx(0.25)
    metric = run.metrics("rl")["heads"]
    assert (metric["mean"], metric["n"], metric["failed"]) == (0.5, 2, 2)
    assert [item["id"] for item in run.items()] == ["lost", "lost"]


@pytest.mark.parametrize(("steps", "taken"), [(3, 3), (1000, 10)])
def test_a_stage_whose_every_group_is_flat_stops_and_says_why(workspace, steps, taken):
    changes = f"steps={steps}", "batch=4", *ALWAYS_FIVE
    run = rl(workspace, *changes, status=1)
    assert f"'rl' has learned nothing in {taken} step(s), since every group was flat" in run.stderr
    assert "the last got 5 for 'heads'" in run.stderr
    assert not (run.folder / "checkpoints").exists()


def test_a_stage_that_has_learned_its_task_goes_on_with_a_warning(workspace):
    changes = "models.coin.alternate=false", "batch=8", "steps=14", "optimizer.learning_rate=1000"
    run = rl(workspace, *changes)
    assert run.curve("heads")[1:] == [1] * 13
    assert "every group has been flat for 10 steps" in run.stderr


# Of a group's coins, those with no heads get no reward from the judge.
SELECTIVE = (
    "models.coin.alternate=false",
    "models.status={ use = 'ops/compare', to = 0 }",
    "graphs.g.bad={ model = 'status', in.left = 'flip.heads' }",
    "graphs.g.judge.unless=bad.value",
    "group=8",
    "optimizer.learning_rate=1e-9",
)


def test_a_judge_that_fails_on_the_bad_rollouts_stops_the_stage(workspace):
    run = rl(workspace, *SELECTIVE, "steps=1000", "batch=4", rows=[{"flips": 2}], status=1)
    assert "of its last 320 rollouts, though others of the same items have one" in run.stderr
    assert "no reward 'heads'" in run.stderr


def test_failures_that_are_allowed_show_as_a_range_of_the_reward(workspace):
    both = (
        "models.both={ use = 'ops/compare', to = 1 }",
        "graphs.g.both={ model = 'both', in.left = 'judge.value' }",
        "rewards.heads=both.value",
    )
    run = rl(workspace, *SELECTIVE, *both, "batch=4", "max_failed=1", rows=[{"flips": 2}], status=3)
    reward = run.metrics("rl")["heads"]
    wins = reward["mean"] * reward["n"]
    assert reward["failed"] > 0
    assert reward["range"] == pytest.approx([wins / 32, (wins + reward["failed"]) / 32])


@pytest.mark.parametrize("steps", [20, 100])
def test_a_reward_s_interval_needs_ten_steps(workspace, steps):
    changes = "models.coin.alternate=false", "optimizer.learning_rate=1e-9", "batch=4", "group=8"
    run = rl(workspace, *changes, f"steps={steps}")
    last = run.curve("heads")[steps * 9 // 10 :]
    student = stats.t.interval(0.95, len(last) - 1, np.mean(last), stats.sem(last))
    expected = pytest.approx(student) if steps == 100 else None
    assert run.metrics("rl")["heads"]["interval"] == expected


def test_a_mix_asks_for_steps_and_check_gives_each_set_s_passes(workspace):
    workspace.write("few.jsonl", '{"heads": 1}\n' * 20)
    few = 'data.few = { use = "files/table", path = "few.jsonl" }'
    config = workspace.config(few + SFT + "data = { few = 1, rows = 1 }", [{"heads": 1}] * 980)
    for length in [], settings("stages.0.epochs=2"):
        refusal = workspace.redraft("check", config, *length, status=2).stderr
        assert re.search(r"config.toml:\d+:\d+: a mix .* give the stage 'steps'", refusal)
    plan = workspace.redraft("check", config, *settings("stages.0.steps=125")).stdout
    assert "sft: 25.00 passes over few (20 items), 0.51 passes over rows (980 items)" in plan


def test_a_single_flat_batch_is_named_and_counted(workspace):
    # The rigged coin differs within a group only where it is the reward.
    graph = [
        "graphs.g.judge.when=item.real",
        "models.first.use=ops/first",
        "graphs.g.join={ model = 'first', in = { values = ['judge.value', 5] } }",
    ]
    rows = [{"real": True}, {"real": False}]
    run = rl(workspace, "steps=4", "rewards.heads=join.value", *graph, rows=rows)
    flat = run.curve("train/flat_steps")
    assert flat == [float(reward == 5) for reward in run.curve("heads")]
    assert sum(flat) == 2
    assert f"rl: every group of step {flat.index(1) + 1} is flat in 'heads'" in run.stderr
    assert run.stderr.count("is flat") == 1


@pytest.mark.parametrize(
    ("change", "given"),
    [
        ("graphs.g.extra.in.value=nan", "nan"),
        ("graphs.g.extra.in.value=-inf", "-inf"),
        ("graphs.g.extra.when=item.never", "null"),
    ],
)
def test_a_reward_that_is_missing_or_not_finite_is_named(workspace, change, given):
    extra = "graphs.g.extra.model=echo", "rewards.style=extra.value"
    run = rl(workspace, *extra, change, rows=[{"id": "odd", "never": False}], status=3)
    assert "item odd failed at 'extra.value'" in run.stderr
    assert f"no reward 'style': a score must be a finite number, but this is {given}" in run.stderr
    assert run.metrics("rl")["heads"]["failed"] == 2
    assert weight(run) == 0


def test_a_gradient_that_is_not_finite_is_dropped_and_ten_stop_the_stage(workspace):
    # The advantages are finite, but not in the single precision of a gradient's weights.
    huge = "stages.0.advantage.weights.heads=1e300"
    run = workspace.run(workspace.config(RL), *settings(huge))
    assert "rl: the gradient of step 1 is not finite, so it was not applied" in run.stderr
    assert weight(run) == 0
    assert run.curve("train/dropped_gradients") == [1]
    run = workspace.run("config.toml", *settings(huge, "stages.0.steps=99"), out="long", status=1)
    assert "'rl' has had a gradient that is not finite in 10 steps in a row" in run.stderr


def test_dynamic_sampling_fills_the_batch_with_groups_that_teach(workspace):
    # With a fair coin, half of the pairs are flat. Every other pair gives 1/4.
    changes = "models.coin.alternate=false", "batch=8", "dynamic_sampling.max_rounds=50"
    run = rl(workspace, *changes)
    assert weight(run) == pytest.approx(0.25)
    assert run.metrics("rl")["heads"]["n"] > 16


def test_sft_takes_the_mean_over_tokens(workspace):
    rows = [{"heads": 1, "flips": 3}, {"heads": 0, "flips": 1}]
    run = workspace.run(workspace.config(SFT + "batch = 2", rows))
    assert weight(run, "sft") == pytest.approx((3 * 0.5 - 0.5) / 4)
    assert run.curve("loss") == pytest.approx([math.log(2)])


def test_an_item_that_cannot_be_trained_on_is_named_before_the_first_step(workspace):
    rows = [{"heads": 1}, {"id": "huge", "heads": 0, "flips": 101}]
    run = workspace.run(workspace.config(SFT + "batch = 2", rows), status=3)
    assert run.stderr.index("item huge failed") < run.stderr.index("Running in")
    assert "1 of 2 items cannot be trained on. Each still takes its place" in run.stderr
    assert weight(run, "sft") == pytest.approx(0.5)

    run = workspace.run(workspace.config(SFT, rows[1:]), out="none", status=2)
    assert "can train on none of its items: too many flips" in run.stderr


def test_a_bad_reply_never_outscores_a_readable_one(workspace):
    changes = "models.coin.unreadable_tails=true", "models.echo={ use = 'ops/weighted_sum' }"
    run = rl(workspace, *changes, "models.echo.weights.value=-2", "steps=3", status=1)
    assert "every group was flat" in run.stderr
    assert "the last got -2 for 'heads', as a bad reply at 'flip': tails" in run.stderr


def test_a_stage_whose_reward_always_fails_stops(workspace):
    run = rl(workspace, "steps=1000", rows=[{"status": 4}], status=1)
    assert "has failed for 10 steps, the last with: no reward 'heads': told to fail" in run.stderr
    assert "flat" not in run.stderr


def test_a_trial_of_one_flat_step_ends_with_a_warning(workspace):
    run = rl(workspace, "steps=1", "batch=4", *ALWAYS_FIVE)
    assert "every group of step 1 is flat" in run.stderr

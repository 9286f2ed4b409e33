"""Several nodes and several turns, on coins whose updates can be worked out by hand.

A coin shows heads for the first item of a call, tails for the second, and so on. At w = 0,
d logp / dw is +1/2 for heads and -1/2 for tails, and it steps by plain gradient descent.
"""

import math

import pytest
from harness import settings

COINS = """
models.a = { use = "probe/coin", alternate = true }
models.b = { use = "probe/coin", alternate = true }
models.mean.use = "ops/mean"
"""
STAGE = """
[[stages]]
kind = "rl"
graph = "g"
steps = 1
batch = 1
group = 2
advantage = { use = "advantages/grpo", scale = "none" }
optimizer = { learning_rate = 1 }
"""
TWO = """
graphs.g.first.model = "a"
graphs.g.second.model = "b"
graphs.g.both = { model = "mean", in.values = ["first.heads", "second.heads"] }
"""
TRAIN_TWO = 'train = ["first", "second"]\nrewards.both = "both.value"\n'
ATTEMPT = """
graphs.attempt.draw.model = "b"
graphs.attempt.check = { model = "mean", in.values = ["item.plan", "draw.heads"] }
graphs.attempt.out = { score = "check.value", heads = "draw.heads", same = 0 }
graphs.g.think.model = "a"
"""
LOOP = """
models.sum.use = "ops/weighted_sum"
graphs.round.flip.model = "a"
graphs.round.add = { model = "sum", in = { before = "item.total", more = "flip.heads" } }
graphs.round.out = { total = "add.value" }
graphs.g.loop = { graph = "round", in.total = 0, repeat = { max = 2, carry.total = "total" } }
"""
TRAIN_LOOP = 'train = "loop.flip"\nrewards.total = "loop.total"\n'


def rl(workspace, graphs, stage, *changes, status=0, out="out"):
    config = workspace.config(COINS + graphs + STAGE + stage)
    return workspace.run(config, *settings(*changes), status=status, out=out)


def weights(run, stage="rl"):
    files = sorted((run.folder / "checkpoints" / stage).rglob("coin.txt"))
    return pytest.approx([float(file.read_text().split()[0]) for file in files])


def test_each_policy_has_its_own_optimiser_and_curves(workspace):
    # Advantages +1/2 and -1/2: each of a node's two rollouts gives 1/4.
    run = rl(workspace, TWO, TRAIN_TWO + "nodes.second.optimizer.learning_rate = 2")
    assert weights(run) == [0.25, 0.5]
    assert run.curve("both") == [0.5]
    assert run.curve("train/learning_rate/b") == [2]
    assert run.curve("train/flat_groups/first") == [0]


def test_nodes_that_share_weights_each_keep_their_rewards_and_divisor(workspace):
    # The first gives 1/4. The second has six flips of 1/4, over two replies of length 10.
    own = """
    nodes.second = { rewards.own = "second.heads", reduction = "constant", reduction_length = 10 }
    """
    changes = "graphs.g.second.model=a", "graphs.g.second.in.flips=3"
    run = rl(workspace, TWO, TRAIN_TWO + own, *changes)
    assert weights(run) == [0.25 + 1.5 / 20]
    assert run.curve("own") == [0.5]


@pytest.mark.parametrize(
    ("graph", "editor", "reward"),
    [
        (
            'graphs.g.try = { graph = "attempt", in.plan = "think.heads", samples = 3 }',
            "try.draw",
            "try.score",
        ),
        (
            """
            graphs.mark.check = { model = "mean", in.values = ["item.plan", "item.drawn"] }
            graphs.mark.out = { score = "check.value" }
            graphs.g.draw = { model = "b", samples = 3 }
            graphs.g.mark.graph = "mark"
            graphs.g.mark.in = { plan = "think.heads", drawn = "draw.heads" }
            graphs.g.mark.each = "drawn"
            """,
            "draw",
            "mark.score",
        ),
    ],
)
def test_groups_nest(workspace, graph, editor, reward):
    # The plans are H and T. Their pictures H T H and T H T score 1, 1/2, 1 and 0, 1/2, 0.
    # The thinker's means are 5/6 and 1/6. The editor's advantages are 1/6, 1/3 and 1/6 in size.
    run = rl(workspace, ATTEMPT + graph, f'train = ["think", "{editor}"]\nrewards.r = "{reward}"')
    assert weights(run) == [1 / 6, 1 / 9]
    assert run.curve("r") == pytest.approx([0.5])


def test_a_bad_reply_lowers_only_its_own_sample(workspace):
    graph = 'graphs.g.try = { graph = "attempt", in.plan = 1, samples = 2 }'
    stage = 'train = "try.draw"\nrewards.r = "try.score"\nlowest = -1'
    changes = "models.b.unreadable_tails=true", "stages.0.group=1"
    assert weights(rl(workspace, ATTEMPT + graph, stage, *changes)) == [0.5]  # From 1 and -1.


def test_the_samples_of_select_earn_their_own_scores(workspace):
    graph = 'graphs.g.try = { graph = "attempt", in.plan = 1, samples = 2, select = "score" }'
    run = rl(
        workspace,
        ATTEMPT + graph,
        'train = "try.draw"\nrewards.r = "try.score"',
        "stages.0.group=1",
    )
    assert weights(run) == [0.125]  # From 1 and 1/2.
    assert run.curve("r") == [1]


def test_a_sample_that_was_passed_over_earns_nothing_from_the_winner(workspace):
    # The first of H T H and of T H T win. With the four others, the update would be 1/12.
    graph = """
    graphs.g.try = { graph = "attempt", in.plan = 1, samples = 3, select = "same" }
    graphs.g.judge = { model = "echo", in.value = "try.heads" }
    """
    run = rl(workspace, ATTEMPT + graph, 'train = "try.draw"\nrewards.r = "judge.value"')
    assert weights(run) == [0.25]


@pytest.mark.parametrize(("credit", "expected"), [("episode", 0.5), ("turn", 0.25)])
def test_credit_for_the_episode_or_for_what_a_turn_changed(workspace, credit, expected):
    # One lane's totals are 1 and 2, and the other's 0 and 0. Each of its turns added 1.
    run = rl(workspace, LOOP, TRAIN_LOOP, f"stages.0.credit={credit}")
    assert weights(run) == [expected]
    assert run.curve("total") == [1]


def test_a_round_with_a_bad_reply_loses_what_the_one_before_had(workspace):
    # From 4, one lane goes to 5 and 6. The other's bad replies score 0, and change nothing.
    changes = "stages.0.credit=turn", "models.a.unreadable_tails=true", "graphs.g.loop.in.total=4"
    assert weights(rl(workspace, LOOP, TRAIN_LOOP, *changes)) == [(2.5 + 0.5) / 4]


def test_bad_replies_gain_nothing_on_a_scale_that_starts_above_zero(workspace):
    # From the lowest score, 1, one lane goes to 5 and 6. The other's rounds change nothing.
    changes = "stages.0.credit=turn", "models.a.unreadable_tails=true", "graphs.g.loop.in.total=4"
    assert weights(rl(workspace, LOOP, TRAIN_LOOP + "lowest = 1", *changes)) == [(2 + 0.5) / 4]


def test_an_element_s_turn_goes_on_from_its_own_score(workspace):
    # The lanes' three elements get H T H and T H T in each round, so each turn adds 1 or 0.
    graphs = """
    graphs.all.parts = { graph = "round", in.total = "item.totals", each = "total" }
    graphs.all.out = { totals = "parts.total" }
    graphs.wide.loop.graph = "all"
    graphs.wide.loop.in.totals = [0, 0, 0]
    graphs.wide.loop.repeat = { max = 2, carry.totals = "totals" }
    """
    stage = 'train = "loop.parts.flip"\nrewards.r = "loop.totals"\ncredit = "turn"'
    assert weights(rl(workspace, LOOP + graphs, stage, "stages.0.graph=wide")) == [0.25]


def test_a_node_that_was_skipped_has_not_failed(workspace):
    graphs = """
    models.is_heads = { use = "ops/compare", to = 1 }
    graphs.g.first.model = "a"
    graphs.g.lucky = { model = "is_heads", in.left = "first.heads" }
    graphs.g.second = { model = "b", when = "lucky.value" }
    """
    stage = """
    train = ["first", "second"]
    nodes = { first.rewards.r1 = "first.heads", second.rewards.r2 = "second.heads" }
    """
    run = rl(workspace, graphs, stage, "stages.0.group=4")
    assert weights(run) == [0.25, 0.25]
    assert run.curve("r1") == run.curve("r2") == [0.5]


def test_one_node_that_learns_nothing_stops_the_stage(workspace):
    stage = TRAIN_TWO + 'nodes.second.rewards.flat = "none.value"'
    graphs = (
        TWO
        + """
    models.min.use = "ops/min"
    graphs.g.none = { model = "min", in.values = ["second.heads", 0] }
    """
    )
    run = rl(workspace, graphs, stage, "stages.0.steps=4", status=1)
    assert "'rl/second' has learned nothing" in run.stderr


TAUGHT = """
models.teacher.use = "probe/coin"
graphs.g.flip.model = "a"
graphs.lesson.flip.model = "teacher"
[[stages]]
kind = "sft"
graph = "lesson"
train = "flip"
target = { heads = 1 }
steps = 1
optimizer = { learning_rate = 1 }
"""


def test_a_teacher_gives_the_gradient_of_the_kl_from_the_student(workspace):
    # The teacher has w = 1/2. At w = 0, that KL falls by 1/2 x 1/4 for each unit of w.
    run = rl(workspace, TAUGHT, 'train = "flip"\nteacher = "teacher"')
    assert weights(run) == [0.125]
    heads = 1 / (1 + math.exp(-0.5))
    assert run.curve("teacher") == pytest.approx([math.log(4 * heads * (1 - heads)) / 2], abs=1e-6)
    both = 'train = "flip"\nteacher = { model = "teacher", weight = 2 }\nrewards.r = "flip.heads"'
    assert weights(rl(workspace, TAUGHT, both, out="both")) == [0.25 + 0.25]


AFTER = """
[[stages]]
name = "after"
kind = "eval"
graph = "g"
tested = ["first", "second"]
metrics.both = "both.value"
"""


def test_each_policy_of_a_stage_can_be_taken_up_again(workspace):
    stage = TRAIN_TWO + "nodes.second.optimizer.learning_rate = 2\n" + AFTER
    run = rl(workspace, TWO, stage)
    assert run.stages()["after"]["tested_nodes"] == ["first", "second"]
    still = "stages.0.optimizer.learning_rate=0", "stages.0.nodes.second.optimizer.learning_rate=0"
    origins = "models.a.from_run=out:rl", "models.b.from_run=out:rl"
    assert weights(rl(workspace, TWO, stage, *still, *origins, out="branch")) == [0.25, 0.5]
    refused = workspace.redraft("export", "out", "--to", "weights", status=2)
    assert "trained a, b; choose with --model" in refused.stderr


@pytest.mark.parametrize(
    ("graphs", "stage", "changes", "message"),
    [
        (
            TWO,
            TRAIN_TWO + "nodes.second.optimizer.learning_rate = 2",
            ["graphs.g.second.model=a"],
            "share the weights of 'a', which have one optimiser",
        ),
        (TWO, TRAIN_TWO, ["stages.0.rewards.both=first.heads"], "no reward of 'second' depends"),
        (TWO, TRAIN_TWO, ['stages.0.train=["first", "first"]'], "names 'first' twice"),
        (TWO, TRAIN_TWO, ["stages.0.train=[]"], "at least one node"),
        (TWO, TRAIN_TWO, ["stages.0.nodes.both.kl=1"], "but the stage trains first, second"),
        (TWO, TRAIN_TWO, ["stages.0.nodes.first.steps=1"], "a trained node"),
        (TWO, TRAIN_TWO, ["stages.0.nodes.first.rewards.both=first.heads"], "a name is one curve"),
        (TWO, TRAIN_TWO, ["stages.0.credit=turn"], "within 'repeat'"),
        (TWO, TRAIN_TWO, ["stages.0.nodes.first.credit=turn"], "which 'first' is not"),
        (TAUGHT, 'train = "flip"\nteacher = "teacher"\nrewards.teacher = 1', [], "another name"),
        (TWO, TRAIN_TWO, ["stages.0.objective=nft"], "is for a flow policy"),
        (TWO, TRAIN_TWO, ["stages.0.group=1"], "has nothing to be compared with"),
        (TWO, TRAIN_TWO, ["stages.0.teacher=b"], "so it cannot be the teacher"),
        (TWO, TRAIN_TWO, ["stages.0.teacher=mean"], "must be a trainable component"),
        (TWO, TRAIN_TWO, ["graphs.g.first.remember=true"], "only a prompted model"),
        (TWO, TRAIN_TWO, ["graphs.g.both.versus=values"], "needs a model with the input 'rival'"),
        (
            LOOP + 'graphs.g.judge = { model = "echo", in.value = "loop.total" }',
            TRAIN_LOOP,
            ["stages.0.credit=turn", "stages.0.rewards.total=judge.value"],
            "needs a score after each round of 'loop'",
        ),
    ],
)
def test_check_refuses(workspace, graphs, stage, changes, message):
    config = workspace.config(COINS + graphs + STAGE + stage)
    assert message in workspace.redraft("check", config, *settings(*changes), status=2).stderr


JUDGED = """
models.vlm = { use = "vlm/chat", checkpoint = "absent" }
models.thinker = { use = "prompted/thinker", backend = "vlm" }
models.verifier = { use = "prompted/verifier", backend = "vlm" }
models.painter.use = "puzzles/painter"
models.same.use = "ops/compare"
graphs.g.think.model = "thinker"
graphs.g.draw = { model = "painter", in = { instruction = "think.instruction", images = [] } }
graphs.g.check = { model = "verifier", in.output = "draw.image" }
graphs.g.mean = { model = "mean", in.values = ["check.confidence", "flip.heads"] }
graphs.g.flip.model = "a"
graphs.g.right = { model = "same", in = { left = "check.verdict", right = "item.answer" } }
"""


@pytest.mark.parametrize(
    ("reward", "is_refused"),
    [("check.verdict", True), ("mean.value", True), ("right.value", False)],
)
def test_a_reward_cannot_be_the_opinion_of_weights_in_training(workspace, reward, is_refused):
    stage = f'train = ["think", "check"]\nrewards.r = "{reward}"'
    config = workspace.config(COINS + JUDGED + STAGE + stage, [{"prompt": "p", "answer": True}])
    process = workspace.start("check", config)
    assert ("is the opinion of 'check'" in process.communicate()[1]) == is_refused

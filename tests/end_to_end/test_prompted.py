"""The judge, the verifier's votes and the manual's examples, through the program."""

import re

import pytest
from harness import ROOT, manual_section, settings
from PIL import Image

# The parrot replies with its prompt, so a rubric here is the judge's reply.
JUDGE = """
data.mazes = { use = "puzzles/maze", count = 24 }
models.parrot.use = "probe/parrot"
models.paint.use = "puzzles/painter"
graphs.g.draw.model = "paint"
graphs.g.rate = { model = "judge", in = { output = "draw.image" } }

[models.judge]
use = "prompted/judge"
backend = "parrot"
template = "{{ rubric }}"
dimensions.quality = '{"score": 4, "reason": "sharp"}'
dimensions.logic = { file = "rubrics/logic.md", scale = [0, 10] }

[[stages]]
kind = "eval"
data = "mazes"
"""


def judge(workspace, logic):
    workspace.write("rubrics/logic.md", logic)
    return workspace.config(JUDGE)


def test_each_dimension_is_a_metric_on_its_own_scale(workspace):
    run = workspace.run(judge(workspace, "Score: 7/10"))
    means = {name: metric["mean"] for name, metric in run.metrics().items()}
    assert means == {"rate.scores.quality": 4, "rate.scores.logic": 7}
    assert run.outputs("rate", "reasons")[0] == {"quality": "sharp", "logic": "Score: 7/10"}


@pytest.mark.parametrize(
    "change, advice",
    [
        ("dimensions.quality=rubrics/logic.md", 'write file = "rubrics/logic.md"'),
        ("template=Prompt.TXT", 'write template_file = "Prompt.TXT"'),
    ],
)
def test_a_file_s_name_is_not_taken_for_a_prompt(workspace, change, advice):
    config = judge(workspace, "Score: 7/10")
    assert advice in workspace.run(config, *settings(f"models.judge.{change}"), status=2).stderr


@pytest.mark.parametrize("images, warns", [("", True), (", images = []", False)])
def test_a_judge_that_would_see_each_picture_twice_is_warned_of(workspace, images, warns):
    workspace.write("rubrics/logic.md", "Score: 7/10")
    Image.new("RGB", (8, 8)).save(workspace.write("pictures/a.png", ""))
    text = JUDGE.replace('"draw.image"', '"item.images", prompt.value = "A cat."' + images)
    config = workspace.config(text.replace('graphs.g.draw.model = "paint"', ""))
    changes = settings('data.mazes={use="files/table", path="pictures"}')
    assert ("both as its 'output'" in workspace.redraft("check", config, *changes).stderr) == warns


def test_a_score_off_the_scale_is_a_failure_and_its_text_is_kept(workspace):
    metric = 'stages.0.metrics.logic="rate.scores.logic"'
    run = workspace.run(judge(workspace, "Score: 11"), *settings(metric), status=3)
    assert run.metrics()["logic"] == {"mean": None, "n": 0, "failed": 24, "interval": None}
    assert "Score: 11" in run.outputs("rate", "reply")[0]


def test_check_finds_a_rubric_file_beside_the_config_that_names_it(workspace):
    workspace.config("")
    workspace.write("nested/config.toml", JUDGE)
    workspace.write("rubrics/logic.md", "in the wrong folder")
    error = workspace.redraft("check", "nested/config.toml", status=2).stderr
    assert re.search(r"config.toml:13:\d+: .*nested/rubrics/logic.md, which does not exist", error)
    workspace.write("nested/rubrics/logic.md", "7")
    workspace.redraft("check", "nested/config.toml")


def test_votes_are_drawn_apart(workspace):
    config = JUDGE.split("[models.judge]")[0] + (
        'models.judge = { use = "prompted/verifier", backend = "parrot", votes = 4, '
        """template = '{"answer": true}|{"answer": false}' }\n"""
        '[[stages]]\nkind = "eval"\ndata = "mazes"\n'
    )
    run = workspace.run(workspace.config(config))
    shares = run.outputs("rate", "confidence")
    assert {0.25, 0.5, 0.75} <= set(shares) <= {0, 0.25, 0.5, 0.75, 1}
    assert run.outputs("rate", "verdict") == [share > 0.5 for share in shares]


# hub/test_rewards.py runs the config of the section that is left out.
PAGE = (
    (ROOT / "docs/judges.md")
    .read_text()
    .replace(manual_section("judges.md", "Rewards for editors"), "")
)
# Only the model's table, since an example may be a whole config.
EXAMPLES = re.findall(r"```toml\n[^`]*?(^\[models\..*?)```", PAGE, re.S | re.M)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_manuals_judges_and_verifiers_ask_their_backend(workspace, example):
    (name,) = re.findall(r"^\[models\.(\w+)\]", example, re.M)
    workspace.write("rubrics/physics.md", "Is it possible?")
    bound = 'output = "draw.image", trace = "item.prompt"'
    if "pairwise" in example:
        bound = 'output = "draw.image", rival = "item.reference"'
    elif "judge" not in example:
        bound = 'output = "draw.image"'
    elif "rationale" in example:
        bound += ', rationale = "item.prompt"'
    elif "questions" in example:
        bound += ', kind = { value = "maze" }, questions = { value = ["Is it neat?"] }'
    config = f"""
data.mazes = {{ use = "puzzles/maze", count = 2 }}
models.chat = {{ use = "probe/parrot", max_tokens = 10000 }}
models.paint.use = "puzzles/painter"
graphs.g.draw.model = "paint"
graphs.g.ask = {{ model = "{name}", in = {{ {bound} }} }}
{example}
[[stages]]
kind = "eval"
graph = "g"
data = "mazes"
"""
    # An echo of the prompt must never pass for an answer.
    run = workspace.run(workspace.config(config), status=3)
    assert "unreadable" in run.stdout
    assert all(run.outputs("ask", "reply"))

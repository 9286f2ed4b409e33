"""What a model is shown of its earlier turns and of its rivals, and what a teacher must share."""

import math

import pytest
from harness import EVAL, MAZE, SMALL_MAZE, settings
from service import Service, answer, error

CHAT = """
models.gpt = {{ use = "openai/chat", model = "m", base_url = "{url}/v1" }}
"""
LOOP = """
models.talker = { use = "prompted/answer", backend = "gpt", system = "Be brief." }
graphs.round.say = { model = "talker", remember = true }
graphs.round.out = { text = "say.text" }
graphs.g.loop = { graph = "round", repeat = { max = 3, carry.prompt = "text" } }
"""


def turns_of(request):
    def text(content):
        return content if isinstance(content, str) else content[0]["text"]

    return [text(message["content"]) for message in request.json["messages"]]


def run_with(workspace, script, config, *changes, rows=({"prompt": "q"},), status=0):
    with Service(script) as service:
        path = workspace.config(CHAT.format(url=service.url) + config, rows)
        run = workspace.run(path, *settings(*changes), status=status)
    return run, service.requests


def test_a_node_that_remembers_sees_its_earlier_turns(workspace):
    def script(request):
        return f"reply {len(turns_of(request))}"

    config = LOOP + EVAL + 'graph = "g"'
    _, requests = run_with(workspace, script, config, 'models.talker.template="Say {{ prompt }}"')
    whole = ["Be brief.", "Say q", "reply 2", "Say reply 2", "reply 4", "Say reply 4"]
    assert [turns_of(request) for request in requests] == [whole[:2], whole[:4], whole]


@pytest.mark.parametrize(
    ("message", "failed"), [("The maximum context length is 8 tokens.", 0), ("Invalid image.", 1)]
)
def test_only_outgrowing_its_context_is_the_model_s_doing(workspace, message, failed):
    def script(request):
        is_late = len(turns_of(request)) > 2 and "long" in request.text
        return error(400, message) if is_late else "ok"

    config = LOOP + 'models.same = { use = "ops/compare", to = "ok" }\n'
    config += 'graphs.g.same = { model = "same", in.left = "loop.text" }'
    config += EVAL + 'graph = "g"\ntested = "loop.say"\nmetrics.ok = "same.value"'
    rows = [{"prompt": "short"}, {"prompt": "long"}]
    run, _ = run_with(workspace, script, config, rows=rows, status=3 * failed)
    figure = run.metrics()["ok"]
    assert (figure["mean"], figure["failed"]) == (1 if failed else 0.5, failed)


@pytest.mark.parametrize(("select", "remembered"), [(False, {"1", "2"}), (True, {"2"})])
def test_a_sample_remembers_its_own_turns_or_the_winner_s(workspace, select, remembered):
    numbers = iter(range(1, 5))
    config = """
    models.f = { use = "prompted/form", backend = "gpt", template = "Go", fields.n = "integer" }
    graphs.round.say = { model = "f", remember = true, samples = 2 }
    graphs.round.out = { n = "say.fields" }
    graphs.g.loop = { graph = "round", repeat = { max = 2 } }
    """
    changes = ["graphs.round.say.select=fields.n"] if select else []
    _, requests = run_with(
        workspace, lambda _: f'{{"n": {next(numbers)}}}', config + EVAL + 'graph = "g"', *changes
    )
    assert {turns_of(request)[1][-2] for request in requests[2:]} == remembered


RANKED = """
models.pairwise = { use = "prompted/pairwise", backend = "gpt" }
models.painter = { use = "paint.py:paint" }
graphs.one.draw.model = "painter"
graphs.one.rank = { model = "pairwise", in.output = "draw.image", versus = "output" }
graphs.one.out = { score = "rank.score" }
graphs.g.try = { graph = "one", samples = 3 }
graphs.g.all = { model = "echo", in.value = "try.score" }
"""
PAINTER = """
import itertools
from typing import TypedDict
from PIL import Image

shades = itertools.count(1)

class Painted(TypedDict):
    image: Image.Image

def paint(prompt: str) -> Painted:
    return {"image": Image.new("RGB", (8, 8), (next(shades), 0, 0))}
"""


def test_a_pairwise_judge_ranks_each_group_in_both_orders(workspace):
    def script(request):
        """It likes the lighter picture, and the first place by 0.2 more."""
        first, second = (picture.getpixel((0, 0))[0] for picture in request.pictures)
        yes = 0.9 if first > second else 0.5 - 1e-9
        word = "Yes" if yes > 0.5 else "No"
        chances = {"Yes": math.log(yes), "No": math.log(1 - yes)}
        return answer(request, word, logprobs=[(word, chances)])

    workspace.write("paint.py", PAINTER)
    rows = [{"prompt": "one"}, {"prompt": "two"}]
    run, requests = run_with(workspace, script, RANKED + EVAL + 'graph = "g"', rows=rows)
    assert len(requests) == 2 * 3 * 2
    for scores in run.outputs("all", "value"):
        assert sorted(scores) == pytest.approx([0.3, 0.5, 0.7])


@pytest.mark.parametrize(
    ("modifier", "status"),
    [("samples = 2", 0), ('each = "output"', 2), ('repeat = { max = 2, until = "done" }', 2)],
)
def test_versus_needs_samples_that_meet(workspace, modifier, status):
    config = f"""
    models.pairwise = {{ use = "prompted/pairwise", backend = "gpt" }}
    data.mazes = {{ use = "puzzles/maze" }}
    graphs.one.rank = {{ model = "pairwise", versus = "output" }}
    graphs.one.out = {{ score = "rank.score", done = true }}
    graphs.g.try = {{ graph = "one", in.output = "item.reference", {modifier} }}
    """
    path = workspace.config(
        CHAT.format(url="http://127.0.0.1:9") + config + EVAL + 'graph = "g"\ndata = "mazes"'
    )
    message = workspace.redraft("check", path, status=status).stderr
    assert ("keep them from meeting" in message) == bool(status)


TEACHER = """
include = "{maze}"
[models.teacher]
use = "vlm/chat"
config.text = {{ layers = 1, width = 32, heads = 2, feed_forward = 32 }}
config.vocabulary = {words}
[models.teacher.config.vision]
layers = 0
width = 32
heads = 2
feed_forward = 32
image_size = 24
patch_size = 6
[stages.bppo]
teacher = "teacher"
"""
WORDS = ["solve", "=>", *"UDLR", *(column + row for row in "1234" for column in "abcd")]


def test_a_teacher_must_read_the_student_s_tokens_alike(workspace):
    workspace.write("same.toml", TEACHER.format(maze=MAZE, words=WORDS))
    lead = workspace.run("same.toml", *SMALL_MAZE, out="same").curve("teacher")
    assert lead[0] < lead[-1] < 0
    workspace.write("other.toml", TEACHER.format(maze=MAZE, words=WORDS[::-1]))
    refused = workspace.run("other.toml", *SMALL_MAZE, status=1)
    assert "reads its student's tokens as other text" in refused.stderr

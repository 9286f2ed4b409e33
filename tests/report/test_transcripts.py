"""What a chat model was asked and said, against what a server was sent."""

import contextlib
import json
import random
import shutil
import sqlite3
import string

import numpy as np
import pytest
from harness import EVAL, Workspace, query
from PIL import Image
from playwright.sync_api import expect
from service import Reply, Service, answer, error

KEY = "sk-test-0123456789abcdefghij"
MARKUP = (
    '</script><!--<b id=bold>x</b><img src=a.png onerror=alert(1)> &amp; \\u003c "迷宫" \ufeff🙂'
)


def prose(seed, words):
    draw = random.Random(seed)
    return " ".join(
        "".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(words)
    )


def judging(service, rubrics, chat="", more="", sees=("prompt",)):
    dimensions = "\n".join(
        f"models.judge.dimensions.{name} = {{ rubric = {json.dumps(rubric)}, sees = {list(sees)} }}"
        for name, rubric in rubrics.items()
    )
    return f"""
        models.chat = {{ use = "openai/chat", {service.options()} {chat} }}
        models.judge.use = "prompted/judge"
        models.judge.backend = "chat"
        {dimensions}
        graphs.g.judge.model = "judge"
        {more}
        {EVAL}
        metrics.score = "judge.scores"
        """


def with_outputs(workspace, config, rows):
    """A judge needs a picture, also where it is shown none."""
    Image.new("RGB", (1, 1)).save(workspace.folder / "dot.png")
    return workspace.config(config, [row | {"output": "dot.png"} for row in rows])


def transcripts(run, node="judge"):
    return [item["calls"][node]["transcript"] for item in run.items()]


def as_sent(messages):
    return [{"role": one["role"], "content": "".join(one["content"])} for one in messages]


def assert_is_what_was_sent(run, service):
    stored = [as_sent(one["messages"]) for transcript in transcripts(run) for one in transcript]
    sent = [request.json["messages"] for request in service.requests]
    assert sorted(map(json.dumps, stored)) == sorted(map(json.dumps, sent))


def moody(request):
    """The dimension `tidy` is always answered. How `clear` is depends on the item."""
    is_again = len(request.json["messages"]) > 1
    if "TIDY" in request.text or (is_again and "hopeless" not in request.text):
        return '{"score": 4}'
    if "refused" in request.text:
        return error(400, "No such thing.")
    if "long" in request.text.split():
        return answer(request, "Well, I", finish="length")
    body = answer(request, f"Hard to say, {KEY}." if not is_again else f"No idea. {MARKUP}").body
    body["choices"][0]["message"]["reasoning_content"] = "Let me think."
    return Reply(body)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("judged"))
    workspace.environment["TEST_KEY"] = KEY
    prompts = {"unsure": MARKUP, "hopeless": "hopeless", "refused": "refused", "long": "a long one"}
    rows = [{"id": name, "prompt": prompt} for name, prompt in prompts.items()]
    rubrics = {"clear": "CLEAR " + prose(0, 600), "tidy": "TIDY " + prose(1, 50)}
    with Service(moody) as service:
        config = judging(service, rubrics, ', api_key_env = "TEST_KEY"')
        return workspace.run(with_outputs(workspace, config, rows), status=3), service


def test_each_request_is_exported_as_it_was_sent(judged):
    assert_is_what_was_sent(*judged)


def test_a_reask_has_the_bad_reply_and_its_correction(judged):
    first, again, other = transcripts(judged[0])[0]
    assert [(one["request"], one["reask"]) for one in (first, again, other)] == [
        (0, 0),
        (0, 1),
        (1, 0),
    ]
    assert (first["content"], first["reasoning"]) == (["Hard to say, [key]."], "Let me think.")
    assert (first["status"], first["finish"]) == ("unreadable", "stop")
    assert "score" in first["message"]
    assert [one["role"] for one in again["messages"]] == ["user", "assistant", "user"]
    assert again["messages"][1]["content"] == first["content"]
    assert (again["status"], again["content"]) == ("ok", ['{"score": 4}'])
    assert (again["input_tokens"], again["output_tokens"]) == (10, 5)


def test_a_failed_item_has_all_that_was_asked(judged):
    run, _ = judged
    assert [item["status"] for item in run.items()] == ["ok", "unreadable", "bad_input", "cut_off"]
    _, hopeless, refused, long = transcripts(run)
    assert [one["status"] for one in hopeless] == ["unreadable"] * 3 + ["ok"]
    assert "No such thing." in refused[0]["message"] and "content" not in refused[0]
    assert (long[0]["finish"], long[0]["content"]) == ("length", ["Well, I"])


def test_the_key_is_in_no_file_and_no_export(judged):
    run, service = judged
    assert service.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in json.dumps(run.items())
    files = [file for file in run.folder.rglob("*") if file.is_file()]
    assert [file for file in files if KEY.encode() in file.read_bytes()] == []


def open_transcript(card):
    card.get_by_role("button", name="transcript").first.click()
    return card.locator(".transcript")


def test_the_gallery_shows_a_transcript_with_its_markup_as_text(visit, judged):
    run, _ = judged
    page = visit(run.folder / "report.html", "view=gallery")
    first, again, _ = transcripts(run)[0]
    shown = open_transcript(page.locator("article").first)
    assert shown.locator("h5").all_inner_texts() == [
        "judge · request 1 of 2chat",
        "judge · request 1 of 2 · re-ask 1chat",
        "judge · request 2 of 2chat",
    ]
    asked, asked_again, _ = shown.locator(".exchange").all()
    said = asked.locator(".prompt .said")
    assert "".join(said.all_text_contents()) == "".join(first["messages"][0]["content"])
    assert MARKUP in "".join(said.all_text_contents())
    assert "CLEAR " + prose(0, 600) not in "".join(said.all_inner_texts())
    asked.get_by_label("more characters").click()
    assert "CLEAR " + prose(0, 600) in "".join(said.all_inner_texts())
    assert asked.locator(".reply .said").all_inner_texts() == [
        "Let me think.",
        "Hard to say, [key].",
    ]
    expect(asked.locator(".failure")).to_contain_text(first["message"])
    assert asked_again.locator(".prompt .said").all_text_contents() == [
        one["content"][0] for one in again["messages"][1:]
    ]
    failed = open_transcript(page.locator("article").nth(1))
    assert f"No idea. {MARKUP}" in failed.locator(".reply .said").all_text_contents()
    assert page.locator("#bold, img[src='a.png']").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_reply_from_the_cache_has_the_same_transcript(workspace):
    with Service(moody) as service:
        config = judging(service, {"clear": "CLEAR"}, ", cache = true")
        config = with_outputs(workspace, config, [{"prompt": "Is it?"}])
        first = workspace.run(config)
        cached = workspace.run(config, out="cached")
    assert len(service.requests) == 2 == cached.summary()["models"]["chat"]["hits"]
    assert transcripts(cached) == transcripts(first)
    assert_is_what_was_sent(cached, service)


def test_transcripts_too_long_for_one_page_of_rows_are_each_exported_once(workspace):
    rubric = prose(0, 10_000)
    config = f"""
        models.parrot.use = "probe/parrot"
        models.ask.use = "prompted/answer"
        models.ask.backend = "parrot"
        models.ask.system = "Good."
        models.ask.template = "{rubric} {{{{ prompt }}}}"
        graphs.g.ask.model = "ask"
        {EVAL}"""
    prompts = [f"number {number}." for number in range(200)]
    items = workspace.run(workspace.config(config, [{"prompt": it} for it in prompts])).items()
    for prompt, item in zip(prompts, items, strict=True):
        assert f"{rubric} {prompt}" in json.dumps(item["calls"]["ask"]["transcript"])


def test_a_retried_item_has_only_its_new_transcript(workspace):
    with Service(lambda request: "1" if "good" in request.text else error(400, "No.")) as service:
        rows = [{"prompt": "good"}, {"prompt": "bad"}]
        config = with_outputs(workspace, judging(service, {"clear": prose(0, 200)}), rows)
        workspace.run(config, status=3)
        service.script = lambda request: "2"
        run = workspace.run(config, "--retry-failed")
    assert [[one["content"] for one in found] for found in transcripts(run)] == [[["1"]], [["2"]]]


def test_any_text_comes_back_in_the_export_and_on_the_page(visit, workspace):
    draw = random.Random(0)
    shared = ["".join(draw.choices(MARKUP + "é\n\u2028\x7f", k=90)) for _ in range(6)]

    def text():
        return "".join(one[draw.randrange(40) :] for one in draw.choices(shared, k=4))

    rows = [{"prompt": text(), "7": text()} for _ in range(20)]
    template = json.dumps(shared[0] + "{{ prompt }}" + shared[1], ensure_ascii=False)
    config = f"""
        models.ask.use = "prompted/answer"
        models.ask.backend = "parrot"
        models.ask.template = {template.replace("\x7f", "\\u007f")}
        models.parrot = {{ use = "probe/parrot", max_tokens = 100000 }}
        graphs.g.ask.model = "ask"
        {EVAL}"""
    run = workspace.run(workspace.config(config, rows))
    stored = ["".join(one["messages"][0]["content"]) for (one,) in transcripts(run, "ask")]
    assert stored == [(shared[0] + row["prompt"] + shared[1]).strip() for row in rows]
    page = visit(run.folder / "report.html", "view=gallery")
    page.evaluate("document.querySelectorAll('button.opens').forEach((one) => one.click())")
    assert page.locator(".prompt .said").all_text_contents() == stored


def test_a_transcript_outlasts_a_change_to_its_items_score(workspace):
    """A bad reply's score is lowered to the worst of the others once they are all known."""
    config = f"""
        models.parrot.use = "probe/parrot"
        models.ask = {{ use = "prompted/answer", backend = "parrot", choices = ["yes", "no"] }}
        graphs.g.ask.model = "ask"
        models.said = {{ use = "ops/compare", to = "yes" }}
        graphs.g.said = {{ model = "said", in.left = "ask.text" }}
        graphs.g.rate = {{ model = "echo", in.value = "item.value", when = "said.value" }}
        {EVAL}
        tested = "ask"
        metrics.value = "rate.value"
        """
    rows = [{"prompt": "Hmm, that is hard to tell.", "value": 1}, {"prompt": "yes", "value": -30}]
    run = workspace.run(workspace.config(config, rows))
    assert [item["scores"]["value"] for item in run.items()] == [-30, -30]
    assert transcripts(run, "ask")[0][0]["content"] == [rows[0]["prompt"]]


LOCAL = f"""
models.ask = {{ use = "prompted/answer", backend = "vlm" }}
graphs.g.ask.model = "ask"
[models.vlm]
use = "vlm/chat"
background = [16, 32, 48]
max_tokens = 2
config.text = {{ layers = 1, width = 8, heads = 1, feed_forward = 8 }}
config.vision = {{ layers = 0, width = 8, heads = 1, feed_forward = 8, image_size = 16, patch_size = 8 }}
{EVAL}
tested = "ask"
"""  # noqa: E501


def with_pictures(workspace, config, rows, column):
    file = workspace.folder / workspace.config(config, rows)
    file.write_text(
        file.read_text().replace('"rows.jsonl"', f'"rows.jsonl", images = ["{column}"]')
    )
    return file


def test_a_picture_is_shown_as_the_model_got_it_and_stored_once(visit, workspace):
    Image.new("RGBA", (300, 200)).save(workspace.folder / "clear.png")
    rows = [{"prompt": "What?", "images": ["clear.png"]}]
    run = workspace.run(with_pictures(workspace, LOCAL, rows, "images"))
    ((exchange,),) = transcripts(run, "ask")
    assert exchange["picture_sizes"] == [{"width": 16, "height": 16, "tiles": 1}]
    assert run.items()[0]["item"]["images"][0] in exchange["messages"][0]["content"]
    assert len(list(run.folder.glob("images/*/*"))) == 1

    shown = open_transcript(visit(run.folder / "report.html", "view=gallery").locator("article"))
    expect(shown.locator("figcaption")).to_have_text("seen at 16 × 16, from 300 × 200")
    canvas = shown.locator("canvas")
    assert (canvas.get_attribute("width"), canvas.get_attribute("height")) == ("16", "16")
    canvas.screenshot(path=workspace.folder / "shown.png")
    assert Image.open(workspace.folder / "shown.png").getpixel((20, 20))[:3] == (16, 32, 48)


def photographs(workspace, count, size):
    for index in range(count):
        coarse = np.random.default_rng(index).integers(0, 256, (24, 32, 3), np.uint8)
        Image.fromarray(coarse).resize(size, Image.BICUBIC).save(workspace.folder / f"{index}.jpg")
    return [f"{index}.jpg" for index in range(count)]


PYTHON_PROMPT = """
import redraft

@redraft.component
class Look:
    def ask(self, output):
        return ["1", output]

    def read(self, reply):
        return 1.0
"""


def test_a_photograph_that_a_prompt_decodes_is_not_stored_again(workspace):
    manifest = """
        name = "mine"
        version = "1.0.0"
        abi = 1
        python = "mine.py"
        components.look = { role = "reward", prompted = true, inputs.output = { type = "image" } }
        """
    workspace.write("mine/plugin.toml", manifest)
    workspace.write("mine/mine.py", PYTHON_PROMPT)
    rows = [{"output": name} for name in photographs(workspace, 1, (64, 48))]
    with Service(lambda request: "Fine.") as service:
        config = f"""
            models.chat = {{ use = "openai/chat", {service.options()} }}
            models.look = {{ use = "mine/look", backend = "chat" }}
            graphs.g.look.model = "look"
            {EVAL}"""
        config = with_pictures(workspace, config, rows, "output")
        run = workspace.run(config, "--plugin-path", "mine")
    ((exchange,),) = transcripts(run, "look")
    assert exchange["messages"][0]["content"] == ["1", run.items()[0]["item"]["output"]]
    assert [file.suffix for file in run.folder.glob("images/*/*")] == [".jpg"]


def growth(run):
    """The run's size over that of a copy with no transcripts, packed as tightly as it can be."""
    bare = shutil.copytree(run.folder, run.folder.with_name("bare"))
    with contextlib.closing(sqlite3.connect(bare / "run.sqlite")) as database:
        database.executescript("DROP TABLE transcripts; DROP TABLE passages; VACUUM")
    run.workspace.redraft("report", bare)
    sizes = [
        sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        for folder in (run.folder, bare)
    ]
    print(f"{sizes[0]:,} bytes with transcripts, and {sizes[1]:,} without")
    return sizes[0] / sizes[1]


RUBRICS = {name: prose(name, 800) for name in ("clear", "tidy", "faithful")}


def short_reply(request):
    dice = random.Random(request.text)
    return answer(request, f'{{"score": {dice.randint(1, 5)}}}', usage=(dice.randint(900, 999), 6))


@pytest.mark.parametrize("words", [12, 600])
def test_long_rubrics_and_short_replies_add_little_to_a_run(workspace, words):
    rows = [{"prompt": prose(index, words)} for index in range(500)]
    with Service(short_reply) as service:
        run = workspace.run(with_outputs(workspace, judging(service, RUBRICS), rows))
    assert_is_what_was_sent(run, service)
    assert growth(run) < 1.6


def test_so_do_rubrics_that_depend_on_the_item(workspace):
    cases = "\n".join(
        f'models.judge.dimensions.logic.cases.k{kind} = {{ when = "kind == {kind}", '
        f'rubric = "{prose(kind, 800)}", sees = ["prompt"] }}'
        for kind in range(8)
    )
    rows = [{"prompt": prose(index, 12), "kind": index % 8} for index in range(500)]
    with Service(short_reply) as service:
        config = judging(service, RUBRICS, more=cases + '\nmodels.judge.variables = ["kind"]')
        run = workspace.run(with_outputs(workspace, config, rows))
    assert_is_what_was_sent(run, service)
    assert growth(run) < 2


def test_photographs_that_are_shrunk_for_a_service_are_stored_once(workspace):
    rows = [{"prompt": "Hm?", "output": name} for name in photographs(workspace, 24, (1024, 768))]
    with Service(short_reply) as service:
        config = judging(service, RUBRICS, ", max_image_side = 256", sees=["prompt", "output"])
        run = workspace.run(with_pictures(workspace, config, rows, "output"))
    assert len(list(run.folder.glob("images/*/*"))) == len(rows)
    assert growth(run) < 1.05


RL = f"""
models.coin = {{ use = "probe/coin", alternate = true }}
models.parrot = {{ use = "probe/parrot", max_tokens = 100000 }}
graphs.g.flip.model = "coin"
graphs.g.ask = {{ model = "ask", in.heads = "flip.heads" }}
[models.ask]
use = "prompted/answer"
backend = "parrot"
variables = ["heads"]
template = "{{% if heads > 0 %}}Heads{{% else %}}Tails{{% endif %}}, for {{{{ prompt }}}}."
system = "{prose(0, 8)}"
[[stages]]
kind = "rl"
train = "flip"
steps = 2
batch = 2
group = 4
rewards = {{ heads = "flip.heads" }}
advantage.use = "advantages/grpo"
"""


def test_each_rollout_of_a_kept_group_has_its_own(visit, workspace):
    run = workspace.run(workspace.config(RL, [{"prompt": MARKUP}]))
    assert "transcript" not in query(run.folder, "SELECT details FROM rl_groups")[0][0]
    page = visit(run.folder / "report.html", "view=groups")
    asked = [
        open_transcript(rollout).locator(".prompt .said").last.text_content()
        for rollout in page.locator("article").first.locator(".rollout").all()
    ]
    assert asked == [f"Heads, for {MARKUP}.", f"Tails, for {MARKUP}."]

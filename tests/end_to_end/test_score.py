"""`redraft score --outputs`: each benchmark's layout, and what is missing from one."""

import codecs
import json
import random
import shutil

import pytest
from harness import EVAL, Run, settings
from PIL import Image
from service import Service

# Loading the drawer would fail, since neither its checkpoint nor its GPU is there.
DRAW = """
memory."cuda:7" = "70GiB"
models.drawer = { use = "vlm/chat", checkpoint = "./not/here", device = "cuda:6" }
models.thinker = { use = "prompted/thinker", backend = "drawer" }
models.editor = { use = "prompted/editor", backend = "gemini" }
models.gemini = { use = "gemini/chat", model = "none", base_url = "http://127.0.0.1:1" }

[graphs.g]
think = { model = "thinker" }
draw = { model = "editor", in = { instruction = "think.instruction" } }
"""
ROVER = """
look = { model = "echo", in = { value = ["draw.image", "draw.text"] } }
[[stages]]
kind = "eval"
tested = "think"
outputs."draw.image" = "gen_{{ id }}.png"
outputs."draw.text" = { file = "gen_{{ id }}.txt", optional = true }
"""


def looking_at(port, layout):
    look = f'look = {{ model = "echo", in = {{ value = "{port}" }} }}'
    return f'{DRAW}{look}{EVAL}outputs."{port}" = {layout}\n'


def paint(workspace, shades):
    for name, shade in shades.items():
        Image.new("RGB", (8, 8), (shade,) * 3).save(workspace.write(f"made/{name}", ""))


def score(workspace, *arguments, outputs="made", status=0):
    command = ["score", "config.toml", "--outputs", outputs, "--out", "out", *arguments]
    return Run(workspace, "out", workspace.redraft(*command, status=status))


def seen(run):
    """What the node `look` was shown, with each picture as its shade."""

    def shade(value):
        if isinstance(value, list):
            return [shade(element) for element in value]
        if isinstance(value, dict):
            return Image.open(run.folder / value["image"]).getpixel((0, 0))[0]
        return value

    calls = [item["calls"].get("look") for item in run.items()]
    return [shade(call["output"]["value"]) if call else "nothing" for call in calls]


def test_pictures_and_optional_texts_take_the_place_of_the_models(workspace):
    workspace.config(DRAW + ROVER, [{"id": "a"}, {"id": "照 片"}])
    paint(workspace, {"gen_a.png": 10, "gen_照 片.png": 20})
    (workspace.folder / "made/gen_a.txt").write_bytes(codecs.BOM_UTF8 + b"one\r\ntwo")
    run = score(workspace)
    assert seen(run) == [[10, "one\ntwo"], [20, None]]
    assert "running [look], and not [think, draw]" in run.stderr
    assert set(run.summary()["plugins"]) == {"files", "probe"}
    assert run.summary()["model_options"] == {"echo": {"use": "probe/echo"}}
    assert seen(workspace.run("out/config.toml", out="again")) == seen(run)


@pytest.mark.parametrize(
    ("layout", "files"),
    [
        ('"{{ @row }}.jpg"', ["1.jpg", "2.jpg"]),
        ('"idiom/{{id|pad(4)}}.png"', ["idiom/0017.png", "idiom/12345.png"]),
        (
            '["{{ of.kind }}/{{ id }}.png", "{{ of.kind }}/{{ id }}.jpeg"]',
            ["x/17.jpeg", "y/12345.png"],
        ),
    ],
)
def test_files_are_named_by_row_by_padded_id_or_by_the_first_that_exists(workspace, layout, files):
    rows = [{"id": 17, "of": {"kind": "x"}}, {"id": 12345, "of": {"kind": "y"}}]
    workspace.config(looking_at("draw.image", layout), rows)
    paint(workspace, {files[0]: 0, files[1]: 255, "y/12345.jpeg": 99})
    assert seen(score(workspace)) == [0, 255]


def test_frames_come_in_natural_order_and_a_field_s_star_is_no_wildcard(workspace):
    rows = [{"id": "a"}, {"id": "b"}, {"id": "*"}]
    workspace.config(looking_at("draw.frames", '"{{ id }}_*.png"'), rows)
    paint(workspace, {f"a_{n}.png": n for n in (10, 2, 1, 0)} | {"a_3.jpg": 3})
    paint(workspace, {f"b_{n:03}.png": n for n in (100, 99, 10, 9, 1, 0)})
    run = score(workspace, "--allow-missing")
    assert seen(run) == [[0, 1, 2, 10], [0, 1, 9, 10, 99, 100], "nothing"]


def test_a_star_may_come_first_and_takes_no_hidden_file_or_folder(workspace):
    workspace.config(looking_at("draw.frames", '"*_{{ id }}.png"'), [{"id": "a"}, {"id": "b"}])
    paint(workspace, {"10_a.png": 10, "2_a.png": 2, "2_b.png": 3, "2_ab.png": 4, ".1_a.png": 5})
    (workspace.folder / "made/3_a.png").mkdir()
    assert seen(score(workspace)) == [[2, 10], [3]]


def test_a_video_is_given_by_its_path(workspace):
    layout = '{ file = "{{ id }}.mp4", as = "path" }'
    workspace.config(looking_at("draw.text", layout), [{"id": "a"}])
    video = workspace.write("made/a.mp4", "not decoded here")
    assert seen(score(workspace)) == [str(video.resolve())]


def test_rows_of_a_table_join_items_by_key_and_then_in_order(workspace):
    layout = '{ file = "rows.json", column = "output", key = "question", default = "" }'
    questions = ["p", "q", "p", "r", "s", "s", "t"]
    workspace.config(looking_at("draw.text", layout), [{"question": q} for q in questions])
    rows = [("r", None), ("q", ["first", "second"]), ("p", "p1"), ("s", "whose?"), ("p", "p2")]
    workspace.write("theirs.json", json.dumps([{"question": q, "output": o} for q, o in rows]))
    run = score(workspace, "--allow-missing", outputs="theirs.json", status=3)
    assert seen(run) == ["p1", "first", "p2", "", "nothing", "nothing", "nothing"]
    assert "has 1 row(s) for 2 item(s) with its key" in run.stderr
    assert 'no draw.text, and are judged with "" in its place: the cell of item' in run.stderr


def test_a_key_joins_whether_or_not_it_was_saved_as_a_real(workspace):
    layout = '{ file = "r.json", column = "output", key = "number" }'
    workspace.config(looking_at("draw.text", layout), [{"number": 1}, {"number": 2}])
    rows = [{"number": 2.0, "output": "two"}, {"number": 1.0, "output": "one"}]
    workspace.write("made/r.json", json.dumps(rows))
    assert seen(score(workspace)) == ["one", "two"]


@pytest.mark.parametrize(("outputs", "warns"), [("aabbc", False), ("aabxc", True)])
def test_a_repeated_key_gets_a_warning_when_the_order_of_its_rows_matters(
    workspace, outputs, warns
):
    layout = '{ file = "r.json", column = "output", key = "question" }'
    workspace.config(looking_at("draw.text", layout), [{"question": q} for q in "ppqqr"])
    rows = [{"question": q, "output": o} for q, o in zip("ppqqr", outputs, strict=True)]
    workspace.write("made/r.json", json.dumps(rows))
    stderr = score(workspace).stderr
    assert stderr.count("share their key") == stderr.count("r.json: 2 item(s) share") == warns


def test_absent_optional_files_are_counted_before_anything_is_judged(workspace):
    workspace.config(DRAW + ROVER, [{"id": id} for id in "abcde"])
    paint(workspace, {f"gen_{id}.png": 1 for id in "abcde"})
    workspace.write("made/gen_b.txt", "here")
    before, after = score(workspace).stderr.split("Running in")
    assert "4 item(s) have no draw.text" in before
    assert "gen_a.txt, gen_c.txt, gen_d.txt, ..." in before
    assert "have no" not in after


def test_rows_join_by_position_without_a_key(workspace):
    workspace.config(
        looking_at("draw.text", '{ file = "r.json", column = "output" }'), [{"x": 1}] * 2
    )
    workspace.write("made/r.json", json.dumps([{"output": "a"}, {"output": "b"}]))
    run = score(workspace)
    assert seen(run) == ["a", "b"]
    assert "share their key" not in run.stderr

    workspace.write("made/r.json", json.dumps([{"output": word} for word in "xyz"]))
    assert "has 3 row(s) for 2 item(s) in all" in score(workspace, status=2).stderr
    shutil.rmtree(workspace.folder / "out")
    assert seen(score(workspace, "--limit", "1")) == ["x"]


def test_missing_outputs_are_listed_before_any_call_and_judged_once_they_appear(workspace):
    def judge(request):
        return json.dumps(
            {"score": request.pictures[-1].getpixel((0, 0))[0], "reason": "Its shade."}
        )

    with Service(judge) as service:
        config = f"""
        models.gpt = {{ use = "openai/chat", cache = false, {service.options()} }}
        models.judge = {{ use = "prompted/judge", backend = "gpt", dimensions.shade = "?" }}
        {DRAW}
        judge = {{ model = "judge", in = {{ output = "draw.image" }} }}
        {EVAL}
        outputs.draw.image = "{{{{ id }}}}.png"
        """
        workspace.config(config, [{"id": id, "prompt": "a square"} for id in "abcd"])
        paint(workspace, {"a.png": 1, "c.png": 5})
        workspace.write("made/d.png", "")
        refused = score(workspace, status=2)
        assert "item b has no output of 'draw': there is no b.png" in refused.stderr
        assert "d.png: the file is empty" in refused.stderr
        assert not service.requests
        assert not refused.folder.exists()

        metric = score(workspace, "--allow-missing").metrics()["judge.scores.shade"]
        assert (metric["mean"], metric["n"], metric["failed"]) == ((1 + 1 + 5 + 1) / 4, 4, 0)

        paint(workspace, {"b.png": 2, "c.png": 3, "d.png": 2})
        metric = score(workspace).metrics()["judge.scores.shade"]
        assert (metric["mean"], metric["n"], metric["failed"]) == (2, 4, 0)
        models = score(workspace).summary()["model_options"]
    assert len(service.requests) == 2 + 3
    assert (models["judge"]["backend"], models["gpt"]["model"]) == ("gpt", "test-model")
    assert set(models["gpt"]) == {"use", "model", "base_url"}


def test_a_field_cannot_lead_out_of_the_folder(workspace):
    secret = workspace.write("secret.txt", "secret")
    workspace.write("made/sub/fine.txt", "fine")
    names = [
        "../secret",
        "sub/../../secret",
        str(secret.with_suffix("")),
        "sub/fine.txt\0",
        "sub/fine",
    ]
    layout = '{ file = "{{ name }}.txt", optional = true }'
    workspace.config(looking_at("draw.text", layout), [{"name": name} for name in names])
    run = score(workspace, "--allow-missing", status=3)
    assert seen(run) == ["nothing"] * 4 + ["fine"]
    assert run.stderr.count("not within the folder") >= 4


def test_a_random_name_gives_the_file_within_the_folder_or_nothing(workspace):
    for name in "a", "b/a", "made/a", "made/b/a", "made/b/b/a", "made/*", "made/{{ x }}":
        workspace.write(f"{name}.txt", name)
    dice = random.Random(0)
    pieces = ["a", "a", "b", "b", "..", ".", "", "*", "{{ x }}", "made"]
    names = ["/".join(dice.choices(pieces, k=dice.randint(1, 4))) for _ in range(300)]
    layout = '"{{ name }}.txt"'
    workspace.config(looking_at("draw.text", layout), [{"name": name} for name in names])

    def expected(name):
        file = workspace.folder / "made" / f"{name}.txt"
        is_within = not name.startswith("/") and ".." not in file.parts
        return file.read_text() if is_within and file.is_file() else "nothing"

    found = seen(score(workspace, "--allow-missing", status=3))
    assert found == [expected(name) for name in names]
    assert {"made/a", "made/b/a", "made/*", "made/{{ x }}"} <= set(found)


def test_a_broken_picture_or_text_fails_its_item_alone(workspace):
    workspace.config(DRAW + ROVER, [{"id": id} for id in "abc"])
    paint(workspace, {"gen_a.png": 1, "gen_c.png": 3})
    workspace.write("made/gen_b.png", "<html>")
    (workspace.folder / "made/gen_c.txt").write_text("wide", encoding="utf-16")
    run = score(workspace, "--allow-missing", status=3)
    assert seen(run) == [[1, None], "nothing", "nothing"]
    assert "gen_b.png: not a picture" in run.stderr
    assert "gen_c.txt: this is not UTF-8" in run.stderr


def test_limit_and_set_apply_and_a_skipped_node_needs_no_file(workspace):
    rows = [{"id": "a", "drawn": True}, {"id": "b", "drawn": False}, {"id": "c", "drawn": True}]
    workspace.config(looking_at("draw.image", '"{{ id }}.png"'), rows)
    paint(workspace, {"my_a.png": 7})
    changes = settings(
        "stages.eval.outputs.draw.image=my_{{ id }}.png", "graphs.g.draw.when=item.drawn"
    )
    assert seen(score(workspace, "--limit", "2", *changes)) == [7, None]


def test_a_tool_that_feeds_both_the_drawer_and_the_judge_still_runs(workspace):
    config = """
    graphs.g.word = { model = "echo", in = { value = "item.word" } }
    graphs.g.make = { model = "echo", in = { value = "word.value" }, samples = 2 }
    graphs.g.look = { model = "echo", in = { value = ["word.value", "make.seed"] } }
    """
    workspace.config(config + EVAL + 'outputs."make.seed" = "*.txt"', [{"word": "w"}])
    workspace.write("made/1.txt", "one")
    assert seen(score(workspace)) == [["w", ["one"]]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("stages.eval.outputs.draw.imag=a.png", "did you mean 'image'?"),
        ("stages.eval.outputs.drew.image=a.png", "unknown node 'drew'"),
        ("stages.eval.outputs.draw.image=a{{ idd }}.png", "has no field 'idd'"),
        ("stages.eval.outputs.draw.image=a{{ id.png", "'{{' with no '}}'"),
        ("stages.eval.outputs.draw.image=a{{ id | upper }}", "unknown filter 'upper'"),
        ("stages.eval.outputs.draw.image=a{{ id | pad(999999999) }}", "at most 32"),
        ("stages.eval.outputs.draw.image=../a.png", "within the folder"),
        ("stages.eval.outputs.draw.image=*.png", "its file gives list<image>"),
        ("stages.eval.outputs.draw.frames=*/a.png", "after its last '/'"),
        ("stages.eval.outputs.look.value=a.txt", "say how its file is read"),
        ("stages.eval.outputs={}", "needs 'outputs'"),
        ("graphs.g.look.in.value=draw.frames", "must say where draw.frames is"),
        ("graphs.g.look.in.value=think.trace", "must say where think.trace is"),
        ('graphs.g.look={ model = "thinker" }', "not/here, which does not exist"),
    ],
)
def test_a_bad_layout_is_refused(workspace, change, message):
    workspace.config(DRAW + ROVER, [{"id": "a", "prompt": "p"}])
    paint(workspace, {"gen_a.png": 1})
    assert message in score(workspace, "--set", change, status=2).stderr


def test_bad_usage_is_refused(workspace):
    workspace.config(DRAW + ROVER, [{"id": "a"}])
    assert "either --outputs" in workspace.redraft("score", "config.toml", status=2).stderr
    assert "there is no folder" in score(workspace, outputs="nowhere", status=2).stderr
    assert "unknown eval stage 'evil'" in score(workspace, "--stage", "evil", status=2).stderr

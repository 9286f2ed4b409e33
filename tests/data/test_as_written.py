"""A cell reaches a prompt, or a comparison with a text, as its file spells it."""

import json

import pytest
from harness import EVAL, settings
from reader import lines, png

COLUMNS = {
    "reals": ["1.10", "1e3", "2", "0.5"],
    "bools": ["True", "FALSE", "true"],
    "gaps": ["1", "N/A", "3"],
    "commas": ["0,50", "1,5"],
}
MODELS = """
    data.rows = { use = "files/table", path = "rows.csv", rename = { key = "answer" } }
    models.parrot.use = "probe/parrot"
    models.same.use = "ops/compare"
    models.say = { use = "prompted/answer", backend = "parrot" }
    models.fill = { use = "ops/template", variables = ["x"], template = "{{ x }}" }
    models.ask.use = "prompted/answer"
    models.ask.backend = "parrot"
    models.ask.variables = ["x"]
    models.ask.template = "{{ x }}"
    """


def run(reader, cells, graph, *changes, status=0):
    rows = "".join(f"{cell};{cell}\n" for cell in cells)
    reader.write("rows.csv", "prompt;answer\n" + rows)
    reader.write("config.toml", MODELS + graph + EVAL + 'graph = "g"')
    reader.runs += 1
    out = f"out{reader.runs}"
    return reader.run("config.toml", *settings(*changes), out=out, status=status)


@pytest.mark.parametrize("cells", COLUMNS.values(), ids=COLUMNS)
def test_in_a_prompt_and_in_a_comparison(reader, cells):
    graph = """
        [graphs.g]
        variable = { model = "ask", in.x = "item.key" }
        port = { model = "say", in.prompt = "item.key" }
        tool = { model = "fill", in.x = "item.key" }
        called = { graph = "inner", in.y = "item.key" }
        right = { model = "same", in = { left = "port.text", right = "item.key" } }
        left = { model = "same", in = { left = "item.key", right = "item.prompt" } }
        [graphs.inner]
        ask = { model = "ask", in.x = "item.y" }
        out.text = "ask.text"
        """
    done = run(reader, cells, graph)
    for node in "variable", "port", "called.ask":
        assert done.outputs(node, "text") == cells
    assert done.outputs("tool", "value") == cells
    assert done.outputs("right", "value") == done.outputs("left", "value") == [True] * len(cells)


def test_expressions_and_numbers_still_go_by_the_value(reader):
    graph = """
        graphs.g.fill = { model = "fill", in.x = "item.key" }
        graphs.g.same = { model = "same", in = { left = "item.key", right = 1.1 } }
        """
    template = 'models.fill.template="{{ x }} {{ x * 2 }} {% if x > 2 %}big{% endif %}"'
    done = run(reader, ["1.10", "1e1"], graph, template)
    assert done.outputs("fill", "value") == ["1.10 2.2 ", "1e1 20.0 big"]
    assert done.outputs("same", "value") == [True, False]
    template = 'models.fill.template="{{ x }} is {% if x %}on{% else %}off{% endif %}"'
    done = run(reader, ["True", "False"], graph, template)
    assert done.outputs("fill", "value") == ["True is on", "False is off"]


def test_a_bool_equals_the_label_that_means_it(reader):
    graph = 'graphs.g.same = { model = "same", in = { left = true, right = "item.key" } }'
    done = run(reader, ["Yes", "no", "YES", "False"], graph)
    assert done.outputs("same", "value") == [True, False, True, False]
    assert "cannot compare bool with text" in run(reader, ["maybe"], graph, status=3).stderr


def test_texts_and_numbers_have_no_order(reader):
    graph = 'graphs.g.same = { model = "same", in = { left = "item.prompt", right = "item.key" } }'
    done = run(reader, ["9"], graph, "models.same.op=<", status=3)
    assert "cannot compare text with integer" in done.stderr


def test_a_judge_shows_the_spelling_of_what_it_sees_and_of_nothing_else(reader):
    graph = """
        graphs.g.judge.model = "judge"
        graphs.g.judge.in = { x = "item.key", y = "item.key", output = "item.images" }
        [models.judge]
        use = "prompted/judge"
        backend = "parrot"
        variables = ["x", "y"]
        template = '{"score": 1, "reason": "{{ x }},{{ y }},{{ details.0.value }}"}'
        dimensions.d = { rubric = "?", sees = ["x"] }
        """
    reader.save("a.png", png(1))
    done = run(reader, ["1.10", "N/A"], graph, "data.rows.compose.images=a.png")
    assert done.outputs("judge", "reasons") == [{"d": "1.10,,1.10"}, {"d": "N/A,,N/A"}]


def test_a_carried_value_does_not_keep_the_cells_spelling(reader):
    graph = """
        models.twice = { use = "ops/weighted_sum", weights.y = 2 }
        [graphs.g.loop]
        graph = "inner"
        in.y = "item.key"
        repeat = { max = 2, carry.y = "twice" }
        [graphs.inner]
        fill = { model = "fill", in.x = "item.y" }
        twice = { model = "twice", in.y = "item.y" }
        out.twice = "twice.value"
        """
    assert run(reader, ["1.10"], graph).outputs("loop[1].fill", "value") == ["2.2"]


def test_a_new_spelling_makes_its_item_again(reader):
    reader.write(
        "config.toml", MODELS + 'graphs.g.fill = { model = "fill", in.x = "item.key" }' + EVAL
    )
    for cell in "1.10", "1.100", "1.1", "1.10":
        reader.write("rows.csv", f"id,answer\na,{cell}\n")
        done = reader.run("config.toml", *settings("data.rows.path=*.csv"))
        assert done.outputs("fill", "value") == [cell]


def test_agree_matches_headers_in_any_case_and_ids_that_pandas_wrote(reader):
    reader.write("one.csv", "ID,RATING\n1.0,1\n2.0,2\n3.0,4\n1.10,5\n")
    reader.write(
        "two.jsonl", lines({"id": n, "rating": r} for n, r in [(3, 4), (1, 1), (2, 2), (1.1, 1)])
    )
    shown = reader.redraft("agree", "one.csv", "two.jsonl", "--score", "rating", "--json").stdout
    assert [side["unmatched"] for side in json.loads(shown)["sides"]] == [["1.10"], ["1.1"]]


def test_a_number_within_a_record_keeps_its_spelling(reader):
    turns = '[{"role": "user", "content": "1.10"}]'
    reader.write("verl.jsonl", f'{{"prompt": {turns}, "reward_model": {{"ground_truth": 1.10}}}}')
    graph = """
        graphs.g.say = { model = "say", in.prompt = "item.reward_model.ground_truth" }
        graphs.g.same = { model = "same", in = { left = "item.prompt", right = "item.answer" } }
        """
    data = 'data.rows={ use = "files/table", path = "verl.jsonl", conversation = "prompt" }'
    done = run(reader, [], graph, data)
    assert (done.outputs("say", "text"), done.outputs("same", "value")) == (["1.10"], [True])


STUDENT = """
import json

import redraft


@redraft.component
class Student(redraft.Policy):
    def __call__(self, item):
        return {"text": ""}

    def begin(self, keep_reference):
        self.seen = []

    def train(self, training):
        for example in training:
            if not training.check_only:
                self.seen.append([example.input["question"], example.target["text"]])
                training.weigh(example, [-1.0])
            training.emit(example)

    def step(self, update):
        return 0

    def gradients(self):
        return {}

    def save(self, folder):
        (folder / "seen.json").write_text(json.dumps(self.seen))

    def load(self, folder):
        pass
"""


def seen_in_sft(reader, cells, target_type):
    manifest = f"""
        name = "school"
        version = "0.1.0"
        abi = 1
        python = "school.py"
        [components.student]
        role = "tool"
        trainable = true
        inputs.question.type = "text"
        outputs.text.type = "{target_type}"
        """
    config = f"""
        data.rows = {{ use = "files/table", path = "rows.csv" }}
        models.student.use = "school/student"
        graphs.g.ask = {{ model = "student", in.question = "item.x" }}
        [[stages]]
        kind = "sft"
        train = "ask"
        target.text = "item.y"
        batch = {len(cells)}
        """
    folder = reader.write("school/plugin.toml", manifest).parent
    reader.write("school/school.py", STUDENT)
    reader.write("rows.csv", "x;y\n" + "".join(f"{cell};{cell}\n" for cell in cells))
    reader.write("config.toml", config)
    reader.run("config.toml", "--plugin-path", folder, out="out")
    (seen,) = (reader.folder / "out").rglob("seen.json")
    return sorted(json.loads(seen.read_text()))


@pytest.mark.parametrize("cells", COLUMNS.values(), ids=COLUMNS)
def test_in_the_inputs_and_targets_of_sft(reader, cells):
    assert seen_in_sft(reader, cells, "text") == sorted([cell, cell] for cell in cells)


@pytest.mark.parametrize("no, yes", [("No", "Yes"), ("0", "1"), ("FALSE", "TRUE")])
def test_a_label_is_the_target_of_a_bool(reader, no, yes):
    assert json.dumps(seen_in_sft(reader, [yes, no], "bool")) == json.dumps(
        [[no, False], [yes, True]]
    )

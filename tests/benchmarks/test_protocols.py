"""Every config runs on small files, and gives the figures that its protocol does by hand."""

import json
import re
import shutil
import subprocess

import pytest
from harness import BUILD, ROOT, manual_block, settings
from scoring import CONFIGS, DRAWN, means, picture, shown, widths


def draw(request):
    return picture(DRAWN)


def dimension_of(request):
    return re.search(r"dimension: (\w+)", request.text)[1]


def scores(**by_dimension):
    return lambda request: json.dumps({"score": by_dimension[dimension_of(request)]})


def test_every_config_is_run_here_and_has_its_place_and_data_in_the_manual():
    manual = (ROOT / "docs/reference/configs.md").read_text()
    tests = "".join(file.read_text() for file in (ROOT / "tests/benchmarks").glob("test_*.py"))
    for config in CONFIGS.glob("*.toml"):
        assert f'"{config.stem}"' in tests
        assert f"`benchmarks/{config.stem}`" in manual
        assert "# The data is " in config.read_text() or config.stem == "photographs"


def test_viverbench_sends_the_question_as_it_stands_with_its_pictures(scorer):
    rows = [("A: x", True), ("A: x", True), ("A: x", False), ("B: y", False)]
    scorer.publish_viverbench(
        [{"task": it[0], "answer": it[1], "question": f"Q{i}"} for i, it in enumerate(rows)]
    )
    scorer.serve(
        chat=lambda request: '{"answer": false, "explanation": "A \\"cat\\"."}',
        judge=lambda request: "yes" if "Q2" in request.text else "no",
    )
    found = means(scorer.run("viverbench").metrics("viverbench"))
    assert found == pytest.approx({"rule_based": (1 / 3 + 1) / 2, "model_based": (1 / 3 + 0) / 2})
    assert sorted((it.text, widths(it)) for it in scorer.sent_to("chat"))[0] == ("Q0", [1, 2])
    assert shown(scorer, 'A \\"cat\\".') == [[], []]


def test_viverbench_pairs_rows_whose_questions_repeat_in_any_order(scorer):
    cases = [(True, None), (False, "A cat."), (False, "A dog."), (False, "")]
    rows = [
        {"task": "A: x", "question": "Right?", "answer": answer, "explanation": explanation}
        for answer, explanation in cases
    ]
    scorer.publish_viverbench(rows)
    scorer.use_bare_file()
    outputs = [json.dumps(row) for row in rows]
    stored = [row | {"output": output} for row, output in zip(rows, outputs, strict=True)]
    scorer.write("model.json", json.dumps(stored[::-1]))
    scorer.serve(judge=lambda request: "yes")
    run = scorer.score("viverbench", outputs="model.json")
    assert [item["calls"]["answer"]["output"]["text"] for item in run.items()] == outputs
    assert means(run.metrics("viverbench")) == {"rule_based": 1, "model_based": 1}


def publish_rover_ig(scorer):
    usual = {"prompt": "Age it.", "target_description": "Old.", "keywords": "age"}
    rows = [
        {"id": "science_temporal_1", "reasoning_type": "temporal", "target_image": picture(2)},
        {"id": "science_math_1", "reasoning_type": "mathematical", "target_image": None},
    ]
    pictured = {"dimension": "science", "image": picture(1)}
    scorer.publish_rover("ROVER-IG", [usual | pictured | row for row in rows])
    scorer.serve(
        editor=draw,
        interleaved=lambda request: ["Iron rusts.", picture(DRAWN)],
        chat=lambda request: "<think>Iron rusts.</think>Paint it brown.",
        judge=lambda request: "Score: 5" if "Iron rusts." in request.text else "Score: 2",
    )


@pytest.mark.parametrize(
    ("config", "instructions"),
    [("rover_ig", []), ("rover_ig_cascade", ["Paint it brown."]), ("rover_ig_editor", ["Age it."])],
)
def test_rover_ig_shows_the_reasoning_to_two_judges_when_there_is_any(scorer, config, instructions):
    publish_rover_ig(scorer)
    expected = {"RV": 25, "VC": 25, "IQ": 25}
    if config != "rover_ig_editor":
        expected |= {"RP": 100, "RA": 100, "AVG": 55}
    assert means(scorer.run(config).metrics("rover_ig")) == pytest.approx(expected)
    assert list({request.text for request in scorer.sent_to("editor")}) == instructions
    assert shown(scorer, "following:\n\nTime.") == [[1, DRAWN, 2]]
    assert shown(scorer, "following:\n\nLogic.") == [[1, DRAWN]]


def test_a_cascades_stored_outputs_need_neither_of_its_models(scorer):
    publish_rover_ig(scorer)
    for id in "science_temporal_1", "science_math_1":
        scorer.save(f"outputs/gen_{id}.png", picture(DRAWN))
        scorer.write(f"outputs/gen_{id}.txt", "Iron rusts.")
    assert scorer.score("rover_ig_cascade").metrics("rover_ig")["AVG"]["mean"] == 55
    assert scorer.sent_to("judge") == scorer.service.requests


def test_the_manual_s_first_commands_compare_a_model_with_a_folder(scorer):
    publish_rover_ig(scorer)
    for id in "science_temporal_1", "science_math_1":
        scorer.save(f"my_outputs/gen_{id}.png", picture(DRAWN))
        scorer.write(f"my_outputs/gen_{id}.txt", "No reason.")
    *runs, report = (
        line.split()[1:] for line in manual_block("benchmarks.md", "rover_ig").splitlines()
    )
    for verb, config, *arguments in runs:
        scorer.redraft(verb, config, *arguments, *scorer.redirections(config))
    figures = json.loads(scorer.redraft(*report, "--json").stdout)["stages"]["rover_ig"]
    assert [run["metrics"]["AVG"]["mean"] for run in figures] == [55, 25]


def test_a_users_prompt_replaces_one_case_and_keeps_the_rest(scorer):
    publish_rover_ig(scorer)
    scorer.write("mine.txt", "Mine: {{ prompt }} {{ target_description }}")
    key = "models.RV.dimensions.reasoning_visual.cases.temporal.template_file"
    scorer.run("rover_ig_editor", *settings(f"{key}=mine.txt"))
    assert shown(scorer, "Mine: Age it. Old.") == [[1, DRAWN, 2]]
    assert shown(scorer, "following:\n\nLogic.") == [[1, DRAWN]]


def test_a_users_prompt_does_not_lose_an_input_in_silence(scorer):
    publish_rover_ig(scorer)
    scorer.write("mine.txt", 'Mine: {{prompt}} {trace} {"score": {"of": 5}}')
    table = "models.IQ.dimensions.image_quality"
    scorer.changes.append(f"{table}.template_file=mine.txt")
    refusal = scorer.run("rover_ig_editor", out="refused", status=2).stderr
    assert "reads 'prompt', which the dimension 'image_quality' does not see; add it" in refusal
    assert not scorer.service.requests

    run = scorer.run("rover_ig_editor", *settings(f'{table}.sees=["prompt", "output"]'))
    assert [DRAWN] in shown(scorer, 'Mine: Age it. {trace} {"score": {"of": 5}}')
    assert re.findall(r"has (\S+), which is sent as it stands", run.stderr) == ["{trace}"]


def test_rover_ig_reads_a_file_that_declares_no_pictures(scorer):
    publish_rover_ig(scorer)
    scorer.use_bare_file()
    scorer.run("rover_ig_editor")
    assert shown(scorer, "following:\n\nTime.") == [[1, DRAWN, 2]]


@pytest.mark.parametrize(
    "manifest", sorted(ROOT.glob("plugins/benchmarks/*/plugin.toml")), ids=lambda it: it.parent.name
)
def test_each_plugin_of_prompts_conforms(scorer, manifest):
    assert " 0 failed" in scorer.redraft("plugin", "test", manifest.parent).stdout


def test_a_copy_of_the_plugin_replaces_its_prompts(scorer):
    publish_rover_ig(scorer)
    shutil.copytree(BUILD / "lib/redraft/plugins/rover", scorer.folder / "mine")
    scorer.write("mine/ig/image_quality.txt", "My own rubric.")
    scorer.run("rover_ig_editor", "--plugin-path", "mine")
    assert [DRAWN] in shown(scorer, "My own rubric.")


def publish_rover_tg(scorer):
    kinds = ["logical", "physical", "embodied", "jigsaw", "multi-view"]
    rows = [
        {
            "id": f"perception_next_{index}",
            "problem_type": kind,
            "prompt": f"A {kind} problem.",
            "answer": "left",
            "image": picture(1),
            "image2": picture(2) if kind == "multi-view" else None,
            "example_image": picture(3) if kind == "embodied" else None,
            "reasoning_image": None if kind == "multi-view" else picture(4),
        }
        for index, kind in enumerate(kinds)
    ]
    scorer.publish_rover("ROVER-TG", rows)

    def interleaved(request):
        return [picture(DRAWN), f"Final Answer: {'up' if 'jigsaw' in request.text else 'left'}"]

    def judge(request):
        if request.pictures:
            return scores(interleaved_reasoning=2, reasoning_alignment=4)(request)
        return "yes" if "Final Answer: left" in request.text else "no"

    scorer.serve(interleaved=interleaved, judge=judge)


@pytest.mark.parametrize("bare", [False, True])
def test_rover_tg_shows_each_kind_of_problem_its_own_pictures(scorer, bare):
    publish_rover_tg(scorer)
    if bare:
        scorer.use_bare_file()
    stage = scorer.run("rover_tg").stages()["rover_tg"]
    assert means(stage["metrics"]) == {"VR": 25, "RA": 75, "AVG": 50, "accuracy": 80}
    assert list(stage["by"]["domain.value"]) == ["perception_next"]
    assert len(shown(scorer, "<right_answer>\nleft\n")) == 15
    assert shown(scorer, "A logical problem") == [[], [1, 4, DRAWN], [1, 4, DRAWN]]
    assert shown(scorer, "A physical problem") == [[], [1, 4, DRAWN], [1, DRAWN]]
    assert shown(scorer, "A jigsaw problem") == [[], [1, DRAWN], [4, DRAWN]]
    assert shown(scorer, "A multi-view problem") == [[], [1, 2, DRAWN], [1, 2, DRAWN]]
    assert sorted(map(widths, scorer.sent_to("interleaved")))[3:] == [[1, 2], [1, 3]]


def test_rover_tg_compares_answers_with_and_without_the_aid(scorer):
    publish_rover_tg(scorer)

    def chat(request):
        knows = widths(request)[-1] == DRAWN or "logical" in request.text
        return f"Final Answer: {'left' if knows else 'right'}"

    scorer.serve(chat=chat)
    found = means(scorer.run("rover_tg_aid").metrics("rover_tg"))
    assert found == {"without_aid": 20, "with_aid": 100, "gain": 80}


RESULT = {"result_BC": 100, "result_RO": 0, "result_VQ": 100, "result_RS": 100}
RESULT |= {"result": 75, "result_macro": 75}
MAZE = "Symbolic/Maze/m1"


def process(frames):
    """What `vigors_judge` gives for that many frames."""
    found = {"process_BC": 100, "process_RO": 0, "process_VQ": 100 - 100 / frames}
    return found | {"process_RA": 100 / frames, "process": 50, "process_macro": 50}


def vigors_judge(request):
    count = request.text.count('is from "frames"')
    if not count:
        return f"Score: {int(dimension_of(request) != 'rule_obeying')}"
    return scores(
        background_consistency=[1] * count,
        rule_obeying=[0] * count,
        visual_quality=[0] + [1] * (count - 1),
        reasoning_accuracy=[0] * (count - 1) + [1],
    )(request)


def write_vigor(scorer, file="ViGoR-Bench/Symbolic/Maze/records.json", **columns):
    folder = f"data/{file.rpartition('/')[0]}"
    scorer.save(f"{folder}/maze.png", picture(1))
    scorer.save(f"{folder}/solved.png", picture(2))
    row = {"id": "m1", "prompt": "Solve it.", "image": "maze.png"}
    row |= {"reference_image": "solved.png", "reference_text": "Go left."} | columns
    scorer.write(f"data/{file}", json.dumps(row if file.endswith(".jsonl") else [row]))
    scorer.serve(
        editor=draw,
        interleaved=lambda request: [picture(20), picture(30), picture(DRAWN)],
        judge=vigors_judge,
    )


def test_vigor_is_tabled_by_its_folders_and_takes_only_a_pass_or_a_fail(scorer):
    replies = {"Symbolic/Maze": "1", "Symbolic/Sudoku": "0", "Embodied_Tasks/Sorting": "80"}
    for folder in replies:
        write_vigor(scorer, f"ViGoR-Bench/{folder}/records.json", prompt=f"<{folder}>")
    sudoku = scorer.folder / "data/ViGoR-Bench/Symbolic/Sudoku/records.json"
    (row,) = json.loads(sudoku.read_text())
    sudoku.write_text(json.dumps([row, row | {"id": "m2", "reference_image": None}]))

    def judge(request):
        return next((it for name, it in replies.items() if f"<{name}>" in request.text), "1")

    scorer.serve(judge=judge)
    stage = scorer.run("vigor", status=3).stages()["vigor"]
    tasks = {name: own["result"]["mean"] for name, own in stage["by"]["item.task"].items()}
    assert tasks == {"Maze": 100, "Sudoku": 25, "Sorting": None}
    symbolic = means(stage["by"]["item.domain"]["Symbolic"])
    assert (symbolic["result"], symbolic["result_macro"]) == (50, 62.5)


def test_rename_mends_the_name_of_a_field_of_vigors_records(scorer):
    write_vigor(scorer)
    records = scorer.folder / "data/ViGoR-Bench/Symbolic/Maze/records.json"
    records.write_text(records.read_text().replace("reference_text", "truth"))
    assert "reference_text" in scorer.run("vigor", out="refused", status=2).stderr
    assert not scorer.service.requests
    scorer.run("vigor", *settings("data.items.rename.reference_text=truth"))
    assert shown(scorer, "Go left.") == [[1, 2, DRAWN]] * 2


def test_vigor_reads_one_table_with_its_own_domains_and_tasks(scorer):
    write_vigor(scorer, "vigor/items.jsonl", domain="symbolic", task="maze")
    scorer.changes.append("data.items.path=data/vigor/items.jsonl")
    assert list(scorer.run("vigor").stages()["vigor"]["by"]["item.task"]) == ["maze"]
    scorer.save("outputs/m1.png", picture(60))
    stored = scorer.score("vigor", *settings("data.items.id=id"), out="stored")
    assert means(stored.metrics("vigor")) == RESULT


def test_a_users_prompt_for_a_whole_dimension_of_vigor_asks_for_a_percentage(scorer):
    write_vigor(scorer)
    scorer.serve(judge=lambda it: "Score: 40" if it.text == "Mine." else vigors_judge(it))
    mine = settings("models.process.dimensions.rule_obeying.template=Mine.")
    assert scorer.run("vigor_frames", *mine).metrics("vigor")["process_RO"]["mean"] == 40


def test_vigors_result_track_with_and_without_references(scorer):
    write_vigor(scorer)
    assert means(scorer.run("vigor").metrics("vigor")) == pytest.approx(RESULT)
    assert shown(scorer, "Go left.") == [[1, 2, DRAWN]] * 2

    scorer.service.requests.clear()
    scorer.save(f"outputs/{MAZE}.png", picture(60))
    scorer.score("vigor", *settings("graphs.solve.references.when=false"), out="blind")
    assert shown(scorer, "reasoning_success") == [[1, 60]]
    assert not shown(scorer, "Go left.")


def test_vigors_process_track_on_frames(scorer):
    write_vigor(scorer)
    assert means(scorer.run("vigor_frames").metrics("vigor")) == pytest.approx(RESULT | process(3))
    assert shown(scorer, "reasoning_accuracy") == [[1, 2, 20, 30, DRAWN]]
    assert shown(scorer, "reasoning_success") == [[1, 2, DRAWN]]

    scorer.service.requests.clear()
    for step in 9, 10:
        scorer.save(f"outputs/{MAZE}/{step}.png", picture(step))
    scorer.score("vigor_frames", out="stored")
    assert shown(scorer, "reasoning_accuracy") == [[1, 2, 9, 10]]


@pytest.mark.parametrize("stored", [True, False])
def test_vigors_process_track_on_a_video_file(scorer, stored):
    write_vigor(scorer, **({} if stored else {"video": f"../../../../outputs/{MAZE}.mp4"}))
    for step in range(20):
        scorer.save(f"steps/{step}.png", picture(16, "lime" if step == 19 else "red"))
    (scorer.folder / "outputs" / MAZE).parent.mkdir(parents=True)
    encode = ["-v", "error", "-i", "steps/%d.png", "-c:v", "mpeg4", f"outputs/{MAZE}.mp4"]
    subprocess.run([ROOT / ".env/bin/ffmpeg", *encode], cwd=scorer.folder, check=True)

    if stored:
        run = scorer.score("vigor_video")
    else:
        run = scorer.run("vigor_video", *settings("data.items.paths=video"))
    assert means(run.metrics("vigor")) == pytest.approx(RESULT | process(8))
    assert shown(scorer, "reasoning_accuracy") == [[1, 2] + [16] * 8]
    (final,) = [it for it in scorer.sent_to("judge") if "reasoning_success" in it.text]
    assert final.pictures[-1].convert("RGB").getpixel((8, 4))[1] > 200


def test_expertverse_covers_three_tasks_and_two_languages(scorer):
    scorer.save("data/expertverse/a.png", picture(1))
    scorer.save("data/expertverse/b.png", picture(2))
    columns = "id", "task", "discipline", "language", "prompt", "images"
    rows = [
        ("e", "editing", "science", "en", "Let it rust.", ["a.png"]),
        ("c", "composition", "science", "en", "Join them.", ["a.png", "b.png"]),
        ("t", "text_to_image", "history", "zh", "画一座宋代的桥。", []),
    ]
    usual = {"capability": "knowledge", "rationale": "因为如此。"}
    rows = [usual | dict(zip(columns, row, strict=True)) for row in rows]
    scorer.write_rows("data/expertverse/items.jsonl", rows)
    scorer.serve(
        editor=draw,
        judge=scores(
            knowledge_reasoning=5, visual_quality=4, input_consistency=1, rationale_alignment=3
        ),
    )
    stage = scorer.run("expertverse").stages()["expertverse"]
    assert stage["metrics"]["average"]["mean"] == pytest.approx((225 / 4 + 225 / 3) / 2)
    assert stage["metrics"]["input_consistency"]["n"] == 2
    assert stage["by"]["item.language"]["zh"]["average"]["mean"] == 75
    assert stage["by"]["item.capability"]["knowledge"]["visual_quality"]["mean"] == 75
    assert shown(scorer, "composed from several") == [[1, 2, DRAWN]]
    assert shown(scorer, "画一座宋代的桥。") == [[DRAWN]] * 2

    for row in rows:
        scorer.save(f"outputs/{row['id']}.png", picture(60))
    assert scorer.score("expertverse", out="stored").metrics("expertverse") == stage["metrics"]


def test_risebenchs_formulas(scorer):
    # The category, more columns, and the replies on consistency, reasoning and plausibility.
    cases = [
        ("temporal", {}, (5, 5, 5)),
        ("causal", {"reasoning_img": True}, (4, 3, 2)),
        ("causal", {"consistency_free": "True"}, (None, 5, 5)),
        ("spatial", {"consistency_free": True}, (None, 4, 2)),
        ("spatial", {"reference_img": "solved.png"}, (5, 1, 5)),
        ("temporal", {}, (2, 1, 1)),
        ("logical", {"reference_txt": "Seven."}, (0, 1, None)),
        ("logical", {"reference_img": "solved.png", "reasoning_wo_ins": True}, (1, 1, None)),
        ("temporal", {}, (5, "unsure", 5)),
    ]
    totals = [5, 1.2 + 1.5 + 0.4, 5, 3.2 + 0.4, (1.5 + 0.5 + 1) / 2, 1, 0.3 + 3.5, 5]
    scorer.save("data/RISEBench/data/input.png", picture(20))
    scorer.save("data/RISEBench/data/solved.png", picture(30))
    rows = []
    for number, (kind, columns, _) in enumerate(cases, 1):
        category = f"{kind}_reasoning"
        usual = {"instruction": "Do it.", "image": "input.png", "reference": "Done."}
        usual["subtask"] = "Odd" if number % 2 else "Even"
        rows.append({"index": f"{category}_{number}", "category": category} | usual | columns)
        extension = ["png", "jpg", "jpeg"][number % 3]
        scorer.save(f"outputs/images/{category}/{rows[-1]['index']}.{extension}", picture(number))
    scorer.write("data/RISEBench/data/datav2_total_w_subtask.json", json.dumps(rows))

    def judge(request):
        place = ["consistency", "reasoning", "plausibility"].index(dimension_of(request))
        return f"**Final Score:** {cases[widths(request)[-1] - 1][2][place]}"

    scorer.serve(judge=judge)
    run = scorer.score("risebench", status=3)
    found = [item["scores"].get("score") for item in run.items()]
    assert found == pytest.approx([25 * (total - 1) for total in totals] + [None])
    totals[1], totals[4] = 2.4 + 0.4, 1  # The official weights leave consistency out.
    found = [item["scores"].get("official_score") for item in run.items()]
    assert found == pytest.approx([25 * (total - 1) for total in totals] + [None])
    assert run.stages()["risebench"]["by"]["item.subtask"]["Even"]["accuracy"]["mean"] == 25
    accuracy = run.metrics("risebench")["accuracy"]
    assert (accuracy["mean"], accuracy["failed"]) == (pytest.approx(100 * 3 / 9), 1)
    with_more = [[20, 2], [30, 5], [30, 8]]
    assert [it for it in shown(scorer, "dimension: reasoning") if len(it) > 1] == with_more


def test_t2i_reasonbench_weighs_the_sets_of_questions(scorer):
    def questions(*answers):
        pairs = [((f"q{i}", f"Give {it}?"), (f"c{i}", "As told.")) for i, it in enumerate(answers)]
        return dict(entry for pair in pairs for entry in pair)

    details = {"other_details_evaluation": questions(0, 0.5)}
    files = {
        ("entity_reasoning", "entity"): {"entity_evaluation": questions(1, 1)} | details,
        ("scientific_reasoning", "scientific"): {"scientific_evaluation": questions(0)} | details,
        ("idiom_interpretation", "idiom"): {"reason_evaluation": questions(1, 0, 0.5, 0.5)},
        ("textual_image_design", "textual_image"): {"reason_evaluation": questions(1)},
    }
    for (name, short), sets in files.items():
        row = {"id": 1, "prompt": name}
        scorer.write(f"data/T2I-ReasonBench/prompts/{name}.json", json.dumps([row]))
        scorer.write(
            f"data/T2I-ReasonBench/deepseek_evaluation_qs/evaluation_{short}.json",
            json.dumps([row | sets | {"quality_evaluation": questions(1, 0.5)}]),
        )
        scorer.save(f"outputs/{name}/0001.png", picture(DRAWN))

    def judge(request):
        answers = re.findall(r"Give (.*)\?\nCriteria: As told.", request.text)
        assert not answers or "A grey strip." in request.text
        return (
            f'{{"reason": ["r"], "score": [{", ".join(answers)}]}}' if answers else "A grey strip."
        )

    scorer.serve(judge=judge)
    stage = scorer.score("t2i_reasonbench").stages()["t2i_reasonbench"]
    found = [own["accuracy"]["mean"] for own in stage["by"]["item.dimension"].values()]
    assert found == pytest.approx([70 + 7.5, 50, 0 + 7.5, 100])
    assert means(stage["metrics"]) == pytest.approx({"accuracy": 235 / 4, "quality": 75})


def test_a_panel_goes_by_its_majority(scorer):
    votes = ["111", "110", "100", "001"]
    rows = [{"tag": "t", "prompt": f"Votes {it}", "include": [{"class": "cup"}]} for it in votes]
    scorer.write_rows("data/Echo-4o/test_scripts/Geneval++.jsonl", rows)

    def member(place):
        return lambda it: f'{{"correct": {re.search(r"Votes (...)", it.text)[1][place]}}}'

    scorer.serve(editor=draw, judge=member(0), second_judge=member(1), third_judge=member(2))
    found = means(scorer.run("genevalpp_panel").metrics("genevalpp"))
    assert found == {"accuracy": 0.5, "first": 0.75, "second": 0.5, "third": 0.5, "unanimous": 0.25}


def test_a_judge_that_always_says_yes_is_at_chance_on_the_photographs(scorer):
    for line in (CONFIGS / "photographs.jsonl").read_text().splitlines():
        scorer.save(f"data/skimage/data/{json.loads(line)['output']}", picture(1))
    scorer.changes.append('models.judge={use="openai/chat", model="m"}')
    scorer.serve(judge=lambda request: "Yes.")
    accuracy = scorer.run("photographs").metrics("photographs")["accuracy"]
    assert (accuracy["mean"], accuracy["n"]) == (0.5, 20)

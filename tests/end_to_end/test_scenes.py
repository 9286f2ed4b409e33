"""The configs of test-time scaling and of the atomic skills."""

import json
from math import sqrt

import pytest
from harness import ROOT, settings
from service import Service

SCALING = ROOT / "configs/scenes_scaling.toml"
UNTRAINED = settings(*(f"stages.{name}.skip=true" for name in ("look", "sft", "verifier")))
CAPS = {f"{way}_{cap}": cap for way in ("best_of", "sequential", "redraw") for cap in (2, 4, 8)}


def outputs_of(item, node):
    calls = item["calls"].items()
    return [call["output"] for path, call in calls if path.endswith(f".{node}")]


def test_with_the_exact_verifier_the_loops_score_as_the_editors_rates_predict(workspace):
    count = 128
    exact = settings('models.verifier={use="scenes/verifier"}', "models.editor.damage=0")
    run = workspace.run(SCALING, *UNTRAINED, *exact, *settings(f"data.items.count={count}"))

    drawn, one_fault, mended = 0.75**3, 3 * 0.25 * 0.75**2, 0.75
    chances = {"one_shot": drawn, "sequential_2": drawn + one_fault * mended}
    for cap in 2, 4:
        chances[f"best_of_{cap}"] = chances[f"redraw_{cap}"] = 1 - (1 - drawn) ** cap
    for stage, chance in chances.items():
        error = sqrt(chance * (1 - chance) / count)
        assert run.metrics(stage)["right"]["mean"] == pytest.approx(chance, abs=3 * error)

    for item in run.items():
        if cap := CAPS.get(item["stage"]):
            verdicts = [output["verdict"] for output in outputs_of(item, "check")]
            stops_early = any(verdicts) and not item["stage"].startswith("best_of")
            assert len(outputs_of(item, "draw")) == (
                verdicts.index(True) + 1 if stops_early else cap
            )
            assert item["scores"]["right"] == any(verdicts)


def test_a_loop_follows_its_verifier_and_is_scored_by_the_truth(workspace):
    """The editor is flawless, and the verifier always asks to spoil its picture."""
    workspace.write("items.jsonl", '{"prompt": "one red ring"}\n')
    advice = json.dumps({"answer": False, "explanation": "", "edit_prompt": "add a red ring"})
    with Service(lambda request: advice) as service:
        changes = settings(
            'data.items={use="files/table", path="items.jsonl"}',
            f'models.vlm={{use="openai/chat", {service.options()}}}',
            'models.editor={use="scenes/editor", mistakes=0, damage=0}',
        )
        run = workspace.run(SCALING, *UNTRAINED, *changes)
    for stage in CAPS:
        assert run.metrics(stage)["right"]["mean"] == (not stage.startswith("sequential"))
    used = run.summary()["models"]["vlm"]  # Loops of one kind share their first rounds.
    assert used["calls"] + used["hits"] == sum(CAPS.values())
    assert all(len(request.pictures) == 1 for request in service.requests)


def test_the_small_verifier_can_spell_its_lessons_and_learns_to_reply(workspace):
    sizes = [f"data.{name}.count=8" for name in ("alignment", "relation", "integration")]
    steps = ["stages.look.steps=4", "stages.sft.steps=4", "stages.course.steps=100"]
    quickly = ["stages.course.batch=4", "stages.course.optimizer={learning_rate=5e-3}"]
    changes = settings("data.demonstrations.skill=relation", *sizes, *steps, *quickly)
    run = workspace.run(ROOT / "configs/scenes_skills.toml", *changes)
    for stage in "look", "sft", "course":
        assert run.metrics(stage)["loss"]["failed"] == 0
    tested = [item for item in run.items() if item["stage"].endswith("_later")]
    assert len(tested) == 24
    read = [item["calls"]["check"]["output"] for item in tested if "bad_reply" not in item]
    assert len(read) >= 12
    assert None not in [output["confidence"] for output in read]  # Best-of-N selects by it.


def test_the_papers_scaling_runs_with_small_models(workspace):
    row = {"tag": "counting", "prompt": "two red rings", "include": [{"class": "ring", "count": 2}]}
    workspace.write("items.jsonl", json.dumps(row | {"exclude": []}) + "\n")
    sizes = "layers=1, width=16, heads=2, feed_forward=16"
    small = f"text={{{sizes}}}, vision={{{sizes}, image_size=32, patch_size=16}}"
    with Service(lambda request: '{"correct": 1, "reason": ""}') as judge:
        changes = settings(
            "threads=1",
            "data.items.path=items.jsonl",
            'models.editor={use="scenes/editor"}',
            f'models.vlm={{use="vlm/chat", max_tokens=64, config={{{small}}}}}',
            "models.verifier.structured=true",
            f'models.judge={{use="openai/chat", {judge.options()}}}',
        )
        run = workspace.run(ROOT / "configs/test_time_scaling.toml", *changes)
    assert set(run.stages()) == {"one_shot", *CAPS}
    assert all(metrics["right"]["mean"] == 1 for metrics in run.all_metrics().values())
    # Stages that end with the same picture share the judge's reply.
    assert len({request.body for request in judge.requests}) == len(judge.requests)
    used = run.summary()["models"]["judge"]
    assert used["calls"] + used["hits"] == len(run.stages())

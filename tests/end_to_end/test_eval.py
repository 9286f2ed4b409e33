"""Metrics, and what failures do to them."""

import numpy as np
import pytest
from harness import EVAL, settings
from PIL import Image
from scipy import stats

ECHO = 'graphs.g.e = { model = "echo" }' + EVAL
SCORE = ECHO + 'metrics = { score = "e.value" }\n'
REFUSED, FATAL = 4, 9


def test_intervals_equal_scipy_s(workspace):
    reals = [0.1, 0.5, 0.35, 0.9, 0.4, 0.2, 0.75]
    rows = [{"value": {"real": x, "bool": x > 0.45}} for x in reals]
    metrics = workspace.run(workspace.config(SCORE, rows)).metrics()

    student = stats.t.interval(0.95, 6, np.mean(reals), stats.sem(reals))
    assert metrics["score.real"]["interval"] == pytest.approx(student)
    wilson = stats.binomtest(3, 7).proportion_ci(method="wilson")
    assert metrics["score.bool"]["interval"] == pytest.approx(wilson)


def test_pooled_macro_and_grouped_means(workspace):
    config = """
    by = ["item.task"]
    metrics.micro = "e.value"
    metrics.macro = { ports = "e.value", macro = "item.task" }
    metrics.pooled = ["e.value", "item.extra"]
    """
    rows = [{"task": "a", "value": 1}] * 3 + [{"task": "b", "value": 0, "extra": 7}]
    stage = workspace.run(workspace.config(ECHO + config, rows)).stages()["eval"]
    means = {name: metric["mean"] for name, metric in stage["metrics"].items()}
    assert means == {"micro": 3 / 4, "macro": 1 / 2, "pooled": 10 / 5}
    assert stage["metrics"]["pooled"]["n"] == 4
    assert stage["by"]["item.task"]["b"]["pooled"]["mean"] == 3.5


def test_the_table_shows_an_empty_category_in_quotes(workspace):
    rows = [{"kind": kind, "value": 1} for kind in ("", "cat")]
    config = workspace.config(ECHO + 'by = "item.kind"\nmetrics.v = "e.value"', rows)
    run = workspace.run(config)
    assert 'v (item.kind = "")' in run.stdout
    assert "v (item.kind = cat)" in run.stdout
    more = settings("stages.0.metrics.w=e.value", "stages.0.metrics.x=e.value")
    assert '\n"" ' in workspace.run(config, *more, out="wide").stdout


def test_a_number_is_one_category_however_it_is_written(workspace):
    config = 'by = "item.size"\nmetrics.macro = { ports = "e.value", macro = "item.size" }'
    rows = [{"size": size, "value": size > 2} for size in (2, 2.0, 2.5, 0, -0.0)]
    run = workspace.run(workspace.config(ECHO + config, rows))
    groups = run.stages()["eval"]["by"]["item.size"]
    counts = {size: group["macro"]["n"] for size, group in groups.items()}
    assert counts == {"0": 2, "2": 2, "2.5": 1}
    assert run.metrics()["macro"]["mean"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("tasks", [[(4, 4), (4, 4)], [(3, 7), (1, 1), (0, 5)]])
def test_a_macro_share_combines_its_classes_wilson_intervals_by_mover(workspace, tasks):
    config = """
    metrics.share = { ports = "e.value", macro = "item.task" }
    metrics.percent = { ports = "e.value", macro = "item.task", percent_of = [0, 1] }
    """
    rows = [
        {"task": task, "value": i < right}
        for task, (right, count) in enumerate(tasks)
        for i in range(count)
    ]
    metrics = workspace.run(workspace.config(ECHO + config, rows)).metrics()
    shares = np.array([right / count for right, count in tasks])
    ends = np.array([stats.binomtest(*task).proportion_ci(method="wilson") for task in tasks])
    reach = np.sqrt(np.sum((ends - shares[:, None]) ** 2, axis=0)) / len(tasks)
    expected = shares.mean() + reach * [-1, 1]
    assert metrics["share"]["interval"] == pytest.approx(expected)
    assert metrics["percent"]["interval"] == pytest.approx(100 * expected)


def test_a_failed_item_is_counted_and_left_out_and_the_run_goes_on(workspace):
    rows = [{"value": {"q": 4}}, {"id": "bad", "status": REFUSED}, {"value": {"q": 2}}]
    run = workspace.run(workspace.config(SCORE, rows), status=3)
    metric = run.metrics()["score.q"]
    assert (metric["mean"], metric["n"], metric["failed"]) == (3, 2, 1)
    assert run.stages()["eval"]["failures"] == {"refused": 1}
    assert "item bad failed at 'e' (refused): told to fail" in run.stderr


def test_a_score_that_is_no_finite_number_fails_its_item(workspace):
    config = 'graphs.g.e = { model = "echo", in = { value = nan } }' + EVAL
    run = workspace.run(workspace.config(config + 'metrics = { s = "e.value" }'), status=3)
    assert run.metrics()["s"] == {"mean": None, "n": 0, "failed": 1, "interval": None}


def test_retry_failed_runs_only_the_failed_items(workspace):
    rows = [{"value": 1}, {"value": 0, "needs_file": "ready"}, {"value": 1}]
    config = workspace.config(SCORE, rows)
    workspace.run(config, status=3)
    workspace.write("ready", "")
    workspace.run(config, status=3)
    run = workspace.run(config, "--retry-failed")
    assert run.outputs("e", "batch") == [3, 1, 3]
    assert run.metrics()["score"]["mean"] == pytest.approx(2 / 3)


def test_a_fatal_error_ends_the_run_and_keeps_what_was_done(workspace):
    config = workspace.config(SCORE + "batch = 1", [{"value": 1}, {"status": FATAL}])
    run = workspace.run(config, status=1)
    assert "'echo' (probe/echo): told to fail" in run.stderr
    assert len(run.items()) == 1


def test_a_plugin_is_held_to_its_manifest(workspace):
    config = 'models.liar.use = "probe/liar"\ngraphs.g.r.model = "liar"' + EVAL
    run = workspace.run(workspace.config(config), status=1)
    assert "promises the output 'score' as real, but it gave text" in run.stderr


VERIFY = """
data.mazes = { use = "puzzles/maze", count = 40 }
models.parrot.use = "probe/parrot"
models.verifier = { use = "prompted/verifier", backend = "parrot", template = "{{ prompt }}" }
models.paint.use = "puzzles/painter"
graphs.g.draw.model = "paint"
graphs.g.check = { model = "verifier", in = { output = "draw.image" } }
[[stages]]
kind = "eval"
data = "mazes"
"""


def verify(workspace, reply, *changes, out="out", status=0):
    changes = settings(f"data.mazes.prompt='{reply}'", *changes)
    return workspace.run(workspace.config(VERIFY), *changes, out=out, status=status)


def test_an_unreadable_verdict_is_unscored_and_its_text_is_kept(workspace):
    run = verify(workspace, "ANSWER: C", status=3)
    assert run.metrics() == {
        "check.verdict": {"mean": None, "n": 0, "failed": 40, "interval": None}
    }
    assert run.outputs("check", "reply") == ["ANSWER: C"] * 40
    assert "40 unreadable" in run.stdout


def test_a_verifier_is_asked_again_but_the_tested_model_is_not(workspace):
    sometimes = 'hmm|{"answer": true}'
    once = verify(workspace, sometimes, "models.verifier.reasks=0", out="once", status=3)
    unreadable = once.metrics()["check.verdict"]["failed"]
    assert 8 < unreadable < 32

    again = verify(workspace, sometimes, out="again", status=3).metrics()["check.verdict"]
    assert again["failed"] < unreadable
    assert again["mean"] == 1

    tested = verify(workspace, sometimes, "stages.0.tested=check", out="tested")
    metric = tested.metrics()["check.verdict"]
    assert (metric["mean"], metric["n"], metric["failed"]) == ((40 - unreadable) / 40, 40, 0)
    assert tested.stages()["eval"]["bad_replies"] == {"unreadable": unreadable}


def test_a_cut_off_reply_of_the_tested_model_takes_the_lowest_score(workspace):
    changes = "stages.0.tested=check", "stages.0.sampling.max_tokens=16", "stages.0.lowest=-1"
    run = verify(workspace, '{"answer": true} and more', *changes)
    assert run.metrics()["check.verdict"]["mean"] == -1
    assert run.stages()["eval"]["bad_replies"] == {"cut_off": 40}


def test_pictures_are_upright_srgb_with_their_transparency(workspace):
    palette = Image.new("P", (2, 1))
    palette.putpalette([255, 0, 0, 0, 0, 255])
    palette.putdata([0, 1])
    palette.save(workspace.folder / "palette.png", transparency=0)
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("L", (4, 2), 77).save(workspace.folder / "turned.jpg", exif=turned)

    config = workspace.config(ECHO, [{"value": "palette.png"}, {"value": "turned.jpg"}])
    run = workspace.run(config, "--set", "data.rows.images=value")
    first, second = (Image.open(run.folder / it["image"]) for it in run.outputs("e", "value"))
    assert [first.getpixel((x, 0)) for x in (0, 1)] == [(255, 0, 0, 0), (0, 0, 255, 255)]
    assert (second.size, second.getpixel((0, 0))) == ((2, 4), (77, 77, 77))


def test_limit_keeps_to_the_first_items(workspace):
    config = workspace.config(SCORE, [{"value": i} for i in range(10)])
    assert workspace.run(config, "--limit", "3").metrics()["score"]["mean"] == 1


def test_an_item_is_either_in_a_pooled_mean_or_counted_as_failed(workspace):
    rows = [{"value": 1, "extra": 3}, {"status": REFUSED, "extra": 100}]
    config = workspace.config(ECHO + 'metrics.pooled = ["e.value", "item.extra"]', rows)
    metric = workspace.run(config, status=3).metrics()["pooled"]
    assert (metric["mean"], metric["n"], metric["failed"]) == (2, 1, 1)


def test_a_metric_that_is_always_null_is_still_reported(workspace):
    config = workspace.config(ECHO + 'metrics.q = "e.value.typo"', [{"value": {"q": 1}}])
    run = workspace.run(config)
    assert run.metrics()["q"]["n"] == 0
    assert "'q' was null for every item" in run.stdout


def test_a_row_without_its_picture_keeps_its_id_and_its_group(workspace):
    rows = [{"id": "i7", "task": "a", "image": "absent.png"}]
    changes = settings("data.rows.images=image", "stages.eval.by=item.task")
    run = workspace.run(workspace.config(SCORE, rows), *changes, status=3)
    assert "item i7 failed" in run.stderr
    assert run.stages()["eval"]["by"]["item.task"]["a"]["score"]["failed"] == 1


def test_a_score_below_the_lowest_is_warned_of(workspace):
    run = workspace.run(workspace.config(SCORE + 'tested = "e"\nlowest = 0', [{"value": -2}]))
    assert "set 'lowest'" in run.stderr


def test_select_does_not_hide_a_failed_sample(workspace):
    changes = (
        "models.verifier.reasks=0",
        "graphs.g.check.samples=4",
        "graphs.g.check.select=verdict",
    )
    run = verify(workspace, 'hmm|{"answer": true}', *changes, status=3)
    for item in run.items():
        all_read = all(call["status"] == "ok" for call in item["calls"].values())
        assert (item["status"] == "ok") == all_read


def test_a_bad_reply_costs_a_loop_one_round(workspace):
    changes = (
        "stages.0.tested=check",
        "graphs.g.check.repeat={ max = 3, until = 'verdict' }",
        "stages.0.metrics={ passed = 'check.verdict', rounds = 'check.rounds' }",
    )
    scores = [
        item["scores"] for item in verify(workspace, 'hmm|{"answer": true}', *changes).items()
    ]
    assert {(it["passed"], it["rounds"]) for it in scores} == {(1, 1), (1, 2), (1, 3), (0, 3)}

"""`import redraft`, and `redraft init`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas
import pytest
import redraft
from harness import EVAL, ROOT
from PIL import Image
from test_serve import RED, wait_until

FUNCTIONS = """
from PIL import Image
import redraft

def flip(output: Image.Image) -> Image.Image:
    return output.transpose(Image.Transpose.ROTATE_90)

def shout(text: str, mark: str = "!") -> str:
    return text.upper() + mark

def closeness(completion: str, answer: float) -> float:
    if answer == 0:
        raise redraft.TimedOut("no judge")
    if not completion.isdigit():
        raise redraft.BadInput("no number", port="completion")
    return -abs(int(completion) - answer)
"""
CONFIG = """
models.flip.use = "f.py:flip"
models.shout.use = "f.py:shout"
models.near.use = "f.py:closeness"
graphs.flip.n.model = "flip"
graphs.shout.n.model = "shout"
graphs.near.n.model = "near"
"""


@pytest.fixture
def config(workspace):
    workspace.write("f.py", FUNCTIONS)
    return workspace.write("c.toml", CONFIG)


def test_pictures_are_images_or_paths_and_text_is_text(config):
    RED.save("red.jpg")
    turned = RED.getexif()
    turned[0x0112] = 6
    RED.copy().save("turned.jpg", exif=turned)
    del turned[0x0112]
    with redraft.open(config, set={"models.shout.mark": "¡\n"}) as engine:
        assert engine.graphs == ["flip", "shout", "near"]
        given = [RED, "red.jpg", Path("red.jpg"), "turned.jpg", Image.open("turned.jpg")]
        results = engine.run("flip", [{"output": it} for it in given])
        assert [it["outputs"]["n"]["image"].size for it in results] == [(3, 5)] * 3 + [(5, 3)] * 2
        texts = ["red.jpg", "data:image/png;base64,AAAA"]
        assert engine.run("shout", [{"text": text} for text in texts]) == [
            {"outputs": {"n": {"text": text.upper() + "¡\n"}}, "failure": None} for text in texts
        ]
        assert engine.usage()["shout"]["calls"] == 2
        with pytest.raises(redraft.ProgramError, match="REDRAFT_TOKEN"):
            redraft.Engine(engine.url)
    with pytest.raises(redraft.ProgramError, match="no redraft server answers"):
        engine.run("shout", [])


def test_many_items_go_in_as_many_requests_as_the_limits_need(config, monkeypatch):
    monkeypatch.setenv("REDRAFT_MAX_REQUEST_ITEMS", "7")
    monkeypatch.setenv("REDRAFT_MAX_REQUEST_BYTES", "200")
    texts = ["a" * size for size in range(60)]
    with redraft.open(config, graphs=["shout"]) as engine:
        results = engine.run("shout", ({"text": text} for text in texts))
    assert [it["outputs"]["n"]["text"] for it in results] == [it.upper() + "!" for it in texts]


def test_a_bad_config_raises_the_program_s_message(config):
    with pytest.raises(redraft.ProgramError, match="did you mean 'mark'"):
        redraft.open(config, set={"models.shout.marc": "?"})


def test_the_server_ends_with_a_process_that_is_killed(config):
    script = "import redraft, sys, os; e = redraft.open(sys.argv[1]); print(e.url); os._exit(0)"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "sdk/python")}
    url = subprocess.check_output(
        [sys.executable, "-uc", script, config], env=environment, text=True
    )

    def has_ended():
        with pytest.raises(redraft.ProgramError) as error:
            redraft.Engine(url.strip())
        return "no redraft server answers" in str(error.value)

    wait_until(has_ended)


def test_a_reward_pays_a_bad_reply_least_and_a_judge_s_failure_nothing(config):
    with redraft.open(config) as engine:
        reward = engine.reward("near")
        turns = [[{"role": "assistant", "content": text}] for text in ("7", "2", "many", "7")]
        with pytest.warns(match="1 completion.s. have no score: no judge"):
            paid = reward(["p"] * 4, turns, answer=[7, 7, 7, 0], trainer_state=object())
        assert paid == [0, -5, -5, None]
        assert reward.__name__ == "near"
        with pytest.raises(redraft.ProgramError, match="no completion could be scored: no judge"):
            reward(["p"], ["7"], answer=[0])
        with pytest.raises(redraft.ProgramError, match="reads 'answer'"):
            reward(["p"], ["7"])
        with pytest.raises(redraft.ProgramError, match="did you mean 'n.score'"):
            engine.reward("near", "n.scor")


def reward_from(workspace, code):
    workspace.write("f.py", code)
    return redraft.open(
        workspace.write("c.toml", 'models.f.use = "f.py:f"\ngraphs.g.n.model = "f"')
    )


@pytest.mark.parametrize(
    "code",
    [
        "def f(completion, **kw):\n    return completion == kw.get('answer')",
        "def f(completions: list[str], **kw) -> list[float]:\n"
        "    return [a == b for a, b in zip(completions, kw['answer'])]",
        "def f(completions: list[list[dict]], answer: list[str]) -> list[float]:\n"
        "    return [a[0].get('content') == b for a, b in zip(completions, answer)]",
    ],
    ids=range(3),
)
def test_functions_that_were_written_for_trl(workspace, code):
    contents = [{"content": it} for it in ("a", "data:image/png;base64,xx", "\ud800")] + [{}]
    turns = [[{"role": "assistant"} | content] for content in contents]
    with reward_from(workspace, code) as engine:
        assert engine.reward("g")(["p"] * 4, turns, answer=["a"] * 4) == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f(completion): import absent", "No module named 'absent'"),
        ("async def f(completion): open('absent')", "FileNotFoundError"),
        ("def f(completion): return None", "it returned None"),
        ("def f(completion: list[str]): ...", "takes 'completion' as list<text>"),
        ("def f(completions): return [1]", "to take a batch"),
    ],
)
def test_a_broken_reward_is_never_a_zero(workspace, code, message):
    with reward_from(workspace, code) as engine, pytest.raises(redraft.ProgramError, match=message):
        engine.reward("g")(["p"], ["a"])


def test_an_exception_that_a_completion_causes_scores_the_lowest_and_is_shown(workspace):
    with reward_from(workspace, "def f(completion): return int(completion)") as engine:
        with pytest.warns(match="(?s)scores the lowest.*ValueError"):
            assert engine.reward("g")(["p"] * 2, ["3", "a"]) == [3, 0]
        with pytest.raises(ValueError, match="past the 64 bits"):
            engine.run("g", [{"completion": 2**70}])


def test_a_run_loads_as_a_table(workspace):
    workspace.write("f.py", "def size(text: str): return len(text)")
    rows = [{"text": "=a"}, {"text": "b\u2028cd"}]
    workspace.run(
        workspace.config('models.r.use = "f.py:size"\ngraphs.g.r.model = "r"' + EVAL, rows)
    )
    run = redraft.load("out")
    table = pandas.DataFrame(run.items)
    assert list(table["item.text"]) == ["=a", "b\u2028cd"]
    assert list(table["scores.r.score"]) == [2, 4]
    assert run.summary["stages"]["eval"]["metrics"]["r.score"]["mean"] == 3
    with pytest.raises(redraft.ProgramError, match="eval"):
        redraft.load("out", "evil")


def test_each_shipped_config_comes_with_all_that_it_names(workspace):
    names = workspace.redraft("init").stdout.split()
    assert {"maze", "benchmarks/rover_ig"} <= set(names)
    workspace.environment["HF_HUB_OFFLINE"] = "1"
    # A copy, since the checkout may hold data sets that its user has downloaded.
    shipped = shutil.copytree(ROOT / "configs", workspace.folder / "checkout/configs")

    def check(config):
        process = workspace.start("check", config)
        process.communicate()
        return process.returncode

    for name in names:
        workspace.folder = Path.cwd() / name
        workspace.folder.mkdir(parents=True)
        workspace.redraft("init", name)
        assert check(f"{name}.toml") == check(shipped / f"{name}.toml"), name


@pytest.mark.parametrize(("name", "folder"), [("risebench", "RISEBench"), ("vigor", "ViGoR-Bench")])
def test_a_copied_config_looks_for_its_data_in_the_working_folder(workspace, name, folder):
    workspace.redraft("init", f"benchmarks/{name}")
    _, complaint = workspace.start("check", f"benchmarks/{name}.toml").communicate()
    assert f"{workspace.folder}/data/{folder}" in complaint


def test_init_replaces_nothing(workspace):
    workspace.redraft("init", "maze")
    assert "wrote" not in workspace.redraft("init", "maze.toml").stdout
    mine = workspace.write("maze.toml", "# mine")
    assert (
        "differs from the shipped file"
        in workspace.redraft("init", "maze_control", status=2).stderr
    )
    assert mine.read_text() == "# mine"
    assert not (workspace.folder / "maze_control.toml").exists()
    assert "did you mean 'maze'" in workspace.redraft("init", "mase", status=2).stderr

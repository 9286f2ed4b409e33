"""Plugins in Python: the manual's examples, values, training, and the package itself."""

import json
import math
import re
import subprocess
import sys

import pytest
from harness import EVAL, ROOT, settings
from PIL import Image

PLUGINS = "--plugin-path", ROOT / "tests/python_plugins"
# tests/manual runs the section before.
MANUAL = (ROOT / "docs/python.md").read_text().partition("## A plugin with a manifest")[2]


@pytest.fixture(autouse=True)
def interpreter(workspace):
    workspace.environment["REDRAFT_PYTHON"] = sys.executable


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", MANUAL, re.S)


@pytest.fixture
def manual(workspace):
    """One plugin with every component that the manual shows."""
    more = """
[components.length]
role = "reward"
inputs.prompt = { type = "text" }
options.limit = { type = "integer", default = 40 }
[components.squares]
role = "source"
[components.agrees]
role = "reward"
prompted = true
inputs.prompt = { type = "text" }
"""
    workspace.write("colours/plugin.toml", blocks("toml")[0] + more)
    workspace.write("colours/colours.py", "\n".join(blocks("python")[:4]))
    return "--plugin-path", "colours"


def test_the_manuals_reward(workspace, manual):
    config = workspace.write("try.toml", blocks("toml")[1])
    assert workspace.run(config, *manual, out="mazes").metrics()["bright.score"]["n"] == 8

    Image.new("L", (3, 2), 51).save(workspace.folder / "dark.png")
    table = 'data.mazes={ use = "files/table", path = "rows.jsonl", images = ["images"] }'
    workspace.write("rows.jsonl", '{"images": "dark.png"}\n')
    config.write_text(re.sub("data.mazes.*", table, config.read_text()))
    assert workspace.run(config, *manual).outputs("bright", "score") == [pytest.approx(0.4)]


def test_the_manuals_source_and_batched_model(workspace, manual):
    config = """
data.squares.use = "colours/squares"
models.length.use = "colours/length"
graphs.g.length.model = "length"
"""
    run = workspace.run(workspace.write("config.toml", config + EVAL), *manual)
    assert run.outputs("length", "score") == [18 / 40] * 10 + [19 / 40] * 90


def test_the_manuals_prompted_component(workspace, manual):
    config = """
models.parrot.use = "probe/parrot"
models.agrees = { use = "colours/agrees", backend = "parrot" }
graphs.g.agrees.model = "agrees"
"""
    source = workspace.folder / "colours/colours.py"
    source.write_text(source.read_text().replace(" Answer yes or no.", ""))
    rows = [{"prompt": "Yes."}, {"prompt": "perhaps"}, {"prompt": "no"}]
    run = workspace.run(workspace.config(config + EVAL, rows), *manual, status=3)
    assert [item["status"] for item in run.items()] == ["ok", "unreadable", "ok"]
    assert run.items()[0]["calls"]["agrees"]["output"] == {"score": 1, "reply": "Yes."}
    assert run.metrics()["agrees.score"]["mean"] == 0.5


def test_every_kind_of_value_crosses_both_ways(workspace):
    names = "plain nan ambiguous loose rgb rgba grey palette dense transposed reversed broadcast"
    names = [*names.split(), "file", "scalar", "empty", "bools", "torch"]
    config = """
models.make.use = "shapes/make"
models.check.use = "shapes/check"
models.native = { use = "probe/echo", isolate = true }
graphs.g.make.model = "make"
graphs.g.native = { model = "native", in = { value = "make.value" } }
graphs.g.check = { model = "check", in = { value = "native.value" } }
[[stages]]
kind = "eval"
metrics = { same = "check.same" }
"""
    run = workspace.run(workspace.config(config, [{"name": name} for name in names]), *PLUGINS)
    assert dict(zip(names, run.outputs("check", "same"), strict=True)) == dict.fromkeys(names, True)


def test_changing_an_image_changes_no_other_items(workspace):
    config = """
data.mazes = { use = "puzzles/maze", count = 1 }
models.scribble.use = "shapes/scribble"
graphs.g.scribble = { model = "scribble", samples = 3, select = "red" }
[[stages]]
kind = "eval"
metrics = { red = "scribble.red" }
"""
    run = workspace.run(workspace.write("config.toml", config), *PLUGINS)
    assert run.metrics()["red"]["mean"] == 0  # The corner is a black wall.


def test_the_runtime_decodes_a_file_upright(workspace):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (16, 8)).save(workspace.folder / "turned.jpg", exif=exif)
    config = """
models.decode.use = "shapes/decode"
graphs.g.decode.model = "decode"
graphs.g.count = { model = "echo", in = { value = "decode.size" } }
[[stages]]
kind = "eval"
metrics = { batch = "count.batch" }
"""
    rows = [{"file": "turned.jpg"}, {"file": "rows.jsonl"}]
    turned, text = workspace.run(workspace.config(config, rows), *PLUGINS, status=3).items()
    assert turned["calls"]["decode"]["output"]["size"] == [8, 16]
    assert text["status"] == "bad_input"


COIN = """
models.coin.use = "coin/coin"
graphs.g.flip.model = "coin"
[[stages]]
name = "train"
train = "flip"
optimizer = { learning_rate = 1 }
"""
RL = """
kind = "rl"
steps = 6
batch = 1
group = 16
save_every = 1
rewards = { heads = "flip.heads" }
advantage = { use = "advantages/grpo", scale = "none" }
"""


def weight(run):
    return json.loads(run.checkpoint("train")["coin.json"])[0]


def test_a_python_policy_learns_from_demonstrations(workspace):
    stage = 'kind = "sft"\nsteps = 1\nbatch = 4\ntarget = { heads = "item.heads" }'
    rows = [{"heads": heads} for heads in (1, 1, 1, 0)]
    run = workspace.run(workspace.config(COIN + stage, rows), *PLUGINS)
    assert weight(run) == pytest.approx(3 / 4 - 1 / 2)
    assert run.curve("loss") == [pytest.approx(math.log(2))]


def test_a_python_policy_learns_from_rewards(workspace):
    # With a share m of heads, the mean of (heads - m) * (heads - p) is m * (1 - m), whatever p is.
    run = workspace.run(workspace.config(COIN + RL), *PLUGINS)
    assert weight(run) > 0.5
    assert weight(run) == pytest.approx(sum(m * (1 - m) for m in run.curve("heads")), rel=1e-5)
    held_back = workspace.run("config.toml", *PLUGINS, *settings("stages.0.kl=1"), out="kl")
    assert 0 < weight(held_back) < weight(run)


def test_a_python_policy_drops_a_gradient_that_is_not_finite(workspace):
    huge = settings("stages.0.advantage.weights.heads=1e300")
    run = workspace.run(workspace.config(COIN + RL), *PLUGINS, *huge)
    assert run.stderr.count("is not finite, so it was not applied") == 6
    assert weight(run) == 0


def test_losing_trained_weights_ends_the_run_and_it_resumes(workspace):
    config = workspace.config(COIN + RL)
    arguments = *PLUGINS, *settings("models.coin.dies_if=trap")
    unbroken = workspace.run(config, *arguments, out="unbroken")
    workspace.write("trap", "")
    stderr = workspace.run(config, *arguments, status=1).stderr
    assert "exited with status 1, and took with it what it had learnt" in stderr

    workspace.write("trap", "")  # What has only been loaded can be loaded again.
    resumed = workspace.run(config, *arguments, status=3)
    assert len(resumed.curve("heads")) == 6
    assert resumed.curve("heads")[0] == unbroken.curve("heads")[0]
    assert json.loads(resumed.checkpoint("train")["coin.json"])[2] == 6


def test_it_installs_with_pip_and_needs_nothing_else(workspace, manual):
    folder = workspace.folder
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "bare"], check=True)
    bare = folder / "bare/bin/python"
    config = workspace.write("try.toml", blocks("toml")[1])
    source = folder / "colours/colours.py"
    source.write_text("import redraft\n@redraft.component\ndef brightness(images): return 1\n")
    run = workspace.run(config, *manual, *settings(f"models.bright.python={bare}"), status=1)
    assert f"images need Pillow; install it with: {bare} -m pip install pillow" in run.stderr

    (site,) = folder.glob("bare/lib/*/site-packages")
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--target", site]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *offline, ROOT / "sdk/python"]
    subprocess.run(pip, check=True)
    assert (site / "redraft/py.typed").exists()
    script = "import colours; print(colours.brightness([]))"
    assert subprocess.check_output([bare, "-c", script], cwd=source.parent) == b"1\n"


def own_reward(workspace, code, rows):
    manifest = """
name = "own"
version = "1.0.0"
abi = 1
python = "own.py"
[components.reward]
role = "reward"
inputs.n = { type = "integer" }
options.limit = { type = "integer", default = 1 }
"""
    workspace.write("own/plugin.toml", manifest)
    workspace.write("own/own.py", f"import os, redraft\n@redraft.component\n{code}\n")
    graph = 'models.r.use = "own/reward"\ngraphs.g.r.model = "r"'
    return workspace.config(graph + EVAL, [{"n": n} for n in rows]), "--plugin-path", "own"


def test_a_stretch_of_items_that_raise_does_not_block_the_rest(workspace):
    config = own_reward(workspace, "def reward(n): return 1 / n", [1] + [0] * 12 + [2])
    metric = workspace.run(*config, status=3).metrics()["r.score"]
    assert (metric["mean"], metric["failed"]) == (0.75, 12)


def test_a_misspelt_parameter_is_refused_even_with_a_default(workspace):
    config = own_reward(workspace, "def reward(n, limt=2): return n", [1])
    assert "did you mean 'limit'" in workspace.run(*config, status=2).stderr


def test_a_child_is_not_restarted_on_other_code(workspace):
    code = "def reward(n):\n  if n: return n\n  os.utime(__file__)\n  os._exit(1)"
    run = workspace.run(*own_reward(workspace, code, [1, 0, 1]), status=1)
    assert "has changed since the run began" in run.stderr


def test_a_run_remembers_the_version_that_it_began_with(workspace):
    config = own_reward(workspace, "def reward(n): return 1", [1])
    first = workspace.run(*config).summary()
    manifest = workspace.folder / "own/plugin.toml"
    manifest.write_text(re.sub('version = ".*"', 'version = "9.0.0"', manifest.read_text()))
    for _ in range(2):
        run = workspace.run(*config)
        assert run.summary()["plugins"]["own"]["earlier"] == [first["plugins"]["own"]]

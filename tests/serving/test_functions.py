"""`use = "reward.py:name"`: a Python function or class with no manifest."""

import textwrap

import pytest
from harness import EVAL, settings
from PIL import Image

ROWS = [{"text": "a"}, {"text": "bcd"}]


def experiment(workspace, code, name="reward", keys="", rows=ROWS):
    workspace.write("reward.py", textwrap.dedent(code))
    model = f'models.r = {{ use = "reward.py:{name}"{keys} }}\ngraphs.g.r.model = "r"'
    return workspace.config(model + EVAL, rows)


def scores(workspace, *arguments, **options):
    return workspace.run(experiment(workspace, *arguments, **options)).outputs("r", "score")


@pytest.mark.parametrize(
    "code",
    [
        "def reward(text): return len(text)",
        "def reward(text: str) -> float: return len(text)",
        "from __future__ import annotations\ndef reward(text: str | None) -> int: return len(text)",
        "async def reward(text: str) -> float: return len(text)",
        "def reward(text: list[str]) -> list[float]: return [len(it) for it in text]",
        "async def reward(text: list[str]) -> list[float]: return map(len, text)",
        "class reward:\n    def __call__(self, text: str): return len(text)",
        "class reward:\n    async def __call__(self, text): return len(text)",
        "import functools\n@functools.cache\ndef reward(text: str): return len(text)",
        "import functools\nreward = functools.partial(lambda k, text: k * len(text), 1)",
        "print('hello')\ndef reward(text, seed, item, measure=len, **rest): return measure(text)",
        "import functools\nasync def later(text): return len(text)\n"
        "reward = functools.wraps(later)(lambda **given: later(**given))",
    ],
    ids=range(12),
)
def test_a_returned_number_is_the_score(workspace, code):
    assert scores(workspace, code) == [1, 3]


def test_a_default_is_the_config_s_to_change_unless_it_is_blank(workspace):
    code = """
        def reward(text: str, more: str = "", scale: float = 2, *, add: int | None = None):
            return len(text + more) * scale + (add or 0)
    """
    rows = [{"text": "a", "add": 50, "scale": 50}, {"text": "a", "more": "bc"}]
    config = experiment(workspace, code, rows=rows)
    assert workspace.run(config).outputs("r", "score") == [2, 6]
    changed = workspace.run(config, *settings("models.r.scale=10", "models.r.add=1"), out="changed")
    assert changed.outputs("r", "score") == [11, 31]


def test_a_class_is_made_once_from_its_options(workspace):
    workspace.write("words.txt", "bcd")
    code = """
        from pathlib import Path
        from typing import Literal

        class Known:
            def __init__(self, words: Path, sign: Literal["+", "-"] = "+"):
                self.words, self.sign, self.calls = words.read_text().split(), sign, 0

            def __call__(self, text: str) -> float:
                self.calls += 1
                return float(f"{self.sign}{self.calls + 10 * (text in self.words)}")
    """
    assert scores(workspace, code, "Known", ', words = "words.txt", sign = "-"') == [-1, -12]


def test_hints_give_the_ports_and_their_types(workspace):
    Image.new("RGB", (5, 3)).save(workspace.folder / "a.png")
    workspace.write(
        "reward.py",
        textwrap.dedent("""
        from typing import TypedDict
        from PIL import Image

        class Size(TypedDict):
            score: float
            half: Image.Image

        def size(output: Image.Image, label: str) -> Size:
            return {"score": output.width + len(label), "half": output.resize((2, 1))}

        def sides(output: Image.Image) -> dict[str, float]:
            return {"wide": output.width, "high": output.height}
        """),
    )
    workspace.write("rows.csv", "output,label\na.png,1.50\n")
    config = workspace.write(
        "c.toml",
        """
        data.rows = { use = "files/table", path = "rows.csv", images = "output" }
        models = { size.use = "reward.py:size", sides.use = "reward.py:sides" }
        graphs.g = { a.model = "size", b = { model = "sides", in.output = "a.half" } }
        """
        + EVAL,
    )
    run = workspace.run(config)
    assert run.outputs("a", "score") == [9]
    assert run.outputs("b", "scores") == [{"wide": 2, "high": 1}]
    wrong = workspace.redraft("check", config, *settings("graphs.g.b.in.output=a.score"), status=2)
    assert "takes image, but a.score is real" in wrong.stderr


def test_async_calls_overlap_and_a_batch_is_one_call(workspace):
    code = """
        import asyncio
        begun = []

        async def reward(text: str):
            begun.append(text)
            while len(begun) < 2:
                await asyncio.sleep(0)
            return len(begun)

        def batched(text: list[str]) -> list[int]:
            return [len(text)] * len(text)
    """
    assert scores(workspace, code) == [2, 2]
    run = workspace.run(experiment(workspace, code, "batched"), out="batched")
    assert run.outputs("r", "score") == [2, 2]


@pytest.mark.parametrize(
    "code",
    [
        "def reward(text): return 1 / (len(text) - 1)",
        "async def reward(text): return 1 / (len(text) - 1)",
        "def reward(text: list) -> list[float]: return [1 / (len(it) - 1) for it in text]",
    ],
)
def test_an_exception_fails_its_item_with_its_traceback(workspace, code):
    run = workspace.run(experiment(workspace, code), status=3)
    failed, fine = run.items()
    assert "ZeroDivisionError" in failed["failure"]["message"]
    assert code in failed["calls"]["r"]["output"]["traceback"]
    assert fine["scores"] == {"r.score": 0.5}
    assert run.stderr.count("Traceback") == 1


@pytest.mark.parametrize(
    ("code", "keys", "message"),
    [
        ("def rewards(text): ...", "", "no function or class 'reward'; did you mean 'rewards'?"),
        ("def reward(text:", "", "SyntaxError"),
        ("import absent_module", "", "No module named 'absent_module' (reward.py:1); install it"),
        ("raise SystemExit(3)", "", "SystemExit"),
        ("import os; os._exit(1)", "", "ended while it imported"),
        ("def reward(text: set): ...", "", "the parameter 'text' is a set, which no port carries"),
        ("def reward(text: 'Absent'): ...", "", "its type hints cannot be read"),
        ("class reward: ...", "", "needs the method `__call__`"),
        ("def reward(txet): ...", "", "needs 'txet'"),
        ("def reward(text, *, cache=True): ...", "", "'cache' has the name of one of redraft's"),
        ("def reward(text, limit): ...", ", limit = 1", "put that parameter after a *"),
        ("def reward(text) -> list[str]: ...", "", "`text: list[str]` for a batch"),
        ("def reward(text, limit: int = 1): ...", ", limt = 1", "did you mean 'limit'?"),
        ("def reward(text, limit: int = 1): ...", ', limit = "x"', "'limit' must be"),
        ("def reward(text, *, limit): ...", "", "limit"),
    ],
)
def test_a_mistake_is_named_at_its_line_of_the_config(workspace, code, keys, message):
    error = workspace.redraft("check", experiment(workspace, code, keys=keys), status=2).stderr
    assert message in error
    assert "config.toml:" in error


def test_the_file_and_what_it_imports_count_in_the_identity(workspace):
    workspace.write("helpers/measure.py", "def size(text): return len(text)")
    config = experiment(
        workspace, "from helpers.measure import size\nreward = lambda text: size(text)"
    )
    first = workspace.run(config)
    workspace.write("unrelated.py", "")
    assert "Resuming" in workspace.run(config).stderr
    assert "Resuming" in workspace.run(first.folder / "config.toml").stderr

    workspace.write("helpers/measure.py", "def size(text): return 2 * len(text)")
    assert "measure.py" in workspace.run(config, status=2).stderr


def test_a_cached_result_is_made_again_when_the_code_changes(workspace):
    for out, factor in enumerate([1, 1, 20]):
        code = f"def reward(text): return {factor} * len(text)"
        run = workspace.run(experiment(workspace, code, keys=", cache = true"), out=str(out))
        assert run.outputs("r", "score") == [factor, 3 * factor]
        assert run.summary()["models"]["r"]["hits"] == (2 if out == 1 else 0)


def test_it_is_packed_with_what_it_uses_and_nothing_else(workspace):
    workspace.write("measure.py", "size = len")
    workspace.write("notes.txt", "private")
    code = "from measure import size\ndef TextSize(text: list[str], *, k=1) -> list[int]:\n"
    config = experiment(workspace, code + "    return [k * size(it) for it in text]", "TextSize")
    packed = workspace.redraft("plugin", "pack", "reward.py:TextSize")
    assert "files: measure.py, plugin.toml, reward.py\n" in packed.stderr
    workspace.redraft("plugin", "install", packed.stdout.strip())
    for name in "reward.py", "measure.py":
        (workspace.folder / name).unlink()
    run = workspace.run(config, *settings("models.r.use=reward/text_size", "models.r.k=2"))
    assert run.outputs("r", "score") == [2, 6]


def test_it_rewards_a_policy(workspace):
    workspace.write("reward.py", "def heads(heads: float): return heads")
    config = workspace.config("""
        models.coin.use = "probe/coin"
        models.r.use = "reward.py:heads"
        graphs.g = { toss.model = "coin", r = { model = "r", in.heads = "toss.heads" } }

        [[stages]]
        kind = "rl"
        train = "toss"
        rewards.heads = "r.score"
        advantage.use = "advantages/grpo"
        steps = 30
        batch = 1
        group = 16
        optimizer.learning_rate = 0.2
    """)
    curve = workspace.run(config).curve("heads")
    assert curve[0] < 0.8 < curve[-1]


def test_the_wheel_s_libtorch_is_not_on_its_path(workspace):
    workspace.environment |= {
        "LD_LIBRARY_PATH": "/wheel:/own",
        "REDRAFT_USERS_LIBRARY_PATH": "/own",
    }
    code = "import os\nassert os.environ['LD_LIBRARY_PATH'] == '/own'\nreward = lambda text: 1"
    assert scores(workspace, code) == [1, 1]

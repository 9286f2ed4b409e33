"""Runs the redraft program in a scratch folder, as a user would."""

import contextlib
import json
import os
import re
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("REDRAFT_BUILD", ROOT / "build"))
PROGRAM = BUILD / "bin/redraft"
MAZE = ROOT / "configs/maze.toml"
MAZE_EDITOR = ROOT / "configs/maze_editor.toml"

PRELUDE = """\
data.rows = { use = "files/table", path = "rows.jsonl" }
models.echo = { use = "probe/echo" }
"""
EVAL = '\n[[stages]]\nkind = "eval"\n'


slow = pytest.mark.skipif(
    "REDRAFT_SLOW_TESTS" not in os.environ, reason="REDRAFT_SLOW_TESTS is unset"
)


def manual_section(page, heading):
    """The text under a heading of the second level, with its subsections."""
    _, section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")
    return section.partition("\n## ")[0]


def manual_block(page, words):
    """The page's first block of commands that has these words."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return next(block for block in blocks if words in block)


def real_data(name):
    folder = Path(os.environ.get("REDRAFT_TEST_DATA", "absent")) / name
    if not folder.exists():
        pytest.skip(f"REDRAFT_TEST_DATA does not name a folder with {name}")
    return folder.resolve()


def settings(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


SMALL_MAZE = settings(
    "threads=1",
    "data.test.count=32",
    "stages.sft.steps=60",
    "stages.bppo.steps=12",
    "stages.bppo.batch=8",
)
# On mazes this small, a short SFT leaves an editor that is right in only some rollouts.
SMALL_MAZE_EDITOR = settings(
    *(f"data.{name}.size=3" for name in ("demonstrations", "train", "test")),
    "data.test.count=8",
    "models.editor.config.encoder_layers=2",
    "stages.sft.steps=60",
    "stages.sft.optimizer.warmup=5",
    "stages.flow_grpo.steps=3",
    "stages.flow_grpo.rewards.solved=check.progress",
)


class Run:
    def __init__(self, workspace, out, process):
        self.workspace = workspace
        self.folder = workspace.folder / out
        self.stdout = process.stdout
        self.stderr = process.stderr

    def stages(self):
        return self.summary()["stages"]

    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    def metrics(self, stage="eval"):
        return self.stages()[stage]["metrics"]

    def all_metrics(self):
        return {name: stage["metrics"] for name, stage in self.stages().items()}

    def items(self):
        lines = self.workspace.redraft("export", self.folder).stdout.split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def outputs(self, node, port):
        return [item["calls"][node]["output"][port] for item in self.items()]

    def curve(self, name, stage="*"):
        sql = "SELECT mean FROM metrics WHERE name = ? AND stage GLOB ? ORDER BY step"
        return [mean for (mean,) in query(self.folder, sql, name, stage)]

    def checkpoint(self, stage):
        (folder,) = (self.folder / "checkpoints" / stage).iterdir()
        return {
            str(file.relative_to(folder)): file.read_bytes()
            for file in folder.rglob("*")
            if file.is_file()
        }


def assert_equal_runs(run, unbroken):
    assert run.all_metrics() == unbroken.all_metrics()
    assert run.curve("train/gradient_norm") == unbroken.curve("train/gradient_norm")
    assert run.checkpoint("bppo") == unbroken.checkpoint("bppo")
    assert run.items() == unbroken.items()


def query(folder, sql, *arguments, timeout=30):
    address = f"file:{folder / 'run.sqlite'}?mode=rw"  # To roll back what a kill cut short.
    with contextlib.closing(sqlite3.connect(address, uri=True, timeout=timeout)) as database:
        return database.execute(sql, arguments).fetchall()


class Workspace:
    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | {
            "REDRAFT_HOME": str(folder / "home"),
            "REDRAFT_PLUGIN_PATH": str(BUILD / "test_plugins"),
        }
        self.environment["no_proxy"] = "127.0.0.1"
        for name in "LD_LIBRARY_PATH", "OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY":
            self.environment.pop(name, None)
        if "REDRAFT_TEST_DEVICE" in os.environ:  # A GPU's driver may be found only there.
            self.environment["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
        (folder / "home").mkdir()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def config(self, text, rows=({},)):
        self.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        self.write("config.toml", PRELUDE + text)
        return "config.toml"

    def start(self, *arguments, launcher=()):
        return subprocess.Popen(
            [*launcher, PROGRAM, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def shell(self, script, folder=None):
        process = subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=folder or self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, script + process.stderr
        return process.stdout

    def redraft(self, *arguments, status=0):
        process = self.start(*arguments)
        stdout, stderr = process.communicate()
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def run(self, config, *arguments, out="out", status=0):
        return Run(self, out, self.redraft("run", config, "--out", out, *arguments, status=status))

    @contextlib.contextmanager
    def held(self, config, *arguments):
        """A run in `out` that has come to a probe/echo's `hold_at`. It is killed at the end."""
        hold = self.write("hold", "")
        with self.start("run", config, "--out", "out", *arguments) as process:
            try:
                while not hold.read_text():
                    assert process.poll() is None, process.communicate()
                    time.sleep(0.002)
                yield process
            finally:
                process.kill()
        hold.unlink()

    def wait_for(self, process, sql, out="out"):
        """Returns once the query finds a row in the database of the run in progress."""
        while process.poll() is None:
            # It may have no tables yet, or be locked. SQLite's own waits would grow to 0.1 s.
            with contextlib.suppress(sqlite3.OperationalError):
                if query(self.folder / out, sql, timeout=0):
                    return
            time.sleep(0.002)
        raise AssertionError(f"the run ended first: {process.communicate()}")

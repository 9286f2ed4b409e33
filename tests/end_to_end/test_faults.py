"""Each fault ends in a right resume, or in a clear message with nothing lost."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from budgets import MIB, run_measured
from harness import EVAL, MAZE, SMALL_MAZE, Run, Workspace, assert_equal_runs, query, settings, slow

KILLS = int(os.environ.get("REDRAFT_TEST_KILLS", 4))
OPTIONS = SMALL_MAZE + settings(
    "data.test.count=96",
    "stages.sft.steps=40",
    "stages.sft.save_every=4",
    "stages.bppo.save_every=2",
    "stages.bppo.kl=0.01",
    *(f"stages.{name}.batch=8" for name in ("before", "warm", "after")),
)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("unbroken")).run(MAZE, *OPTIONS)


def files_of(run):
    """TensorBoard's files are one for each process."""
    names = (str(path.relative_to(run.folder)) for path in run.folder.rglob("*"))
    return {name for name in names if not name.startswith("tensorboard")}


def assert_resumed_whole(run, unbroken):
    assert_equal_runs(run, unbroken)
    assert files_of(run) == files_of(unbroken)
    for picture in unbroken.folder.glob("images/*/*"):
        assert (
            run.folder / picture.relative_to(unbroken.folder)
        ).read_bytes() == picture.read_bytes()


TWO_POLICIES = f"""
include = "{MAZE}"
models.look.use = "probe/glance"
graphs.solve.redraw.model = "editor"
graphs.solve.redraw.in = {{ instruction = "item.prompt", images = [], trace = "item.trace" }}
graphs.solve.look = {{ model = "look", in.output = "redraw.image" }}
[models.editor]
use = "flow/editor"
steps = 2
blank_side = 24
config = {{ patch_size = 6, width = 16, heads = 2, feed_forward = 16, encoder_layers = 1 }}
[stages.sft_editor]
after = "sft"
kind = "sft"
data = "demonstrations"
train = "redraw"
target.image = "item.reference"
steps = 4
optimizer.learning_rate = 0.01
[stages.bppo]
train = ["think", "redraw"]
nodes.redraw = {{ rewards.red = "look.red", advantage = "advantages/grpo" }}
"""


@pytest.mark.parametrize("policies", [1, 2])
def test_kills_at_random_moments(workspace, policies):
    """A run is killed again and again until it ends, and then a new one begins."""
    config = MAZE if policies == 1 else workspace.write("two.toml", TWO_POLICIES)
    generator, kills, runs = random.Random(0), 0, 0
    began = time.perf_counter()
    unbroken = workspace.run(config, *OPTIONS, out="timed")
    seconds = time.perf_counter() - began
    while kills < KILLS:
        runs += 1
        out = f"out{runs}"
        while kills < KILLS:
            process = workspace.start("run", config, "--out", out, *OPTIONS)
            time.sleep(generator.uniform(0, 0.7 * seconds))
            process.kill()
            _, stderr = process.communicate()
            if process.returncode != -signal.SIGKILL:
                assert process.returncode == 0, stderr
                break
            kills += 1
            print("killed after:", stderr.strip().rpartition("\n")[2][:24])
        assert_resumed_whole(workspace.run(config, *OPTIONS, out=out), unbroken)
    print(f"{kills} kills over {runs} runs")
    assert len(list(unbroken.folder.glob("checkpoints/bppo/*/policy-?"))) == (policies > 1) * 2


# In a mount namespace of its own, so that the disk goes away with the command.
ON_A_SMALL_DISK = (
    'mount -t tmpfs -o "size=$0" none disk && { "$@"; echo $? >status; cp -a disk/out .; }'
)


@pytest.mark.parametrize("kibibytes", [8, 160, 1200, 3600, 6400])
def test_a_full_disk(workspace, unbroken, kibibytes):
    (workspace.folder / "disk").mkdir()
    alone = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run(
        [*alone, "mount", "-t", "tmpfs", "none", workspace.folder / "disk"]
    ).returncode:
        pytest.skip("this user cannot mount a small disk")
    launcher = [*alone, "bash", "-c", ON_A_SMALL_DISK, f"{kibibytes}k"]
    process = workspace.start("run", MAZE, "--out", "disk/out", *OPTIONS, launcher=launcher)
    _, stderr = process.communicate()
    assert (workspace.folder / "status").read_text() in ("1\n", "2\n")
    assert any(cause in stderr for cause in ("No space left", "disk is full", "disk full")), stderr
    assert_resumed_whole(workspace.run(MAZE, *OPTIONS), unbroken)


@pytest.mark.parametrize(
    ("name", "keeps_size"),
    [
        ("weights.safetensors", False),
        ("weights.safetensors", True),
        ("optimiser.safetensors", True),
        ("policy.json", False),
        ("redraft-digests.json", False),
    ],
)
def test_a_checkpoint_that_was_cut_off(workspace, unbroken, name, keeps_size):
    folder = shutil.copytree(unbroken.folder, workspace.folder / "out")
    (file,) = folder.glob(f"checkpoints/bppo/*/{name}")
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2].ljust(len(whole) if keeps_size else 0, b"\0"))
    stderr = workspace.run(MAZE, *OPTIONS, status=1).stderr
    assert name in stderr
    assert "put back a whole copy" in stderr
    file.write_bytes(whole)
    assert_resumed_whole(workspace.run(MAZE, *OPTIONS), unbroken)


def test_the_checkpoint_before_the_last_is_deleted_once_the_last_proves_whole(workspace, unbroken):
    """As a kill leaves it between a stage's last commit and its tidying up."""
    folder = shutil.copytree(unbroken.folder, workspace.folder / "out")
    last = folder / "checkpoints/bppo/step-12"
    earlier = shutil.copytree(last, last.with_name("step-10"))
    (last / "policy.json").write_text("{}")
    workspace.run(MAZE, *OPTIONS, status=1)
    shutil.copy(earlier / "policy.json", last)
    assert_resumed_whole(workspace.run(MAZE, *OPTIONS), unbroken)


def test_of_two_processes_that_start_together_one_runs(workspace, unbroken):
    processes = [workspace.start("run", MAZE, "--out", "out", *OPTIONS) for _ in range(2)]
    errors = [process.communicate()[1] for process in processes]
    assert sorted(process.returncode for process in processes) == [0, 2]
    assert any("another redraft is running" in error for error in errors)
    assert_resumed_whole(Run(workspace, "out", processes[0]), unbroken)


ECHO = 'graphs.g.e.model = "echo"' + EVAL


@pytest.mark.parametrize("path", ["shards", "shards/*.jsonl"])
def test_a_table_that_changed_under_a_folder_or_a_pattern(workspace, path):
    arguments = workspace.config(ECHO), "--set", f"data.rows.path={path}"
    shard = workspace.write("shards/train.jsonl", '{"value": [1, {"a": "b"}]}\n')
    workspace.run(*arguments)
    shard.write_text('{"value": [1, {"a": "c"}]}\n')
    assert "data.rows.fingerprint was" in workspace.run(*arguments, status=2).stderr
    shard.write_text('\ufeff{"value":[1,{"a":"b"}]}\r\n')
    assert "Resuming" in workspace.run(*arguments).stderr


def test_rows_that_are_left_out_are_recorded(workspace):
    config = workspace.config(ECHO, [{"id": "a", "value": "absent.png"}, {"id": "b"}])
    options = settings("data.rows.images=value", "data.rows.skip_missing_images=true")
    assert workspace.run(config, *options).summary()["left_out"] == {"rows": ["a"]}


@slow
def test_memory_stays_flat_over_a_long_run(workspace):
    peaks = []
    for steps in 500, 2000:
        changes = settings(f"stages.bppo.steps={steps}", "stages.sft.steps=300")
        run, usage = run_measured(workspace, MAZE, *SMALL_MAZE, *changes, out=f"out{steps}")
        assert query(run.folder, "SELECT step FROM stages WHERE name = 'bppo'") == [(steps,)]
        peaks.append(usage["resident"] / MIB)
    print("peaks in MiB:", peaks)
    assert peaks[1] < peaks[0] + 8

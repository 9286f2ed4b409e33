"""A stranger's plugin in plain C, compiled alone against plugin_api/."""

import os
import shutil
import subprocess

import pytest
from harness import MAZE, ROOT, SMALL_MAZE

EXAMPLE = ROOT / "examples/c_reward"
CONFIG = EXAMPLE / "maze_with_brevity.toml"


def build(workspace, change_source=lambda source: source):
    folder = workspace.folder / "mine"
    folder.mkdir()
    shutil.copy(EXAMPLE / "plugin.toml", folder)
    (folder / "brevity.c").write_text(change_source((EXAMPLE / "brevity.c").read_text()))
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"]
    command = [os.environ.get("CC", "cc"), *flags, "-I", ROOT / "plugin_api", "brevity.c"]
    subprocess.run([*command, "-o", "libbrevity.so"], cwd=folder, check=True)
    return folder


def test_it_joins_the_demo_through_toml_alone(workspace):
    tight = "--set", "models.brevity.limit=7"
    run = workspace.run(CONFIG, "--plugin-path", build(workspace), *SMALL_MAZE, *tight)
    assert 0 < run.metrics("bppo")["trace"]["mean"] < 1
    calls = [item["calls"] for item in run.items() if "short" in item["calls"]]
    assert calls
    for call in calls:
        length = len(call["think"]["output"]["instruction"])
        assert call["short"]["output"]["score"] == pytest.approx(min(1, 7 / length))
    assert run.curve("trace") != workspace.run(MAZE, *SMALL_MAZE, out="plain").curve("trace")


def refusal(workspace, folder, command="run"):
    return workspace.redraft(command, CONFIG, "--plugin-path", folder, status=2).stderr


def test_a_missing_or_broken_library_is_refused(workspace):
    folder = build(workspace)
    (folder / "libbrevity.so").write_text("not a library" * 20)
    assert "cannot be loaded" in refusal(workspace, folder)
    (folder / "libbrevity.so").unlink()
    stderr = refusal(workspace, folder, "check")
    assert stderr.startswith(f"{folder}/plugin.toml:4:")
    assert "is missing" in stderr


def test_a_wrong_abi_version_is_refused_in_the_library_and_in_the_manifest(workspace):
    folder = build(workspace, lambda source: source.replace("RD_ABI_MAJOR", "2"))
    assert "was built for ABI version 2" in refusal(workspace, folder)
    manifest = folder / "plugin.toml"
    manifest.write_text(manifest.read_text().replace("abi = 1", "abi = 2"))
    assert refusal(workspace, folder, "check").startswith(f"{manifest}:3:")


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ("redraft_plugin_entry", "entry", "must export redraft_plugin_entry"),
        ('"reward"', '"rewards"', "lacks the component 'reward'"),
    ],
)
def test_a_library_that_differs_from_its_manifest_is_refused(workspace, old, new, hint):
    assert hint in refusal(workspace, build(workspace, lambda source: source.replace(old, new)))

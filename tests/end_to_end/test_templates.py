"""Every template and example builds outside the tree, against an installed prefix, and passes."""

import os
import shutil
import subprocess

import pytest
from authoring import TOOLCHAIN, conformance
from harness import BUILD, PROGRAM, ROOT

PROMPTED = ["thinker", "editor", "verifier", "judge"]
ROLES = [*PROMPTED, "reward", "advantage", "source", "chat", "tool"]
TEMPLATES = [(role, language) for role in ROLES for language in ("c", "cpp", "python")]
TEMPLATES += [(role, "rubric") for role in PROMPTED]
EXAMPLES = ["c_reward", "cpp_torch_model", "rubric_judge"]


def call(*command, **settings):
    subprocess.run(command, check=True, env=os.environ | TOOLCHAIN, **settings)


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """A folder with prefix/, and a built project for each template and example."""
    folder = tmp_path_factory.mktemp("outside")
    call("cmake", "--install", BUILD, "--prefix", folder / "installed")
    prefix = (folder / "installed").rename(folder / "prefix")  # It works wherever it is moved.
    for role, language in TEMPLATES:
        options = "--role", role, "--language", language
        call(prefix / "bin/redraft", "plugin", "new", f"{role}_{language}", *options, cwd=folder)
    for example in EXAMPLES:
        built = shutil.ignore_patterns("build", "*.so")
        shutil.copytree(ROOT / "examples" / example, folder / example, ignore=built)

    # As one project, so that the compilers are examined once and the SDK is compiled once.
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(all C CXX)"]
    lines += [f"add_subdirectory({file.parent.name})" for file in folder.glob("*/CMakeLists.txt")]
    first, *others = (f"{role}_cpp_plugin" for role in ROLES)
    lines += [f"set_property(TARGET {first} {' '.join(others)} PROPERTY DEFINE_SYMBOL EXPORTS)"]
    lines += [f"target_precompile_headers({first} PRIVATE <redraft/sdk/plugin.hpp>)"]
    lines += [f"target_precompile_headers({other} REUSE_FROM {first})" for other in others]
    lines += ["set_property(TARGET stylist_plugin PROPERTY CXX_COMPILER_LAUNCHER ccache)"]
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    call("cmake", "-B", "build", f"-Dredraft_ROOT={prefix}", "-DCMAKE_BUILD_TYPE=None", cwd=folder)
    assert str(ROOT / "sdk") not in (folder / "build/build.ninja").read_text()
    call("env", f"CCACHE_BASEDIR={folder}", "cmake", "--build", "build", "-j2", cwd=folder)
    return folder


@pytest.mark.parametrize("name", [f"{role}_{language}" for role, language in TEMPLATES] + EXAMPLES)
def test_it_passes_as_it_stands(workspace, outside, name):
    report = conformance(workspace, outside / name, program=outside / "prefix/bin/redraft")
    assert report.rules("pass") >= {"examples", "cancel"}
    assert not report.rules("warn"), report.text


def test_the_torch_example_learns(workspace, outside):
    folder = outside / "cpp_torch_model"
    run = workspace.run(
        folder / "learn_a_style.toml", "--plugin-path", folder, "--set", "threads=1"
    )
    assert run.metrics("before")["liked"]["mean"] < 0.6
    assert run.metrics("after")["liked"]["mean"] > 0.9


def test_the_printed_commands_work_from_a_build_that_is_not_installed(workspace):
    options = "--role", "reward", "--language", "c", "--name", "mine"
    printed = workspace.redraft("plugin", "new", "it's mine", *options).stdout
    commands = [line for line in printed.splitlines() if line.startswith("  ")]
    assert len(commands) == 3
    # A function and no PATH entry, which would lead CMake to the SDK by itself.
    script = "\n".join(["set -e", f'redraft() {{ "{PROGRAM}" "$@"; }}', *commands])
    call("bash", "-c", script, cwd=workspace.folder)
    assert (workspace.folder / "it's mine/libmine.so").exists()


def test_nothing_is_overwritten(workspace):
    mine = workspace.write("mine/plugin.py", "precious")
    command = "plugin", "new", "mine", "--role", "tool", "--language", "python"
    assert "nothing was written" in workspace.redraft(*command, status=2).stderr
    assert list(mine.parent.iterdir()) == [mine]
    assert mine.read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("mine --role reward --language rubric", "one of thinker, editor, verifier, judge;"),
        ("mine --role juge --language c", "did you mean 'judge'"),
        ("mine --role judge", "give --language, one of c, cpp, python, rubric"),
        ("mine.v2 --role judge --language c", "give --name"),
        ("ops --role tool --language c", "redraft has a plugin 'ops'"),
    ],
)
def test_a_bad_request_writes_nothing(workspace, arguments, hint):
    assert hint in workspace.redraft("plugin", "new", *arguments.split(), status=2).stderr
    assert not (workspace.folder / arguments.split()[0]).exists()

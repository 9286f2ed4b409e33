"""Includes point one way."""

import re
import subprocess
from pathlib import PurePath

from harness import PROGRAM, ROOT

# Each folder of the runtime that has code. A subfolder is a layer of its own.
LAYERS = [
    "base",
    "config",
    "memory",
    "memory/cuda",
    "catalog",
    "host/isolation",
    "host",
    "host/isolation/program",
    "host/ranks",
    "host/ranks/modules",
    "store",
    "graph",
    "engine",
    "stages",
    "stages/score",
    "stages/eval",
    "stages/train",
    "stages/run",
    "report",
    "sweep",
    "packaging",
    "conformance",
    "server",
    "cli",
    "cli/plugin",
]


def includes(folder):
    """Each (file, what it includes, whether that is in quotes)."""
    found = [
        (file, name, opening == '"')
        for file in folder.rglob("*")
        if file.suffix in {".c", ".h", ".cpp", ".hpp", ".cu"}
        for opening, name in re.findall(r'^#include ([<"])([^>"]+)', file.read_text(), re.M)
    ]
    assert found
    return found


def test_each_runtime_folder_uses_only_those_before_it():
    runtime = ROOT / "runtime"
    for file, name, quoted in includes(runtime):
        layer = str(file.parent.relative_to(runtime))
        assert layer in LAYERS, f"give {layer} its place in LAYERS"
        assert not name.startswith("redraft/sdk"), file
        allowed = LAYERS[: LAYERS.index(layer) + 1]
        assert not quoted or str(PurePath(name).parent) in allowed, (file, name)


def test_a_plugin_includes_no_other_plugin_and_nothing_of_the_runtime():
    for plugin in {file.parent for file in ROOT.glob("plugins/*/*.cpp")}:
        for file, name, quoted in includes(plugin):
            is_its_own = ".." not in name and (plugin / name).exists()
            assert not quoted or is_its_own, (file, name)


def test_the_sdk_and_the_abi_depend_on_nothing_above_them():
    for file, _, quoted in includes(ROOT / "sdk"):
        assert not quoted, file
    for file, name, quoted in includes(ROOT / "plugin_api"):
        assert not name.startswith("redraft/sdk"), file
        assert not quoted or (file.parent / name).exists(), (file, name)


def test_the_runtime_links_no_torch_and_a_plugin_exports_one_symbol():
    needed = subprocess.check_output(["ldd", PROGRAM], text=True)
    assert not re.search("libtorch|libc10|libcuda|libmpi|libnccl", needed)
    libraries = list(PROGRAM.parents[1].glob("lib/redraft/plugins/*/*.so"))
    assert libraries
    for library in libraries:
        nm = ROOT / ".env/bin/x86_64-conda-linux-gnu-nm"
        symbols = subprocess.check_output([nm, "-Dj", "--defined-only", library], text=True)
        assert symbols.split() == ["redraft_plugin_entry"]


def test_the_architecture_follows_an_item_through_at_most_twelve_files():
    page = (ROOT / "docs/architecture.md").read_text()
    walk = page.partition("## One item")[2].partition("\n## ")[0]
    files = set(re.findall(r"`(\w+/[\w/]+\.cpp)`", walk))
    assert 0 < len(files) <= 12
    assert all((ROOT / "runtime" / file).exists() for file in files)

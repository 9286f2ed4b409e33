"""Plugins from other compilers and other releases load and run."""

import re
import shutil
import subprocess

import pytest
from authoring import CLANG, CLANGXX, GCC, GXX, HEADERS, compile_plugin, conformance
from harness import ROOT

TODAY = ROOT / "plugin_api"
# Each release's headers, SDK and editor template. They are never edited.
RELEASES = sorted((ROOT / "tests/plugin_api").glob("abi_*"))


def changed_headers(folder, change):
    (folder / "redraft").mkdir(parents=True)
    for header in (TODAY / "redraft").glob("*.h"):
        (folder / "redraft" / header.name).write_text(change(header.read_text()))
    return folder


def grow(text):
    """Gives each struct that may grow one more field."""
    return re.sub(r"(size_t struct_size;.*?)\n}", r"\1\n  char later[40];\n}", text, flags=re.S)


def shrink(text):
    """Takes away the last field of rd_component, rd_setup and rd_host."""
    last_fields = (
        r"const void\* \(\*get_table\)\(void\*|uint32_t threads|rd_status \(\*encode_image\)"
    )
    return re.sub(rf"({last_fields})[^;]*;", "", text)


def layouts(headers):
    """Each struct's fields, as lines with their offsets, types and names."""
    dump = [
        "-Xclang",
        "-fdump-record-layouts-complete",
        "-Xclang",
        "-fdump-record-layouts-canonical",
    ]
    command = [*CLANG, "-w", "-fsyntax-only", *dump, "-xc", headers / "redraft/plugin.h"]
    text = re.sub(r"\(\w+ at [^)]*\)", "", subprocess.check_output(command, text=True))
    structs = re.findall(r"^ +0 \| struct (rd_\w+)\n(.*?)^ +\| \[sizeof", text, re.M | re.S)
    return {name: fields.splitlines() for name, fields in structs}


def constants(headers):
    text = "".join(header.read_text() for header in (headers / "redraft").glob("*.h"))
    enumerators = re.findall(r"\b(RD_\w+) = (\d+)", text)
    return dict(enumerators + re.findall(r"#define (RD_\w+_ID|RD_ABI_MAJOR) (\S+)", text))


def broken_promises(release, headers):
    new_layouts, new_constants = layouts(headers), constants(headers)
    broken = {
        name for name, value in constants(release).items() if new_constants.get(name) != value
    }
    for name, fields in layouts(release).items():
        may_grow = fields[0].endswith(" struct_size")
        if new_layouts.get(name, [])[: len(fields) if may_grow else None] != fields:
            broken.add(name)
    return broken


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_todays_headers_keep_every_offset_type_and_constant_of_a_release(release):
    assert broken_promises(release, TODAY) == set()


def test_that_guard_allows_growth_and_nothing_else(tmp_path):
    def spoil(text):
        text = text.replace("RD_REFUSED = 4", "RD_REFUSED = 14")
        text = text.replace("uint64_t group;", "int64_t group;")
        return text.replace("} rd_owner;", "void* more; } rd_owner;")

    assert broken_promises(TODAY, changed_headers(tmp_path / "grown", grow)) == set()
    shrunk = broken_promises(TODAY, changed_headers(tmp_path / "shrunk", shrink))
    assert shrunk == {"rd_component", "rd_setup", "rd_host"}
    spoilt = broken_promises(TODAY, changed_headers(tmp_path / "spoilt", spoil))
    assert spoilt == {"RD_REFUSED", "rd_item", "rd_owner"}


def build_and_use(workspace, language, compiler, includes):
    """An editor in mine/, as images cross the boundary in both directions."""
    folder = workspace.folder / "mine"
    source = folder / f"plugin.{language}"
    compile_plugin(source, folder / "libmine.so", compiler=compiler, headers=includes)
    assert "examples" in conformance(workspace, folder).rules("pass")

    shutil.copy(folder / "white_left.svg", workspace.folder)
    config = workspace.write(
        "config.toml",
        """
        data.rows = { use = "files/table", path = "rows.jsonl", images = ["images"] }
        models.mine = { use = "mine/editor" }
        graphs.edit.draw = { model = "mine" }
        stages = [{ kind = "eval" }]
        """,
    )
    workspace.write("rows.jsonl", '{"instruction": "mirror", "images": "white_left.svg"}\n')
    (image,) = workspace.run(config, "--plugin-path", folder).outputs("draw", "image")
    assert image


@pytest.mark.parametrize(
    ("language", "compiler"),
    [("c", GCC), ("c", CLANG), ("cpp", CLANGXX)],
    ids=["gcc", "clang", "clang++"],
)
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_plugin_built_against_a_release_runs(workspace, release, language, compiler):
    shutil.copytree(release / "editor", workspace.folder / "mine")
    build_and_use(workspace, language, compiler, ["-I", release])


@pytest.mark.parametrize(("language", "compiler"), [("c", GCC), ("cpp", GXX)], ids=["gcc", "g++"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_plugin_written_for_a_release_builds_today(workspace, release, language, compiler):
    shutil.copytree(release / "editor", workspace.folder / "mine")
    build_and_use(workspace, language, compiler, HEADERS)


@pytest.mark.parametrize(
    ("change", "language", "compiler"),
    [(shrink, "c", GCC), (grow, "c", CLANG), (grow, "cpp", GXX)],
    ids=["smaller", "larger", "larger in C++"],
)
def test_a_plugin_with_other_struct_sizes_runs(workspace, change, language, compiler):
    headers = changed_headers(workspace.folder / "headers", change)
    assert layouts(headers)["rd_component"] != layouts(TODAY)["rd_component"]
    workspace.redraft("plugin", "new", "mine", "--role", "editor", "--language", language)
    build_and_use(workspace, language, compiler, ["-I", headers, *HEADERS])

"""Plugins with no code."""

import pytest
from packages import config_for, explanation, plugin, refused, verdict, write_rubric

HERE = "--plugin-path", "source"


def edit(folder, old, new):
    manifest = folder / "plugin.toml"
    assert old in manifest.read_text()
    manifest.write_text(manifest.read_text().replace(old, new))


def check(workspace, *arguments, status=2):
    return workspace.redraft("check", config_for(workspace), *arguments, status=status)


def test_a_rubric_runs_under_its_own_name_with_its_bases_ports(workspace):
    write_rubric(workspace)
    assert explanation(workspace, "strict/check", *HERE) == "from 1.0.0"
    assert "strict/check on chat" in check(workspace, *HERE, status=0).stdout
    shown = plugin(workspace, "show", "strict/check", *HERE)
    assert "strict/check (verifier, a rubric on prompted/verifier)" in shown
    assert 'Default: "prompts/check.txt"' in shown


def test_show_lists_nested_options_and_the_runtimes_keys(workspace):
    rows = [line.split()[:2] for line in plugin(workspace, "show", "prompted/judge").splitlines()]
    assert ["option", "dimensions.*.file"] in rows
    keys = {row[1] for row in rows if row[:1] == ["runtime"]}
    assert keys >= {"backend", "sampling", "reasks", "structured", "isolate", "hang_timeout"}


def test_the_user_replaces_a_prompt_by_a_file_or_by_text(workspace):
    write_rubric(workspace)
    workspace.write("mine.txt", verdict("my file"))
    for key, value, expected in [
        ("template_file", "mine.txt", "my file"),
        ("template", f"'{verdict('my text')}'", "my text"),
    ]:
        change = "--set", f"models.check.{key}={value}"
        assert explanation(workspace, "strict/check", *HERE, *change) == expected


@pytest.mark.parametrize(
    "path", ["../private.txt", "{workspace}/private.txt", "link", "~/private.txt"]
)
def test_a_rubric_reads_no_file_outside_its_folder(workspace, path):
    folder = write_rubric(workspace)
    workspace.environment["HOME"] = str(workspace.folder)
    (folder / "link").symlink_to(workspace.write("private.txt", "private"))
    edit(folder, "prompts/check.txt", path.format(workspace=workspace.folder))
    stderr = check(workspace, *HERE).stderr
    assert stderr.startswith("source/plugin.toml:7:")
    assert "only the files in its own folder" in stderr


def test_nor_does_it_through_a_path_deep_in_an_option(workspace):
    folder = write_rubric(workspace)
    workspace.write("private.txt", "private")
    edit(folder, "prompted/verifier", "prompted/judge")
    edit(folder, "defaults.", 'defaults.dimensions.a.file = "../private.txt"\ndefaults.')
    assert "only the files in its own folder" in check(workspace, *HERE).stderr


@pytest.mark.parametrize("line", ["isolate = false", 'backend = "chat"', 'python = "sh"'])
def test_a_rubric_sets_none_of_the_runtimes_keys(workspace, line):
    edit(write_rubric(workspace), "defaults.", f"defaults.{line}\ndefaults.")
    assert f"has no key '{line.split()[0]}'" in check(workspace, *HERE).stderr


@pytest.mark.parametrize(
    ("plugin_key", "component_key"), [('environment = "KEY"', ""), ("", "remote = true")]
)
def test_a_rubric_cannot_say_where_a_key_goes(workspace, plugin_key, component_key):
    workspace.write("service/plugin.py", "")
    workspace.write(
        "service/plugin.toml",
        f'name = "service"\nversion = "1"\npython = "plugin.py"\n{plugin_key}\n'
        f'[components.chat]\nrole = "chat"\noptions.url.type = "text"\n{component_key}\n',
    )
    folder = write_rubric(workspace)
    edit(folder, "prompted/verifier", "service/chat")
    edit(folder, "template_file", "url")
    stderr = refused(workspace, "install", folder, "--trust", "--plugin-path", "service")
    assert "cannot build on service/chat" in stderr


def test_a_rubric_on_a_component_that_is_not_prompted_needs_trust(workspace):
    workspace.write(
        "presets/plugin.toml",
        'name = "presets"\nversion = "1"\n'
        'components.few = { use = "puzzles/maze", defaults.count = 3 }\n',
    )
    assert "--trust" in refused(workspace, "install", "presets")
    plugin(workspace, "install", "presets", "--trust")
    run = workspace.run(config_for(workspace, "prompted/verifier"), *FEW_MAZES)
    assert len(run.items()) == 3


FEW_MAZES = (
    *("--set", 'data.mazes={use="presets/few"}'),
    *("--set", f"models.check.template='{verdict('')}'"),
)


@pytest.mark.parametrize(
    ("old", "new", "line", "hint"),
    [
        ("prompted/verifier", "prompted/verifer", 5, "did you mean 'prompted/verifier'"),
        ("prompted/verifier", "strict/check", 5, "is a rubric too"),
        ("prompted/verifier", "prompted@99/verifier", 5, "there is no 'prompted@99'"),
        ("template_file", "template_fil", 7, "did you mean 'template_file'"),
        ("check.txt", "absent.txt", 7, "does not exist"),
        ("defaults.", "default.", 7, "did you mean 'defaults'"),
        ('use = "prompted/verifier"', 'role = "verifier"', 4, "has no code"),
        ('"strict"', '"../strict"', 1, "letters, digits"),
        ('"1.0.0"', '"latest"', 2, "numbers with dots"),
    ],
)
def test_a_mistake_is_shown_in_the_rubrics_manifest(workspace, old, new, line, hint):
    edit(write_rubric(workspace), old, new)
    stderr = check(workspace, *HERE).stderr
    assert stderr.startswith(f"source/plugin.toml:{line}:")
    assert hint in stderr

"""`redraft schema`, and the help of each command."""

import json
import re
import shlex
import tomllib

import jsonschema
import pytest
from harness import MAZE, ROOT, Workspace


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    return json.loads(Workspace(tmp_path_factory.mktemp("schema")).redraft("schema").stdout)


def test_every_shipped_config_is_valid(schema):
    jsonschema.Draft7Validator.check_schema(schema)
    for config in (ROOT / "configs").rglob("*.toml"):
        errors = jsonschema.Draft7Validator(schema).iter_errors(tomllib.loads(config.read_text()))
        assert [error.json_path for error in errors] == [], config


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("seed = 0", "sede = 0"),
        ('"puzzles/painter"', '"puzzles/paintr"'),
        ('"puzzles/painter"', '"puzzles/maze"'),
        ("max_tokens = 32", "temprature = 0"),
        ("max_tokens = 32", "max_tokens = 0"),
        ("rope_theta", "rope_teta"),
        ('split = "test"', 'split = "tset"'),
        ('backend = "vlm"', "backend = 1"),
        ('model = "painter"', 'modle = "painter"'),
        ("learning_rate = 2e-3", "learning_rte = 2e-3"),
        ("alpha = 0.5", "alpha = 1.5"),
    ],
)
def test_a_fault_is_not(schema, right, wrong):
    config = tomllib.loads(MAZE.read_text().replace(right, wrong, 1))
    assert not jsonschema.Draft7Validator(schema).is_valid(config)


def test_it_has_the_options_of_the_user_s_own_plugins(schema):
    models = {
        form["properties"]["use"].get("const"): form
        for form in schema["definitions"]["model"]["anyOf"]
    }
    assert models["probe/echo"]["properties"]["sleep_ms"]["default"] == 0


def keys_under(workspace, prefix, *changes):
    """Those that the runtime takes, as it lists them for one that is like none."""
    unknown = "z" * 30
    arguments = [f"--set={change}" for change in (*changes, f"{prefix}{unknown}=1")]
    stderr = workspace.redraft("check", MAZE, *arguments, status=2).stderr
    listed = re.search("the choices are: (.*)", stderr) or re.search(r"mean '(\w+)'", stderr)
    return set(listed[1].split(", "))


def test_it_has_just_the_keys_that_the_runtime_takes(workspace, schema):
    node, stage, metric = (schema["definitions"][name] for name in ("node", "stage", "metric"))
    generate = 'stages.after={ kind = "generate", name = "after", data = "test" }'
    tables = [
        (schema, "", []),
        (node, "graphs.solve.draw.", []),
        (node["properties"]["repeat"], "graphs.solve.draw.repeat.", []),
        (metric, "stages.after.metrics.other.", []),
        (stage["properties"]["difficulty"], "stages.after.difficulty.", [generate]),
    ]
    for name in "optimizer", "dynamic_sampling", "overlong":
        tables.append((stage["properties"][name], f"stages.bppo.{name}.", []))
    for table, prefix, changes in tables:
        assert set(table["properties"]) == keys_under(workspace, prefix, *changes), prefix
    clip = keys_under(workspace, "stages.bppo.clip.")
    assert set(stage["properties"]["clip"]["properties"]) == clip | {"advantage"}  # For nft.

    keys = {"like", "skip", "before", "after"}  # These are gone once the files are merged.
    keys |= keys_under(workspace, "stages.after.", generate)
    keys = keys.union(
        *(keys_under(workspace, f"stages.{name}.") for name in ("sft", "warm", "bppo"))
    )
    assert set(stage["properties"]) == keys


def test_each_command_s_help_has_examples_that_use_its_flags(workspace):
    commands = re.findall(r"^  (\w+(?: \w+)?)  ", workspace.redraft("--help").stdout, re.M)
    assert {"run", "schema", "plugin install"} <= set(commands)
    for command in commands:
        text = workspace.redraft(*command.split(), "--help").stdout
        assert workspace.redraft("help", *command.split()).stdout == text
        examples = text.partition("examples:\n")[2].splitlines()
        assert examples
        for example in examples:
            assert example.startswith(f"  redraft {command} ")
            assert workspace.redraft(*shlex.split(example)[1:], "--help").stdout == text


def test_the_version_is_the_package_s(workspace):
    (version,) = re.findall(r"^  version: (.*)", (ROOT / "recipe/recipe.yaml").read_text(), re.M)
    assert workspace.redraft("--version").stdout == f"redraft {version}\n"

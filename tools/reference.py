"""Writes docs/reference from the manifests, the configs and their schema, `--help` and rules."""

import json
import os
import re
import subprocess
import tomllib
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs/reference"
PROGRAM = Path(os.environ.get("REDRAFT_BUILD", ROOT / "build")) / "bin/redraft"
NOTICE = "<!-- Written by tools/reference.py. Change the manifest or the schema, not this page. -->"

Table = dict[str, Any]
Row = list[str]


def code(value: object) -> str:
    return f"`{json.dumps(value, ensure_ascii=False)}`"


def text(words: str) -> str:
    """Keeps Markdown from taking a tag such as <think> for HTML, outside code."""
    parts = words.split("`")
    parts[::2] = [part.replace("<", "&lt;") for part in parts[::2]]
    return "`".join(parts)


def table(header: Row, rows: Iterable[Row]) -> list[str]:
    lines = [" | ".join(text(cell).replace("|", r"\|") for cell in row) for row in rows]
    if not lines:
        return []
    lines = [" | ".join(header), " | ".join("---" for _ in header), *lines]
    return ["\n".join(f"| {line} |" for line in lines)]


def bounds(spec: Table, **words: str) -> list[str]:
    return [f"{word} {spec[key]}" for key, word in words.items() if key in spec]


def option_rows(options: Table, prefix: str = "") -> Iterator[Row]:
    for name, option in options.items():
        kind = [", ".join(map(code, option.get("choices", []))) or f"`{option['type']}`"]
        kind += bounds(option, min="at least", max="at most")
        kind += [flag for flag in ("sampling", "operational") if option.get(flag)]
        default = "required" if option.get("required") else ""
        if "default" in option:
            default = "see below" if "\n" in str(option["default"]) else code(option["default"])
        if "rollout_default" in option:
            default += f"; {code(option['rollout_default'])} in RL"
        yield [f"`{prefix}{name}`", "; ".join(kind), default, option.get("help", "")]
        yield from option_rows(option.get("options", {}), f"{prefix}{name}.")
        if "values" in option:
            yield from option_rows({"NAME": option["values"]}, f"{prefix}{name}.")


def port_rows(ports: Table) -> Iterator[Row]:
    for name, port in ports.items():
        kind = f"`{port['type']}`" + ("; optional" if port.get("optional") else "")
        kind += f"; scale {code(port['scale'])}" if "scale" in port else ""
        yield [f"`{name}`", kind, port.get("help", "")]


def component_blocks(name: str, component: Table) -> list[str]:
    blocks = [f"## `{name}`", text(component.get("help", ""))]
    if "use" in component:
        base = component["use"]
        return [*blocks, f"It is a rubric for [`{base}`]({base.split('/')[0]}.md)."]
    facts = f"It has the ports of the [role](../contract.md#roles) `{component['role']}`."
    if flags := [f"`{key}`" for key, value in component.items() if value is True]:
        facts += f" Its [manifest](../contract.md#a-component) sets {', '.join(flags)}."
    if "other_inputs" in component:
        facts += f" It takes further inputs of type `{component['other_inputs']}`."
    options = component.get("options", {})
    blocks += [facts, *table(["Input", "Type", "Meaning"], port_rows(component.get("inputs", {})))]
    blocks += table(["Output", "Type", "Meaning"], port_rows(component.get("outputs", {})))
    blocks += table(["Option", "Values", "Default", "Meaning"], option_rows(options))
    for key, option in options.items():
        if "\n" in str(option.get("default")):
            blocks += [f"The default `{key}`:", f"```text\n{option['default']}\n```"]
    return blocks


def key_rows(schema: Table, prefix: str = "") -> Iterator[Row]:
    for name, key in schema.get("properties", {}).items():
        kinds = key.get("type", [])
        kinds = [kinds] if isinstance(kinds, str) else kinds
        kind = [", ".join(map(code, key.get("enum", []))) or " or ".join(kinds)]
        kind += bounds(key, minimum="at least", exclusiveMinimum="above", maximum="at most")
        meaning = " ".join(it.get("description", "") for it in [key, *key.get("anyOf", [])])
        if "$ref" in key:
            meaning = f"As `{name}` of an `eval` stage."
        default = code(key["default"]) if "default" in key else ""
        yield [f"`{prefix}{name}`", "; ".join(kind), default, meaning.strip()]
        yield from key_rows(key, f"{prefix}{name}.")


def config_blocks() -> list[str]:
    schema = tomllib.loads((ROOT / "runtime/cli/schema.toml").read_text())
    parts = {"The top level": schema}
    parts |= {f"{it.title()}s": schema["definitions"][it] for it in ("node", "stage", "metric")}
    blocks = ["# Keys of a config", "[Configs](../config.md) explains how they fit together."]
    for title, part in parts.items():
        blocks += [f"## {title}", *table(["Key", "Values", "Default", "Meaning"], key_rows(part))]
    return blocks


def shipped_config_blocks() -> list[str]:
    blocks = ["# Shipped configs", "Each opens with this comment. `redraft init NAME` copies one."]
    for folder in "configs", "configs/pipelines", "configs/benchmarks":
        for file in sorted((ROOT / folder).glob("*.toml")):
            lines = takewhile(lambda line: line.startswith("#"), file.read_text().splitlines())
            comment = "\n".join(line[2:] for line in lines)
            name = file.relative_to(ROOT / "configs").with_suffix("")
            blocks += [f"## `{name}`", f"```text\n{comment}\n```"]
    return blocks


def help_of(*command: str) -> str:
    printed = subprocess.check_output([PROGRAM, *command, "--help"], text=True)
    return "\n".join(line.rstrip() for line in printed.splitlines())


def command_blocks() -> list[str]:
    blocks = ["# Commands", "This is what `redraft COMMAND --help` prints."]
    for command in re.findall(r"^  (\w+(?: \w+)?)  ", help_of(), re.M):
        blocks += [f"## `redraft {command}`", f"```text\n{help_of(*command.split())}\n```"]
    return blocks


def rule_blocks() -> list[str]:
    source = (ROOT / "runtime/conformance/rules.cpp").read_text()
    joined = re.sub(r'"\s+"', "", source)  # As the compiler joins adjacent literals.
    rules = re.findall(r'\{"([\w-]+)",\s+"(.*)",\s+"(.*)"\}', joined)
    rows = ([f"`{name}`", demand, remedy] for name, demand, remedy in rules)
    return [
        "# Rules for plugins",
        "[`redraft plugin test`](../contract.md#testing-a-plugin) checks each of these.",
        *table(["Rule", "Demands", "If it fails"], rows),
    ]


def pages() -> dict[str, str]:
    """Gives each page's text by its file name."""
    files = [*sorted(ROOT.glob("manifests/*.toml")), *sorted(ROOT.glob("plugins/*/*/plugin.toml"))]
    plugins = [tomllib.loads(file.read_text()) for file in files]
    index = [[f"[`{it['name']}`]({it['name']}.md)", it["help"]] for it in plugins]
    found = {"commands": command_blocks(), "config": config_blocks(), "rules": rule_blocks()}
    found["configs"] = shipped_config_blocks()
    found["README"] = [
        "# Reference",
        "These pages list the [commands](commands.md), the [keys of a config](config.md), the"
        " [shipped configs](configs.md), the [rules for plugins](rules.md) and each plugin's"
        " components. An option marked `sampling` can change from call to call, and one marked"
        " `operational` changes no result.",
        *table(["Plugin", "Offers"], index),
    ]
    for plugin in plugins:
        blocks = found[plugin["name"]] = [f"# `{plugin['name']}`", text(plugin["help"])]
        for name, component in plugin["components"].items():
            blocks += component_blocks(f"{plugin['name']}/{name}", component)
    return {f"{name}.md": "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in found.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for page in FOLDER.glob("*.md"):
        if page.read_text().startswith(NOTICE):
            page.unlink()
    for file_name, content in pages().items():
        (FOLDER / file_name).write_text(content)

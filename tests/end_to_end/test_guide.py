"""Follows docs/plugins.md from top to bottom, as a stranger would."""

import json
import re
import shutil
import subprocess

from authoring import TOOLCHAIN
from harness import PROGRAM, ROOT, settings
from service import Service

BLOCK = re.compile(r"(?:(Save this as|Add this to)\s`(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.S)


def judge(request):
    scores = {"would a stranger see": 4, "did not ask for": 2, "my own words": 5}
    (score,) = [score for words, score in scores.items() if words in request.text]
    return json.dumps({"score": score, "reason": f"{len(request.pictures)} pictures"})


def test_a_judge_is_made_signed_installed_and_used(workspace):
    environment = workspace.environment | TOOLCHAIN
    environment["PATH"] = f"{PROGRAM.parent}:{environment['PATH']}"
    environment.pop("REDRAFT_PLUGIN_PATH")
    assert not list((workspace.folder / "home").iterdir())

    with Service(judge) as service:
        guide = (ROOT / "docs/plugins.md").read_text().replace("http://localhost:8000", service.url)
        for action, name, language, text in BLOCK.findall(guide):
            if action:
                with open(
                    workspace.folder / name, "w" if action.startswith("Save") else "a"
                ) as file:
                    file.write(text)
            else:
                assert language == "sh"
                command = ["bash", "-e", "-c", text]
                subprocess.run(command, cwd=workspace.folder, env=environment, check=True)
                if "plugin pack" in text:  # The judge's user has only the package.
                    shutil.rmtree(workspace.folder / "clarity")
        assert len(service.requests) == 8

        workspace.write("mine.txt", "my own words")
        run = workspace.run(
            "judged.toml", *settings("models.judge.dimensions.clarity.file=mine.txt")
        )
        found = {name: (metric["mean"], metric["n"]) for name, metric in run.metrics().items()}
        assert found == {"clarity": (5, 4), "tidiness": (2, 4)}

    summary = json.loads((workspace.folder / "judged/summary.json").read_text())
    metrics = summary["stages"]["eval"]["metrics"]
    assert (metrics["clarity"]["mean"], metrics["tidiness"]["mean"]) == (4, 2)
    assert metrics["clarity"]["n"] == metrics["tidiness"]["n"] == 4
    signer = (workspace.folder / "mine.pub").read_text().strip()
    assert f"signed by {signer}" in workspace.redraft("plugin", "show", "clarity").stdout
    assert f"signed by {signer}" in workspace.redraft("plugin", "list").stdout
    assert (workspace.folder / "mirror/libmirror.so").exists()


def test_the_manual_lists_every_rule():
    source = (ROOT / "runtime/conformance/rules.cpp").read_text()
    rules = (ROOT / "docs/reference/rules.md").read_text()
    assert re.findall(r"^\| `(\S+)`", rules, re.M) == re.findall(r'\{"([\w-]+)",', source)

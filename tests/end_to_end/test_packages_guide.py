"""Follows the first section of docs/packages.md, word for word."""

import json
import re
import shutil
import subprocess

from harness import PROGRAM, ROOT, Run, settings
from service import Service


def follow_guide(workspace, server_url):
    section = (ROOT / "docs/packages.md").read_text().split("\n## ")[1]
    section = section.replace("http://localhost:8000", server_url)
    environment = workspace.environment | {
        "PATH": f"{PROGRAM.parent}:{workspace.environment['PATH']}",
        "REDRAFT_PLUGIN_PATH": "",
    }
    for name, block in re.findall(
        r"(?:Save this as\s`(\S+)`:\n\n)?```\w+\n(.*?)```", section, re.S
    ):
        if name:
            workspace.write(name, block)
            continue
        command = ["sh", "-e", "-c", block]
        done = subprocess.run(
            command, cwd=workspace.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        if "plugin pack" in block:  # The judge's user has only the package.
            shutil.rmtree(workspace.folder / "neatness")
    return Run(workspace, "judged", done)


def judge(request):
    scores = {"crosses no wall": 4, "touches neither": 2, "my own words": 5}
    (score,) = [score for words, score in scores.items() if words in request.text]
    return json.dumps({"score": score, "reason": "It looks so."})


def means(run):
    return {name: (metric["mean"], metric["n"]) for name, metric in run.metrics().items()}


def test_a_judge_is_made_signed_installed_and_used(workspace):
    assert not list((workspace.folder / "home").iterdir())
    with Service(judge) as service:
        assert means(follow_guide(workspace, service.url)) == {"walls": (4, 4), "ends": (2, 4)}
        assert len(service.requests) == 8
        public_key = (workspace.folder / "mine.pub").read_text().strip()
        assert f"signed by {public_key}" in workspace.redraft("plugin", "list").stdout

        workspace.write("my_walls.txt", "my own words")
        run = workspace.run(
            "judged.toml", *settings("models.judge.dimensions.walls.file=my_walls.txt")
        )
        assert means(run) == {"walls": (5, 4), "ends": (2, 4)}

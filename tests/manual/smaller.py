"""Stands in for redraft, and cuts the sizes of what it runs: smaller.py PROGRAM ARGUMENT..."""

import os
import re
import subprocess
import sys

ITEMS, STEPS, BATCH = 4, 1, 2
# Where what follows needs a model that has learnt something, or a filter that does without.
EXCEPTIONS = {
    "configs/maze.toml": ["stages.sft.steps=60", "stages.sft.batch=32"],
    "configs/pipelines/inpainted.toml": [
        "stages.teach_writer.steps=40",
        "stages.teach_writer.batch=8",
        "stages.rows.difficulty.low=0",
    ],
}


def cuts(program, config, arguments):
    pairs = zip(arguments, arguments[1:], strict=False)
    check = [
        program,
        "check",
        config,
        *(f"{flag}={value}" for flag, value in pairs if flag in ("--set", "--plugin-path")),
    ]
    alone = {name: value for name, value in os.environ.items() if "MPI" not in name}
    stages = subprocess.check_output(check, text=True, env=alone)
    words = [] if "--limit" in arguments else [f"--limit={ITEMS}"]
    for name in re.findall(r"^  (\S+) .* \d+ steps of \d+", stages, re.M):
        words += [f"--set=stages.{name}.steps={STEPS}", f"--set=stages.{name}.batch={BATCH}"]
    return words + [f"--set={change}" for change in EXCEPTIONS.get(config, [])]


if __name__ == "__main__":
    program, command, *arguments = sys.argv[1:]
    if (
        command in ("run", "score", "sweep") and arguments[0] != "mine.toml"
    ):  # The tutorial's is small.
        arguments += cuts(program, arguments[0], arguments)
    os.execv(program, [program, command, *arguments])

"""Reads a run's folder, through the program."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._program import ProgramError, program


@dataclass(frozen=True)
class Run:
    folder: Path
    """The paths of its pictures start from here."""

    summary: dict[str, Any] = field(repr=False)
    """Its summary.json."""

    items: list[dict[str, Any]] = field(repr=False)
    """One flat row for each item, with the columns of `redraft export --format csv`."""


def load(run: str | os.PathLike[str], stage: str | None = None) -> Run:
    """`pandas.DataFrame(redraft.load("runs/maze", "after").items)`"""
    folder = Path(run).absolute()
    path, environment = program()
    command = [
        path,
        "export",
        str(folder),
        "--format=flat",
        *([f"--stage={stage}"] if stage else []),
    ]
    done = subprocess.run(command, env=environment, capture_output=True)
    if done.returncode != 0:
        raise ProgramError(done.stderr.decode(errors="replace").strip())
    summary = folder / "summary.json"
    if not summary.exists():
        raise ProgramError(f"{folder} has no summary.json yet; no stage of it has ended")
    return Run(
        folder, json.loads(summary.read_bytes()), [*map(json.loads, done.stdout.splitlines())]
    )

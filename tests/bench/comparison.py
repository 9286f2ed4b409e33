"""What the benchmarks share: a peer's environment, measured commands and interleaved repeats."""

import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "end_to_end"))

from budgets import MEASURE
from harness import BUILD

REPEATS = 3
TRL = "trl==1.20.0"


def peer_python(*requirements):
    """An interpreter with our packages and a peer's, which the tests do not need."""
    folder = BUILD / "peers" / re.sub(r"\W+", "-", " ".join(requirements))
    python = folder / "bin/python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        (folder / "ready").touch()
    return python


def measured(command, **options):
    """The command's `stdout`, its peak of `resident` bytes and its `cpu_seconds`."""
    command = [sys.executable, "-c", MEASURE, *map(str, command)]
    process = subprocess.run(command, capture_output=True, text=True, **options)
    if process.returncode != 0:
        sys.exit(process.stderr)
    *printed, usage = process.stdout.splitlines()
    return {"stdout": "\n".join(printed), **json.loads(usage)}


def spread(figures):
    figures = list(figures)
    return {"median": statistics.median(figures), "range": [min(figures), max(figures)]}


def compare(ours, theirs, repeats=REPEATS):
    """Calls the two in turn. Each gives the `seconds` that the work took, and `resident`."""
    pairs = [(ours(), theirs()) for _ in range(repeats)]
    ratios = spread(peer["seconds"] / own["seconds"] for own, peer in pairs)
    sides = {
        name: {key: spread(pair[side][key] for pair in pairs) for key in ("seconds", "resident")}
        for side, name in enumerate(("ours", "theirs"))
    }
    memory = sides["theirs"]["resident"]["median"] / sides["ours"]["resident"]["median"]
    return {
        "ratio": ratios["median"],
        "ratio_range": ratios["range"],
        "memory_ratio": memory,
        **sides,
    }


def fastest(run, choices):
    """The best of the choices, which are `run`'s options, and each with the `seconds` it took."""
    choices = list(choices)
    seconds = [run(**choice)["seconds"] for choice in choices]
    trials = [choice | {"seconds": took} for choice, took in zip(choices, seconds, strict=True)]
    return choices[seconds.index(min(seconds))], trials


def worst(rows):
    return {"ratio": min(row["ratio"] for row in rows.values()), "rows": rows}


def publish(result):
    """Into the file that the command line names, and onto the screen."""
    text = json.dumps({"format": 1} | result, indent=2)
    Path(sys.argv[1]).write_text(text + "\n")
    print(text)

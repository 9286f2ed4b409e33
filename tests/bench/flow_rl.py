"""DiffusionNFT beside Flow-GRPO, on the editor of configs/editor_rl.toml, from one warm start.

`ratio` is Flow-GRPO's time over the time after which DiffusionNFT stays at or above its final
held-out figure. Validation is not timed. Arguments after the result's file go to every run.
"""

import sys
import tempfile
from pathlib import Path

from comparison import publish
from harness import ROOT, Workspace, query, settings

CONFIG = ROOT / "configs/editor_rl.toml"
VALIDATE = 'stages.rl.validate={ data = "test", every = 25, metrics.solved = "check.verdict" }'


def seconds_until(run, stage, step):
    sql = "SELECT sum(mean) FROM timings WHERE stage = ? AND name = ? AND step < ?"
    whole, validating = (
        query(run.folder, sql, stage, name, step)[0][0] or 0
        for name in ("train/seconds", "train/seconds/(validation)")
    )
    return whole - validating


def solved(run, stage):
    return run.metrics(stage)["solved"]["mean"]


def compare(workspace, flags):
    def run(name, *changes):
        return workspace.run(CONFIG, *flags, *settings(*changes), out=name)

    warm = run("warm", "stages.rl.skip=true", "stages.after.skip=true")
    start = "models.editor.from_run=warm:sft", "stages.sft.skip=true", "stages.warm.skip=true"
    theirs = run("flow_grpo", *start, "stages.rl.skip=true", "stages.flow_grpo.skip=false")
    ours = run("nft", *start, VALIDATE)

    goal = solved(theirs, "after")
    curve = {
        one["step"]: one["metrics"]["solved"]["mean"] for one in ours.stages()["rl"]["validation"]
    }
    last_below = max((step for step, figure in curve.items() if figure < goal), default=0)
    reached = min((step for step in curve if step > last_below), default=None)
    their_seconds = seconds_until(theirs, "flow_grpo", sys.maxsize)
    our_seconds = reached and seconds_until(ours, "rl", reached)
    return {
        "ratio": their_seconds / our_seconds if reached else 0,
        "warm": solved(warm, "warm"),
        "flow_grpo": {"solved": goal, "seconds": their_seconds},
        "nft": {"step": reached, "seconds": our_seconds, "solved": solved(ours, "after")},
        "curve": curve,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        publish(compare(Workspace(Path(folder)), sys.argv[2:]))

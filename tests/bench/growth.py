"""What ten times the work costs: in items, stages, nodes, generated rows and Parquet's bytes."""

import io
import json
import random
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from comparison import REPEATS, publish, spread, worst
from harness import EVAL, PROGRAM, Workspace
from judging import Server, judge_all, picture, timed

CONCURRENCY = 64
STAGE_ITEMS, NODE_ITEMS = 200, 500
FILE_BYTES = 500_000
PARQUET_STEP = """
data.rows = { use = "files/table", path = "rows.parquet", images = "picture" }
models.coin.use = "probe/coin"
graphs.g.flip.model = "coin"

[[stages]]
kind = "rl"
train = "flip"
rewards.heads = "flip.heads"
advantage.use = "advantages/grpo"
steps = 1
batch = 8
"""


def run(workspace, config):
    return timed([PROGRAM, "run", config, "--out", "out"], workspace)


def numbered(count):
    return ({"id": f"item-{n}", "prompt": f"picture number {n}"} for n in range(count))


def judged_items(workspace, count):
    """The items share one small picture, so that what grows with their number stands out."""
    picture(0, 16).save(workspace.folder / "a.png")
    rows = "".join(json.dumps(row | {"output": "a.png"}) + "\n" for row in numbered(count))
    with Server() as server:
        usage = judge_all(workspace, workspace.write("rows.jsonl", rows), server.url, CONCURRENCY)
    assert server.calls == count
    return usage


def stages(workspace, count):
    tables = (f'{EVAL}name = "s{number}"\nmetrics.m = "n.noise"\n' for number in range(count))
    config = workspace.config('graphs.g.n.model = "echo"' + "".join(tables), numbered(STAGE_ITEMS))
    return run(workspace, config)


def finished_stages(workspace, count):
    stages(workspace, count)
    return run(workspace, "config.toml")


def nodes(workspace, count):
    """Each reads the one before it."""
    graph = 'graphs.g.n0.model = "echo"\n' + "".join(
        f'graphs.g.n{number} = {{ model = "echo", in.value = "n{number - 1}.noise" }}\n'
        for number in range(1, count)
    )
    stage = f'{EVAL}metrics.m = "n{count - 1}.noise"'
    return run(workspace, workspace.config(graph + stage, numbered(NODE_ITEMS)))


def generated_rows(workspace, count):
    text = """graphs.g.n.model = "echo"
stages = [{ kind = "generate", columns = { prompt = "item.prompt", noise = "n.noise" } }]"""
    return run(workspace, workspace.config(text, numbered(count)))


def parquet_step(workspace, count):
    """On one row group, as pyarrow writes by default. Each file is a small picture and padding."""
    png = io.BytesIO()
    picture(0, 16).save(png, "PNG")
    files = [png.getvalue() + random.Random(n).randbytes(FILE_BYTES) for n in range(count)]
    pq.write_table(pa.table({"picture": files}), workspace.folder / "rows.parquet")
    return run(workspace, workspace.write("config.toml", PARQUET_STEP))


def in_a_new_workspace(job, count):
    with tempfile.TemporaryDirectory() as folder:
        return job(Workspace(Path(folder)), count)


def growth(job, few, **goals):
    """From `few` to ten times as many. The `ratio` is the worst of each goal over its growth."""
    measure = partial(in_a_new_workspace, job)
    pairs = [(measure(few), measure(10 * few)) for _ in range(REPEATS)]
    keys = "seconds", "cpu_seconds", "resident"
    grown = {key: spread(more[key] / less[key] for less, more in pairs) for key in keys}
    return {
        "ratio": min(goal / grown[key]["median"] for key, goal in goals.items()),
        "goals": goals,
        "growth": grown,
        "sizes": {
            count: {key: spread(pair[side][key] for pair in pairs) for key in keys}
            for side, count in enumerate((few, 10 * few))
        },
    }


if __name__ == "__main__":
    rows = {
        "judged_items": growth(judged_items, 10_000, seconds=11, resident=1.2),
        "stages": growth(stages, 5, seconds=10),
        "finished_stages": growth(finished_stages, 5, seconds=10),
        "nodes": growth(nodes, 20, seconds=10),
        "generated_rows": growth(generated_rows, 10_000, seconds=10),
        "parquet_step": growth(parquet_step, 200, resident=1.2),
    }
    publish({"peer": "the most that ten times the work may cost", **worst(rows)})

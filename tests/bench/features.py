"""What each feature costs, at a usual size and at ten times that, beside a floor for the same job.

A row's `ratio` is the floor's CPU time over ours at the larger size, and its `growth` is our time
there over that at the usual size. A floor in Python pays for neither its start nor its imports.
Arguments after the result's file name the rows to run.
"""

import csv
import functools
import hashlib
import io
import json
import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

import krippendorff
import numpy as np
import pytest
from comparison import publish, worst
from eval_photos import write_photograph
from harness import EVAL, PROGRAM, Workspace, query, settings
from judging import timed
from PIL import Image
from pretrained import download
from safetensors.torch import load_file, save_file
from scipy import stats
from sweeps import vary

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = "a red cup stands on the old table near one small green door and two blue lamps".split()  # noqa: SIM905
TIMES = "seconds", "cpu_seconds"

PICTURES = """
models.editor = { use = "openai/images", model = "never-called" }
models.judge.use = "probe/lazy_glance"
graphs.g.draw.model = "editor"
graphs.g.judge = { model = "judge", in.output = "draw.image" }
stages = [{ kind = "eval", metrics.m = "judge.width", outputs."draw.image" = "{{ id }}.jpg" }]
"""
STEPS = """
models.count.use = "count.py:count"
graphs.g.think.model = "echo"
graphs.g.count = { model = "count", in.steps = "think.value" }
stages = [{ kind = "eval", outputs."think.value" = { file = "{{ id }}_*.txt", as = "text" } }]
"""
# The parrot's reply is one of the parts of the system message.
JUDGED = """
models.parrot.use = "probe/parrot"
graphs.g.judge.model = "judge"
stages = [{{ kind = "eval", metrics.fit = "judge.scores.fit", by = "item.task" }}]

[models.judge]
use = "prompted/judge"
backend = "parrot"
system = {replies}
variables = ["answer"]
dimensions.fit = {rubric}
"""
CHAT = """
models.chat = {{ use = "vlm/chat", device = "cpu", checkpoint = "{checkpoint}", dtype = "{dtype}" }}
graphs.g.chat.model = "chat"

[[stages]]
kind = "eval"
sampling = {{ max_tokens = {tokens}, fixed_length = true, temperature = 1 }}
tested = "chat"
metrics.tokens = "chat.usage.output_tokens"
"""
VERDICT = {
    "type": "object",
    "properties": {
        "reason": {"type": "string", "minLength": 40, "maxLength": 200},
        "score": {"type": "number", "minimum": 0, "maximum": 10},
        "answer": {"type": "boolean"},
    },
}
LOOP = """
graphs.round.edit = {{ model = "echo", in.value = "item.prompt" }}
graphs.round.check = {{ model = "echo", in.value = "edit.value" }}
graphs.round.out.prompt = "check.value"
graphs.g.last = {{ graph = "round", repeat = {{ max = {rounds}, carry.prompt = "prompt" }} }}
stages = [{{ kind = "eval", graph = "g", metrics.rounds = "last.rounds" }}]
"""
SFT = """
models.answer = {{ use = "prompted/answer", backend = "chat" }}
graphs.g.answer.model = "answer"

[models.chat]
use = "vlm/chat"
device = "cpu"
config.text = {{ layers = {layers}, width = 384, heads = 6, feed_forward = 1024 }}

[[stages]]
kind = "sft"
train = "answer"
target.text = "item.answer"
batch = 1
steps = 4
optimizer = {{ warmup = 0, decay_share = 0 }}
"""
REWARD = r"""
import re

def one(answer: str, prompt: str) -> float:
    return len(set(re.findall(r"\w+", answer)) - set(prompt.split())) / 16

def many(answer: list[str], prompt: list[str]) -> list[float]:
    return list(map(one, answer, prompt))
"""


def prose(seed, words):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def items(count):
    return [
        {
            "id": f"item-{number}",
            "task": WORDS[number % 8],
            "prompt": prose(f"prompt {number}", 20),
            "answer": f"<think>\n{prose(number, 60)}\n</think>\nIt’s “{WORDS[number % 7]}”.",
        }
        for number in range(count)
    ]


def redraft(workspace, *arguments):
    return timed([PROGRAM, *arguments], workspace)


def run(workspace, config, *arguments, out="out"):
    usage = redraft(workspace, "run", config, "--out", out, *arguments)
    return usage | {"summary": summary_of(workspace.folder / out)}


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def figure(summary, metric):
    return summary["stages"]["eval"]["metrics"][metric]


def floor(work):
    """Times `work` in this process, and keeps its `result`."""
    os.sync()
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return {
        "seconds": time.perf_counter() - wall,
        "cpu_seconds": time.process_time() - cpu,
        "result": result,
    }


def in_turn(*usages):
    total = {key: sum(usage[key] for usage in usages) for key in TIMES}
    return total | {"resident": max(usage.get("resident", 0) for usage in usages)}


def hash_files(files):
    for file in files:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, "blake2b")


def write_synced(file, content):
    with file.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def score_pictures(workspace, count):
    """The judge looks at the pixels. The floor reads, hashes, decodes, stores and syncs them."""
    (outputs := workspace.folder / "outputs").mkdir()
    (copies := workspace.folder / "copies").mkdir()
    files = [write_photograph(outputs, number, 512) for number in range(count)]
    rows = [item | {"id": str(number)} for number, item in enumerate(items(count))]
    config = workspace.config(PICTURES, rows)
    ours = redraft(workspace, "score", config, "--outputs", outputs, "--out", "out")
    widths = figure(summary_of(workspace.folder / "out"), "m")
    assert (widths["n"], widths["mean"]) == (count, 512)
    assert len(list(workspace.folder.glob("out/images/*/*.jpg"))) == count

    def store():
        for content in map(Path.read_bytes, files):
            Image.open(io.BytesIO(content)).load()
            (copies / hashlib.sha256(content).hexdigest()).write_bytes(content)
        os.sync()

    return ours, floor(store)


def score_lists(workspace, count):
    """Each item has four files in one folder. The floor lists it, and reads and hashes them."""
    rows = items(count)
    for row in rows:
        for step in range(4):
            workspace.write(f"outputs/{row['id']}_{step}.txt", row["answer"])
    workspace.write("count.py", "def count(steps: list[str]): return len(steps)")
    config = workspace.config(STEPS, rows)
    ours = redraft(workspace, "score", config, "--outputs", "outputs", "--out", "out")
    (steps,) = summary_of(workspace.folder / "out")["stages"]["eval"]["metrics"].values()
    assert (steps["n"], steps["mean"]) == (count, 4)
    return ours, floor(lambda: hash_files(sorted(workspace.folder.glob("outputs/*.txt"))))


@functools.cache
def judged(count, seed=0):
    """The folder of a judge's run, with a transcript for each item. Several rows read it."""
    workspace = new_workspace()
    replies = "|".join(json.dumps({"score": n, "reason": prose(n, 25)}) for n in range(1, 6))
    text = JUDGED.format(replies=json.dumps(replies), rubric=json.dumps(prose("rubric", 200)))
    output = write_photograph(workspace.folder, 0, 64).name
    config = workspace.config(text, (item | {"output": output} for item in items(count)))
    return workspace.run(config, *settings("data.rows.images=output", f"seed={seed}")).folder


def stored_scores(folder):
    rows = query(folder, "SELECT details FROM items ORDER BY position")
    return np.array([json.loads(details)["scores"]["fit"] for (details,) in rows])


def agree(workspace, count):
    """A judge and three raters. The floor has scipy's and krippendorff's figures, and draws the
    2,000 samples of one bootstrap. It works out no figure on those, as we do for eight."""
    folder, generator = judged(count), np.random.default_rng(0)
    noisy = stored_scores(folder)[:, None] + generator.normal(size=(count, 3))
    lines = (f"item-{n},{a},{b},{c}\n" for n, (a, b, c) in enumerate(noisy.clip(1, 5).round()))
    table = workspace.write("people.csv", "id,ann,bo,cy\n" + "".join(lines))
    ours = redraft(workspace, "agree", folder, table, "--score=fit", "--score=ann,bo,cy", "--json")

    def figures():
        judge = stored_scores(folder)
        people = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(1, 2, 3)).T
        sides = judge, people.mean(0)
        for _ in range(2000):
            np.bincount(generator.integers(count, size=count))
        alpha = functools.partial(krippendorff.alpha, level_of_measurement="interval")
        return [stats.pearsonr(*sides)[0], stats.spearmanr(*sides)[0], alpha(sides), alpha(people)]

    theirs, found = floor(figures), json.loads(ours["stdout"])
    own = [found["between"][name] for name in ("pearson", "spearman", "alpha_interval")]
    own.append(found["sides"][1]["within"]["alpha_interval"])
    assert [one["value"] for one in own] == pytest.approx(theirs["result"])
    return ours, theirs


def report(workspace, count):
    """The floor parses the items for their mean, reads the rest, and writes as long a page."""
    folder = judged(count)
    (folder / "report.html").unlink()
    ours = redraft(workspace, "report", folder, "--json")
    page = (folder / "report.html").read_bytes()
    assert f'"id":"item-{count - 1}"'.encode() in page

    def write():
        for table in "calls", "transcripts", "passages":
            query(folder, f"SELECT * FROM {table}")
        (workspace.folder / "page.html").write_bytes(page)
        return stored_scores(folder).mean()

    theirs = floor(write)
    assert figure(json.loads(ours["stdout"]), "fit")["mean"] == pytest.approx(theirs["result"])
    return ours, theirs


def compare_runs(workspace, count):
    """The floor parses both runs' items, takes them to be in one order, and has scipy's test."""
    runs = judged(count), judged(count, seed=1)
    ours = redraft(workspace, "report", *runs, "--json")
    theirs = floor(lambda: stats.ttest_rel(*map(stored_scores, runs[::-1])).confidence_interval())
    difference = json.loads(ours["stdout"])["stages"]["eval"][1]["difference"]
    assert difference["metrics"]["fit"]["interval"] == pytest.approx(theirs["result"])
    return ours, theirs


def exported(workspace, count, form):
    file = workspace.folder / form
    command = '"$0" export "$1" --format "$2" >"$3"'
    return timed(["sh", "-c", command, PROGRAM, judged(count), form, file], workspace), file


def export_jsonl(workspace, count):
    """The floor is Python's json, which parses the same lines and writes them again."""
    ours, file = exported(workspace, count, "jsonl")

    def copy():
        with file.open() as lines, (workspace.folder / "copy").open("w") as copied:
            for line in lines:
                print(json.dumps(item := json.loads(line)), file=copied)
        return item

    theirs = floor(copy)
    assert theirs["result"]["position"] == count - 1
    assert "transcript" in theirs["result"]["calls"]["judge"]
    return ours, theirs


def export_csv(workspace, count):
    """The floor is Python's csv, which parses the same rows and writes them again."""
    ours, file = exported(workspace, count, "csv")

    def copy():
        with file.open(newline="") as text, (workspace.folder / "copy").open("w") as copied:
            csv.writer(copied).writerows(rows := list(csv.reader(text)))
        return rows

    theirs = floor(copy)
    header, *rows = theirs["result"]
    column = header.index("scores.fit")
    assert [float(row[column]) for row in rows] == list(stored_scores(judged(count)))
    return ours, theirs


def sweep(workspace, arms):
    """Of eight items each. The floor is a shell's loop over the same runs."""
    graph = 'graphs.g.n = { model = "echo", in.value = 0 }'
    config = workspace.config(f'{graph}{EVAL}metrics.m = "n.value"', items(8))
    key, values = "graphs.g.n.in.value", list(range(arms))
    ours = redraft(workspace, "sweep", config, "--out", "sweep", *vary(f"{key}={values}"))
    found = json.loads((workspace.folder / "sweep/sweep.json").read_text())["arms"]
    assert [arm["stages"]["eval"]["m"]["mean"] for arm in found] == values
    loop = f'for n in "$@"; do "$0" run {config} --set {key}=$n --out run-$n; done'
    return ours, timed(["sh", "-ec", loop, PROGRAM, *values], workspace)


def write_replies(workspace, checkpoint, count, tokens, dtype="fp32", out="out", **fields):
    ask = "Judge this caption, in JSON: "
    rows = [
        {"messages": [{"role": "user", "content": [ask + prose(number, 4)]}], **fields}
        for number in range(count)
    ]
    config = workspace.config(CHAT.format(checkpoint=checkpoint, tokens=tokens, dtype=dtype), rows)
    usage = run(workspace, config, out=out)
    assert usage["summary"]["models"]["chat"]["output_tokens"] == count * tokens
    return usage


def constrained(workspace, count):
    """Replies of 64 tokens from SmolLM2-135M. The floor writes as many with no schema."""
    write = functools.partial(write_replies, workspace, download(SMOLLM))
    write(1, 1, out="first")  # Only the first run hashes the weights.
    ours, theirs = write(count, 64, reply_schema=json.dumps(VERDICT)), write(count, 64, out="free")
    for (output,) in query(workspace.folder / "out", "SELECT output FROM calls"):
        assert json.loads(output)["content"][0].lstrip("{ \t\r\n").startswith('"reason"')
    return ours, theirs


def loop(workspace, rounds, count=2000):
    """Two nodes a round. The floor is the same graph unrolled."""
    ours = run(workspace, workspace.config(LOOP.format(rounds=rounds), items(count)))
    assert figure(ours["summary"], "rounds")["mean"] == rounds
    sources = ["item.prompt", *(f"n{node}.value" for node in range(2 * rounds - 1))]
    graph = "".join(
        f'graphs.g.n{node} = {{ model = "echo", in.value = "{source}" }}\n'
        for node, source in enumerate(sources)
    )
    config = workspace.config(f'{graph}{EVAL}metrics.m = "n0.noise"', items(count))
    theirs = run(workspace, config, out="unrolled")
    for side in ours, theirs:
        assert side["summary"]["models"]["echo"]["calls"] == 2 * rounds * count
    return ours, theirs


def train(workspace, layers, *changes, out="out"):
    """A layer takes 21 MB in a checkpoint. Also gives the files of the one that is kept."""
    config = workspace.config(SFT.format(layers=layers), [{"prompt": "Hi.", "answer": "Hello."}])
    usage = run(workspace, config, *settings(*changes), out=out)
    (kept,) = (workspace.folder / out / "checkpoints/sft").iterdir()
    assert kept.name == f"step-{usage['summary']['stages']['sft']['steps']}"
    return usage, sorted(file for file in kept.rglob("*") if file.is_file())


def checkpoints(workspace, layers):
    """Four steps, each saved. The floor saves only the last, and hashes, writes and syncs the
    same bytes three times more."""
    ours, files = train(workspace, layers, "stages.sft.save_every=1")
    once, last = train(workspace, layers, "stages.sft.save_every=4", out="once")
    content = b"".join(map(Path.read_bytes, files))
    assert content == b"".join(map(Path.read_bytes, last))

    def save():
        for _ in range(3):
            hashlib.blake2b(content)
            write_synced(workspace.folder / "copy", content)

    return ours, in_turn(once, floor(save))


def resume(workspace, layers):
    """For a second step. The floor takes a first step, and reads and hashes its checkpoint."""
    first, files = train(workspace, layers, "stages.sft.steps=1")
    reading = floor(lambda: hash_files(files))
    ours, _ = train(workspace, layers, "stages.sft.steps=2")
    assert query(workspace.folder / "out", "SELECT count(DISTINCT step) FROM metrics") == [(2,)]
    return ours, in_turn(first, reading)


def load(workspace, layers):
    """SmolLM2 with that many layers, up to its first token. The floor reads and hashes it."""
    folder = shutil.copytree(download(SMOLLM), workspace.folder / "model")
    config, file = json.loads((folder / "config.json").read_text()), folder / "model.safetensors"
    weights = load_file(download(SMOLLM) / file.name)
    first = {name: weight for name, weight in weights.items() if ".layers.0." in name}
    weights = {name: weight for name, weight in weights.items() if ".layers." not in name}
    for layer in range(layers):
        weights |= {name.replace(".0.", f".{layer}."): it.clone() for name, it in first.items()}
    save_file(weights, file, {"format": "pt"})
    workspace.write("model/config.json", json.dumps(config | {"num_hidden_layers": layers}))
    return write_replies(workspace, folder, 1, 1, "bf16"), floor(lambda: hash_files([file]))


def reward(workspace, count, name):
    """The floor reads the same table, calls the function in a loop, and logs each item."""
    workspace.write("reward.py", REWARD)
    graph = f'models.reward.use = "reward.py:{name}"\ngraphs.g.reward.model = "reward"'
    ours = run(
        workspace, workspace.config(f'{graph}{EVAL}metrics.m = "reward.score"', items(count))
    )
    exec(REWARD, module := {})

    def call():
        scores = []
        with (workspace.folder / "log").open("w") as log:
            for row in map(json.loads, (workspace.folder / "rows.jsonl").read_text().splitlines()):
                scores.append(module["one"](row["answer"], row["prompt"]))
                print(json.dumps(row | {"score": scores[-1]}), file=log)
        return np.mean(scores)

    theirs, found = floor(call), figure(ours["summary"], "m")
    assert (found["n"], found["mean"]) == (count, pytest.approx(theirs["result"]))
    return ours, theirs


# Each job gives our usage and the floor's. Beside it is its usual size.
JOBS = {
    "score_pictures": (score_pictures, 200),
    "score_lists": (score_lists, 200),
    "agree": (agree, 2000),
    "report": (report, 2000),
    "compare_runs": (compare_runs, 2000),
    "export_jsonl": (export_jsonl, 2000),
    "export_csv": (export_csv, 2000),
    "sweep": (sweep, 10),
    "constrained": (constrained, 4),
    "loop": (loop, 2),
    "checkpoints": (checkpoints, 2),
    "resume": (resume, 2),
    "load": (load, 12),
    "reward": (functools.partial(reward, name="one"), 2000),
    "reward_batched": (functools.partial(reward, name="many"), 2000),
}
SCRATCH = tempfile.TemporaryDirectory()


def new_workspace():
    return Workspace(Path(tempfile.mkdtemp(dir=SCRATCH.name)))


def measure(job, size):
    workspace = new_workspace()
    sides = dict(zip(("ours", "floor"), job(workspace, size), strict=True))
    shutil.rmtree(workspace.folder)
    keys = *TIMES, "resident"
    return {side: {key: it[key] for key in keys if key in it} for side, it in sides.items()}


def row(job, usual):
    few, many = measure(job, usual), measure(job, 10 * usual)
    return {
        "ratio": many["floor"]["cpu_seconds"] / many["ours"]["cpu_seconds"],
        "growth": {key: many["ours"][key] / few["ours"][key] for key in few["ours"]},
        "sizes": {usual: few, 10 * usual: many},
    }


if __name__ == "__main__":
    with SCRATCH:
        rows = {name: row(*JOBS[name]) for name in sys.argv[2:] or JOBS}
    publish({"peer": "a plain floor for the same job", **worst(rows)})

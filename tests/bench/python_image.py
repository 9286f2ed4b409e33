"""A 1024x1024 image from the runtime to a Pillow image and back, against multiprocessing's Pipe."""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("REDRAFT_BUILD", ROOT / "build"))
PLUGIN = Path(__file__).with_suffix("")
sys.path[:0] = [str(PLUGIN), str(ROOT / "sdk/python")]

from bench import noise, time_each  # noqa: E402

BATCH, BATCHES = 16, 8
CONFIG = f"""
data.noise.use = "bench/noise"
models.echo = {{ use = "bench/echo", report = "trips.json" }}
graphs.g.echo = {{ model = "echo", samples = {BATCH}, select = "width" }}
""" + "".join(
    f'[[stages]]\nname = "batch{number}"\nkind = "eval"\nmetrics.width = "echo.width"\n'
    for number in range(BATCHES)
)


def through_redraft():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.toml").write_text(CONFIG)
        subprocess.run(
            [BUILD / "bin/redraft", "run", "config.toml", "--plugin-path", PLUGIN],
            cwd=folder,
            env=os.environ | {"REDRAFT_PYTHON": sys.executable, "REDRAFT_HOME": folder},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return json.loads(Path(folder, "trips.json").read_text())


def echo(pipe):
    while (image := pipe.recv()) is not None:
        pipe.send(image)


def through_a_pipe():
    ours, theirs = multiprocessing.Pipe()
    peer = multiprocessing.Process(target=echo, args=(theirs,))
    peer.start()
    image = noise()

    def trip(_):
        ours.send(image)
        ours.recv()

    trips = time_each(range(BATCH * BATCHES), trip, peer.pid)
    ours.send(None)
    peer.join()
    return trips


def summarise(trips):
    assert len(trips) == BATCH * BATCHES
    wall, cpu = (1000 * statistics.median(column) for column in zip(*trips, strict=True))
    return {"milliseconds": wall, "cpu_milliseconds": cpu}


if __name__ == "__main__":
    ours, peer = summarise(through_redraft()), summarise(through_a_pipe())
    ratio = peer["milliseconds"] / ours["milliseconds"]
    result = {"format": 1, **ours, "peer": {"name": "multiprocessing.Pipe", **peer}, "ratio": ratio}
    Path(sys.argv[1]).write_text(json.dumps(result, indent=2) + "\n")
    print(json.dumps(result, indent=2))

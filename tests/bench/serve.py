"""`redraft serve` against an eval stage, on a local model.

64 clients each send one item at a time. `ratio` is their items a second over the stage's. It also
times a request to an idle server, and follows the server's memory over 100,000 requests.
"""

import asyncio
import json
import random
import re
import statistics
import tempfile
import time
from pathlib import Path

from comparison import REPEATS, publish, spread, worst
from harness import Workspace
from pretrained import download
from served import served

GOALS = {"ratio": 0.8, "idle_milliseconds": 2}
CLIENTS = 64
WORDS = ["red", "cup", "old", "table", "small", "green", "door", "two", "blue", "lamps"]
ECHO = 'models.m.use = "ops/compare"\ngraphs.g.same.model = "m"'


def config(model):
    return f"""
        data.rows = {{ use = "files/table", path = "rows.jsonl" }}
        models.chat = {{ use = "vlm/chat", max_tokens = 16, temperature = 1, {model} }}
        graphs.g.write.model = "chat"
        stages = [{{ kind = "eval", tested = "write", sampling.fixed_length = true }}]
    """


async def send_all(port, items, clients):
    """The seconds that each took. A bare client, since it shares the cores with the server."""
    left, seconds = iter(items), []

    async def client():
        writer = None
        for item in left:
            if writer is None:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
            body = json.dumps({"items": [item]})
            began = time.perf_counter()
            writer.write(
                "POST /v1/graphs/g HTTP/1.1\r\nHost: localhost\r\n"
                "Content-Type: application/json\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.search(rb"Length: (\d+)", head)[1]))
            seconds.append(time.perf_counter() - began)
            assert answer.endswith(b'"failure":null}]}'), answer
            if b"Connection: close" in head:
                writer = writer.close()
        if writer:
            writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return seconds


def throughput(workspace, model, count):
    dice = random.Random(0)
    texts = (" ".join(dice.choices(WORDS, k=dice.randint(8, 24))) for _ in range(count))
    items = [{"messages": [{"role": "user", "content": [text]}]} for text in texts]
    workspace.write("rows.jsonl", "".join(json.dumps(item) + "\n" for item in items))
    file = workspace.write("local.toml", config(model))
    pairs = []
    for _ in range(REPEATS):
        stage = workspace.run(file, out=tempfile.mkdtemp(dir=workspace.folder)).stages()["eval"]
        with served(workspace, file) as server:
            began = time.perf_counter()
            asyncio.run(send_all(server.port, items, CLIENTS))
            pairs.append((count / (time.perf_counter() - began), count / stage["seconds"]))
    ratios = spread(ours / stage for ours, stage in pairs)
    return {
        "ratio": ratios["median"],
        "ratio_range": ratios["range"],
        "served_items_per_second": spread(pair[0] for pair in pairs),
        "eval_items_per_second": spread(pair[1] for pair in pairs),
    }


def idle_and_memory(workspace):
    def items(count):
        return ({"left": str(random.random()), "right": "b"} for _ in range(count))

    with served(workspace, workspace.write("echo.toml", ECHO)) as server:
        seconds = []
        for _ in range(300):
            time.sleep(0.01)
            seconds += asyncio.run(send_all(server.port, items(1), 1))
        resident = []
        for _ in range(10):
            asyncio.run(send_all(server.port, items(10_000), CLIENTS))
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            resident.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024)
    quantiles = statistics.quantiles(seconds, n=100)
    return {
        "idle_milliseconds": {"median": 1000 * quantiles[49], "99%": 1000 * quantiles[98]},
        "resident_mib_after_each_10000_requests": resident,
    }


if __name__ == "__main__":
    scratch = (
        f"config.vocabulary = {WORDS}, "
        "config.text = { layers = 4, width = 256, heads = 4, feed_forward = 1024 }, "
        "config.vision = { layers = 1, width = 16, heads = 2, feed_forward = 32, image_size = 8, "
        "patch_size = 4 }"
    )
    pretrained = f'checkpoint = "{download("HuggingFaceTB/SmolLM2-135M-Instruct")}"'
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        rows = {
            "4M parameters": throughput(workspace, scratch, 2048),
            "SmolLM2-135M": throughput(workspace, pretrained, 256),
        }
        publish(worst(rows) | idle_and_memory(workspace) | {"goals": GOALS})

"""What `redraft serve` answers, how it batches, and what it survives."""

import json
import select
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
from harness import EVAL, MAZE, SMALL_MAZE, settings
from PIL import Image
from served import JSON, served
from service import Service, encoded

ECHO = 'models.echo.use = "probe/echo"\ngraphs.g.e.model = "echo"\n'
HELD = ECHO + "models.echo.hold_at = 1\n"
RED = Image.new("RGB", (5, 3), "red")


def picture_url(picture=RED):
    return "data:image/png;base64," + encoded(picture)


def ports(results, node, port):
    return [result["outputs"][node][port] for result in results]


def wait_until(is_met):
    deadline = time.monotonic() + 60
    while not is_met():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_for_queued(server, room):
    """Until the queue has no room for so many more items. They are bad, so they never wait."""
    wait_until(lambda: server.post([0] * room)[0] == 429)


def test_a_graph_gives_each_node_s_ports_in_the_order_of_the_items(workspace):
    config = workspace.write(
        "c.toml",
        """
        models.equal.use = "ops/compare"
        graphs.g.same = { model = "equal", in = { left = "item.a", right = "item.b" } }
        """,
    )
    with served(workspace, config) as server:
        assert server.ask("GET", "/health") == (200, {"status": "ok"})
        assert server.run([{"a": "x", "b": "x"}, {"a": "x", "b": "y"}]) == [
            {"outputs": {"same": {"value": True}}, "failure": None},
            {"outputs": {"same": {"value": False}}, "failure": None},
        ]
        assert server.run([]) == []
        status, answer = server.post([], graph="gg")
        assert status == 404
        assert "there is no graph 'gg'" in answer["error"]


def test_an_item_has_the_seed_of_a_run_whatever_else_is_asked(workspace):
    rows = [{"value": "a"}, {"value": "b"}, {"value": "a"}]
    config = workspace.config('seed = 7\ngraphs.g.e.model = "echo"' + EVAL, rows)
    expected = workspace.run(config).outputs("e", "seed")
    assert len(set(expected)) == 3
    with served(workspace, config) as server:
        assert ports(server.run(rows), "e", "seed") == expected
        assert ports(server.run(rows[1:2]), "e", "seed") == expected[1:2]


def test_a_trained_model_replies_as_its_eval_stage_did(workspace):
    run = workspace.run(MAZE, *SMALL_MAZE)
    stored = [item for item in run.items() if item["stage"] == "after"][:8]
    items = [
        row["item"]
        | {"images": [picture_url(Image.open(run.folder / row["item"]["images"][0]["image"]))]}
        for row in stored
    ]
    with served(workspace, MAZE, *SMALL_MAZE, *settings("models.vlm.from_run=out:bppo")) as server:
        results = server.run(items, graph="solve")
    for result, row in zip(results, stored, strict=True):
        assert result["outputs"].get("think", {}).get("trace") == (
            row["calls"]["think"]["output"].get("trace")
        )
        assert (result["failure"] is not None) == ("bad_reply" in row)

    with served(workspace, MAZE) as server:
        assert "--set models.vlm.from_run=RUN:bppo" in server.process.stderr.readline()


def test_pictures_go_in_and_out_as_data_urls(workspace):
    config = workspace.write(
        "c.toml",
        """
        models.glance.use = "probe/glance"
        graphs.inner.look.model = "glance"
        graphs.inner.out = { red = "look.red", image = "look.image" }
        graphs.g.all = { graph = "inner", each = "output", in.output = "item.pictures" }
        """,
    )
    with served(workspace, config) as server:
        (result,) = server.run([{"pictures": [picture_url(), picture_url(RED.convert("L"))]}])
        description = server.ask("GET", "/openapi.json")[1]
    assert result["outputs"]["all"]["red"] == [255, 76]
    assert result["outputs"]["all"]["image"][0].startswith("data:image/png;base64,")

    operation = description["paths"]["/v1/graphs/g"]["post"]
    asked = operation["requestBody"]["content"]["application/json"]["schema"]
    item = asked["properties"]["items"]["items"]
    assert item["required"] == ["pictures"]
    assert item["properties"]["pictures"]["x-port-type"] == "list<image>"
    answered = operation["responses"]["200"]["content"]["application/json"]["schema"]
    jsonschema.validate({"results": [result]}, answered | {"components": description["components"]})


def test_requests_that_wait_together_share_a_call(workspace):
    hold = workspace.write("hold", "")
    workspace.environment["REDRAFT_MAX_QUEUED_ITEMS"] = "20"
    with (
        served(workspace, workspace.write("c.toml", HELD)) as server,
        ThreadPoolExecutor(9) as pool,
    ):
        first = pool.submit(server.run, [{}])
        wait_until(hold.read_text)

        def patiently(value):
            while (answer := server.post([{"value": value}]))[0] == 429:
                pass
            return answer[1]["results"][0]["outputs"]["e"]

        others = [pool.submit(patiently, value) for value in range(8)]
        wait_for_queued(server, 12)
        hold.unlink()
        assert ports(first.result(), "e", "batch") == [1]
        assert [it.result()["value"] for it in others] == [*range(8)]
        assert max(it.result()["batch"] for it in others) > 4


def test_a_bad_item_fails_alone(workspace):
    config = workspace.write("c.toml", 'models.m.use = "probe/glance"\ngraphs.g.look.model = "m"')
    good = {"output": picture_url()}
    bad = [7, {}, {"output": 3}, {"output": "data:image/png;base64,AAAA"}, {"output": "data:,%"}]
    with served(workspace, config) as server:
        results = server.run([good, *bad, good | {"@written": 1}])
    assert [it["failure"] and it["failure"]["status"] for it in results] == [
        None,
        *["bad_input"] * len(bad),
        None,
    ]
    assert "it needs 'output'" in results[2]["failure"]["message"]


def test_what_would_end_a_run_fails_only_its_item(workspace):
    fatal = 9
    with served(workspace, workspace.write("c.toml", ECHO)) as server:
        for _ in range(2):
            results = server.run([{"value": 1}, {"status": fatal}, {"value": 3}])
            assert [it["failure"] and it["failure"]["status"] for it in results] == [
                None,
                "fatal",
                None,
            ]


def test_a_native_plugin_that_crashes_leaves_the_server_serving(workspace):
    config = workspace.write("c.toml", 'models.m.use = "hazard/double"\ngraphs.g.d.model = "m"')
    with served(workspace, config) as server:
        crashed, fine = server.run([{"number": 1, "act": "crash"}, {"number": 2}])
        assert "signal" in crashed["failure"]["message"]
        assert fine == {"outputs": {"d": {"score": 4}}, "failure": None}


def test_a_python_exception_arrives_with_its_traceback_however_often(workspace):
    workspace.write("r.py", "def inverse(x: int):\n    return 1 / x\n")
    config = workspace.write("c.toml", 'models.m.use = "r.py:inverse"\ngraphs.g.r.model = "m"')
    with served(workspace, config) as server:
        for result in server.run([{"x": 0}] * 12):
            assert "line 2, in inverse\n    return 1 / x" in result["failure"]["traceback"]
        assert ports(server.run([{"x": 4}]), "r", "score") == [0.25]


def test_the_items_of_a_client_that_hung_up_are_dropped(workspace):
    hold = workspace.write("hold", "")
    workspace.environment["REDRAFT_MAX_QUEUED_ITEMS"] = "4"
    with served(workspace, workspace.write("c.toml", HELD)) as server, ThreadPoolExecutor() as pool:
        first = pool.submit(server.run, [{}])
        wait_until(hold.read_text)
        was_queued = False
        while not was_queued:  # It is turned away if it meets one of the probes.
            with server.connect() as leaving:
                leaving.request("POST", "/v1/graphs/g", json.dumps({"items": [{}] * 2}), JSON)
                while not was_queued and not select.select([leaving.sock], [], [], 0)[0]:
                    was_queued = server.post([0] * 2)[0] == 429
        wait_until(lambda: server.post([0] * 3)[0] == 200)
        hold.unlink()
        first.result()
        assert ports(server.run([{}]), "e", "batch") == [1]
        assert server.ask("GET", "/v1/usage")[1]["echo"]["calls"] == 2


def test_on_sigterm_it_finishes_what_it_took(workspace):
    hold = workspace.write("hold", "")
    with served(workspace, workspace.write("c.toml", HELD)) as server, ThreadPoolExecutor() as pool:
        taken = pool.submit(server.run, [{"value": i} for i in range(100)])  # Two windows.
        wait_until(hold.read_text)
        server.process.send_signal(signal.SIGTERM)

        def has_stopped_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0

        wait_until(has_stopped_listening)
        hold.unlink()
        assert ports(taken.result(), "e", "value") == [*range(100)]
        assert server.process.wait() == 0


def hosted(workspace, service, keys):
    return workspace.write(
        "c.toml",
        f"""
        models.chat = {{ use = "openai/chat", {service.options()}, {keys} }}
        models.answer = {{ use = "prompted/answer", backend = "chat" }}
        graphs.g.a.model = "answer"
        """,
    )


def test_the_cache_and_the_cap_apply(workspace):
    with Service() as service:
        config = hosted(workspace, service, "price.call = 1, max_cost = 3")
        with served(workspace, config) as server:
            for prompt in "abab":
                assert ports(server.run([{"prompt": prompt}]), "a", "text") == [prompt]
            assert len(service.requests) == 2

            results = server.run([{"prompt": prompt} for prompt in "cdea"])
            failures = [it["failure"]["message"] for it in results if it["failure"]]
            assert len(service.requests) == 3
            assert len(failures) == 2
            assert all("max_cost of 3" in message for message in failures)
            assert results[3]["outputs"]["a"]["text"] == "a"
            assert server.ask("GET", "/v1/usage")[1]["chat"]["cost"] == 3


def test_a_slow_reply_holds_up_no_other_request(workspace):
    release = threading.Event()

    def script(request):
        assert request.text != "slow" or release.wait(60)
        return request.text

    with (
        Service(script) as service,
        served(workspace, hosted(workspace, service, "concurrency = 4")) as server,
        ThreadPoolExecutor() as pool,
    ):
        slow = pool.submit(server.run, [{"prompt": "slow"}])
        wait_until(lambda: service.requests)
        assert ports(server.run([{"prompt": "quick"}]), "a", "text") == ["quick"]
        release.set()
        assert ports(slow.result(), "a", "text") == ["slow"]


def test_nor_does_a_slow_async_function(workspace):
    workspace.write(
        "r.py",
        "import asyncio, os\n"
        "async def wait(slow: bool):\n"
        "    while slow and os.path.exists('hold'):\n"
        "        open('begun', 'w').close()\n"
        "        await asyncio.sleep(0.005)\n"
        "    return slow\n",
    )
    hold = workspace.write("hold", "")
    config = workspace.write("c.toml", 'models.m.use = "r.py:wait"\ngraphs.g.r.model = "m"')
    with served(workspace, config) as server, ThreadPoolExecutor() as pool:
        slow = pool.submit(server.run, [{"slow": True}])
        wait_until((workspace.folder / "begun").exists)
        assert ports(server.run([{"slow": False}]), "r", "score") == [0]
        hold.unlink()
        assert ports(slow.result(), "r", "score") == [1]


def test_models_that_do_not_fit_together_take_turns(workspace):
    model = 'use = "ballast/model", device = "cpu", weights = 40_000_000'
    config = workspace.write(
        "c.toml",
        f"""
        memory.cpu = "60MB"
        models = {{ a = {{ {model} }}, b = {{ {model} }} }}
        graphs.a.n.model = "a"
        graphs.b.n.model = "b"
        """,
    )
    with served(workspace, config) as server, ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda graph: server.run([{"x": 1}], graph), "abab" * 4)
        assert [result["failure"] for (result,) in results] == [None] * 16

"""Who may call the server, and what a request may hold."""

import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from served import JSON, served
from service import Service
from test_serve import ECHO, HELD, RED, picture_url, wait_until

GLANCE = 'models.m.use = "probe/glance"\ngraphs.g.look.model = "m"'


@pytest.fixture
def echo(workspace):
    return workspace.write("c.toml", ECHO)


def as_url(text):
    return "data:image/png;base64," + base64.b64encode(text.encode()).decode()


def test_it_listens_on_loopback_and_elsewhere_only_with_a_token(workspace, echo):
    with served(workspace, echo) as server:
        assert server.url.startswith("http://127.0.0.1:")
        taken = workspace.redraft("serve", echo, "--port", str(server.port), status=2)
        assert "it is taken" in taken.stderr
    refused = workspace.redraft("serve", echo, "--host", "0.0.0.0", "--port", "0", status=2)
    assert "set REDRAFT_TOKEN" in refused.stderr


def test_a_token_is_needed_once_it_is_set_and_no_plugin_sees_it(workspace):
    workspace.environment["REDRAFT_TOKEN"] = "sesame"
    workspace.write("r.py", "import os\ndef seen() -> str:\n    return repr(os.environ)\n")
    config = workspace.write("c.toml", 'models.m.use = "r.py:seen"\ngraphs.g.r.model = "m"')
    with served(workspace, config) as server:
        for wrong in {}, {"Authorization": "Bearer sesam"}, {"Authorization": "sesame"}:
            assert server.post([{}], headers=JSON | wrong)[0] == 401
            assert server.ask("GET", "/openapi.json", headers=wrong)[0] == 401
        assert server.ask("GET", "/health")[0] == 200
        status, answer = server.post([{}], headers=JSON | {"Authorization": "Bearer sesame"})
    assert status == 200
    assert "REDRAFT_HOME" in str(answer)
    assert "sesame" not in str(answer)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "page.example"}, 403),
        ({"Host": "127.0.0.1.page.example:80"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
    ],
)
def test_a_web_page_cannot_call_it(workspace, echo, headers, status):
    with served(workspace, echo) as server:
        assert server.post([{}], headers=JSON | headers)[0] == status
        assert bool(server.ask("GET", "/v1/usage")[1]) == (status == 200)


def test_a_refused_body_is_never_taken_for_a_request(workspace, echo):
    def post(headers, body):
        lines = ["POST /v1/graphs/g HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"]
        return "\r\n".join([*lines, *headers, "", body])

    inner = post(["Content-Type: application/json"], '{"items": [{}]}')
    with served(workspace, echo) as server:
        with socket.create_connection(("127.0.0.1", server.port)) as page:
            outer = post(["Origin: https://page.example"], inner)
            page.sendall(outer.removesuffix(inner).encode())
            assert b" 403 " in page.recv(4096)
            page.sendall(inner.encode())
            page.shutdown(socket.SHUT_WR)
            assert b" 200 " not in page.makefile("rb").read()
        assert server.ask("GET", "/v1/usage")[1] == {}


def test_a_request_names_no_file_and_no_url(workspace):
    secret = workspace.folder / "secret.png"
    RED.save(secret)
    with Service() as service, served(workspace, workspace.write("c.toml", GLANCE)) as server:
        for name in str(secret), "secret.png", f"file://{secret}", f"{service.url}/a.png":
            (result,) = server.run([{"output": name}])
            assert "expected a data: URL" in result["failure"]["message"]

        def drawing(link):
            image = f'<image width="4" height="4" href="{link}"/>'
            return f'<svg xmlns="http://www.w3.org/2000/svg" width="4" height="4">{image}</svg>'

        links = [
            picture_url(RED.resize((4, 4))),
            secret,
            f"file://{secret}",
            f"{service.url}/a.png",
        ]
        results = server.run([{"output": as_url(drawing(link))} for link in links])
        assert [it["outputs"]["look"]["red"] for it in results] == [255, 0, 0, 0]
        assert not service.requests

        script = f"push graphic-context\nviewbox 0 0 4 4\nimage over 0,0 4,4 '{secret}'\n"
        (result,) = server.run([{"output": as_url(script + "pop graphic-context\n")}])
        assert "not a picture that can be read" in result["failure"]["message"]


def test_a_port_that_opens_files_gets_only_their_bytes(workspace):
    models = 'models.v.use = "video/frames"\nmodels.echo.use = "probe/echo"\n'
    inner = 'graphs.inner = { f.model = "v", out.last = "f.last" }\n'
    config = workspace.write("c.toml", models + inner + 'graphs.g.n.graph = "inner"')
    RED.save(workspace.folder / "a.gif")
    content = base64.b64encode((workspace.folder / "a.gif").read_bytes()).decode()
    with served(workspace, config) as server:
        named, sent = server.run(
            [
                {"video": str(workspace.folder / "a.gif")},
                {"video": "data:image/gif;base64," + content},
            ]
        )
    assert "expected a data: URL" in named["failure"]["message"]
    assert sent["failure"] is None

    for source in '"e.value"', '"item.file.path"':
        graph = f'graphs.g = {{ e.model = "echo", n = {{ graph = "inner", in.video = {source} }} }}'
        config = workspace.write("c.toml", models + inner + graph)
        assert (
            "could make it read any"
            in workspace.redraft("serve", config, "--port=0", status=2).stderr
        )


def test_too_large_a_request_is_refused_before_it_is_read(workspace, echo):
    workspace.environment |= {"REDRAFT_MAX_REQUEST_ITEMS": "3", "REDRAFT_MAX_REQUEST_BYTES": "999"}
    with served(workspace, echo) as server:
        assert server.post([{}] * 3)[0] == 200
        status, answer = server.post([{}] * 4)
        assert status == 413
        assert "REDRAFT_MAX_REQUEST_ITEMS" in answer["error"]

        status, answer = server.ask(
            "POST", "/v1/graphs/g", headers=JSON | {"Content-Length": 10**12}
        )
        assert status == 413
        assert "REDRAFT_MAX_REQUEST_BYTES" in answer["error"]
        assert server.ask("POST", "/v1/graphs/g", iter([b" " * 1000]))[0] == 413  # In chunks.


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("", 400, "not JSON"),
        (b'{"items": ["\xff"]}', 400, "not JSON"),
        ('{"items": [1e999]}', 400, "not JSON"),
        ("[]", 400, 'expected {"items"'),
        ('{"items": [], "rewards": 1}', 400, "did you mean 'reward'"),
        ('{"items": [], "reward": "e.seed"}', 400, 'no number at "e.seed"'),
        ('{"items": [], "tested": ["valu"]}', 400, "did you mean 'value'"),
        ("[" * 1_000_000, 413, "64 levels"),
        (json.dumps({"items": [dict.fromkeys(range(2000))]}), 413, "1024 fields"),
        (json.dumps({"items": [{"value": [0] * 1_000_000}]}), 413, "1000000 values"),
    ],
    ids=range(10),
)
def test_a_body_that_cannot_be_used_is_told_why(workspace, echo, body, status, message):
    with served(workspace, echo) as server:
        answer = server.ask("POST", "/v1/graphs/g", body)
    assert answer[0] == status
    assert message in answer[1]["error"]


def test_a_full_queue_says_so_at_once(workspace):
    hold = workspace.write("hold", "")
    workspace.environment["REDRAFT_MAX_QUEUED_ITEMS"] = "3"
    with served(workspace, workspace.write("c.toml", HELD)) as server, ThreadPoolExecutor() as pool:
        taken = pool.submit(server.run, [{}] * 3)
        wait_until(hold.read_text)
        assert server.post([{}])[0] == 429
        assert server.ask("GET", "/health")[0] == 200
        hold.unlink()
        taken.result()
        wait_until(lambda: server.post([{}])[0] == 200)

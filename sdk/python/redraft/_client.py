"""The client of `redraft serve`."""

from __future__ import annotations

import base64
import http.client
import io
import json
import math
import os
import secrets
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from ._program import ProgramError, program
from ._reward import Reward

Record = dict[str, Any]
JSON = "application/json"


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _picture_file(picture: Any) -> bytes:
    """With the profile and the orientation that it was opened with, as its own file has them."""
    file = io.BytesIO()
    kept = picture if picture.mode not in ("CMYK", "YCbCr", "HSV") else picture.convert("RGB")
    kept.save(file, "PNG", compress_level=1, exif=picture.getexif())
    return file.getvalue()


def _to_json(value: Any, port_type: str) -> Any:
    """Text is a path only where a port wants a picture or a file."""
    wants_file = "image" in port_type or "bytes" in port_type
    pillow = sys.modules.get("PIL.Image")
    if isinstance(value, os.PathLike) and "text" in port_type:
        return os.fspath(value)
    if isinstance(value, os.PathLike) or (
        wants_file and isinstance(value, str) and not value.startswith("data:")
    ):
        value = Path(value).read_bytes()
    if pillow and isinstance(value, pillow.Image):
        value = _picture_file(value)
    if isinstance(value, bytes):
        return _data_url("application/octet-stream" if "bytes" in port_type else "image/*", value)
    if isinstance(value, Mapping):
        return {name: _to_json(part, port_type) for name, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [_to_json(part, port_type) for part in value]
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's.
        return _to_json(value.tolist(), port_type)
    if isinstance(value, str):
        return value.encode(
            errors="replace"
        ).decode()  # A model may write half of a surrogate pair.
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        if port_type != "text":
            raise ValueError(f"{value} is past the 64 bits of an integer; give it as text")
        return str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _from_json(value: Any, port_type: str) -> Any:
    if isinstance(value, dict):
        return {name: _from_json(part, port_type) for name, part in value.items()}
    if isinstance(value, list):
        return [_from_json(part, port_type) for part in value]
    if not isinstance(value, str) or not ("image" in port_type or "bytes" in port_type):
        return value
    content = base64.b64decode(value.partition(",")[2])
    if "bytes" in port_type:
        return content
    from PIL import Image

    return Image.open(io.BytesIO(content))


def _port_types(schema: Record) -> dict[str, str]:
    return {name: port["x-port-type"] for name, port in schema["properties"].items()}


class TooLarge(ProgramError):
    """The request is past one of the server's limits."""


class Endpoint:
    """What the server's description says of one graph."""

    def __init__(self, operation: Record) -> None:
        items = operation["requestBody"]["content"][JSON]["schema"]["properties"]["items"]
        answer = operation["responses"]["200"]["content"][JSON]["schema"]
        nodes = answer["properties"]["results"]["items"]["properties"]["outputs"]["properties"]
        self.fields = _port_types(items["items"])
        self.required: list[str] = items["items"]["required"]
        self.outputs = {node: _port_types(ports) for node, ports in nodes.items()}
        self._most_items: int = items["maxItems"]
        self._most_bytes: int = operation["requestBody"]["x-max-bytes"]

    def _encode(self, item: Mapping[str, Any]) -> str:
        fields = {name: _to_json(it, self.fields.get(name, "text")) for name, it in item.items()}
        return json.dumps(fields, default=str)

    def batches(self, items: Iterable[Mapping[str, Any]]) -> Iterator[list[str]]:
        """The items as JSON, in as few requests as the server's limits allow."""
        parts: list[str] = []
        size = 0
        for part in map(self._encode, items):
            if parts and (size + len(part) > self._most_bytes or len(parts) == self._most_items):
                yield parts
                parts, size = [], 0
            parts.append(part)
            size += len(part)
        yield parts

    def decode(self, result: Record) -> Record:
        for node, ports in result["outputs"].items():
            for port, value in ports.items():
                ports[port] = _from_json(value, self.outputs[node][port])
        return result


class Engine:
    """The graphs of a server. Threads may share it, and their requests then share batches."""

    def __init__(self, url: str, token: str | None = None) -> None:
        """For a server that is running already."""
        self.url = url
        self._headers = {"Content-Type": JSON}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._server: _Server | None = None
        paths = self._ask("GET", "/openapi.json")["paths"].values()
        self._graphs = {
            it["post"]["operationId"]: Endpoint(it["post"]) for it in paths if "post" in it
        }

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the server, if `open` started it."""
        if self._server:
            self._server.stop()

    @property
    def graphs(self) -> list[str]:
        return list(self._graphs)

    def usage(self) -> Record:
        """Each model's calls, cache hits, tokens and cost."""
        return self._ask("GET", "/v1/usage")

    def run(self, graph: str, items: Iterable[Mapping[str, Any]]) -> list[Record]:
        """For each item, `{"outputs": {NODE: {PORT: value}}, "failure": None}`.

        A picture is a Pillow image or a path, and comes back as a Pillow image.
        """
        return self._run(graph, items)

    def reward(self, graph: str, port: str | None = None) -> Reward:
        """A reward function for TRL. `port` is "NODE.PORT", by default the graph's only `score`."""
        return Reward(self, graph, port)

    def _endpoint(self, graph: str) -> Endpoint:
        if graph not in self._graphs:
            raise ProgramError(f"there is no graph '{graph}', only {', '.join(self._graphs)}")
        return self._graphs[graph]

    def _run(self, graph: str, items: Iterable[Mapping[str, Any]], **keys: Any) -> list[Record]:
        if isinstance(items, Mapping) or hasattr(items, "to_records"):
            raise TypeError("`items` is a list of dicts; from pandas, use .to_dict('records')")
        endpoint = self._endpoint(graph)
        path = "/v1/graphs/" + quote(graph, safe="")
        frame = json.dumps({**keys, "items": []}).removesuffix("]}")

        def results_of(parts: list[str]) -> list[Record]:
            try:
                answer = self._ask("POST", path, f"{frame}{','.join(parts)}]}}".encode())
            except TooLarge:
                if (half := len(parts) // 2) == 0:
                    raise
                return results_of(parts[:half]) + results_of(parts[half:])
            return [*map(endpoint.decode, answer["results"])]

        return [result for parts in endpoint.batches(items) for result in results_of(parts)]

    def _ask(self, method: str, path: str, body: bytes | None = None) -> Record:
        """Not through urllib, which would send the token to a proxy that the environment names."""
        url = urlsplit(self.url)
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        while True:
            connection = kind(url.netloc)
            try:
                connection.request(method, url.path.rstrip("/") + path, body, self._headers)
                response = connection.getresponse()
                answer: Record = json.load(response)
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise ProgramError(f"no redraft server answers at {self.url}: {error}") from None
            finally:
                connection.close()
            if response.status == 200:
                return answer
            if response.status != 429:
                raise (TooLarge if response.status == 413 else ProgramError)(answer["error"])
            time.sleep(float(response.getheader("Retry-After", "1")))


def _stop(process: subprocess.Popen[str], owner: int) -> None:
    if os.getpid() == owner:  # And not a fork, such as a data loader's worker.
        process.terminate()
        process.wait()


class _Server:
    """It also ends when this process does, however that happens."""

    def __init__(self, arguments: list[str]) -> None:
        path, environment = program()
        self.token = secrets.token_urlsafe()
        process = subprocess.Popen(
            [path, "serve", "--port=0", "--until-eof", *arguments],
            env={**environment, "REDRAFT_TOKEN": self.token},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,  # Interrupting a notebook's cell must not stop it.
        )
        assert process.stdout
        assert process.stderr
        self.stop = weakref.finalize(self, _stop, process, os.getpid())
        said: list[str] = []
        relay = threading.Thread(target=_relay, args=(process.stderr, said), daemon=True)
        relay.start()
        try:
            ready = (line for line in process.stdout if line.startswith("Serving at "))
            self.url = next(ready).split()[-1]
        except StopIteration:
            relay.join()
            raise ProgramError("".join(said).strip() or "the server ended") from None
        threading.Thread(target=_relay, args=(process.stdout, []), daemon=True).start()


def _relay(stream: Iterable[str], last_lines: list[str]) -> None:
    """To `sys.stderr`, which a notebook shows."""
    for line in stream:
        last_lines[:] = [*last_lines[-50:], line]
        print(line, end="", file=sys.stderr)


def open(
    config: str | os.PathLike[str],
    *,
    set: Mapping[str, Any] | None = None,
    graphs: Sequence[str] = (),
    plugin_path: Sequence[str | os.PathLike[str]] = (),
) -> Engine:
    """Starts `redraft serve` for this process alone. `set` changes keys, as `--set` does."""
    changes = (f"--set={key}={_as_toml(value)}" for key, value in (set or {}).items())
    server = _Server(
        [
            *changes,
            *(f"--graph={name}" for name in graphs),
            *(f"--plugin-path={os.fspath(folder)}" for folder in plugin_path),
            os.path.abspath(config),
        ]
    )
    engine = Engine(server.url, server.token)
    engine._server = server
    return engine


def _as_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_as_toml(key)} = {_as_toml(part)}" for key, part in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=os.fspath)

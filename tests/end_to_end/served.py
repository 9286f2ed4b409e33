"""`redraft serve` in a workspace, and plain HTTP to it."""

import contextlib
import http.client
import json

JSON = {"Content-Type": "application/json"}


class Server:
    def __init__(self, process):
        self.process = process
        line = process.stdout.readline()
        assert line.startswith("Serving at "), process.communicate()
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def ask(self, method, path, body=None, headers=JSON):
        """The status, and the answer."""
        with self.connect() as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, json.load(response)

    def post(self, items, graph="g", headers=JSON, **keys):
        return self.ask("POST", f"/v1/graphs/{graph}", json.dumps({"items": items} | keys), headers)

    def run(self, items, graph="g", **keys):
        status, answer = self.post(items, graph, **keys)
        assert status == 200, answer
        return answer["results"]


@contextlib.contextmanager
def served(workspace, config, *arguments):
    with workspace.start("serve", config, "--port", "0", *arguments) as process:
        try:
            yield Server(process)
        finally:
            process.kill()

"""A loopback server that speaks OpenAI's and Gemini's APIs, and records what it is sent.

    with Service(lambda request: "a reply") as service:
        config = f'models.m = {{ use = "openai/chat", {service.options()} }}'
        ...
        assert len(service.requests) == 1

The script runs on each connection's own thread, so it may block. It returns a text, a PIL picture
or a list of those, which is sent in the form of the API that was called, or else a `Reply`.
"""

import base64
import contextlib
import email
import email.policy
import functools
import io
import json
import random
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

# What a reply says that it used, unless the script says otherwise.
INPUT_TOKENS, OUTPUT_TOKENS = 10, 5


def png(picture):
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def encoded(picture):
    return base64.b64encode(png(picture)).decode()


@dataclass
class Request:
    method: str
    path: str
    headers: dict  # With names in lower case.
    body: bytes
    port: int  # The client's, which tells its connections apart.
    time: float

    @property
    def api(self):
        if self.path.endswith(":generateContent"):
            return "gemini"
        return "images" if "/images/" in self.path else "chat"

    @functools.cached_property
    def json(self):
        return json.loads(self.body)

    @functools.cached_property
    def form(self):
        """A multipart body's (name, value) pairs. A file is (its name, its type, its bytes)."""
        head = f"Content-Type: {self.headers['content-type']}\r\n\r\n".encode()
        pairs = []
        for part in email.message_from_bytes(head + self.body, policy=email.policy.HTTP).walk():
            if name := part.get_param("name", header="content-disposition"):
                data, file = part.get_payload(decode=True), part.get_filename()
                value = (file, part.get_content_type(), data) if file else data.decode()
                pairs.append((name, value))
        return pairs

    @functools.cached_property
    def parts(self):
        """The prompt's texts and picture files in order, whatever the API. A mask is left out."""
        if self.path.endswith("/edits"):
            files = [value[2] for name, value in self.form if name.startswith("image")]
            return [*files, dict(self.form)["prompt"]]
        if self.api == "images":
            return [self.json["prompt"]]
        if self.api == "gemini":
            turns = [self.json.get("systemInstruction", {"parts": []}), *self.json["contents"]]
            return [gemini_part(part) for turn in turns for part in turn["parts"]]
        contents = [message["content"] for message in self.json["messages"]]
        return [part for content in contents for part in openai_parts(content)]

    @property
    def text(self):
        return "\n".join(part for part in self.parts if isinstance(part, str))

    @property
    def pictures(self):
        return [Image.open(io.BytesIO(part)) for part in self.parts if isinstance(part, bytes)]


def gemini_part(part):
    return part["text"] if "text" in part else base64.urlsafe_b64decode(part["inlineData"]["data"])


def openai_parts(content):
    if isinstance(content, str):
        return [content]
    return [
        part["text"] if "text" in part else base64.b64decode(part["image_url"]["url"].split(",")[1])
        for part in content
    ]


@dataclass
class Reply:
    body: dict | list | bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    fault: str = ""  # "drop" closes the connection unanswered, and "cut" halfway through the body.


def error(status, message, headers=None, **fields):
    """Both APIs put these under "error"."""
    return Reply({"error": {"message": message, **fields}}, status, headers or {})


def answer(request, content, finish="stop", usage=(INPUT_TOKENS, OUTPUT_TOKENS), logprobs=None):
    """`finish` is in OpenAI's words. `logprobs` lists (token, {token: log-probability, ...})."""
    parts = content if isinstance(content, list) else [content]
    if request.api == "images":
        data = [{"b64_json": encoded(part)} for part in parts]
        counts = {"input_tokens": usage[0], "output_tokens": usage[1]}
        return Reply({"created": 0, "data": data, "usage": counts})
    write = gemini_answer if request.api == "gemini" else openai_answer
    return Reply(write(parts, finish, usage, logprobs))


def openai_answer(parts, finish, usage, logprobs):
    message = {"role": "assistant", "content": "".join(parts), "refusal": None}
    choice = {"index": 0, "message": message, "finish_reason": finish, "logprobs": None}
    if logprobs:
        places = [
            {
                "token": token,
                "logprob": likeliest[token],
                "top_logprobs": [{"token": t, "logprob": p} for t, p in likeliest.items()],
            }
            for token, likeliest in logprobs
        ]
        choice["logprobs"] = {"content": places}
    counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return {"object": "chat.completion", "choices": [choice], "usage": counts}


def gemini_answer(parts, finish, usage, logprobs):
    parts = [
        {"text": part}
        if isinstance(part, str)
        else {"inlineData": {"mimeType": "image/png", "data": encoded(part)}}
        for part in parts
    ]
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}[finish]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": reason}
    if logprobs:
        candidate["logprobsResult"] = {
            "chosenCandidates": [{"token": t, "logProbability": top[t]} for t, top in logprobs],
            "topCandidates": [
                {"candidates": [{"token": t, "logProbability": p} for t, p in top.items()]}
                for _, top in logprobs
            ],
        }
    counts = {"promptTokenCount": usage[0], "candidatesTokenCount": usage[1]}
    return {"candidates": [candidate], "usageMetadata": counts}


def echo(request):
    """Repeats a chat's text. Gives an edit's first picture back, and draws a red square."""
    if request.api != "images":
        return request.text
    return (request.pictures or [Image.new("RGB", (8, 8), "red")])[0]


def flaky(script, share=0.2, seed=0):
    """Fails that share of the calls, in four ways. Which ones does not depend on timing."""
    attempts = {}

    def fail_some(request):
        attempts[request.text] = attempt = attempts.get(request.text, 0) + 1
        dice = random.Random(f"{seed} {attempt} {request.text}")
        if dice.random() >= share:
            return script(request)
        faults = [
            error(429, "Slow down.", {"retry-after-ms": "20"}),
            error(500, "Something broke."),
            Reply(fault="drop"),
            Reply({"choices": [], "candidates": []}, fault="cut"),
        ]
        return dice.choice(faults)

    return fail_some


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Tests kill their clients.
            super().handle()

    def do_POST(self):
        size = int(self.headers.get("content-length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            raise ConnectionError
        headers = {name.lower(): value for name, value in self.headers.items()}
        port = self.client_address[1]
        request = Request(self.command, self.path, headers, body, port, time.monotonic())
        self.send(self.server.serve(request))

    do_GET = do_POST

    def send(self, reply):
        self.close_connection = bool(reply.fault)
        if reply.fault == "drop":
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"content-type": "application/json", "content-length": len(body)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if reply.fault == "cut" else body)

    def log_message(self, *arguments):
        pass


class Service(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, script=echo):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = script
        self.requests = []  # In the order of arrival.
        self.answered = []  # Those that were given a whole 200.
        self.in_flight = 0
        self.peak = 0  # The most that were in the script at once.
        self.lock = threading.Lock()

    def options(self, plugin="openai"):
        """The TOML keys, for an inline table, that point a model of that plugin here."""
        version = "v1beta" if plugin == "gemini" else "v1"
        return f'base_url = "{self.url}/{version}", model = "test-model"'

    def serve(self, request):
        with self.lock:
            self.requests.append(request)
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            reply = self.script(request)
        finally:
            with self.lock:
                self.in_flight -= 1
        if not isinstance(reply, Reply):
            reply = answer(request, reply)
        if reply.status == 200 and not reply.fault:
            self.answered.append(request)
        return reply

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

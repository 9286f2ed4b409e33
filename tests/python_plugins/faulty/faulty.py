import ctypes
import importlib
import os
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redraft


def send(body, layout=b"[]"):
    os.write(3, struct.pack("<II", len(layout), len(body)) + layout + body)
    time.sleep(600)


def attach(description):
    send(b'{"record": {"type": "log"}}', b'[{"record": {%s}}]' % description)


def hold_the_lock():
    """Starts a grandchild, names both processes, and blocks with the interpreter's lock held."""
    helper = subprocess.Popen(["sleep", "600"])
    print("pids", os.getpid(), helper.pid)
    ctypes.PyDLL(None).sleep(600)


def wait_politely():
    print("pids", os.getpid())
    while not redraft.cancelled():
        time.sleep(0.01)
    print("saw the cancellation")
    redraft.raise_if_cancelled()


def work_slowly():
    for done in range(20):
        redraft.progress("working", done, 20)
        time.sleep(0.2)


def speak():
    print("by print")
    os.write(1, b"by descriptor\n")
    redraft.log("by log")
    redraft.warn("by warn")
    assert sys.stdin.read() == ""


def fail(error):
    raise error


ACTS = {
    "raise": lambda: 1 / 0,
    "sys.exit": lambda: sys.exit(4),
    "exit": lambda: os._exit(3),
    "crash": lambda: ctypes.string_at(0),
    "hang": lambda: time.sleep(600),
    "hold": hold_the_lock,
    "wait": wait_politely,
    "slow": work_slowly,
    "speak": speak,
    "import": lambda: importlib.import_module("no_such_module"),
    "refuse": lambda: fail(redraft.Refused("not this one")),
    "blame": lambda: fail(redraft.BadInput("it is wrong", option="first")),
    "fatal": lambda: fail(redraft.Fatal("nothing can work")),
    "huge": lambda: os.write(3, b"\xff" * 8),
    "garble": lambda: send(b"{not json"),
    "deep": lambda: send(b"[" * 20000 + b"]" * 20000),
    "outside": lambda: attach(b'"kind": "bytes", "offset": 999999999, "size": 8'),
    "misshapen": lambda: attach(b'"kind": "image", "offset": 0, "size": 3, "shape": [9, 9, 3]'),
}


@redraft.component
def each(number, act=None):
    if act == "object":
        return {"score": 0, "extra": Path}
    if act:
        ACTS[act]()
    return 2 * number


@redraft.component
class Batched:
    def __init__(self, first):
        each(0, first)

    def batch(self, items):
        return [each(**item.input) for item in items]

    def close(self):
        redraft.log("closing")


@redraft.component
class Streamed:
    def stream(self, call):
        def answer(item):
            call.emit(item, each(**item.input))

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(answer, reversed(call.take())))


@redraft.component
class Idle:
    def stream(self, call):
        os._exit(5)


@redraft.component
def mistyped(nubmer):
    return nubmer


@redraft.component
def environment():
    return sorted(os.environ)

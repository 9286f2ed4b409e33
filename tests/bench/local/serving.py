"""A peer's end of work.Peer: it reads its task, and then answers a line of JSON with another."""

import functools
import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

task = SimpleNamespace(**json.loads(input()))
answers, sys.stdout = sys.stdout, sys.stderr  # Libraries print too.


@functools.cache
def first_resident_peak():
    """What the process tries after its first work does not count against it."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def serve(*functions):
    by_name = {function.__name__: function for function in functions}
    for line in sys.stdin:
        name, arguments = json.loads(line)
        answer = by_name[name](**arguments) | {"resident": first_resident_peak()}
        print(json.dumps(answer), file=answers, flush=True)

import json
import os
import random
import time
from pathlib import Path

import redraft
from PIL import Image

SIDE = 1024


def noise():
    return Image.frombytes("RGB", (SIDE, SIDE), random.Random(0).randbytes(3 * SIDE * SIDE))


def clocks(other_process):
    """Seconds on the wall, and of CPU in this process and the other together."""
    other_clock = ~other_process << 3 | 2  # As clock_getcpuclockid computes it.
    return time.perf_counter(), time.process_time() + time.clock_gettime(other_clock)


def time_each(items, function, other_process):
    """The two clocks' seconds for each item, the time to fetch it included."""
    trips = []
    before = clocks(other_process)
    for item in items:
        function(item)
        after = clocks(other_process)
        trips.append((after[0] - before[0], after[1] - before[1]))
        before = after
    return trips


@redraft.component
class Noise:
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return [noise()]


@redraft.component
class Echo:
    def __init__(self, report):
        self.report = Path(report)
        self.trips = []

    def stream(self, call):
        def give_back(item):
            (image,) = item.input["images"]
            call.emit(item, {"image": image, "width": image.width})

        self.trips += time_each(call, give_back, os.getppid())
        self.report.write_text(json.dumps(self.trips))

"""These tests compare the device that REDRAFT_TEST_DEVICE names with the CPU.

They may import only pytest and PyTorch, which is all that a GPU machine is sure to have. A test
that needs more is skipped without it.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tensor_files
from harness import Workspace

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "parity"))

PREPARED = os.environ.get("REDRAFT_TEST_MODELS")
NAMES = [
    f"{family}-{size}"
    for size in (["tiny", "real"] if PREPARED else ["tiny"])
    for family in ["smolvlm", "qwen2_5_vl", "qwen3_vl"]
]
STARTED = time.monotonic()
PARTS = {"test_tight_memory.py": "memory", "test_python_child.py": "python"}


def pytest_addoption(parser):
    parser.addoption("--part", help="run only this part of ./dev gpu-test")
    parser.addoption("--seconds", type=int, help="for all tests; each may take half of that")


def part_of(item):
    for name in NAMES:
        if name.endswith("-real") and name in item.name:
            return name.removesuffix("-real")
    return PARTS.get(item.path.name, "tiny")


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if config.option.part in (None, part_of(item))]


def descendants(pid):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                child = int(status.parent.name)
                yield from [child, *descendants(child)]


def time_out(*_):
    """Ends what the test started, which would hold the GPU, and which a `with` would wait for."""
    for pid in list(descendants(os.getpid())):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    pytest.fail("it took too long; REDRAFT_TEST_SECONDS gives a part more time")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if (seconds := item.config.option.seconds) is None:
        return (yield)
    left = STARTED + seconds - time.monotonic()
    if left <= 0:
        pytest.exit(f"no time was left for {item.name} and the tests after it", returncode=1)
    signal.signal(signal.SIGALRM, time_out)
    signal.setitimer(signal.ITIMER_REAL, min(left, seconds / 2))
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture(scope="session")
def device():
    return os.environ.get("REDRAFT_TEST_DEVICE", "cpu")


@pytest.fixture(scope="session")
def skeletons(tmp_path_factory):
    if PREPARED:
        return Path(PREPARED)
    folder = tmp_path_factory.mktemp("skeletons")
    subprocess.run([sys.executable, "-B", HERE / "skeletons.py", "tiny", folder], check=True)
    return folder


@pytest.fixture(scope="session", params=NAMES)
def checkpoint(request, skeletons, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint") / request.param
    shutil.copytree(skeletons / request.param, folder)
    shapes = json.loads((folder / "shapes.json").read_text())
    tensor_files.write_random(folder / "model.safetensors", shapes)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)

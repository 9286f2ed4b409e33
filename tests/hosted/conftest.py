import threading

import pytest
from bench import Bench
from service import Service


@pytest.fixture
def service():
    with Service() as running:
        yield running


@pytest.fixture
def bench(tmp_path, service, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for variable in "OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY":
        monkeypatch.delenv(variable, raising=False)
    return Bench(tmp_path, service)


@pytest.fixture
def release():
    """What a script waits for when it is to hang."""
    event = threading.Event()
    yield event
    event.set()

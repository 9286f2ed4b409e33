"""The child process's main loop."""

from __future__ import annotations

import contextlib
import faulthandler
import signal
import sys

from ._channel import PROTOCOL, Channel, Closed, Record
from ._errors import (
    BadInput,
    Error,
    OutOfMemory,
    describe_exception,
    is_out_of_memory,
    output_of_fault,
    with_way_to_install,
)
from ._host import connect
from ._instance import Instance

# These alone give the runtime what their handlers return.
QUESTIONS = {"describe", "step", "gradients", "digest"}

# After these, much may be garbage, and files may have been mapped.
MOVES = {"create", "load", "park", "restore"}


class Server:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._instance: Instance | None = None

    def run(self) -> None:
        with contextlib.suppress(Closed):
            request = self._channel.next_request({"type": "hello", "protocol": PROTOCOL})
            while True:
                request = self._serve(request)
        if self._instance is not None:
            with contextlib.suppress(Closed):
                self._instance.close()

    def _serve(self, request: Record) -> Record:
        """Answers one request, and returns the next."""
        try:
            done = {"type": "done", "status": 0, "output": self._handle(request)}
            return self._channel.next_request(done, freed_much=request["type"] in MOVES)
        except Closed:
            raise
        except BaseException as error:  # A plugin's call of sys.exit is a fault like any other.
            failure = self._describe(error)
        return self._channel.next_request(failure, failure.get("status") == OutOfMemory.status)

    def _handle(self, request: Record) -> object:
        if self._instance is not None:
            output = self._instance.handlers[request["type"]](request)
            return output if request["type"] in QUESTIONS else {}
        try:
            self._instance = Instance(self._channel, request)
        except ModuleNotFoundError as error:
            gist, _ = describe_exception(error, show=True)
            raise BadInput(with_way_to_install(gist), option="python") from error
        except (AssertionError, RuntimeError) as error:
            if not self._channel.meter.lacks_cuda():
                raise
            raise BadInput(
                f"{error}; the PyTorch of {sys.executable} cannot use the GPU, so install a build "
                'for CUDA, or set device = "cpu"',
                option="device",
            ) from error
        return {"functions": list(self._instance.handlers)}

    def _describe(self, error: BaseException) -> Record:
        if is_out_of_memory(error):
            error = OutOfMemory(str(error) or "out of memory")
        if not isinstance(error, Error):
            gist, traceback = describe_exception(error, show=True)
            return {"type": "fault", "message": gist, "output": output_of_fault(error, traceback)}
        return {
            "type": "done",
            "status": error.status,
            "message": str(error),
            "option": error.option,
        }


def main() -> None:
    faulthandler.enable()
    # The runtime sends this signal to a child that has hung, to learn where.
    faulthandler.register(signal.SIGUSR1, chain=True)
    Server(connect()).run()

"""One exception for each status of the ABI."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

PACKAGE = Path(__file__).parent

_shown: set[tuple[str, str]] = set()


class Error(Exception):
    """A failure that the plugin expects, so it needs no traceback.

    `output` is whatever is worth keeping of the item's result. `option` names the option at fault,
    so that redraft can point at its line in the user's file. `port` names the input whose value
    cannot be used, so that redraft can blame whatever gave it: the tested model, or the data.
    """

    status: ClassVar[int] = 9

    def __init__(
        self,
        message: str = "",
        *,
        output: Mapping[str, Any] | None = None,
        option: str = "",
        port: str = "",
    ) -> None:
        super().__init__(message)
        self.output = dict(output or {})
        self.option = option
        if port:
            self.output["at_fault"] = port


class BadInput(Error):
    """This input can never work. From a constructor, it blames the user's options or files."""

    status = 1


class Unreadable(Error):
    """A model's reply is not in the form asked for."""

    status = 2


class CutOff(Error):
    """A model's reply reached its length limit."""

    status = 3


class Refused(Error):
    """A model or service declined this input."""

    status = 4


class TimedOut(Error):
    """The plugin gave up waiting."""

    status = 5


class TryAgain(Error):
    """The same input, with the same seed, may work next time."""

    status = 6


class OutOfMemory(Error):
    """A smaller batch may work."""

    status = 7


class Cancelled(Error):
    """The user asked to stop."""

    status = 8


class Fatal(Error):
    """No further item can work: the run ends."""

    status = 9


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch's and CuPy's are known by their words, since neither may be installed."""
    on_the_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator: can't" in str(error)
    return (
        on_the_cpu or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    )


def describe_exception(error: BaseException, show: bool = False) -> tuple[str, str]:
    """Its gist, and its traceback through the plugin's own code.

    With `show` it also prints that, once for each place that raises.
    """
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame
        for frame in report.stack
        if Path(frame.filename).parent != PACKAGE and not frame.filename.startswith("<frozen")
    ]
    place = "".join(f" ({Path(f.filename).name}:{f.lineno})" for f in report.stack[-1:])
    kind, text = type(error).__name__, "".join(report.format())
    if show and (kind, place) not in _shown:
        _shown.add((kind, place))
        print(text, end="", file=sys.__stderr__)
    return f"{kind}: {error}{place}", text


def output_of_fault(error: BaseException, traceback: str) -> dict[str, str]:
    """Some come from no input, so they name no port, and cost the tested model nothing."""
    is_its_own = isinstance(error, (ImportError, NameError, OSError, SystemExit))
    return {"traceback": traceback, **({"at_fault": ""} if is_its_own else {})}


def with_way_to_install(missing: str) -> str:
    return (
        f"{missing}; install it for {sys.executable}, or set `python` to an interpreter that has it"
    )

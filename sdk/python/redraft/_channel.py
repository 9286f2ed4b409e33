"""The child's end of the protocol that runtime/host/isolation/channel.hpp describes."""

from __future__ import annotations

import json
import math
import os
import socket
import struct
import threading
from collections.abc import Callable, Mapping
from typing import Any

from ._attachments import SharedMemory, is_attachment
from ._errors import Cancelled
from ._meter import Meter

PROTOCOL = 1
SOCKET, MEMORY = 3, 4
HEADER = struct.Struct("<II")
EMPTY_LAYOUT = b"[]"

Record = dict[str, Any]

# `json.dumps` with options would make an encoder for each message. `_pack` leaves no cycle.
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Closed(BaseException):
    """The runtime has hung up. No `except Exception` in a plugin may swallow this."""


def _pack_record(record: Mapping[Any, Any], attachments: list[Any]) -> Record:
    fields = {}
    for name, field in record.items():
        if not isinstance(name, str):
            raise TypeError(f"a record's keys must be text, but they are {list(record)}")
        fields[name] = field if type(field) is str else _pack(field, attachments)
    return {"record": fields}


def _pack(value: Any, attachments: list[Any]) -> Any:
    if value is None or isinstance(value, (bool, str)):
        return value
    if type(value) is dict:  # The commonest, and far quicker to tell than any Mapping.
        return _pack_record(value, attachments)
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise OverflowError(f"{value} does not fit in 64 bits with a sign; give it as text")
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"real": str(float(value))}
    if isinstance(value, (list, tuple)):
        return [_pack(element, attachments) for element in value]
    if isinstance(value, Mapping):
        return _pack_record(value, attachments)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "item") and not hasattr(value, "__len__"):  # One of NumPy's scalars.
        return _pack(value.item(), attachments)
    if is_attachment(value):
        attachments.append(value)
        return {"attachment": len(attachments) - 1}
    raise TypeError(
        f"a {type(value).__name__} cannot be given to redraft, which takes None, bools, numbers, "
        "text, bytes, lists, dicts, Pillow images and DLPack tensors"
    )


def _unpack(packed: Any, attachment: Callable[[int], Any]) -> Any:
    if isinstance(packed, list):
        return [_unpack(element, attachment) for element in packed]
    if not isinstance(packed, dict):
        return packed
    if "record" in packed:
        fields = packed["record"]
        for name, field in fields.items():
            if type(field) is dict or type(field) is list:
                fields[name] = _unpack(field, attachment)
        return fields
    return float(packed["real"]) if "real" in packed else attachment(packed["attachment"])


def _dump(value: Any, attachments: list[Any]) -> bytes:
    return _encode(_pack(value, attachments)).encode(errors="replace")


class Channel:
    """Safe on any thread."""

    def __init__(self) -> None:
        for descriptor in (SOCKET, MEMORY):
            os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=SOCKET)
        self._reader = self._socket.makefile("rb")
        self._memory = SharedMemory(MEMORY)
        self._sending = threading.Lock()
        self._asking = threading.Lock()
        self._request: Record | None = None
        self.meter = Meter()

    def cancelled(self) -> bool:
        return os.pread(MEMORY, 1, 0) == b"\1"

    def tell(self, message: Record) -> None:
        """Only for a message with no attachments, since the shared memory may be in use."""
        attachments: list[Any] = []
        body = _dump(message, attachments)
        layout = _dump(self._memory.write(attachments), []) if attachments else EMPTY_LAYOUT
        try:
            with self._sending:
                self._socket.sendall(HEADER.pack(len(layout), len(body)) + layout + body)
        except ConnectionError:
            raise Closed from None

    def ask(self, message: Record, within: Record | None = None) -> Record:
        """With `within`, refuses a thread that has outlived that request."""
        with self._asking:
            if within is not None and within is not self._request:
                raise Cancelled("the call is over")
            self.tell({**message, "memory": self.meter.report()})
            return self._receive()

    def next_request(self, last_message: Record, freed_much: bool = False) -> Record:
        with self._asking:
            self.tell({**last_message, "memory": self.meter.tidy(thoroughly=freed_much)})
            self._request = self._receive()
            return self._request

    def _receive(self) -> Record:
        layout_size, body_size = HEADER.unpack(self._read(HEADER.size))
        described = self._read(layout_size)
        layout = [] if described == EMPTY_LAYOUT else _unpack(json.loads(described), int)
        body = json.loads(self._read(body_size).decode())
        # Each mention gets an object of its own, so changing one item's image changes no other.
        message: Record = _unpack(body, lambda index: self._memory.read(layout[index]))
        self.meter.obey(message)
        return message

    def _read(self, size: int) -> bytes:
        try:
            data = self._reader.read(size)
        except ConnectionError:
            raise Closed from None
        if len(data) < size:
            raise Closed
        return data

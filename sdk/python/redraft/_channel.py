"""The child's end of the protocol that runtime/plugins/child/channel.hpp describes."""

from __future__ import annotations

import json
import math
import os
import socket
import struct
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from ._errors import Cancelled, Fatal
from ._tensor import DTYPES, Tensor, dtype_name, to_tensor

PROTOCOL = 1
SOCKET, MEMORY = 3, 4
FIRST_ATTACHMENT = 64
HEADER = struct.Struct("<II")
MODES = {3: "RGB", 4: "RGBA"}

Record = dict[str, Any]


class Closed(BaseException):
    """The runtime has hung up. No `except Exception` in a plugin may swallow this."""


def _is_image(value: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def _pack(value: Any, attachments: list[Any]) -> Any:
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise OverflowError(f"{value} does not fit in 64 bits with a sign; give it as text")
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"real": str(float(value))}
    if isinstance(value, (list, tuple)):
        return [_pack(element, attachments) for element in value]
    if isinstance(value, Mapping):
        if not all(isinstance(name, str) for name in value):
            raise TypeError(f"a record's keys must be text, but they are {list(value)}")
        return {"record": {name: _pack(field, attachments) for name, field in value.items()}}
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "item") and not hasattr(value, "__len__"):  # One of NumPy's scalars.
        return _pack(value.item(), attachments)
    if isinstance(value, (bytes, bytearray)) or _is_image(value) or hasattr(value, "__dlpack__"):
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
        return {name: _unpack(field, attachment) for name, field in packed["record"].items()}
    return float(packed["real"]) if "real" in packed else attachment(packed["attachment"])


def _dump(value: Any, attachments: list[Any]) -> bytes:
    return json.dumps(_pack(value, attachments), ensure_ascii=False).encode(errors="replace")


def _flatten(value: Any) -> tuple[Record, bytes | bytearray | memoryview]:
    """An attachment's description, and its bytes."""
    if isinstance(value, (bytes, bytearray)):
        return {"kind": "bytes"}, value
    if not _is_image(value):
        tensor = to_tensor(value)
        code, bits = DTYPES[tensor.dtype]
        return {"kind": "tensor", "code": code, "bits": bits, "shape": tensor.shape}, tensor.data
    if value.mode.startswith(("I", "F")):
        raise TypeError(f"an image in mode {value.mode} has over 8 bits; scale it to L or RGB")
    if 0 in value.size:
        raise ValueError(f"a {value.width}x{value.height} image has no pixels")
    has_alpha = value.mode.endswith(("A", "a")) or "transparency" in value.info
    channels = 4 if has_alpha else 3
    image = value if value.mode == MODES[channels] else value.convert(MODES[channels])
    return {"kind": "image", "shape": [image.height, image.width, channels]}, image.tobytes()


def _to_image(shape: list[int], data: bytearray) -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise Fatal(
            f"images need Pillow; install it with: {sys.executable} -m pip install pillow"
        ) from None
    height, width, channels = shape
    return Image.frombytes(MODES[channels], (width, height), data)


class Channel:
    """Safe on any thread."""

    def __init__(self) -> None:
        for descriptor in (SOCKET, MEMORY):
            os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=SOCKET)
        self._reader = self._socket.makefile("rb")
        self._sending = threading.Lock()
        self._asking = threading.Lock()
        self._request: Record | None = None

    def cancelled(self) -> bool:
        return os.pread(MEMORY, 1, 0) == b"\1"

    def tell(self, message: Record) -> None:
        """Only for a message with no attachments, since the shared memory may be in use."""
        attachments: list[Any] = []
        body = _dump(message, attachments)
        layout = _dump(self._write_attachments(attachments), [])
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
            self.tell(message)
            return self._receive()

    def next_request(self, last_message: Record) -> Record:
        with self._asking:
            self.tell(last_message)
            self._request = self._receive()
            return self._request

    def _receive(self) -> Record:
        layout_size, body_size = HEADER.unpack(self._read(HEADER.size))
        layout = _unpack(json.loads(self._read(layout_size)), int)
        body = json.loads(self._read(body_size))
        # Each mention gets an object of its own, so changing one item's image changes no other.
        message: Record = _unpack(body, lambda index: self._read_attachment(layout[index]))
        return message

    def _read(self, size: int) -> bytes:
        try:
            data = self._reader.read(size)
        except ConnectionError:
            raise Closed from None
        if len(data) < size:
            raise Closed
        return data

    def _write_attachments(self, attachments: list[Any]) -> list[Record]:
        layout = []
        offset = FIRST_ATTACHMENT
        for attachment in attachments:
            entry, data = _flatten(attachment)
            layout.append({**entry, "offset": offset, "size": len(data)})
            left = memoryview(data)
            while left:
                written = os.pwrite(MEMORY, left, offset)
                left, offset = left[written:], offset + written
        return layout

    def _read_attachment(self, entry: Record) -> Any:
        data = bytearray(entry["size"])
        done = 0
        while done < len(data):
            count = os.preadv(MEMORY, [memoryview(data)[done:]], entry["offset"] + done)
            if count == 0:
                raise Closed
            done += count
        if entry["kind"] == "image":
            return _to_image(entry["shape"], data)
        if entry["kind"] == "tensor":
            return Tensor(data, dtype_name(entry["code"], entry["bits"]), entry["shape"])
        return bytes(data)

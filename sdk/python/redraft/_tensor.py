"""Tensors to and from any library that speaks DLPack."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_int32, c_int64, c_size_t, c_ssize_t, c_void_p, py_object
from typing import Any

CPU = (1, 0)
VERSION = (1, 0)
ALIGNMENT = 64

# DLPack's type code and bits for each name.
DTYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "complex64": (5, 64),
    "complex128": (5, 128),
    "bool": (6, 8),
}


def dtype_name(code: int, bits: int) -> str:
    for name, known in DTYPES.items():
        if known == (code, bits):
            return name
    raise TypeError(f"tensors of DLPack's type {code} with {bits} bits are not supported")


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Unversioned(ctypes.Structure):
    _fields_ = (("tensor", _DLTensor), ("context", c_void_p), ("deleter", c_void_p))


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


class _Buffer(ctypes.Structure):
    """CPython's Py_buffer."""

    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format", c_char_p),
        ("shape", ctypes.POINTER(c_ssize_t)),
        ("strides", ctypes.POINTER(c_ssize_t)),
        ("suboffsets", c_void_p),
        ("internal", c_void_p),
    )


def _c_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_new_capsule = _c_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_capsule_name = _c_function("PyCapsule_GetName", c_char_p, py_object)
_capsule_pointer = _c_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_gather = _c_function("PyBuffer_ToContiguous", c_int, c_void_p, c_void_p, c_ssize_t, ctypes.c_char)
_allocate = _c_function("PyMem_RawCalloc", c_void_p, c_size_t, c_size_t)
_FREE = ctypes.cast(ctypes.pythonapi.PyMem_RawFree, c_void_p)
_CAPSULE_NAMES = {_Unversioned: b"dltensor", _Versioned: b"dltensor_versioned"}


def _row_major_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


class Tensor:
    """A row-major tensor in main memory. Pass it to `torch.from_dlpack` or `numpy.from_dlpack`."""

    def __init__(self, data: Any, dtype: str, shape: Sequence[int]) -> None:
        """`data` is any buffer, such as an `array.array`, and is shared rather than copied."""
        self.data = memoryview(data).cast("B")
        self.dtype = dtype
        self.shape = tuple(shape)
        if dtype not in DTYPES:
            raise ValueError(f"unknown dtype {dtype!r}; the choices are {', '.join(DTYPES)}")
        if len(self.data) != math.prod(self.shape) * DTYPES[dtype][1] // 8:
            raise ValueError(f"{len(self.data)} bytes do not make a {self!r}")

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, shape={self.shape})"

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Exports a copy, in one block with its description.

        So the deleter is plain `free`. One written in Python would fail whenever the consumer let
        go while an exception was pending, or while the interpreter was exiting.
        """
        if copy is False or dl_device not in (None, CPU):
            raise BufferError("a redraft.Tensor is exported as a copy in main memory")
        layout = _Versioned if max_version and max_version >= VERSION else _Unversioned
        rank = len(self.shape)
        sizes_type = c_int64 * rank
        header = ctypes.sizeof(layout) + 2 * ctypes.sizeof(sizes_type)
        block = _allocate(1, header + ALIGNMENT + len(self.data))
        if not block:
            raise MemoryError
        shape = sizes_type.from_address(block + ctypes.sizeof(layout))
        strides = sizes_type.from_address(ctypes.addressof(shape) + ctypes.sizeof(shape))
        shape[:], strides[:] = [*self.shape], [*_row_major_strides(self.shape)]
        data = block + header + -(block + header) % ALIGNMENT
        memoryview((ctypes.c_char * len(self.data)).from_address(data)).cast("B")[:] = self.data

        managed = layout.from_address(block)
        managed.tensor = _DLTensor(data, *CPU, rank, *DTYPES[self.dtype], 1, shape, strides, 0)
        managed.deleter = _FREE
        if layout is _Versioned:
            managed.version = VERSION
        return _new_capsule(block, _CAPSULE_NAMES[layout], None)


def _export(producer: Any) -> object:
    if getattr(producer, "requires_grad", False):
        producer = producer.detach()
    if getattr(producer, "is_cuda", False):  # PyTorch exports only from the thread's current GPU.
        producer = producer.cpu()
    if producer.__dlpack_device__()[0] != CPU[0]:
        return producer.__dlpack__(max_version=VERSION, dl_device=CPU, copy=True)
    try:
        return producer.__dlpack__(max_version=VERSION)
    except TypeError:  # The standard's way to meet a producer that is older than versions.
        return producer.__dlpack__()


def to_tensor(producer: Any) -> Tensor:
    """A row-major copy of any DLPack producer, on whatever device."""
    if isinstance(producer, Tensor):
        return producer
    capsule = _export(producer)  # Never marked as used, so it frees the export itself.
    name = _capsule_name(capsule)
    layout = _Versioned if name == _CAPSULE_NAMES[_Versioned] else _Unversioned
    source = layout.from_address(_capsule_pointer(capsule, name)).tensor
    dtype = dtype_name(source.code, source.bits * source.lanes)
    shape = source.shape[: source.ndim]
    strides = source.strides[: source.ndim] if source.strides else _row_major_strides(shape)
    width = source.bits // 8
    data = bytearray(math.prod(shape) * width)
    if data:
        sizes_type = c_ssize_t * source.ndim
        view = _Buffer(
            buf=source.data + source.byte_offset,
            len=len(data),
            itemsize=width,
            ndim=source.ndim,
            format=b"B",
            shape=sizes_type(*shape),
            strides=sizes_type(*(stride * width for stride in strides)),
        )
        _gather(ctypes.byref(ctypes.c_char.from_buffer(data)), ctypes.byref(view), len(data), b"C")
    return Tensor(data, dtype, shape)


def overwrite(target: Any, source: Tensor) -> None:
    """Writes through the target's own library, which knows its device and strides."""
    if isinstance(target, Tensor):
        target.data[:] = source.data
    else:
        library = sys.modules[type(target).__module__.partition(".")[0]]
        target[...] = library.from_dlpack(source)

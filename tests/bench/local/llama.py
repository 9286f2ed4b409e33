"""llama.cpp as a peer: its build, and a checkpoint in each of its types."""

import os
import sys
from collections import Counter

import gguf
from comparison import peer_python
from harness import ROOT
from local.work import THREADS, Peer

sys.path.insert(0, str(ROOT / "tests/hosted"))

from gguf_model import write_gguf

# This compiles llama.cpp for the processor at hand. conda-forge's build uses no AVX.
LLAMA = "llama-cpp-python==0.3.38"
BUILD = {
    "CMAKE_ARGS": "-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF",
    "CMAKE_BUILD_PARALLEL_LEVEL": str(THREADS),
    "CC": "x86_64-conda-linux-gnu-gcc",
    "CXX": "x86_64-conda-linux-gnu-g++",
}
NAME = f"llama.cpp, from {LLAMA}"
QUANTISED = {"int8": "Q8_0", "int4": "Q4_0"}
ATTENTIONS = [
    {"flash_attention": flash, "unified": unified}
    for unified in (True, False)
    for flash in (False, True)
]


def start(path, **task):
    os.environ.update(BUILD)
    return Peer(peer_python(LLAMA), "llama_peer.py", gguf=path, **task)


def convert(checkpoint, folder, kind):
    """The GGUF file for one of our types, which llama.cpp's own quantiser makes from fp32."""
    path = folder / f"{kind}.gguf"
    if path.exists():
        return path
    if kind in QUANTISED:
        with start(convert(checkpoint, folder, "fp32")) as peer:
            peer.do("quantise", kind=QUANTISED[kind], to=path)
    else:
        write_gguf(checkpoint, path, kind)
    return path


def weights_by_type(path):
    counts = Counter()
    for tensor in gguf.GGUFReader(path).tensors:
        counts[tensor.tensor_type.name] += int(tensor.n_elements)
    return counts

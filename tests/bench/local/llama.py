"""llama.cpp as a peer: its build, and a checkpoint in each of its types."""

import os
import subprocess
import sys
from collections import Counter

import gguf
from comparison import peer_python
from harness import ROOT
from local.work import HERE, THREADS, Peer

sys.path.insert(0, str(ROOT / "tests/hosted"))

from gguf_model import write_gguf

# This compiles llama.cpp for the processor at hand. conda-forge's build uses no AVX.
LLAMA = "llama-cpp-python==0.3.38"
BUILD = {
    "CMAKE_ARGS": "-DGGML_NATIVE=ON -DLLAMA_BUILD_COMMON=OFF",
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


def convert_with_projector(checkpoint, folder, processor):
    """The fp32 files of a model that sees, at the picture sizes of `processor`."""
    source = folder / "to_convert"
    source.mkdir()
    settings = source / "preprocessor_config.json"
    settings.write_text(processor.image_processor.to_json_string())
    for file in checkpoint.iterdir():
        if file.name not in (settings.name, "processor_config.json"):
            (source / file.name).symlink_to(file)
    command = [peer_python("gguf==0.19.0", "sentencepiece"), HERE / "llama_convert.py", source]
    paths = folder / "decoder.gguf", folder / "projector.gguf"
    for path, flags in zip(paths, ([], ["--mmproj"]), strict=True):
        subprocess.run([*command, "--outtype=f32", "--outfile", path, *flags], check=True)
    return paths


def weights_by_type(path):
    counts = Counter()
    for tensor in gguf.GGUFReader(path).tensors:
        counts[tensor.tensor_type.name] += int(tensor.n_elements)
    return counts

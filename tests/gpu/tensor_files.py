"""Safetensors files, with nothing but PyTorch."""

import json
import math

import torch

TYPE_NAMES = {torch.float32: "F32", torch.bfloat16: "BF16"}

# A large tensor repeats this many random numbers, as drawing billions takes minutes. It is a prime,
# so that no two rows are alike.
PERIOD = 1_048_573


def read(path):
    """Of fp32."""
    content = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    floats = torch.frombuffer(content, dtype=torch.float32, offset=start)
    return {
        name: floats[slice(*(offset // 4 for offset in entry["data_offsets"]))].view(entry["shape"])
        for name, entry in header.items()
    }


def write_random(path, shapes, dtype=torch.float32, seed=0):
    """Scaled so that activations stay near 1."""
    header = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + dtype.itemsize * math.prod(shape)
        header[name] = {"dtype": TYPE_NAMES[dtype], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)

    generator = torch.Generator().manual_seed(seed)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes.items():
            size = dtype.itemsize * math.prod(shape)
            content = bytearray(min(size, dtype.itemsize * PERIOD))
            is_gain = len(shape) == 1 and name.endswith("weight")
            deviation = math.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
            weight = torch.frombuffer(content, dtype=dtype)
            drawn = torch.empty(len(weight))
            weight.copy_(drawn.normal_(1 if is_gain else 0, deviation, generator=generator))
            for written in range(0, size, len(content)):
                file.write(memoryview(content)[: size - written])


def write_random_shards(folder, shapes, dtype, shard_bytes):
    """With an index, as transformers writes them."""
    sizes = {name: dtype.itemsize * math.prod(shape) for name, shape in shapes.items()}
    shards = [{}]
    for name, shape in shapes.items():
        if sum(map(sizes.get, [*shards[-1], name])) > shard_bytes:
            shards.append({})
        shards[-1][name] = shape

    files = {}
    for number, shard in enumerate(shards, 1):
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        write_random(folder / file, shard, dtype, seed=number)
        files |= dict.fromkeys(shard, file)
    index = {"metadata": {"total_size": sum(sizes.values())}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))

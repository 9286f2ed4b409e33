import io
import math
from pathlib import Path

import numpy as np
import redraft
from PIL import Image

GRID = np.arange(24).reshape(2, 3, 4)
PLAIN = [None, True, -(2**63), 0.1, 1e300, 2.0, -math.inf, "é\0😀", b"\0\xff", b"", [], {}]
AMBIGUOUS = {"record": {"attachment": 0}, "real": "nan"}


def noise(mode):
    pixels = np.random.default_rng(0).bytes(7 * 5 * len(mode))
    return Image.frombytes(mode, (7, 5), pixels)


def reopened(image):
    """Not yet loaded, as a picture from a data set would be."""
    file = io.BytesIO()
    image.save(file, "PNG")
    return Image.open(file)


def palette():
    image = Image.new("P", (1, 1))
    image.putpalette([10, 20, 30])
    image.info["transparency"] = 0
    return image


def torch_tensor():
    import torch

    return torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).requires_grad_().T


# What is sent, and what should arrive.
CASES = {
    "plain": (PLAIN, PLAIN),
    "nan": (math.nan, math.nan),
    "ambiguous": ({"value": AMBIGUOUS}, AMBIGUOUS),
    "loose": ((np.float32(0.5), np.int8(3), np.True_, Path("a")), [0.5, 3, True, "a"]),
    "rgb": (noise("RGB"), noise("RGB")),
    "rgba": (noise("RGBA"), noise("RGBA")),
    "file": (reopened(noise("RGB")), noise("RGB")),
    "grey": (Image.new("L", (2, 1), 9), Image.new("RGB", (2, 1), (9, 9, 9))),
    "palette": (palette(), Image.new("RGBA", (1, 1), (10, 20, 30, 0))),
    **{
        name: (array, array)
        for name, array in {
            "dense": GRID.astype(np.float32),
            "transposed": GRID.T,
            "reversed": GRID.astype(np.uint8)[:, ::-1, ::2],
            "broadcast": np.broadcast_to(np.float16(2), (3, 2)),
            "scalar": np.array(1.5),
            "empty": np.zeros((0, 3)),
            "bools": GRID % 2 == 0,
        }.items()
    },
}


@redraft.component
def make(name):
    return torch_tensor() if name == "torch" else CASES[name][0]


@redraft.component
def check(name, value):
    if name == "torch":
        import torch

        return torch.from_dlpack(value).equal(torch_tensor())
    expected = CASES[name][1]
    if isinstance(expected, np.ndarray):
        array = np.from_dlpack(value)
        return array.dtype == expected.dtype and np.array_equal(array, expected)
    if isinstance(expected, Image.Image):
        return value == expected
    return repr(value) == repr(expected)


@redraft.component
class Scribble:
    def batch(self, items):
        reds = []
        for item in items:
            (image,) = item.input["images"]
            reds.append(image.getpixel((0, 0))[0])
            image.putpixel((0, 0), (77, 0, 0))
        return reds


@redraft.component
def decode(file):
    return redraft.decode_image(Path(file).read_bytes()).size

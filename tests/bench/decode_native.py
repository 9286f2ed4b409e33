"""Decoding against llama.cpp, with weights in fp32 and in bf16."""

from comparison import publish, worst
from local import llama
from local.decoding import Decoding, described

if __name__ == "__main__":
    decoding = Decoding()
    rows = {
        dtype: decoding.against_llama(dtype, f"models.vlm.dtype={dtype}")
        for dtype in ("fp32", "bf16")
    }
    publish(described(llama.NAME, worst(rows)))

"""Decoding against transformers' `generate`, and against the memory's bandwidth."""

import sys
import timeit

import torch
import transformers
from comparison import publish, worst
from local.decoding import WORK, Decoding, described
from local.work import SAMPLERS
from safetensors.torch import load_file


def bandwidth():
    """Bytes a second, in the best of five sums of a tensor that no cache holds."""
    numbers = torch.ones(1 << 29)
    return numbers.nbytes / min(timeit.repeat(numbers.sum, number=1, repeat=5))


def bytes_for_each_token(checkpoint):
    """All the weights, in the checkpoint's type, as the embeddings are also the head."""
    return sum(weight.nbytes for weight in load_file(checkpoint / "model.safetensors").values())


if __name__ == "__main__":
    decoding = Decoding()
    files, prompt = decoding.files, decoding.greedy["prompt_tokens"]
    with files.peer(sys.executable, "generate_peer.py", prompt=prompt) as peer:
        peer.do("sample", lengths=[WORK.new_tokens] * WORK.group, **SAMPLERS[0])  # To warm it up.
        decoding.require_our_greedy_reply(peer)
        rows = decoding.rows(peer, SAMPLERS)
    read = WORK.new_tokens * bytes_for_each_token(files.checkpoint)
    reached, available = read / rows["fixed"]["ours"]["seconds"]["median"], bandwidth()
    publish(
        {
            **described("transformers' generate", worst(rows)),
            "versions": {"transformers": transformers.__version__, "torch": torch.__version__},
            "bandwidth": {"reached": reached, "measured": available, "share": reached / available},
        }
    )

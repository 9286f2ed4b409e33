"""The first token after a large picture, on SmolVLM-256M and on a quarter of the layers of
Qwen2.5-VL-7B's shapes, against the faster of transformers and llama.cpp."""

import math
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import transformers
from comparison import compare, fastest, publish, worst
from eval_photos import write_photograph
from local import llama, shapes
from local.arithmetic import matrix_rate, qwen_operations, smolvlm_operations
from local.work import THREADS, Files, Work
from pretrained import download
from reference import SMOLVLM

WORK = Work(None, picture_side=0, prompt_tokens=0, new_tokens=1)


@contextmanager
def with_transformers(files, longest_edge):
    with files.peer(sys.executable, "prefill_peer.py", longest_edge=longest_edge) as peer:
        first_token = partial(peer.do, "first_token")
        first_token(compiled=False)
        yield first_token, [{"compiled": way} for way in (False, True)]


@contextmanager
def with_llama(files, longest_edge):
    processor = transformers.AutoProcessor.from_pretrained(files.checkpoint)
    if longest_edge:
        processor.image_processor.size = {"longest_edge": longest_edge}
    decoder, projector = llama.convert_with_projector(files.checkpoint, files.folder, processor)
    (item,), (warm_up,) = files.prompts, files.warm_up_prompts
    message = {"role": "user", "content": [{"type": "text", "text": "<__media__>" + item["text"]}]}
    text = processor.apply_chat_template([message], add_generation_prompt=True)
    choices = [{"flash_attention": way} for way in (False, True)]
    with llama.start(decoder, projector=projector, text=text) as peer:
        peer.do("first_token", picture=warm_up["picture"], **choices[0])
        yield partial(peer.do, "first_token", picture=item["picture"]), choices


def against(peer, ours, tokens):
    """llama.cpp spells the marks around a picture's tiles its own way."""
    with peer as (first_token, choices):
        best, trials = fastest(first_token, choices)

        def theirs():
            result = first_token(**best)
            assert math.isclose(result["tokens"], tokens, rel_tol=0.02), (result, tokens)
            return result

        return compare(ours, theirs, repeats=2) | {"their_trials": trials}


def row(checkpoint, side, operations, longest_edge=None):
    files = Files(WORK, checkpoint)
    files.prompts[0]["picture"] = write_photograph(files.folder, 0, side)
    files.warm_up_prompts[0]["picture"] = write_photograph(files.folder, 1, 224)
    changes = [
        f"data.warm_up.path={files.write('warm_up.json', files.warm_up_prompts)}",
        *("data.warm_up.images=picture", "models.vlm.dtype=fp32"),
        *([f"models.vlm.longest_edge={longest_edge}"] if longest_edge else []),
    ]
    ours = partial(files.run, "decode.toml", files.prompts, *changes)
    tokens = ours("stages.warm_up.skip=true")["summary"]["models"]["vlm"]["input_tokens"]
    peers = {
        name: against(start(files, longest_edge), ours, tokens)
        for name, start in {"transformers": with_transformers, "llama.cpp": with_llama}.items()
    }
    result = min(peers.values(), key=lambda peer: peer["ratio"])
    work = operations(transformers.AutoConfig.from_pretrained(checkpoint), tokens=tokens)
    share = work / result["ours"]["seconds"]["median"] / matrix_rate()
    return result | {"tokens": tokens, "share_of_matrix_rate": share, "peers": peers}


if __name__ == "__main__":
    smolvlm = partial(smolvlm_operations, tiles=5, scored=1, backward=False)
    rows = {"smolvlm": row(download(SMOLVLM), 1024, smolvlm, longest_edge=1024)}
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = shapes.write_checkpoint(Path(folder), layers=7, tower_layers=8)
        rows["qwen"] = row(checkpoint, 672, partial(qwen_operations, patches=48 * 48))
    publish({"peer": "the faster of transformers and llama.cpp", "threads": THREADS, **worst(rows)})

"""A step of omniverifier.toml on a GPU against TRL, with a 7B model's shapes and random weights.

Tokens are each rollout's prompt and reply, as other trainers count them. `ratio` is our tokens a
second over the peer's. REDRAFT_BENCH_SIDE=ours or theirs measures that side alone, and takes the
other from the last result.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
import transformers
from comparison import TRL, fastest, peer_python, publish
from gpu import omniverifier
from local import shapes

GOALS = {"ratio": 3, "tokens_per_second_on_an_h100": 4000}
NEW_TOKENS = 256  # In every reply, which suits a peer that keeps finished rows in its batch.
WORDS = 100

# The peer prefills all its rows at once, each with its own prompt. A whole step's would not fit.
PEER_PROMPTS = 32  # Halved until it fits.
MICRO_BATCHES = 2, 4, 8, 16


def operations(files, prompts, prompt_tokens):
    """The floating-point operations that a step needs: each picture and prompt once for its group,
    nothing computed twice to save memory, and no gradient for a frozen weight."""
    config = transformers.AutoConfig.from_pretrained(files.checkpoint)
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(config)

    def weights(module):
        return sum(weight.numel() for weight in module.parameters())

    text, tower, work = config.text_config, model.model.visual, files.work
    patches = prompts * (work.picture_side // tower.patch_size) ** 2
    seeing = (
        2 * patches * (weights(tower.blocks) + weights(tower.merger) / tower.spatial_merge_unit)
    )
    replies = prompts * work.group * work.new_tokens
    mean_prompt = prompt_tokens / prompts
    pairs = prompt_tokens * mean_prompt / 2 + replies * (mean_prompt + work.new_tokens / 2)
    products = 2 * (prompt_tokens + replies) * weights(model.model.language_model.layers)
    products += 2 * replies * weights(model.lm_head)
    attention = 4 * pairs * text.hidden_size * text.num_hidden_layers
    # Sampling, the forward pass and the backward pass, in which attention costs double.
    return seeing + 3 * products + 4 * attention


def operations_per_second(device, side):
    """Of a large product in bf16, which is the most that the card does."""
    matrix = torch.randn(side, side, device=device, dtype=torch.bfloat16)

    def seconds(products=20):
        began = time.perf_counter()
        for _ in range(products):
            product = matrix @ matrix
        product[0, 0].item()
        return (time.perf_counter() - began) / products

    return 2 * side**3 / min(seconds() for _ in range(3))


def count_tokens(files, prompts):
    """In the prompts, each once, and in all their rollouts."""
    processor = transformers.AutoProcessor.from_pretrained(files.checkpoint)
    images, work = processor.image_processor, files.work
    picture = (work.picture_side // (images.patch_size * images.merge_size)) ** 2
    parts = ([{"type": "image"}, {"type": "text", "text": it["text"]}] for it in prompts)
    turns = [[{"role": "user", "content": content}] for content in parts]
    texts = processor.apply_chat_template(turns, add_generation_prompt=True)
    once = sum(len(processor.tokenizer.encode(text)) - 1 + picture for text in texts)
    return once, work.group * (once + len(prompts) * work.new_tokens)


def figures(files, prompts, seconds, tokens, gradient_norm):
    """It checks that the side did the work that it is credited with."""
    prompt_tokens, expected = count_tokens(files, files.prompts[:prompts])
    assert tokens == expected, (tokens, expected)
    assert 0 < gradient_norm < math.inf
    return {
        "prompts": prompts,
        "seconds": seconds,
        "tokens_per_second": tokens / seconds,
        "reply_tokens_per_second": prompts * files.work.group * files.work.new_tokens / seconds,
        "operations_per_second": operations(files, prompts, prompt_tokens) / seconds,
    }


def ours(files, device):
    warm_up = files.warm_up_prompts[:2]
    result = omniverifier.run(files, device, warm_up)
    summary = result["summary"]
    used = summary["models"]["vlm"]
    tokens = used["input_tokens"] + used["output_tokens"] - count_tokens(files, warm_up)[1]
    measured = figures(
        files, files.work.prompts, result["seconds"], tokens, *result["gradient_norms"]
    )
    return measured | {"peak_bytes": summary["memory"][device]["peak"]}


def find_trl():
    """An interpreter that can import it, or None."""

    def has_trl(python):
        return subprocess.run([python, "-c", "from trl import GRPOTrainer"]).returncode == 0

    if has_trl(sys.executable):  # As with the bundle.
        return sys.executable
    try:
        python = peer_python(TRL)
    except subprocess.CalledProcessError:
        return None
    return python if has_trl(python) else None


def theirs(files, device, trl_python, prompts=PEER_PROMPTS, micro_batches=MICRO_BATCHES):
    script = omniverifier.STEP.with_name("peer.py")
    task = {"device": device, "lora": omniverifier.MODEL["lora"]}
    with files.peer(trl_python or sys.executable, script, **task) as peer:
        step = partial(peer.do, "step", with_trl=bool(trl_python))
        step(prompts=1, micro_batch=micro_batches[0])
        choices = ({"micro_batch": size} for size in micro_batches)
        best, trials = fastest(partial(step, prompts=min(prompts, 2)), choices)
        while math.isinf((result := step(prompts=prompts, **best))["seconds"]) and prompts > 1:
            prompts //= 2
        versions = peer.do("versions")["versions"]
    measured = figures(files, prompts, result["seconds"], result["tokens"], result["gradient_norm"])
    return (
        measured
        | best
        | {
            "name": "TRL's GRPOTrainer" if trl_python else "transformers and peft",
            "trials": [trial for trial in trials if math.isfinite(trial["seconds"])],
            "versions": versions,
        }
    )


def compared(sides, peak):
    sides = {
        name: side | {"share_of_arithmetic": side["operations_per_second"] / peak}
        for name, side in sides.items()
    }
    result = {"goals": GOALS, "peak_operations_per_second": peak, **sides}
    if len(sides) == 2:
        ratio = sides["ours"]["tokens_per_second"] / sides["theirs"]["tokens_per_second"]
        result = {"ratio": ratio} | result
    return result


def main():
    if not torch.cuda.is_available():
        print("gpu_rl_step needs a GPU, and PyTorch sees none here. Nothing was measured.")
        return
    device = "cuda:0"
    measure = {"ours": ours, "theirs": lambda *work: theirs(*work, find_trl())}
    sides = {}
    if chosen := os.environ.get("REDRAFT_BENCH_SIDE"):
        if chosen not in measure:
            sys.exit(f"REDRAFT_BENCH_SIDE is '{chosen}', not ours or theirs")
        last = Path(sys.argv[1])
        earlier = json.loads(last.read_text()) if last.exists() else {}
        sides = {name: earlier[name] for name in measure if name in earlier}
    peak = operations_per_second(device, 8192)
    torch.cuda.empty_cache()
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = shapes.write_checkpoint(Path(folder))
        side = math.isqrt(omniverifier.MODEL["max_pixels"])
        prompts = omniverifier.STAGE["batch"]
        files = omniverifier.make_files(checkpoint, prompts, 1, side, WORDS, NEW_TOKENS)
        about = {"gpu": torch.cuda.get_device_name(), "work": vars(files.work)}
        for name in [chosen] if chosen else measure:
            sides[name] = measure[name](files, device)
            publish(compared(sides, peak) | about)  # The peer takes minutes, and may be stopped.


if __name__ == "__main__":
    main()

"""What RL steps of omniverifier.toml's batch ask of a GPU, counted by the fake one.

The counts come from the operators that reach it, and what they should be from the lengths of the
prompts and replies. `ratio` is the worst of the goals over their measures.
"""

import itertools
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import transformers
from comparison import publish
from gpu import omniverifier
from harness import BUILD

FAKE_CUDA = BUILD / "fake_cuda"
MOST = {
    "synchronisations_in_a_step": 1,
    "bytes_to_host_for_a_row": 64,
    "decoding_attention": 1.2,
    "prefill_attention": 1.2,
    "training_attention": 1.2,
    "driver_allocations_after_first_step": 0,
    "training_passes_over_a_prompt": 1,
}
LEAST = {"busy_rows": 0.9}


def split_before(items, starts_a_part):
    parts = [[]]
    for item in items:
        if starts_a_part(item) and parts[-1]:
            parts.append([])
        parts[-1].append(item)
    return parts


def tally(event, vocabulary):
    """What one line of the trace adds to the counts."""
    name, shapes = event["name"], event["shapes"]
    counts = Counter(synchronisations=event["synchronizes"], bytes=event["bytes_to_host"])
    if name == "driver::synchronize":  # The host's wait at the end of a call.
        return Counter(call_ends=1)
    if name == "driver::allocate":
        counts["allocations"] = 1
    elif name == "aten::index_select" and shapes[0] == vocabulary:
        counts.update(passes=1, tokens=shapes[1][0])
    elif name.startswith("aten::addmm") and shapes[2] == vocabulary[::-1]:
        counts["logit_rows"] = shapes[0][0]
    elif event["pairs"]:
        kind = "backward" if name.endswith("backward") else "forward"
        counts["cached" if event["reads_cache"] else kind] = event["pairs"]
    return counts


def read_calls(trace, vocabulary):
    """The plugin's calls. Each is a list of counts, from one pass of the decoder to the next."""
    calls = [[Counter()]]
    with trace.open() as lines:
        for line in lines:
            counts = tally(json.loads(line), vocabulary)
            if counts["passes"]:
                calls[-1].append(Counter())
            calls[-1][-1].update(counts)
            if counts["call_ends"]:
                calls.append([Counter()])
    return calls


def total(counts):
    return sum(counts, Counter())


def into_steps(calls):
    """Each RL step's `sampling` and `training` calls. The first has those that load the model."""
    steps = [{"sampling": [], "training": []}]
    for call in calls:
        step, counts = steps[-1], total(call)
        if counts["cached"] and total(map(total, step["training"]))["backward"]:
            steps.append(step := {"sampling": [], "training": []})
        step["sampling" if counts["cached"] else "training"].append(call)
    return steps


def triangle(tokens):
    return tokens * (tokens + 1) // 2


def measure_step(step, replies, text, shared_start, rows):
    prompts = {reply["index"]: reply["input_tokens"] for reply in replies}.values()
    # A reply's last token is drawn, but never read.
    read = [(reply["input_tokens"], reply["output_tokens"] - 1) for reply in replies]
    heads = text.num_attention_heads * text.num_hidden_layers
    prompt_pairs = heads * sum(map(triangle, prompts))
    reply_pairs = heads * sum(prompt * tokens + triangle(tokens) for prompt, tokens in read)

    # A decoding step lasts until the next, so it includes the prefill of the rows that it starts.
    decoding = [
        total(passes)
        for call in step["sampling"]
        for passes in split_before(call, lambda counts: counts["cached"])
    ]
    last_prefill = max(place for place, counts in enumerate(decoding) if counts["forward"])
    sampling = total(decoding)
    training = total(itertools.chain(*step["training"]))
    assert sampling["logit_rows"] == sum(reply["output_tokens"] for reply in replies)
    assert last_prefill > 0, "no reply had to wait"

    # Each micro-batch computes the start that all prompts share, such as the system's turn.
    of_replies = sum(tokens for _, tokens in read)
    of_prompts = training["tokens"] - of_replies - training["passes"] * shared_start
    return {
        "synchronisations_in_a_step": max(counts["synchronisations"] for counts in decoding),
        "bytes_to_host_for_a_row": max(it["bytes"] / it["logit_rows"] for it in decoding),
        "decoding_attention": sampling["cached"] / reply_pairs,
        "prefill_attention": sampling["forward"] / prompt_pairs,
        "training_attention": training["backward"] / (prompt_pairs + reply_pairs),
        "busy_rows": min(counts["logit_rows"] for counts in decoding[:last_prefill]) / rows,
        "training_passes_over_a_prompt": of_prompts / sum(n - shared_start for n in prompts),
        "decoding_steps": len(decoding),
        "micro_batches": training["passes"],
        "driver_allocations": sampling["allocations"] + training["allocations"],
    }


def shared_start(checkpoint):
    """The tokens before a prompt's picture."""
    processor = transformers.AutoProcessor.from_pretrained(checkpoint)
    text = processor.apply_chat_template([{"role": "user", "content": [{"type": "image"}]}])
    return processor.tokenizer.encode(text).index(processor.image_token_id)


def run_traced(files, rows):
    """The trace's file, and each reply's `index`, `input_tokens` and `output_tokens`."""
    trace, log = files.folder / "trace.jsonl", files.folder / "lengths.jsonl"
    environment = {
        "LD_LIBRARY_PATH": str(FAKE_CUDA),
        "REDRAFT_FAKE_GPU_TRACE": str(trace),
        "REDRAFT_PLUGIN_PATH": str(omniverifier.STEP.parent),
        "REDRAFT_PYTHON": sys.executable,
    }
    with mock.patch.dict(os.environ, environment):
        omniverifier.run(
            files,
            "cuda:0",
            files.warm_up_prompts,
            "threads=1",
            "models.vlm.fixed_length=false",
            f"models.vlm.sampling_batch={rows}",
            "models.reward.use=lengths/log",
            f"models.reward.file={log}",
            "graphs.answer.reward.in.usage=write.usage",
        )
    return trace, [json.loads(line) for line in log.read_text().splitlines()]


def count(prompts, rows, later_steps, vocabulary, mean_reply, words):
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = omniverifier.write_narrow_checkpoint(Path(folder), vocabulary, mean_reply)
        text = transformers.AutoConfig.from_pretrained(checkpoint).text_config
        start = shared_start(checkpoint)
        longest = omniverifier.MODEL["max_tokens"]
        files = omniverifier.make_files(checkpoint, prompts, later_steps, 112, words, longest)
        trace, replies = run_traced(files, rows)
    steps = into_steps(read_calls(trace, [vocabulary, text.hidden_size]))
    by_step = itertools.batched(replies, prompts * files.work.group)
    steps = [measure_step(*pair, text, start, rows) for pair in zip(steps, by_step, strict=True)]

    measures = {name: max(step[name] for step in steps) for name in MOST if name in steps[0]}
    measures |= {name: min(step[name] for step in steps) for name in LEAST}
    allocations = sum(step["driver_allocations"] for step in steps[1:])
    ratios = {name: MOST[name] / it for name, it in measures.items() if name in MOST}
    ratios |= {name: measures[name] / goal for name, goal in LEAST.items()}
    measures["driver_allocations_after_first_step"] = allocations
    ratios["driver_allocations_after_first_step"] = 1 / (1 + allocations)
    goals = MOST | LEAST
    work = {"prompts": prompts, "group": files.work.group, "rows": rows, "vocabulary": vocabulary}
    for name in "input_tokens", "output_tokens":
        lengths = [reply[name] for reply in replies]
        work[name] = {"mean": sum(lengths) / len(lengths), "range": [min(lengths), max(lengths)]}
    return {
        "ratio": min(ratios.values()),
        "rows": {
            name: {"measure": measures[name], "goal": goal, "ratio": ratios[name]}
            for name, goal in goals.items()
        },
        "work": work,
        "steps": steps,
    }


if __name__ == "__main__":
    if not FAKE_CUDA.exists():
        print("gpu_counts needs the fake GPU, which only a CPU build has. Nothing was measured.")
        sys.exit()
    options = omniverifier.read("manifests/vlm.toml")["components"]["chat"]["options"]
    rows = options["sampling_batch"]["default"]
    prompts = omniverifier.STAGE["batch"]
    publish(count(prompts, rows, later_steps=2, vocabulary=32_768, mean_reply=24, words=80))

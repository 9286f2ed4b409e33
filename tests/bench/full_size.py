"""One RL step of Qwen2.5-VL-7B's shapes in int4, within 8 GiB of memory."""

import math
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "end_to_end"))

from budgets import planned_peak
from comparison import measured, publish
from harness import BUILD
from local import shapes
from local.work import THREADS, Files, Work

WORK = Work(None, picture_side=448, prompt_tokens=0, new_tokens=32, group=4)
BUDGET = 8 * 2**30
SETTINGS = [
    f"memory.cpu={BUDGET}B",
    "models.vlm.quantize=int4",
    "models.vlm.dtype=bf16",
    "models.vlm.gradient_checkpointing=true",
    "models.vlm.lora={ rank = 16, alpha = 32 }",
    f"models.vlm.max_pixels={WORK.picture_side**2}",  # `check` reads no picture.
    f"stages.rl.batch={WORK.prompts}",
    f"stages.rl.group={WORK.group}",
]


def one_step(checkpoint):
    files = Files(WORK, checkpoint)
    arguments = "rl.toml", files.prompts, *SETTINGS
    planned = planned_peak(measured(files.command("check", *arguments))["stdout"])
    began = time.perf_counter()
    run = files.run(*arguments)
    (norm,) = run["gradient_norms"]
    assert 0 < norm < math.inf, norm
    peaks = {"ledger": run["summary"]["memory"]["cpu"]["peak"], "resident": run["resident"]}
    return {
        "ratio": BUDGET / peaks["resident"],
        "peak": peaks | {"planned": planned},
        "planned_over": {name: planned / peak for name, peak in peaks.items()},
        "plan_is_within_15_percent_of": {
            name: abs(planned / peak - 1) <= 0.15 for name, peak in peaks.items()
        },
        "gradient_norm": norm,
        "logp_gap": run["metrics"]["train/logp_gap"]["mean"],
        "seconds": {"step": run["seconds"], "with_loading": time.perf_counter() - began},
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:  # /tmp may be in memory.
        checkpoint = shapes.write_checkpoint(Path(folder))
        parameters = sum(map(math.prod, shapes.read_shapes(checkpoint).values()))
        assert parameters == shapes.PARAMETERS, parameters
        result = one_step(checkpoint)
    publish({"work": vars(WORK), "parameters": parameters, "threads": THREADS} | result)

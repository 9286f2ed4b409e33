"""Has a release write its fixtures: REDRAFT_BUILD=ITS_BUILD python write_fixtures.py FOLDER

FOLDER starts with copies of the last release's inputs: its *.toml, rows.jsonl, square.png and
brief/. Run this once, when the release is made. What it writes is never edited.
"""

import json
import shutil
import sys
from pathlib import Path

sys.path += [str(Path(__file__).parents[1] / name) for name in ("end_to_end", "parity")]

import reference
import torch
from harness import query
from releases import opened

# A run stores absolute paths, and these must say nothing of the machine.
NEUTRAL = Path("/tmp/redraft-fixtures")
WRITTEN = ["runs", "home", "adapter", "brief-1.0.0.rdplugin", "throwaway.key", "throwaway.pub"]


def write_base(folder):
    processor = reference.tiny_processor("smolvlm")
    model = reference.tiny_vlm(processor).to(torch.bfloat16)
    end = processor.tokenizer.convert_tokens_to_ids(reference.end_token(processor))
    model.generation_config.eos_token_id = end
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def interrupt(workspace, name, stage):
    """Kills the run after the stage's first checkpoint. Returns an unbroken run."""
    process = workspace.start("run", f"{name}.toml", "--out", f"runs/{name}")
    saved = f"SELECT done FROM stages WHERE name = '{stage}' AND step > 0"
    workspace.wait_for(process, saved, out=f"runs/{name}")
    process.kill()
    process.communicate()
    assert query(workspace.folder / "runs" / name, saved) == [(0,)], "it ended first; try again"
    return workspace.run(f"{name}.toml", out=f"unbroken/{name}")


def write_package(workspace):
    workspace.write("throwaway.pub", workspace.redraft("plugin", "keygen", "throwaway.key").stdout)
    workspace.redraft("plugin", "pack", "brief", "--key", "throwaway.key")
    workspace.redraft("plugin", "install", "brief-1.0.0.rdplugin", "--signer", "throwaway.pub")
    return workspace.run("packaged.toml", out="unbroken/packaged").summary()["plugins"]["brief"]


def write_all(workspace):
    """Returns the values that the tests expect."""
    hosted = workspace.run("hosted.toml", out="runs/hosted")
    lora, scratch = interrupt(workspace, "lora", "sft"), interrupt(workspace, "scratch", "rl")
    workspace.redraft("export", lora.folder, "--to", "adapter")
    further = workspace.run("lora.toml", "--set", "models.vlm.adapter=./adapter", out="further")
    return {
        "items": hosted.items(),
        "report": workspace.redraft("report", "runs/hosted").stdout,
        "lora": {name: lora.curve(name) for name in ("loss", "train/gradient_norm")},
        "further": further.curve("loss"),
        "scratch": {name: scratch.curve(name, "rl") for name in ("trace", "train/kl")},
        "package": write_package(workspace),
    }


def main(release):
    write_base(release / "base")
    NEUTRAL.mkdir()
    try:
        with opened(release, NEUTRAL) as workspace:
            expected = write_all(workspace)
        (release / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        for page in NEUTRAL.glob("runs/*/report.html"):  # Large, and written anew by each run.
            page.unlink()
        for compiled in NEUTRAL.glob("home/plugins/*/*/__pycache__"):
            shutil.rmtree(compiled)
        for name in WRITTEN:
            shutil.move(NEUTRAL / name, release / name)
    finally:
        shutil.rmtree(NEUTRAL)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Training, caching and export through the redraft program, on a small random Qwen2.5-VL."""

import json
import zlib

import peft
import pytest
import torch
import transformers
from harness import ROOT, Workspace, settings
from safetensors.torch import load_file
from service import Service, echo

CONFIG = ROOT / "configs/knowthinker.toml"
ROWS = ROOT / "configs/knowthinker"


@pytest.fixture
def family():
    return "qwen2_5_vl"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def editor_and_judge(request):
    if request.api == "images":
        return echo(request)
    return json.dumps({"score": 1 + zlib.crc32(request.body) % 5, "reason": "Because."})


def small_knowthinker(workspace, checkpoint, service):
    """The shipped rows, with traces short enough for a model that writes byte by byte."""
    rows = [json.loads(line) for line in (ROWS / "train.jsonl").read_text().splitlines()]
    short = [json.dumps(row | {"trace": "tt", "instruction": "ii"}) for row in rows]
    table = workspace.write("train.jsonl", "\n".join(short))
    return settings(
        "threads=1",
        f"data.train.path={table}",
        f"data.train.image_root={ROWS}",
        f"models.vlm.checkpoint={checkpoint}",
        "models.vlm.max_pixels=3136",
        "models.vlm.dtype=fp32",
        'models.thinker.template="{{ prompt }}"',
        "models.thinker.trace_start=",
        "models.thinker.trace_end=/",
        "models.thinker.sampling={ max_tokens = 16 }",
        f"models.editor.base_url={service.url}/v1",
        f"models.gpt.base_url={service.url}/v1",
        "stages.sft.batch=3",
        "stages.sft.epochs=80",
        "stages.sft.optimizer.learning_rate=0.01",
        "stages.bppo.steps=2",
        "stages.bppo.batch=3",
        "stages.bppo.sampling.temperature=0.2",
        "stages.bppo.optimizer.learning_rate=0.001",
    )


def adapter_of(workspace, name, *arguments):
    workspace.redraft("export", "out", "--to", name, *arguments)
    return load_file(workspace.folder / name / "adapter_model.safetensors")


def test_knowthinker_runs_and_its_weights_load_in_peft(workspace, checkpoint):
    with Service(editor_and_judge) as service:
        run = workspace.run(CONFIG, *small_knowthinker(workspace, checkpoint, service))

    assert run.curve("loss")[-1] < run.curve("loss")[0] / 2
    assert min(run.curve("train/gradient_norm")) > 0
    assert {name: metric["n"] for name, metric in run.metrics("after").items()} == {
        "image": 2,
        "trace": 2,
    }
    judged = [request for request in service.requests if request.api == "chat"]
    drawn = [request for request in service.requests if request.api == "images"]
    assert len(judged) == 2 * len(drawn) > 2 * 8
    on_the_trace = [r for r in judged if "Copper ions" in r.text and "the reasoning" in r.text]
    assert on_the_trace
    assert not any(request.pictures for request in on_the_trace)
    assert run.summary()["models"]["gpt"]["calls"] == len(judged)

    last = adapter_of(workspace, "adapter")
    after_sft = adapter_of(workspace, "sft", "--stage", "sft")
    assert any(not torch.equal(last[name], after_sft[name]) for name in last)
    workspace.redraft("export", "out", "--to", "merged", "--merged")
    load = transformers.AutoModelForImageTextToText.from_pretrained
    adapted = peft.PeftModel.from_pretrained(load(checkpoint), workspace.folder / "adapter")
    models = [load(checkpoint), adapted, load(workspace.folder / "merged", dtype=torch.float32)]
    with torch.no_grad():
        base, with_adapter, merged = (m(input_ids=torch.tensor([[5, 6, 7]])).logits for m in models)
    assert (base - with_adapter).abs().max() > 0.5
    torch.testing.assert_close(merged, with_adapter, atol=1e-3, rtol=0)

    for arguments, message in [
        (["--to", "merged"], "exists already"),
        (["--to", "other", "--stage", "bpo"], "did you mean 'bppo'"),
        (["--merged"], "needs --to"),
    ]:
        assert message in workspace.redraft("export", "out", *arguments, status=2).stderr
    assert not list(workspace.folder.glob("other*"))


def test_the_cache_tells_trained_weights_from_the_starting_ones(workspace, checkpoint):
    config = workspace.config(
        f"""
        threads = 1
        models.thinker = {{ use = "prompted/thinker", backend = "vlm", trace_end = "" }}
        graphs.g.think = {{ model = "thinker" }}
        stages = [
          {{ kind = "sft", train = "think", target.instruction = "item.prompt", steps = 1 }},
          {{ kind = "eval", tested = "think" }},
        ]
        [models.vlm]
        use = "vlm/chat"
        checkpoint = "{checkpoint}"
        lora = {{ rank = 2, alpha = 4 }}
        max_tokens = 4
        cache = true
        """,
        [{"prompt": "go"}],
    )

    def hits(out, *changes):
        return workspace.run(config, *settings(*changes), out=out).summary()["models"]["vlm"][
            "hits"
        ]

    assert [hits("a"), hits("b"), hits("c", "stages.sft.steps=2")] == [0, 1, 0]

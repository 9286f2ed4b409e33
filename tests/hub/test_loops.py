"""The paper-scale configs that train a whole loop, with small models in place of theirs."""

import json
import math
import zlib

import pytest
from harness import ROOT, settings
from PIL import Image
from safetensors.torch import load_file
from service import Service, answer
from test_through_the_program import small_knowthinker


def hosted(request):
    """The verifier passes nothing, and the judge's and the editor's replies follow their input."""
    code = zlib.crc32(request.body)
    if request.api == "images":
        return Image.new("RGB", (56, 56), (code % 256, 0, 0))
    if "edit_prompt" in request.text:
        return json.dumps({"answer": False})
    four = 0.6 + code % 300 / 1000
    tokens = [("Score: ", {"Score: ": 0}), ("4", {"4": math.log(four), "3": math.log(1 - four)})]
    return answer(request, "Score: 4", logprobs=tokens)


def small(workspace, saved, service):
    thinker = small_knowthinker(workspace, saved("qwen2_5_vl"), service)
    return thinker + settings("stages.bppo.steps=1", "stages.bppo.batch=2")


def test_a_thinker_and_an_editor_take_a_step_together(workspace, saved):
    editor = f'use = "diffusers/edit", checkpoint = "{saved("qwen_edit_plus")}", dtype = "fp32"'
    editor += ", steps = 2, width = 64, height = 64, lora = { rank = 2, alpha = 4 }"
    with Service(hosted) as service:
        changes = small(workspace, saved, service) + settings(
            f"models.editor={{ {editor} }}",
            "graphs.attempt.draw.in.images=[]",  # A picture would be scaled to a megapixel.
            "graphs.explore.attempt.samples=2",
            "stages.bppo.group=4",
            "stages.bppo.nodes.attempt.draw.sampling.steps=2",
            "stages.bppo.sampling={}",
            "stages.bppo.nodes.think.sampling.temperature=1",
            "stages.after.skip=true",
        )
        run = workspace.run(ROOT / "configs/knowthinker_joint.toml", *changes)

    assert 1 < run.curve("image")[0] < 3.9  # A bad reply scores 1.
    for node, model in ("think", "vlm"), ("attempt.draw", "editor"):
        assert run.curve(f"train/gradient_norm/{node}")[0] > 0
        assert run.curve(f"train/logp_gap/{node}") == [pytest.approx(0, abs=1e-3)]
        workspace.redraft("export", "out", "--to", model, "--model", model)
        (weights,) = (workspace.folder / model).glob("*.safetensors")
        assert any(one.any() for name, one in load_file(weights).items() if "lora_B" in name)


def test_a_thinker_takes_a_step_on_the_turns_of_its_loop(workspace, saved):
    with Service(hosted) as service:
        changes = small(workspace, saved, service) + settings("stages.bppo.group=3")
        run = workspace.run(ROOT / "configs/knowthinker_turns.toml", *changes)

    assert run.curve("train/gradient_norm", "bppo")[0] > 0
    assert run.curve("train/logp_gap") == [pytest.approx(0, abs=1e-3)]
    assert run.metrics("after")["rounds"]["mean"] == 4

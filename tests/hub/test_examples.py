"""The Python plugins in examples/, and `plugin test` on them and on the two first-party ones."""

import itertools
import math
import os
import random
import shutil
import tomllib
from pathlib import Path

import interleaved
import pytest
import redraft
import torch
import transformers
from authoring import conformance
from demands import Demand, from_lists, from_prompt
from driver import noise, user
from harness import BUILD, EVAL, ROOT, slow
from in_process import setup
from PIL import Image
from pretrained import download
from similarity import Similarity
from verifier import Verifier, chance_of, remedy

DETECTOR = "facebook/detr-resnet-50"
CLASSES = ["cat", "dog", "hot dog", "orange", "person", "bus", "mouse", "teddy bear", "bear"]


@pytest.fixture(scope="module")
def detector():
    return str(download(DETECTOR))


def assert_conforms(workspace, source, replacements=(), examples=None):
    folder = shutil.copytree(source, workspace.folder / "plugin")
    examples = examples or (folder / "examples.toml").read_text()
    for old, new in replacements:
        assert old in examples
        examples = examples.replace(old, str(new))
    (folder / "examples.toml").write_text(examples)
    report = conformance(workspace, folder, "--timeout", "600")  # Other suites share the CPU.
    assert {"examples", "repeatable", "any-batch", "no-crash"} <= report.rules("pass"), report.text
    return report


# `plugin test` starts Python three or four times, and each start imports transformers.
@slow
def test_clip_conforms(workspace, saved):
    small = [("openai/clip-vit-base-patch32", saved("clip"))]
    assert_conforms(workspace, ROOT / "examples/clip_reward", small)


def test_the_verifier_conforms(workspace, detector):
    assert_conforms(workspace, ROOT / "examples/object_verifier")


@slow
def test_the_interleaved_model_conforms(workspace, saved):
    small = [
        ("Qwen/Qwen3-VL-4B-Instruct", saved("qwen3_vl")),
        ("black-forest-labs/FLUX.1-Kontext-dev", saved("kontext")),
        ("max_tokens = 32", "max_tokens = 2"),
        ("256, height = 256, max_area = 65536", "16, height = 16, max_area = 256"),
        ("_auto_resize", "max_sequence_length = 8, _auto_resize"),
    ]
    assert_conforms(workspace, ROOT / "examples/interleaved", small)


def test_transformers_chat_conforms(workspace, saved):
    examples = f"""format = 1
[[examples]]
options = {{ checkpoint = "{saved("smolvlm")}", max_tokens = 2, lora = {{ rank = 2, alpha = 2 }} }}
in.messages = [{{ role = "user", content = ["Which way?"] }}]
"""
    folder = BUILD / "lib/redraft/plugins/transformers"
    assert "policy" in assert_conforms(workspace, folder, examples=examples).rules("pass")


def test_diffusers_edit_conforms(workspace, saved):
    examples = f"""format = 1
[[examples]]
in.instruction = "a fox"
[examples.options]
checkpoint = "{saved("qwen_edit")}"
steps = 2
width = 32
height = 32
lora = {{ rank = 2, alpha = 2 }}
"""
    folder = BUILD / "lib/redraft/plugins/diffusers"
    assert "policy" in assert_conforms(workspace, folder, examples=examples).rules("pass")


@slow
def test_both_editors_draw_and_then_edit_in_a_loop(workspace, saved, detector):
    config = f"""
[models.artist]
use = "interleaved/chat"
thinker = "{saved("qwen3_vl")}"
painter = "{saved("kontext")}"
max_tokens = 4
arguments = {{ num_inference_steps = 2, max_area = 256, _auto_resize = false }}

[models.thinking]
use = "prompted/editor"
backend = "artist"

[models.plain]
use = "diffusers/edit"
checkpoint = "{saved("sd")}"
steps = 2

[models.verifier]
use = "objects/verifier"
size = 64

[graphs.attempt]
draw.model = "plain"
again = {{ model = "thinking", in.images = "draw.image" }}
check = {{ model = "verifier", in.output = "again.image" }}
out = {{ image = "again.image", passed = "check.verdict", edit = "check.edit" }}

[graphs.loop.refine]
graph = "attempt"
in.instruction = "item.prompt"
repeat = {{ max = 3, until = "passed", carry = {{ instruction = "edit", images = "image" }} }}
{EVAL}graph = "loop"
metrics.rounds = "refine.rounds"
"""
    config = workspace.config(config, [{"prompt": "two cats"}])
    run = workspace.run(config, "--plugin-path", ROOT / "examples", "--set", "threads=1")
    assert run.metrics()["rounds"]["mean"] == 3


def test_clip_gives_the_cosine_behind_its_logits(saved):
    pairs = [("a fox", noise(20, 30)), ("a much longer prompt", noise(16, 16, seed=1))]
    items = [redraft.Item({"prompt": prompt, "output": picture}) for prompt, picture in pairs]
    scores = Similarity(saved("clip"), redraft.Setup({})).batch(items)
    model = transformers.CLIPModel.from_pretrained(saved("clip"))
    processor = transformers.CLIPProcessor.from_pretrained(saved("clip"))
    for score, (prompt, picture) in zip(scores, pairs, strict=True):
        logit = model(**processor(picture, prompt, return_tensors="pt")).logits_per_image
        assert score == pytest.approx((logit / model.logit_scale.exp()).item(), abs=1e-5)


def test_the_interleaved_model_looks_at_what_it_drew(saved, monkeypatch):
    size = {"width": 16, "height": 16, "max_area": 256, "_auto_resize": False}
    arguments = size | {"num_inference_steps": 2, "max_sequence_length": 8}
    made = setup(ROOT / "examples/interleaved/plugin.toml", "chat", arguments=arguments)
    model = interleaved.Chat(saved("qwen3_vl"), saved("kontext"), made)
    answers, seen = iter([False, True]), []

    def agrees(talk):
        seen.append(talk.turns[-1]["content"][0]["image"])
        return next(answers)

    monkeypatch.setattr(interleaved.Conversation, "agrees", agrees)
    reply = model([user("Draw <|image_pad|>.")], None, True, max_tokens=4, seed=7)
    plan, first, fix, second = reply["content"]
    assert seen == [first, second]
    generator = torch.Generator().manual_seed(7)
    assert [first] == model.painter(None, plan, generator=generator, **arguments).images
    assert [second] == model.painter(first, fix, generator=generator, **arguments).images


@pytest.mark.parametrize(
    ("prompt", "demands"),
    [
        ("A photo of two big Cats and a dog", [("cat", 2, 2), ("dog", 1)]),
        ("3 hot dogs, no people", [("hot dog", 3, 3), ("person", 0, 0)]),
        ("an orange cat beside two buses", [("cat", 1), ("bus", 2, 2)]),
        ("two red cats and one black cat", [("cat", 3, 3)]),
        ("four lamps near a teddy bear", [("teddy bear", 1)]),
        ("a pair of computer mice without a bear", [("mouse", 2, 2), ("bear", 0, 0)]),
    ],
)
def test_counts_are_read_from_a_prompt(prompt, demands):
    assert from_prompt(prompt, CLASSES) == [Demand(*fields) for fields in demands]


def test_counts_are_read_from_lists():
    include = [{"class": "computer mouse", "count": 2, "color": None}]
    assert from_lists(include, [{"class": "mouse", "count": 3}], CLASSES) == [Demand("mouse", 2, 2)]
    with pytest.raises(redraft.BadInput, match="no class 'fox'"):
        from_lists([{"class": "fox", "count": 1}], [], CLASSES)
    with pytest.raises(redraft.BadInput, match="names no object"):
        from_prompt("a catalogue", CLASSES)
    assert remedy(Demand("bus", 2, 2), 3) == "Remove 1 bus, so that the picture shows 2 buses."


def test_the_confidence_sums_over_all_outcomes():
    generator = random.Random(0)
    for _ in range(50):
        chances = [generator.random() for _ in range(5)]
        least = generator.randrange(7)
        demand = Demand("cat", least, least + generator.choice([0, 1, math.inf]))
        expected = sum(
            math.prod(p if right else 1 - p for p, right in zip(chances, outcome, strict=True))
            for outcome in itertools.product([0, 1], repeat=5)
            if demand.least <= sum(outcome) <= demand.most
        )
        assert chance_of(demand, chances) == pytest.approx(expected)


def test_the_verifier_on_a_photograph(detector):
    """chelsea.png is scikit-image's photograph of a cat."""
    file = Path(os.environ.get("REDRAFT_TEST_DATA", "."), "chelsea.png")
    if not file.exists():
        pytest.skip("REDRAFT_TEST_DATA does not name a folder with scikit-image's chelsea.png")
    verifier = Verifier(detector, 800, redraft.Setup({}))
    right, wrong = (
        verifier(prompt, Image.open(file), None, None, 0.9) for prompt in ("one cat", "three cats")
    )
    assert (right["verdict"], wrong["verdict"]) == (True, False)
    assert right["confidence"] > 0.5 > wrong["confidence"]
    assert wrong["edit"] == "Add 2 cats, so that the picture shows 3 cats."


def test_an_example_that_downloads_declares_the_hubs_variables():
    """Once it is installed, its child gets no others."""
    older = {"HUGGINGFACE_HUB_CACHE", "HUGGING_FACE_HUB_TOKEN"}
    newer = {"HF_HOME", "HF_HUB_CACHE", "HF_TOKEN", "HF_ENDPOINT", "HF_HUB_OFFLINE"}
    manifests = [tomllib.loads(file.read_text()) for file in ROOT.glob("examples/*/plugin.toml")]
    downloading = [one for one in manifests if "python" in one and "path_or_id" in str(one)]
    assert len(downloading) >= 3
    for manifest in downloading:
        assert older | newer <= set(manifest["environment"]), manifest["name"]

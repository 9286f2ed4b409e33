"""Parking and planning, in the SDK and in both plugins."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import plan_chat
import plan_edit
import pytest
import redraft
import torch
from edit import Edit
from harness import ROOT
from in_process import answers, setup
from redraft.parking import Parked
from safetensors.torch import load_file, save_file
from test_chat import LORA, PICTURED, UPDATE, open_chat, random_adapter, sample, train

CHAT, EDIT = ROOT / "manifests/transformers.toml", ROOT / "manifests/diffusers.toml"


def size_of(tensors):
    storages = {one.untyped_storage().data_ptr(): one.untyped_storage() for one in tensors}
    return sum(storage.nbytes() for storage in storages.values())


def network(seed=0):
    torch.manual_seed(seed)
    return torch.nn.Sequential(
        torch.nn.Linear(5, 7), torch.nn.BatchNorm1d(7), torch.nn.Dropout(), torch.nn.Linear(7, 2)
    )


@pytest.mark.parametrize("reload", [None, network])
def test_a_module_trains_on_as_if_it_had_not_been_parked(tmp_path, reload):
    def course(parks):
        module = network()
        optimiser = torch.optim.AdamW(module[3].parameters())
        for _ in range(3):
            module(torch.randn(4, 5)).square().sum().backward()
            if parks:
                parked = Parked(tmp_path, module, optimiser, reload=reload)
                gradients = [one.grad for one in module.parameters()]
                moments = [one for state in optimiser.state.values() for one in state.values()]
                assert size_of([*module.state_dict().values(), *gradients, *moments]) == 0
                parked.restore()
            optimiser.step()
        return module.state_dict(), [one.grad for one in module.parameters()]

    torch.testing.assert_close(course(parks=True), course(parks=False), rtol=0, atol=0)
    assert not list(tmp_path.iterdir())


def test_views_come_back_shared_and_aligned_as_they_were(tmp_path):
    whole = torch.frombuffer(bytearray(range(100)), dtype=torch.int16, offset=2, count=12)
    part = whole.view(3, 4).T[1:]
    expected, skew = part.clone(), whole.data_ptr() % 64
    Parked(tmp_path, network(), others=[whole, part, part]).restore()
    assert torch.equal(part, expected)
    assert (part.stride(), whole.data_ptr() % 64) == ((1, 4), skew)
    whole[1] = 7
    assert part[0, 0] == 7


def test_a_failure_changes_no_tensor(tmp_path):
    module, seeds = network(), [0, 1]
    (tmp_path / "taken/tensors").mkdir(parents=True)
    with pytest.raises(OSError):
        Parked(tmp_path / "taken", module)
    parked = Parked(tmp_path, module, reload=lambda: network(seeds.pop()))
    with pytest.raises(redraft.Fatal, match="has the checkpoint changed"):
        parked.restore()
    assert size_of(module.parameters()) == 0
    parked.restore()
    torch.testing.assert_close(module.state_dict(), network().state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("options", [{"lora": LORA}, {}, {"dtype": "bf16"}])
def test_chat_is_the_same_however_often_it_is_parked(saved, tmp_path, options):
    def course(name, parks):
        chat = open_chat(saved("smolvlm"), **options)
        seen = []
        for action in [
            lambda: sample(chat, [PICTURED]),
            lambda: chat.begin(keep_reference=True),
            *[lambda: train(chat), lambda: chat.step(UPDATE)] * 2,
            lambda: [sample(chat, [PICTURED], base=base) for base in (False, True)],
        ]:
            seen.append(action())
            if parks:
                chat.park(tmp_path)
                assert size_of([*chat._model.parameters(), *chat.weights.changeable()]) == 0
                if len(seen) == 1:  # Nothing is trained yet, so only buffers are written.
                    assert (tmp_path / "tensors").stat().st_size < 1024
                chat.restore()
        (tmp_path / name).mkdir()
        chat.save(tmp_path / name)
        return seen, {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()}

    assert course("parked", parks=True) == course("unbroken", parks=False)


def test_an_item_that_runs_out_of_memory_adds_no_gradient(saved):
    def refuse(_):
        raise torch.OutOfMemoryError

    chat = open_chat(saved("smolvlm"))
    chat._model.get_input_embeddings().weight.register_hook(refuse)  # Late in the backward pass.
    with pytest.raises(torch.OutOfMemoryError):
        train(chat)
    assert not any(gradient.any() for gradient in chat.gradients().values())


@pytest.mark.parametrize("name", ["sd", "kontext"])
def test_an_editor_draws_the_same_after_parking_and_as_planned(saved, tmp_path, name):
    made = setup(EDIT, "edit", checkpoint=str(saved(name)), steps=1, width=16, height=16)
    editor = Edit(made)
    item = redraft.Item({"instruction": "a fox"}, seed=1)
    expected = answers(editor, [item])
    held = size_of(editor._networks.parameters())
    work = redraft.Item({"training": False, "reference": False})
    assert plan_edit.Edit(made)(work)["weights"] == pytest.approx(held, rel=0.01)
    editor.park(tmp_path)
    assert size_of(editor._networks.parameters()) == 0
    editor.restore()
    assert answers(editor, [item]) == expected


def plan(checkpoint, training=False, **options):
    planner = plan_chat.Chat(setup(CHAT, "chat", checkpoint=str(checkpoint), **options))
    return planner(redraft.Item({"training": training, "items": 4, "groups": 1, "reference": True}))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("smolvlm", {}),
        ("smolvlm", {"adapter": True}),
        ("qwen2_5_vl", {"dtype": "bf16"}),
        ("qwen3_vl", {"lora": LORA, "dtype": "bf16"}),
        ("gemma3", {"lora": LORA | {"targets": ["q_proj", "down_proj"]}}),
    ],
)
def test_chat_holds_what_was_planned(saved, tmp_path, family, options):
    if "adapter" in options:
        options = {"adapter": random_adapter(saved(family), tmp_path)}
    planned = plan(saved(family), training=True, **options)
    chat = open_chat(saved(family), **options)
    assert planned["weights"] == size_of(chat._model.parameters())
    chat.begin(keep_reference=True)
    chat.step(UPDATE)
    tensors = [*chat._model.parameters(), *chat.weights.changeable(), *chat.gradients().values()]
    held = size_of(tensor for tensor in tensors if tensor.dim() > 0)  # Not AdamW's step counts.
    assert planned["weights"] + planned["training_state"] == held


def test_shards_are_planned_as_one_file_is(saved, tmp_path):
    open_chat(saved("text"))._model.save_pretrained(tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert plan(tmp_path)["weights"] == plan(saved("text"))["weights"]


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("config.json", None, "found no config.json"),
        ("config.json", "{", "cannot read config.json"),
        ("config.json", "{}", "no `hidden_size`"),
        ("config.json", '{"quantization_config": {"bits": 4}}', "quantised"),
        ("model.safetensors", None, "cannot read model.safetensors"),
        ("model.safetensors", "version https://git-lfs", "Git LFS"),
    ],
)
def test_a_planner_that_cannot_tell_says_why(saved, tmp_path, file, content, words):
    copy = shutil.copytree(saved("text"), tmp_path / "copy")
    (copy / file).unlink()
    if content is not None:
        (copy / file).write_text(content)
    with pytest.raises(redraft.BadInput, match=words):
        plan(copy)


def test_a_hub_id_is_planned_without_torch_or_its_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", ":".join(map(str, sys.path)))
    program = """
import sys, plan_chat, plan_edit
options = {"checkpoint": "HuggingFaceTB/SmolLM2-135M-Instruct", "revision": "main"}
print(plan_chat.Sizes(options | {"adapter": None, "lora": None}).parameters, "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    # The embedding is 49152 x 576, each of 30 layers has 3,540,096 weights, and the last norm 576.
    assert done.stdout.split() == ["134515008", "False"], done.stderr
    assert not list(tmp_path.rglob("*.safetensors"))


def test_parking_lowers_the_resident_memory(tmp_path):
    def resident():
        # As the SDK does after parking: a tensor may lie in a hole that earlier tests left.
        ctypes.CDLL(None).malloc_trim(0)
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def load():
        with torch.device("meta"):
            module = torch.nn.Sequential(*(torch.nn.Linear(2560, 4096, bias=False) for _ in "ab"))
        module.load_state_dict(load_file(tmp_path / "model.safetensors"), assign=True)
        return module

    size = 40 * 2**20
    save_file(
        {f"{at}.weight": torch.ones(4096, 2560) for at in "01"}, tmp_path / "model.safetensors"
    )
    module = load()
    optimiser = torch.optim.SGD(module[1].parameters())
    module[1].weight.grad = module[0].weight.detach() * 1000
    optimiser.step()
    before = resident()
    parked = Parked(tmp_path, module, optimiser, reload=load)
    assert before - resident() > 2.9 * size  # Two weights, one of them mapped, and a gradient.
    assert (tmp_path / "tensors").stat().st_size == 2 * size
    parked.restore()
    assert [float(layer.weight.detach().mean()) for layer in module] == pytest.approx(
        [1, 0], abs=1e-6
    )

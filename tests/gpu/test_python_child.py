"""Python models on the device. On a fake GPU, python_child/ stands in for PyTorch's CUDA."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from harness import BUILD, EVAL, settings

PLUGIN = Path(__file__).with_name("python_child")
MIB = 2**20
ON_CPU = os.environ.get("REDRAFT_TEST_DEVICE", "cpu") == "cpu"


@pytest.fixture(autouse=True)
def interpreter(workspace):
    workspace.environment["REDRAFT_PYTHON"] = sys.executable


@pytest.mark.skipif(ON_CPU, reason="nothing is set up on the CPU")
def test_two_installed_models_take_turns_on_their_gpu(workspace, device):
    order = workspace.environment.setdefault("CUDA_DEVICE_ORDER", "FASTEST_FIRST")
    workspace.redraft("plugin", "install", PLUGIN)
    config = workspace.write(
        "config.toml",
        f"""
        threads = 1
        memory."{device}" = "450MiB"
        data.items = {{ use = "puzzles/maze", count = 2 }}
        models.a = {{ use = "child/model", device = "{device}" }}
        models.b = {{ use = "child/model", device = "{device}" }}
        graphs.g = {{ a.model = "a", b.model = "b" }}
        {EVAL}batch = 1
        """,
    )
    run = workspace.run(config)
    assert "put_ does not have a deterministic implementation" in run.stderr
    assert "defaults to a non-deterministic algorithm" not in run.stderr
    assert len({*run.outputs("a", "gradient"), *run.outputs("b", "gradient")}) == 1
    facts = run.outputs("a", "facts") + run.outputs("b", "facts")
    for found in facts:
        assert found["current"] == torch.device(device).index
        assert (found["deterministic"], found["cudnn"]) == (True, False)
        assert found["order"] == order
        assert found["pinned"] < 256 * MIB
    held = [found["held_while_parked"] for found in facts if found["held_while_parked"] is not None]
    assert held
    assert max(held) < 32 * MIB


SMALL_MODEL = """
import redraft, torch
from child import IS_REAL, MIB, accounts

@redraft.component
class Small:
    def __call__(self):
        accounts.workspace = 32 * MIB
        ones = torch.ones(2, 2, device="cuda" if IS_REAL else "cpu")
        return {"sum": (ones @ ones).sum().item()}
"""
ITS_PLANNER = """
import redraft

@redraft.component
class Small:
    def __call__(self, **_):
        return {"weights": 0, "training_state": 0, "working": 0}
"""


def test_the_working_space_of_cublas_is_not_taken_for_weights_that_a_planner_missed(workspace):
    workspace.write("small/child.py", (PLUGIN / "child.py").read_text())
    workspace.write("small/small.py", SMALL_MODEL)
    workspace.write("small/plan.py", ITS_PLANNER)
    workspace.write("small/examples.toml", 'format = 1\nexamples = [{ component = "small" }]')
    workspace.write(
        "small/plugin.toml",
        """
        name = "small"
        version = "0.1.0"
        python = "small.py"
        planner = "plan.py"
        help = "Has no weights."
        [components.small]
        role = "tool"
        uses_device = true
        help = "Multiplies two matrices."
        outputs.sum = { type = "real" }
        """,
    )
    assert "pass  planner" in workspace.redraft("plugin", "test", "small").stdout


ATTENTION_GRADIENTS = """
import torch
from redraft._gpu import choose_kernels
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

class Watch(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments, options):
        if "backward" in str(operator):
            print(torch.get_deterministic_debug_mode())
        return operator(*arguments, **options)

choose_kernels(torch)
with FakeTensorMode(), Watch():
    x = torch.empty(1, 2, 8, 16, device="cuda")
    aten = torch.ops.aten
    aten._scaled_dot_product_flash_attention_backward(
        x, x, x, x, x, x, None, None, 8, 8, 0.0, True, x, x, scale=0.5
    )
    aten._scaled_dot_product_efficient_attention_backward(
        x, x, x, x, None, x, x, x, x, 0.0, [True, True, True, False], scale=0.5
    )
print(torch.get_deterministic_debug_mode())
"""


def test_attentions_gradients_get_the_strict_mode_that_makes_them_deterministic():
    command = [sys.executable, "-B", "-c", ATTENTION_GRADIENTS]
    printed = subprocess.check_output(command, cwd=BUILD / "lib/redraft/python", text=True)
    assert printed.split() == ["2", "2", "1"]


def test_a_tensor_is_exported_from_a_gpu_that_is_not_the_current_one(monkeypatch):
    class OnAnotherGpu(torch.Tensor):
        is_cuda = True

        def cpu(self):
            return self.as_subclass(torch.Tensor)

        def __dlpack__(self, **_):
            raise BufferError("Can't export tensors on a different CUDA device index.")

    monkeypatch.syspath_prepend(BUILD / "lib/redraft/python")
    from redraft._tensor import to_tensor

    tensor = torch.arange(3.0)
    if torch.cuda.is_available():
        tensor = tensor.to(f"cuda:{torch.cuda.device_count() - 1}")
    else:
        tensor = tensor.as_subclass(OnAnotherGpu)
    assert torch.from_dlpack(to_tensor(tensor)).tolist() == [0, 1, 2]


@pytest.mark.skipif(not (ON_CPU or torch.cuda.is_available()), reason="it needs PyTorch's CUDA")
@pytest.mark.parametrize("checkpoint", ["smolvlm-tiny"], indirect=True)
def test_transformers_chat_learns_as_on_the_cpu_and_repeats_exactly(workspace, device, checkpoint):
    pytest.importorskip("peft")
    config = workspace.write(
        "config.toml",
        f"""
        threads = 1
        data.mazes = {{ use = "puzzles/maze", size = 3, count = 4, prompt = "solve" }}
        models.answer = {{ use = "prompted/answer", backend = "chat" }}
        graphs.g.reply.model = "answer"

        [models.chat]
        use = "transformers/chat"
        checkpoint = "{checkpoint}"
        dtype = "bf16"
        max_tokens = 4
        lora = {{ rank = 2, alpha = 4 }}

        [[stages]]
        kind = "sft"
        train = "reply"
        target.text = "item.instruction"
        steps = 4
        batch = 4
        optimizer.learning_rate = 0.02

        [[stages]]
        kind = "eval"
        tested = "reply"
        """,
    )

    def run(on, out):
        return workspace.run(config, *settings(f"models.chat.device={on}"), out=out)

    found, again = run(device, "found"), run(device, "again")
    assert found.curve("loss") == pytest.approx(run("cpu", "expected").curve("loss"), rel=0.05)
    assert found.curve("loss")[-1] < found.curve("loss")[0]
    assert (found.checkpoint("sft"), found.items()) == (again.checkpoint("sft"), again.items())

import sys
from pathlib import Path

import pytest
import torch
from diffusers.pipelines.qwenimage import pipeline_qwenimage_edit, pipeline_qwenimage_edit_plus

ROOT = Path(__file__).parents[2]
FOLDERS = [
    *("tests/parity", "sdk/python"),
    *("plugins/transformers", "plugins/diffusers", "plugins/inpaint", "plugins/sam"),
    "plugins/rewards",
    *("examples/clip_reward", "examples/interleaved", "examples/object_verifier"),
]
sys.path += [str(ROOT / folder) for folder in FOLDERS]

import small_models  # noqa: E402
from harness import Workspace  # noqa: E402

torch.set_num_threads(1)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("REDRAFT_PYTHON", sys.executable)
    return Workspace(tmp_path)


@pytest.fixture
def small_inputs(monkeypatch):
    """The pipelines scale each input to a megapixel, which test_runs.py leaves them to do."""
    for module in pipeline_qwenimage_edit, pipeline_qwenimage_edit_plus:

        def smaller(area, ratio, dimensions=module.calculate_dimensions):
            return dimensions(area // 128, ratio)

        monkeypatch.setattr(module, "calculate_dimensions", smaller)


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """saved(name) is the folder of the checkpoint that `small_models` makes under that name."""
    root = tmp_path_factory.mktemp("checkpoints")

    def folder(name):
        if not (root / name).exists():
            torch.manual_seed(0)
            for part in small_models.MAKERS[name]():
                part.save_pretrained(root / name)
        return root / name

    return folder

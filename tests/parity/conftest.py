from pathlib import Path

import httpx
import huggingface_hub
import pytest
import reference
import torch

# Both sides use one thread, so that a busy machine does not stall OpenMP.
torch.set_num_threads(1)


def download(name):
    try:
        files = ["*.json", "*.jinja", "model*.safetensors"]
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
    except (huggingface_hub.errors.LocalEntryNotFoundError, httpx.TransportError) as error:
        pytest.skip(f"{name} is not cached and the hub cannot be reached: {error}")


@pytest.fixture(scope="session")
def smolvlm():
    return download(reference.SMOLVLM)


@pytest.fixture(scope="session")
def smollm():
    return download(reference.SMOLLM)


@pytest.fixture
def family():
    """A test parametrises this to run on others."""
    return "smolvlm"


@pytest.fixture
def processor(family):
    return reference.tiny_processor(family)


@pytest.fixture
def model(processor):
    return reference.tiny_vlm(processor)


@pytest.fixture
def checkpoint(tmp_path, model, processor):
    """`model` and `processor`, as transformers writes them."""
    folder = tmp_path / "checkpoint"
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder

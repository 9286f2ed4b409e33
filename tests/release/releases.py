"""What the tests share with the script that wrote their fixtures."""

import contextlib
import shutil
import sys

from harness import Workspace
from PIL import Image
from service import Service

COMMIT = "0" * 40


def reply(request):
    colour = next(name for name in ("red", "blue", "green") if f"it {name}" in request.text)
    if request.api == "images":
        return Image.new("RGB", (6, 4), colour)
    if request.api == "gemini":
        return f'{{"score": {len(colour)}, "reason": "It is {colour}."}}'
    if "</think>" in request.text:
        return f"<think>It is grey.</think>Paint it {colour}."
    return f'{{"answer": {"false" if colour == "blue" else "true"}, "explanation": "{colour}"}}'


@contextlib.contextmanager
def opened(release, folder):
    """A workspace with a copy of the release's files. Its `service` answers every request."""
    workspace = Workspace(folder)
    shutil.copytree(release, folder, dirs_exist_ok=True)
    # A run knows a checkpoint's folder by its path, so the base goes by a hub's id.
    workspace.write("hub/models--example--tiny/refs/main", COMMIT)
    shutil.copytree(folder / "base", folder / "hub/models--example--tiny/snapshots" / COMMIT)
    with Service(reply) as workspace.service:
        workspace.environment |= {
            "http_proxy": workspace.service.url,
            "HF_HUB_CACHE": str(folder / "hub"),
            "HF_HUB_OFFLINE": "1",
            "REDRAFT_PYTHON": sys.executable,
        }
        yield workspace

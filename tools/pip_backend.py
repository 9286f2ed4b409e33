"""Lets `pip install` build a checkout or a git URL, as ./dev wheel does."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None
) -> str:
    # pip isolates a build by these, which would also hide the packages of ./dev's own Python.
    hidden = "PYTHONPATH", "PYTHONNOUSERSITE", "PIP_BUILD_TRACKER"
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    # The wheel takes its CUDA from PyTorch, whatever this machine has.
    environment.setdefault("REDRAFT_TORCH_BUILD", "cpu")
    subprocess.run([ROOT / "dev", "wheel"], check=True, env=environment)
    (wheel,) = (ROOT / "build/wheel").iterdir()
    shutil.copy(wheel, wheel_directory)
    return wheel.name

"""Finds the program: the wheel's own, or else the `redraft` on PATH."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import shutil
import sys
from pathlib import Path

BUNDLED = Path(__file__).with_name("prefix") / "bin" / "redraft"


class ProgramError(RuntimeError):
    """The program or its server refused, with this message."""


def _torch_libraries() -> list[Path]:
    """The wheel's plugins link PyTorch's LibTorch, wherever pip has put that."""
    spec = importlib.util.find_spec("torch")
    site = Path(spec.origin).parents[1] if spec and spec.origin else None
    folders = [site / "torch/lib", site / "nvidia/cu13/lib"] if site else []
    (wanted,) = (it for it in importlib.metadata.requires("redraft") or [] if "torch==" in it)
    version = wanted.partition("==")[2]
    built_for = site / "torch/version.py" if site else None
    if not built_for or f"'{version}+cu130'" not in built_for.read_text():
        raise ProgramError(
            f"redraft's wheel needs PyPI's own build of torch {version}, for CUDA 13.0, which also "
            f"runs without a GPU; install it with: {sys.executable} -m pip install "
            f"--force-reinstall {wanted}"
        )
    return folders


def program() -> tuple[str, dict[str, str]]:
    """Its path, and the environment to run it in. Python plugins default to this interpreter."""
    environment = {"REDRAFT_PYTHON": sys.executable, **os.environ}
    if BUNDLED.exists():
        users = environment["REDRAFT_USERS_LIBRARY_PATH"] = environment.get("LD_LIBRARY_PATH", "")
        folders = [*map(str, _torch_libraries()), users]
        return str(BUNDLED), {**environment, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}
    if found := shutil.which("redraft"):
        return found, environment
    raise ProgramError("there is no `redraft` on PATH; add its bin folder, or install the wheel")


def main() -> None:
    """The wheel's command."""
    try:
        path, environment = program()
    except ProgramError as error:
        sys.exit(str(error))
    os.execve(path, ["redraft", *sys.argv[1:]], environment)

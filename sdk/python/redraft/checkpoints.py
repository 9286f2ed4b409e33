"""A checkpoint's files, and their part in a model's `digest`."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ._errors import BadInput
from ._host import progress, raise_if_cancelled

BLOCK = 2**24


@contextlib.contextmanager
def loading(name: str, option: str, *more: type[Exception]) -> Iterator[None]:
    """Blames `option` for what a missing or damaged file raises, and for `more`.

    It needs the package safetensors.
    """
    from safetensors import SafetensorError

    errors: tuple[type[Exception], ...] = (OSError, ValueError, SafetensorError, *more)
    try:
        yield
    except errors as error:
        raise BadInput(f"cannot load {name}: {error}", option=option) from error


def fetch_folder(name: str, patterns: Iterable[str]) -> Path:
    """A local folder as it is; or the top-level files of a Hugging Face id that match `patterns`.

    They all come from one commit. An id needs the package huggingface_hub.
    """
    if os.path.isdir(name):
        return Path(name)
    if os.path.isabs(name):
        raise NotADirectoryError("it is not a folder")
    import huggingface_hub as hub

    return Path(hub.snapshot_download(name, allow_patterns=list(patterns), ignore_patterns="*/*"))


def _visible_files(folder: Path) -> Iterator[Path]:
    """A pipeline's parts are often links to folders elsewhere."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for file in (Path(parent, name) for name in files if not name.startswith(".")):
            if file.is_file():
                yield file.relative_to(folder)


def digest_folder(folder: Path, only: Iterable[str] | None = None) -> str:
    """Changes whenever a file that is not hidden does, or one of those that `only` names.

    A hub's snapshot is known by its commit.
    """
    if folder.parent.name == "snapshots" and folder.parent.parent.name.startswith("models--"):
        return folder.name
    names = sorted(_visible_files(folder) if only is None else map(Path, only))
    digest = hashlib.sha256()
    for done, name in enumerate(names):
        progress(f"hashing {folder.name}", done, len(names))
        digest.update(f"{name}\0{(folder / name).stat().st_size}\0".encode(errors="replace"))
        with (folder / name).open("rb") as file:
            while block := file.read(BLOCK):
                raise_if_cancelled()
                digest.update(block)
    return digest.hexdigest()

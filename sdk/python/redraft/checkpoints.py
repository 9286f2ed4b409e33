"""For a model's `digest`."""

from __future__ import annotations

import hashlib
from pathlib import Path

from ._host import progress, raise_if_cancelled

BLOCK = 2**24


def digest_folder(folder: Path) -> str:
    """Changes whenever a file that is not hidden does. A hub's snapshot is known by its commit."""
    if folder.parent.name == "snapshots" and folder.parent.parent.name.startswith("models--"):
        return folder.name
    names = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    digest = hashlib.sha256()
    for done, name in enumerate(names):
        progress(f"hashing {folder.name}", done, len(names))
        digest.update(f"{name}\0{(folder / name).stat().st_size}\0".encode(errors="replace"))
        with (folder / name).open("rb") as file:
            while block := file.read(BLOCK):
                raise_if_cancelled()
                digest.update(block)
    return digest.hexdigest()

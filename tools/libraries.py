"""Gathers what binaries need of a conda environment, so that they run without it.

The movable tree, the wheel and the GPU bundle all do this.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Package = dict[str, Any]

# What no binary links, but libvips or libcurl look for as they run. Poppler's and OpenSlide's
# modules read formats that redraft does not.
AT_RUN_TIME = [
    "lib/vips-modules-*/vips-heif.so",
    "lib/vips-modules-*/vips-jxl.so",
    "lib/vips-modules-*/vips-magick.so",
    "etc/fonts/fonts.conf",
    "etc/fonts/conf.d/*.conf",
    "fonts/*.ttf",
    "ssl/cacert.pem",
]
# A plugin of the user's own is compiled against these packages.
SDK_HEADERS = ["dlpack", "nlohmann_json"]


def patchelf(*arguments: str | Path) -> str:
    return subprocess.check_output(["patchelf", *arguments], text=True)


def is_binary(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def rewrite(binary: Path, *changes: str) -> None:
    changed = binary.with_name(binary.name + ".changed")  # The old may be a hard link.
    patchelf(*changes, "--output", changed, binary)
    shutil.copymode(binary, changed)
    changed.replace(binary)


def drop_absolute_needs(binary: Path) -> None:
    """A library that was linked while it had no soname, as SQLite was, is known by its path."""
    for need in filter(os.path.isabs, patchelf("--print-needed", binary).splitlines()):
        rewrite(binary, "--replace-needed", need, Path(need).name)


def look_in(binary: Path, *folders: Path) -> None:
    """Has it find its libraries there, wherever the tree is moved."""
    drop_absolute_needs(binary)
    run_path = ":".join(f"$ORIGIN/{os.path.relpath(it, binary.parent)}" for it in folders)
    rewrite(binary, "--force-rpath", "--set-rpath", run_path)


def own_binaries(prefix: Path) -> list[Path]:
    """Of an installed tree."""
    own = prefix / "lib/redraft"
    return [prefix / "bin/redraft", own / "redraft-child", *own.rglob("*.so")]


def ldd(binaries: Iterable[Path]) -> str:
    bare = {"PATH": os.defpath}
    return subprocess.run(["ldd", *binaries], capture_output=True, text=True, env=bare).stdout


class Environment:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        records = (json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json"))
        self.packages: dict[str, Package] = {record["name"]: record for record in records}

    def matching(self, patterns: Iterable[str]) -> set[Path]:
        return {file for pattern in patterns for file in self.prefix.glob(pattern)}

    def files_of(self, names: Iterable[str], pattern: str = ".*") -> set[Path]:
        files = (file for name in names for file in self.packages.get(name, {}).get("files", []))
        return {self.prefix / file for file in files if re.fullmatch(pattern, file)}

    def with_dependencies(self, *names: str) -> set[str]:
        found: set[str] = set()
        wanted = list(names)
        while wanted:
            if (name := wanted.pop()) in self.packages and name not in found:
                found.add(name)
                needs = self.packages[name]["depends"]
                wanted += [re.split(r"[ <>=!\[]", need)[0] for need in needs]
        return found

    def loaded_by(self, binaries: Iterable[Path]) -> set[Path]:
        """Of its libraries, by the names under which they are asked for."""
        paths = map(Path, re.findall(r"(/\S+) \(0x", ldd(binaries)))
        inside = (path for path in paths if path.resolve().is_relative_to(self.prefix))
        return {self.prefix / "lib" / path.name for path in inside}

    def gather(
        self,
        files: set[Path],
        into: Path,
        binaries: Iterable[Path] = (),
        keep_links: bool = True,
    ) -> set[Path]:
        """Carries `files`, and the libraries that they or `binaries` load. Returns all of those."""
        programs = [file for file in files if ".so" in file.suffixes or file.parent.name == "bin"]
        files = files | self.loaded_by([*programs, *binaries])
        for file in files:
            self._carry(file, into, keep_links)
        for modules in into.glob("lib/vips-modules-*"):
            # Once moved, conda's libvips looks for them in VIPSHOME itself, and not in its lib.
            for module in modules.rename(into / modules.name).iterdir():
                look_in(module, into / "lib")
        carried = [it for it in into.glob("lib/*.so*") if is_binary(it) and not it.is_symlink()]
        for library in carried:
            drop_absolute_needs(library)
        if outside := self.loaded_by(carried):
            sys.exit(f"{into} still loads from the environment: {', '.join(map(str, outside))}")
        return files

    def _carry(self, file: Path, into: Path, keep_links: bool) -> None:
        """Makes it work in any folder. A link brings its target."""
        target = into / file.relative_to(self.prefix)
        if not file.is_file() or target.exists(follow_symlinks=False):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if keep_links and file.is_symlink():
            shutil.copy(file, target, follow_symlinks=False)
            self._carry(Path(os.path.normpath(file.parent / file.readlink())), into, keep_links)
        elif file.suffix in (".pc", ".cmake") or file.name == "fonts.conf":
            target.write_text(self._relocated(file))
        elif file.name.startswith(("libstdc++", "libgcc_s")) and is_binary(file):
            strip = self.prefix / "bin/x86_64-conda-linux-gnu-strip"
            subprocess.run([strip, "--strip-debug", "-o", target, file], check=True)
        else:
            try:
                target.hardlink_to(file.resolve())
            except OSError:  # Even two mounts of one device may share no link.
                shutil.copy(file, target)

    def _relocated(self, file: Path) -> str:
        text, prefix = file.read_text(), str(self.prefix)
        above = "/.." * len(file.parent.relative_to(self.prefix).parts)
        if file.name == "fonts.conf":
            text = text.replace(f"<dir>{prefix}", '<dir prefix="relative">../..')
            return re.sub(rf"<cachedir>{re.escape(prefix)}.*", "", text)
        here = {".pc": "${pcfiledir}", ".cmake": "${CMAKE_CURRENT_LIST_DIR}"}
        return text.replace(prefix, here[file.suffix] + above)

    def owners(self, files: set[Path]) -> list[Package]:
        """The packages that they come from."""
        names = {
            str(it.relative_to(self.prefix)) for file in files for it in (file, file.resolve())
        }
        return [package for package in self.packages.values() if names & set(package["files"])]

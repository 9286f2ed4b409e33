"""The libraries that ./dev gpu-bundle packs load without the environment."""

import errno
import os
import subprocess

from harness import ROOT


def test_sqlite_is_found_inside_the_bundle(tmp_path, monkeypatch):
    """Its C++ wrapper names it by an absolute path in the environment."""
    prefix = (ROOT / ".env").resolve()
    monkeypatch.syspath_prepend(ROOT / "tools")
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    import gpu_bundle

    gpu_bundle.copy_libraries(prefix, tmp_path)
    loaded = subprocess.check_output(["ldd", tmp_path / "lib/libSQLiteCpp.so"], text=True, env={})
    assert f"libsqlite3.so => {tmp_path}" in loaded
    assert str(prefix) not in loaded


def test_a_file_that_cannot_be_linked_is_copied(tmp_path, monkeypatch):
    """As between two mounts of one device, such as a container's volumes."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    import libraries

    def refuse(*_):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    monkeypatch.setattr(os, "link", refuse)
    header = tmp_path / "env/a.h"
    header.parent.mkdir()
    header.write_text("int a;")
    libraries.Environment(header.parent).gather({header}, tmp_path / "tree")
    assert (tmp_path / "tree/a.h").read_text() == "int a;"

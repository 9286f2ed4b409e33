"""The libraries that ./dev gpu-bundle packs load without the environment."""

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

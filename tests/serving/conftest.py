import os
import sys

import pytest
from harness import PROGRAM, ROOT, Workspace

sys.path.insert(0, str(ROOT / "sdk/python"))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """It is also the working folder and the environment of `import redraft`."""
    monkeypatch.setenv("REDRAFT_PYTHON", sys.executable)
    monkeypatch.setenv("PATH", str(PROGRAM.parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    workspace = Workspace(tmp_path)
    for name in "REDRAFT_HOME", "REDRAFT_PLUGIN_PATH", "no_proxy":
        monkeypatch.setenv(name, workspace.environment[name])
    return workspace

"""The manual's commands that begin with ./dev, each as far as a first result."""

import json
import sys
import time

import pytest
from harness import ROOT, Workspace, manual_block, slow

pytestmark = slow


@pytest.fixture
def user(tmp_path):
    workspace = Workspace(tmp_path)
    del workspace.environment["REDRAFT_PLUGIN_PATH"]
    return workspace


def require_a_trained_demo(user):
    (summary,) = user.folder.glob("runs/*/summary.json")
    assert json.loads(summary.read_text())["stages"]["after"]["metrics"]["solved"]["mean"] > 0.8


def test_the_demo(user):
    user.shell(f'"{ROOT}/dev" demo')
    require_a_trained_demo(user)


def test_a_benchmark(user):
    result = ROOT / "build/bench/rl_step.json"
    began = time.time()
    user.shell(manual_block("performance.md", "./dev bench"), ROOT)
    assert result.stat().st_mtime > began
    figures = json.loads(result.read_text())
    assert figures["our_gradient_norm"] == pytest.approx(figures["their_gradient_norm"], rel=1e-3)


def test_the_wheel(user):
    user.shell(f'"{sys.executable}" -m venv venv')
    activate = f'source "{user.folder}/venv/bin/activate"\n'
    user.shell(activate + manual_block("install.md", "./dev wheel"), ROOT)
    user.shell(activate + manual_block("install.md", "redraft init"))
    require_a_trained_demo(user)


def test_the_movable_tree(user):
    script = manual_block("install.md", "./dev install").replace("~/", f"{user.folder}/")
    user.shell(script.replace("./dev", f'"{ROOT}/dev"'))
    require_a_trained_demo(user)


def test_the_conda_package(user):
    user.environment |= {"MAMBA_ROOT_PREFIX": str(user.folder), "MAMBA_ALWAYS_YES": "true"}
    user.shell(manual_block("install.md", "./dev package"), ROOT)
    user.shell('PATH="$PWD/envs/redraft/bin:$PATH"\n' + manual_block("install.md", "redraft init"))
    require_a_trained_demo(user)

"""Against TRL and schemathesis, which are installed into build/peers on first use."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import EVAL, MAZE, ROOT
from pretrained import download
from served import served

sys.path.append(str(ROOT / "tests/bench"))

from comparison import TRL, peer_python

pytestmark = pytest.mark.skipif(
    "REDRAFT_TEST_PEERS" not in os.environ, reason="REDRAFT_TEST_PEERS=1 installs and runs them"
)


def test_trl_trains_on_the_scores_that_a_run_gives(workspace):
    workspace.write(
        "r.py",
        "import random\n"
        "def reward(prompt: str, completion: str, answer: str, seed):\n"
        "    noise = random.Random(seed).random()\n"
        "    return len(set(completion) & set(answer + prompt)) + noise\n",
    )
    graph = 'models.r.use = "r.py:reward"\ngraphs.score.r.model = "r"\n'
    workspace.write("judge.toml", graph)
    script = Path(__file__).with_name("trl_training.py")
    model = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "sdk/python")}
    subprocess.run([peer_python(TRL), script, model], check=True, env=environment)

    steps = json.loads(Path("steps.json").read_text())
    assert len(steps) == 2
    for number, step in enumerate(steps):
        assert step["gradient_norm"] > 0
        run = workspace.run(workspace.config(graph + EVAL, step["rows"]), out=str(number))
        assert step["rewards"] == pytest.approx(run.outputs("r", "score"), rel=1e-6)


@pytest.mark.parametrize("config", [MAZE, ROOT / "tests/serving/every_type.toml"])
def test_schemathesis_finds_no_fault(workspace, config):
    program = peer_python("schemathesis==4.32.5").with_name("schemathesis")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    with served(workspace, config) as server:
        command = [program, "run", f"{server.url}/openapi.json", "--seed=0", "--max-examples=200"]
        command.append(f"--checks={checks},response_schema_conformance")
        subprocess.run(command, check=True, env=workspace.environment)
        assert server.ask("GET", "/health")[0] == 200

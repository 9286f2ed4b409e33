"""Runs the commands of each page in order, as in a checkout, with their sizes cut."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import MAZE, PROGRAM, ROOT, SMALL_MAZE, Workspace, manual_block
from PIL import Image

BLOCK = re.compile(r"(?:(Save this as|Add this to)\s`(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.S)
# This one needs a chat server. end_to_end/test_guide.py follows it.
GUIDES = {"plugins.md"}
PAGES = [
    page
    for pattern in ("*.md", "docs/**/*.md", "tests/README.md")
    for page in sorted(ROOT.glob(pattern))
]

# These blocks need a service or a cluster, build, or never end, and so have tests of their own.
NOT_RUN = re.compile(r"rover_ig|#SBATCH|\./dev |tensorboard")
# What a page takes for granted.
GIVEN = {
    "evaluation.md": """
        redraft run configs/maze.toml --out runs/maze
        for name in base tuned large; do cp -r runs/maze runs/$name; done
    """
}


def blocks_of(page):
    for action, name, language, text in BLOCK.findall(page.read_text()):
        if action or (language == "sh" and not NOT_RUN.search(text)):
            yield action, name, text


@pytest.fixture
def checkout(tmp_path):
    workspace = Workspace(tmp_path)
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    for name in ".env", "examples":
        (tmp_path / name).symlink_to(ROOT / name)
    smaller = f'"{sys.executable}" "{Path(__file__).with_name("smaller.py")}" "{PROGRAM}"'
    program = workspace.write("build/bin/redraft", f'#!/bin/sh\nexec {smaller} "$@"\n')
    program.chmod(0o755)
    workspace.environment |= {
        "PATH": f"{program.parent}:{ROOT / '.env/bin'}:{workspace.environment['PATH']}",
        "PYTHONPATH": str(ROOT / "sdk/python"),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,sm",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    return workspace


def follow(workspace, page):
    for action, name, text in [(None, None, GIVEN.get(page.name, "")), *blocks_of(page)]:
        if action:
            (workspace.folder / name).parent.mkdir(exist_ok=True)
            with open(workspace.folder / name, "w" if action.startswith("Save") else "a") as file:
                file.write(text)
            continue
        workspace.shell(text)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in {*GUIDES, "tutorial.md"} and any(blocks_of(page))],
    ids=lambda page: page.name,
)
def test_a_page_s_commands_succeed(checkout, page):
    follow(checkout, page)


def test_tensorboard_finds_the_curves(checkout):
    checkout.run(MAZE, *SMALL_MAZE, out="runs/maze")
    shown = checkout.shell(manual_block("training.md", "tensorboard").strip() + " --inspect")
    assert "train/gradient_norm" in shown


def test_the_slurm_script_runs_on_one_machine(checkout):
    script = manual_block("gpu.md", "#SBATCH").replace("ppr:4:node:PE=8", "ppr:1:node:PE=1")
    for theirs, ours in ("/shared/redraft", checkout.folder), ("/shared/runs", "runs"):
        script = script.replace(theirs, str(ours))
    checkout.shell(script)
    assert json.loads((checkout.folder / "runs/thinker/summary.json").read_text())["done"]


def test_the_training_page_s_whole_configs_pass_check(checkout):
    page = (ROOT / "docs/training.md").read_text()
    configs = re.findall(r"```toml\n(include = .*?)```", page, re.S)
    assert configs
    for config in configs:
        checkout.redraft("check", checkout.write("example.toml", config), "--no-data")


def test_the_judges_page_opens_with_a_whole_config(checkout):
    _, _, _, config = BLOCK.search((ROOT / "docs/judges.md").read_text()).groups()
    checkout.write("prompts.csv", "id,prompt\n7,A red square\n")
    (checkout.folder / "outputs").mkdir()
    Image.new("RGB", (8, 8)).save(checkout.folder / "outputs/7.png")
    shown = checkout.redraft("check", checkout.write("example.toml", config)).stdout
    assert "item 7, as 'rate' gets it" in shown
    assert "A red square" in shown

    bare = "--set", "data.rows={ use = 'files/table', path = 'outputs' }"
    assert '"item.images"' in checkout.redraft("check", "example.toml", *bare, status=2).stderr
    (binding,) = re.findall(r"`in = (.*?)`", (ROOT / "docs/judges.md").read_text())[:1]
    bound = checkout.redraft("check", "example.toml", *bare, f"--set=graphs.main.rate.in={binding}")
    assert "The request" in bound.stdout


def test_the_tutorial_ends_with_an_adapter_that_has_learnt_its_rows(checkout):
    follow(checkout, ROOT / "docs/tutorial.md")
    stages = json.loads((checkout.folder / "runs/mine/summary.json").read_text())["stages"]
    before, after = (stages[name]["metrics"]["accuracy"] for name in ("before", "after"))
    assert (before["n"], before["mean"]) == (4, 0)
    rows = map(json.loads, checkout.redraft("export", "runs/mine").stdout.splitlines())
    replies = [row["calls"]["ask"]["output"]["text"] for row in rows]
    assert replies[:4] == ["No.", "No.", "Yes.", "No."]
    assert after["mean"] >= 0.5
    assert (checkout.folder / "my_adapter/adapter_model.safetensors").exists()

    rows = map(json.loads, checkout.redraft("export", "runs/pictures").stdout.splitlines())
    flask, shapes = (row["scores"] for row in rows)
    assert flask["flask"] > shapes["flask"]
    assert 0 < flask["contrast"] < 1


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_s_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), (path, anchor)

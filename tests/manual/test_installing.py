"""An installed tree runs where it is moved to, with the checkout out of sight."""

import re
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml
from harness import BUILD, MAZE, ROOT, SMALL_MAZE, Run, Workspace
from PIL import Image

# The tree stays in sight, under the workspace's folder.
WITHOUT_THE_CHECKOUT = 'mount --bind "$0" tree && mount -t tmpfs none "$1" && shift && exec "$@"'


@pytest.fixture(scope="module")
def tree():
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:  # Where hard links can be made.
        tools = {"PATH": f"{ROOT / '.env/bin'}:/usr/bin:/bin"}
        installed = Path(folder, "installed")
        for command in (
            ["cmake", "--install", BUILD, "--prefix", installed],
            ["python", ROOT / "tools/movable_tree.py", ROOT / ".env", installed],
        ):
            subprocess.run(command, check=True, env=tools, stdout=subprocess.DEVNULL)
        yield installed.rename(Path(folder, "moved 移动"))


@pytest.fixture
def run(tmp_path, tree):
    workspace = Workspace(tmp_path)
    (tmp_path / "tree").mkdir()
    alone = [
        "unshare",
        "--map-root-user",
        "--mount",
        "bash",
        "-c",
        WITHOUT_THE_CHECKOUT,
        tree,
        ROOT,
    ]

    def execute(*command):
        bare = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
        return subprocess.run(
            [*alone, *command], cwd=tmp_path, env=bare, capture_output=True, text=True
        )

    def run(*arguments):
        process = execute("tree/bin/redraft", "run", *arguments, "--out", "out")
        assert process.returncode == 0, process.stderr
        assert "Fontconfig" not in process.stderr
        return Run(workspace, "out", process)

    if execute("true").returncode != 0:
        pytest.skip("this user cannot hide a folder by a mount")
    return run


def test_the_demo_gives_what_the_build_gives(run):
    moved = run("tree/share/redraft/configs/maze.toml", *SMALL_MAZE)
    built = moved.workspace.run(MAZE, *SMALL_MAZE, out="built")
    assert moved.checkpoint("bppo") == built.checkpoint("bppo")
    assert (moved.folder / "gallery.png").exists()


def test_tables_and_pictures_that_need_modules_are_read(run, tmp_path):
    Image.new("RGB", (16, 16), "red").save(tmp_path / "a.bmp")
    subprocess.run([ROOT / ".env/bin/vips", "copy", "a.bmp", "a.avif"], cwd=tmp_path, check=True)
    (tmp_path / "rows.csv").write_text("id,picture\n1,a.avif\n2,a.bmp\n")
    (tmp_path / "config.toml").write_text(
        'data.rows = { use = "files/table", path = "rows.csv", images = "picture" }\n'
        'stages = [{ kind = "generate" }]\n'
    )
    assert run("config.toml").stages()["generate"]["rows"] == 2


def test_the_recipe_has_the_environment_s_libraries():
    environment = (ROOT / "environment.yml").read_text()
    libraries = environment[environment.index("  # Libraries") : environment.index("  # Tests")]
    libraries = re.sub(r"=(.+)=", r" \1.* ", libraries)  # As rattler-build spells a build string.
    recipe = yaml.safe_load((ROOT / "recipe/recipe.yaml").read_text())
    assert recipe["requirements"]["host"] == yaml.safe_load(libraries)

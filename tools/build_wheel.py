"""Writes BUILD/wheel/*.whl: build_wheel.py ENVIRONMENT BUILD BUILD_FOR_PYTORCH TORCH_REQUIREMENT

It holds the Python package, and in that an installed tree whose LibTorch is PyTorch's.
"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from libraries import (
    AT_RUN_TIME,
    SDK_HEADERS,
    Environment,
    Package,
    look_in,
    own_binaries,
    patchelf,
)

ROOT = Path(__file__).parents[1]
TAG = "py3-none-manylinux_2_34_x86_64"

LICENSED_IN = {"libfreetype6": "freetype"}

# Under lib/redraft, from the build against PyTorch.
FOR_PYTORCH = ["libredraft_cuda.so", "plugins/flow/libflow.so", "plugins/vlm/libvlm.so"]
FOR_RANKS = ["libredraft_mpi.so", "libredraft_nccl.so"]  # They need the mpirun of their own build.


def install_tree(
    environment: Environment, build: Path, for_pytorch: Path, prefix: Path
) -> set[Path]:
    """Returns the files that it took from the environment."""
    subprocess.run(
        ["cmake", "--install", build, "--prefix", prefix], check=True, capture_output=True
    )
    own = prefix / "lib/redraft"
    for name in FOR_RANKS:
        (own / name).unlink(missing_ok=True)
    for name in FOR_PYTORCH:
        shutil.copy(for_pytorch / "lib/redraft" / name, own / name)
        # Or the environment's LibTorch would be gathered too.
        patchelf("--set-rpath", f"{torch_folder(for_pytorch)}:{environment.prefix}/lib", own / name)
    binaries = own_binaries(prefix)
    files = environment.matching(AT_RUN_TIME)
    files |= environment.files_of(SDK_HEADERS)
    files = environment.gather(files, own / "env", binaries, keep_links=False)
    for binary in binaries:
        look_in(binary, own, own / "env/lib")
    return files


def torch_folder(for_pytorch: Path) -> Path:
    cache = (for_pytorch / "CMakeCache.txt").read_text().splitlines()
    (entry,) = (line for line in cache if line.startswith("REDRAFT_TORCH_CPU:"))
    return Path(entry.partition("=")[2]).parent


def write_licences(environment: Environment, packages: list[Package], folder: Path) -> None:
    lines = [
        "The libraries in redraft/prefix/lib/redraft/env are conda-forge's builds of these.",
        "",
    ]
    for package in sorted(packages, key=lambda package: package["name"]):
        name: str = package["name"]
        lines.append(f"{name} {package['version']} ({package['build']}): {package['license']}")
        unpacked = Path(environment.packages[LICENSED_IN.get(name, name)]["extracted_package_dir"])
        if not unpacked.is_dir():
            sys.exit(f"{unpacked} has a licence, and is gone; delete .env to have it fetched again")
        for texts in filter(Path.is_dir, [unpacked / "info/licenses", unpacked / "share/licenses"]):
            shutil.copytree(texts, folder / name, dirs_exist_ok=True)
    (folder / "LIBRARIES.txt").write_text("\n".join(lines) + "\n")
    shutil.copy(ROOT / "LICENSE", folder)


def main(environment: Environment, build: Path, for_pytorch: Path, torch: str) -> None:
    project = tomllib.loads((ROOT / "sdk/python/pyproject.toml").read_text())["project"]
    metadata = [
        "Metadata-Version: 2.1",
        "Name: redraft",
        f"Version: {project['version']}",
        "Summary: A runtime for making image models reason",
        f"License: {project['license']}; the libraries that it carries have their own",
        "Requires-Python: >=3.10",
        f"Requires-Dist: {torch}",
        "Requires-Dist: numpy",
        "Requires-Dist: pillow",
        "Classifier: Typing :: Typed",
    ]
    with tempfile.TemporaryDirectory(dir=build) as folder:
        package = Path(folder, "redraft")
        shutil.copytree(
            ROOT / "sdk/python/redraft", package, ignore=shutil.ignore_patterns("__pycache__")
        )
        files = install_tree(environment, build, for_pytorch, package / "prefix")
        about = Path(folder, f"redraft-{project['version']}.dist-info")
        (about / "licenses").mkdir(parents=True)
        write_licences(environment, environment.owners(files), about / "licenses")
        (about / "METADATA").write_text("\n".join(metadata) + "\n")
        (about / "WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {TAG}\n")
        (about / "entry_points.txt").write_text(
            "[console_scripts]\nredraft = redraft._program:main\n"
        )
        shutil.rmtree(build / "wheel", ignore_errors=True)
        (build / "wheel").mkdir()
        pack = [sys.executable, "-m", "wheel", "pack", folder, "--dest-dir", str(build / "wheel")]
        subprocess.run(pack, check=True, stdout=subprocess.DEVNULL)
    (wheel,) = (build / "wheel").iterdir()
    print(f"{wheel}: {wheel.stat().st_size / 2**20:.0f} MiB")


if __name__ == "__main__":
    prefix, build, for_pytorch = (Path(argument).resolve() for argument in sys.argv[1:4])
    main(Environment(prefix), build, for_pytorch, sys.argv[4])

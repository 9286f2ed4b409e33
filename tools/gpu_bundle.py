"""Packs what a minimal build needs of .env: gpu_bundle.py PREFIX MODELS_FOLDER ARCHIVE"""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from libraries import Environment, is_binary, ldd

SIZE_LIMIT = 50 << 20

# Their headers, libraries and CMake files. What those libraries load is found by ldd.
PACKAGES = """
    catch2 cpp-httplib dlpack expat fmt glib glib-tools inja libarchive libcurl libdeflate libexpat
    libglib libhwy libjpeg-turbo libsodium libsqlite libstdcxx libutf8proc libvips libzlib
    nlohmann_json openssl pcre2 rapidcheck simdutf sqlitecpp tomlplusplus yaml zlib
""".split()  # noqa: SIM905
OF_A_PACKAGE = r"include/.*|.*/(cmake|include)/.*|share/.*\.cmake|lib/[^/]*\.so[.\d]*"
PATTERNS = [
    "include/boost/mpl/**/*",  # It puts the names of its headers together with macros.
    "lib/cmake/[Bb]oost*",
    "lib/cmake/[Bb]oost*/*",
    "lib/libboost_atomic.so*",
    "lib/libboost_container.so*",
    "lib/libboost_program_options.so*",
    "*/pkgconfig/*.pc",
    "bin/ninja",
    "bin/pkg-config*",
]
BOOST_HEADER = re.compile(rb"""[<"](boost/[\w/.]+\.\w+)""")
SOURCE_FOLDERS = ["plugins", "runtime", "sdk", "tests"]
PYTEST = ["pytest", "iniconfig", "packaging", "pluggy", "pygments"]
# With TRL, what gpu_rl_step's peer needs beyond the usual packages of a machine for training.
FOR_TRL = ["datasets", "dill", "multiprocess"]
ROOT = Path(__file__).parents[1]


def boost_headers(prefix: Path) -> set[Path]:
    """Those that our sources could reach, under any compiler."""
    unread = [file for name in SOURCE_FOLDERS for file in (ROOT / name).rglob("*.[ch]pp")]
    unread += prefix.glob("include/boost/mpl/**/*.hpp")
    found: set[Path] = set()
    while unread:
        names = BOOST_HEADER.findall(unread.pop().read_bytes())
        new = {prefix / "include" / name.decode() for name in names} - found
        unread += filter(Path.is_file, new)
        found |= new
    return set(filter(Path.is_file, found))


def copy_libraries(prefix: Path, bundle: Path) -> None:
    """With their headers. Exits if they would not load on a machine without the environment."""
    environment = Environment(prefix)
    files = environment.files_of(PACKAGES, OF_A_PACKAGE) | environment.matching(PATTERNS)
    environment.gather(files | boost_headers(prefix), bundle)
    for headers in prefix.glob("include/*/"):  # CMake wants each folder that a .pc file names.
        (bundle / "include" / headers.name).mkdir(exist_ok=True)
    binaries = filter(is_binary, [*bundle.glob("lib/*"), *bundle.glob("bin/*")])
    if missing := set(re.findall(r"(\S+) => not found", ldd(binaries))):
        sys.exit(f"the bundle needs libraries from outside it: {', '.join(sorted(missing))}")


def copy_python_packages(folder: Path) -> None:
    benchmarks = "".join(file.read_text() for file in ROOT.glob("tests/bench/**/*.py"))
    (trl,) = set(re.findall(r"trl==[\d.]+", benchmarks))
    install = ["pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", str(folder)]
    subprocess.run([sys.executable, "-m", *install, trl], check=True)
    shutil.rmtree(folder / "bin")  # Its scripts name this machine's interpreter.
    for name in PYTEST + FOR_TRL:
        for file in importlib.metadata.files(name) or []:
            is_source = file.suffix not in (".pyc", ".so") and file.name != "direct_url.json"
            if is_source and ".." not in file.parts:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file.locate(), folder / file)


def main(prefix: Path, models: Path, archive: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder)
        copy_libraries(prefix, bundle)
        copy_python_packages(bundle / "python")
        shutil.copytree(models, bundle / "models")
        compressor = f"{prefix}/bin/zstd -9 --long=24 -T0"
        subprocess.run(["tar", "-I", compressor, "-cf", archive, "-C", bundle, "."], check=True)
    size = archive.stat().st_size
    print(f"{archive}: {size / 2**20:.1f} MiB")
    if size >= SIZE_LIMIT:
        sys.exit(f"that is over the limit of {SIZE_LIMIT >> 20} MiB")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:4]))

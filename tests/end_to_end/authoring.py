"""What a plugin's author does: compiles, and reads the report of `redraft plugin test`."""

import os
import re
import subprocess

from harness import PROGRAM, ROOT

TOOLS = ROOT / ".env/bin"
TARGET = "x86_64-conda-linux-gnu"
GCC, GXX = [TOOLS / f"{TARGET}-gcc"], [TOOLS / f"{TARGET}-g++"]
# So that clang needs no headers, libraries or linker from the machine.
OWN_LIBRARIES = [
    f"--target={TARGET}",
    f"--sysroot={ROOT / '.env' / TARGET / 'sysroot'}",
    f"--gcc-toolchain={ROOT / '.env'}",
    f"--ld-path={TOOLS / f'{TARGET}-ld'}",
]
CLANG, CLANGXX = [TOOLS / "clang-22", *OWN_LIBRARIES], [TOOLS / "clang++-22", *OWN_LIBRARIES]
HEADERS = ["-I", ROOT / "plugin_api", "-I", ROOT / "sdk/include"]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wno-missing-field-initializers", "-Werror"]
# The environment for CMake.
TOOLCHAIN = {
    "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}",
    "CC": str(GCC[0]),
    "CXX": str(GXX[0]),
    "CFLAGS": " ".join(WARNINGS),
    "CXXFLAGS": " ".join(WARNINGS),
    "CMAKE_GENERATOR": "Ninja",
}


def compile_plugin(source, library, *flags, compiler=GCC, headers=HEADERS):
    standard = "-std=c11" if source.suffix == ".c" else "-std=c++20"
    usual = [standard, *WARNINGS, "-shared", "-fPIC", "-fvisibility=hidden", *headers]
    subprocess.run([*compiler, *usual, *flags, source, "-o", library], check=True)


class Report:
    def __init__(self, text):
        self.text = text

    def rules(self, outcome):
        return set(re.findall(rf"^  {outcome}  (\S+)", self.text, re.M))


def conformance(workspace, folder, *flags, status=0, program=PROGRAM):
    process = subprocess.run(
        [program, "plugin", "test", folder, *flags],
        cwd=workspace.folder,
        env=workspace.environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == status, process.stdout + process.stderr
    return Report(process.stdout)

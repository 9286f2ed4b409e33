"""Makes an installed tree movable: movable_tree.py ENVIRONMENT PREFIX

What it needs of the environment goes into PREFIX/lib/redraft/env.
"""

import shutil
import sys
from pathlib import Path

from libraries import AT_RUN_TIME, SDK_HEADERS, Environment, look_in, own_binaries


def main(environment: Environment, prefix: Path) -> None:
    own = prefix / "lib/redraft"
    shutil.rmtree(own / "env", ignore_errors=True)
    binaries = own_binaries(prefix)
    # Whole, as LibTorch's own dependencies choose their libraries as they run.
    files = environment.files_of(environment.with_dependencies("libtorch", *SDK_HEADERS))
    environment.gather(files | environment.matching(AT_RUN_TIME), own / "env", binaries)
    for binary in binaries:
        look_in(binary, own, own / "env/lib")


if __name__ == "__main__":
    main(Environment(Path(sys.argv[1]).resolve()), Path(sys.argv[2]))

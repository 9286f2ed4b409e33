"""The runtime runs this folder, which also puts its own copy of the package first on the path."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("redraft needs Python 3.9 or later, which " + sys.executable + " is not")

    from redraft._serve import main

    main()

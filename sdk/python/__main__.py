"""The runtime runs this folder, which also puts its own copy of the package first on the path.

With a file and a name, it describes that function. With neither, it is a plugin's process.
"""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("redraft needs Python 3.9 or later, which " + sys.executable + " is not")

    if len(sys.argv) > 1:
        from redraft import _signature

        _signature.main(*sys.argv[1:])
    else:
        from redraft import _serve

        _serve.main()

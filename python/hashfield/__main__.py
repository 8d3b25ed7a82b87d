"""The `hashfield` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's handler would not run until the command returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.command(["hashfield", *sys.argv[1:]]))


if __name__ == "__main__":
    main()

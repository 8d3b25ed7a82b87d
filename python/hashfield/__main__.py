"""The `hashfield` command. Under `torchrun`, its ranks train one model together."""

import os
import signal
import sys

from . import _native


def main() -> None:
    # Python's handler would not run until the command returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    arguments = ["hashfield", *sys.argv[1:]]
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        sys.exit(_native.command(arguments, None))

    from ._distributed import Peers

    peers = Peers()
    status = _native.command(arguments, peers)
    if status == 0:
        peers.leave()
    sys.exit(status)


if __name__ == "__main__":
    main()

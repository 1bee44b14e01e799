"""The `tallow` command, which is also `python -m tallow`."""

import signal
import sys

from tallow._tallow import run_command


def main() -> int:
    # The command handles Ctrl-C itself, and Python's handler would raise once it has returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["tallow", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())

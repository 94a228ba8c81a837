"""The `shardlens` command of the wheel."""

import os
import signal
import sys

from . import _native


def main() -> None:
    # Python's handler only leaves a note for the interpreter, which does not run again.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.run(sys.argv, os.path.realpath(sys.argv[0]))

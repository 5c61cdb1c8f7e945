"""The process's entry point. It takes over Ctrl-C before it imports anything slow."""

import gc
import signal
import sys
from typing import NoReturn

from neuroevo.system.signals import leave_imports_at_once


def program() -> NoReturn:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, leave_imports_at_once)
    # The collector would spend half a second on torch's objects, as they come and as they go.
    gc.set_threshold(1_000_000)
    from neuroevo.cli import main

    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    program()

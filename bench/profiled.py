"""The `apportion` command, profiled from each SIGUSR1 to the next SIGUSR2. The first argument is a folder.

Each signal is answered with a byte on standard output, since signals that pile up are handled out of order.
"""

import cProfile
import os
import runpy
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4


def _on_signal(number: signal.Signals, switch: Callable[[], None]) -> None:
    def handle(*_: object) -> None:
        switch()
        os.write(sys.stdout.fileno(), b".")

    signal.signal(number, handle)


def main() -> None:
    folder, profile = Path(sys.argv.pop(1)), cProfile.Profile()
    _on_signal(signal.SIGUSR1, profile.enable)
    _on_signal(signal.SIGUSR2, profile.disable)
    try:
        runpy.run_module("apportion.allocator.cli", run_name="__main__")
    finally:
        if profile.getstats():
            profile.dump_stats(folder / uuid4().hex)


if __name__ == "__main__":
    main()

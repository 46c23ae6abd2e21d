"""The `apportion` command, profiled from each SIGUSR1 to the next SIGUSR2. The first argument is a folder."""

import cProfile
import runpy
import signal
import sys
from pathlib import Path
from uuid import uuid4


def main() -> None:
    folder, profile = Path(sys.argv.pop(1)), cProfile.Profile()
    signal.signal(signal.SIGUSR1, lambda *_: profile.enable())
    signal.signal(signal.SIGUSR2, lambda *_: profile.disable())
    try:
        runpy.run_module("apportion.allocator.cli", run_name="__main__")
    finally:
        if profile.getstats():
            profile.dump_stats(folder / uuid4().hex)


if __name__ == "__main__":
    main()

"""The process in which one case runs once. It reads a `Job`, and writes `Message`s, as lines of JSON."""

import os
import resource
import sys
from pathlib import Path

import msgspec
import trio

from apportion.allocator.daemon.logs import configure_logging
from apportion.bench.cases.catalog import select
from apportion.bench.cases.meter import Figures, Meter, peak_mib
from apportion.bench.runs.jobs import Job, Message, Run
from apportion.bench.runs.mesos import time_yardstick
from apportion.proto.errors import Refusal, lone_error


def main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=Job)
    try:
        with lone_error():
            figures = _measure(job)
        # Last, so that its memory is not counted.
        _tell(Message(run=Run(figures, time_yardstick() if job.yardstick else None)))
    except (KeyboardInterrupt, BrokenPipeError):  # The command that started this has been stopped.
        os._exit(1)
    except (Refusal, OSError) as error:
        _tell(Message(refusal=str(error)))


def _measure(job: Job) -> Figures:
    configure_logging("error")
    (case,) = select([job.name])
    profiles = Path(job.profiles) if job.profiles else None
    meter = Meter(lambda line: _tell(Message(line=line)), profiles, job.phase)
    figures = trio.run(case.load(), meter)
    figures.setdefault("peak_mib", peak_mib(resource.RUSAGE_SELF))
    meter.save_profile()
    return figures


def _tell(message: Message) -> None:
    print(msgspec.json.encode(message).decode(), flush=True)


if __name__ == "__main__":
    main()

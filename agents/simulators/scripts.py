"""The few shell commands that a simulated agent understands."""

import re
import shlex
from functools import lru_cache
from typing import NamedTuple

from apportion.proto import limits
from apportion.proto.messages.tasks import TaskSpec

_SHELL = re.compile(r"""(?:(?:/\S*/)?(?:ba|da)?sh\s++-c\s++)?(['"]?)(.*)\1""", re.DOTALL)
_SLEEP = re.compile(r"(?:/\S*/)?sleep\s++((?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?)([smhd]?)")
_EXIT = re.compile(r"exit(?:\s++([0-9]++))?")
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST_SCRIPT = 200


class Ending(NamedTuple):
    seconds: float
    exit_code: int


def ending_of(task: TaskSpec) -> Ending | None:
    """None for a task that runs until it is killed."""
    command = task.command or (task.executor.command if task.executor else shlex.join(task.argv))
    return _read(command) if 0 < len(command) <= _LONGEST_SCRIPT else None


@lru_cache(maxsize=4096)
def _read(command: str) -> Ending | None:
    """`sleep N` and `exit N`, alone or joined by `;` or `&&`, perhaps within `sh -c`."""
    shell = _SHELL.fullmatch(command.strip())
    assert shell is not None
    seconds = 0.0
    for step in map(str.strip, re.split(r";|&&|\n", shell[2].strip().removesuffix(";"))):
        if leaving := _EXIT.fullmatch(step):
            return Ending(seconds, int(leaving[1] or 0) % 256)
        sleep = _SLEEP.fullmatch(step)
        if sleep is None:
            return None
        seconds += float(sleep[1]) * _UNIT_SECONDS[sleep[2]]
        if seconds >= limits.SECONDS / 2:
            return None
    return Ending(seconds, 0)

"""How long a piece of work may go on before others get a turn."""

from time import perf_counter, thread_time

SLICE_SECONDS = 0.01


class Budget:
    """Some processor time, so that a busy machine does not change the order in which things are done."""

    __slots__ = ("_cpu_ends", "look_at")

    def __init__(self, seconds: float = SLICE_SECONDS) -> None:
        self._cpu_ends = thread_time() + seconds
        self.look_at = perf_counter() + seconds

    def spent(self) -> bool:
        if perf_counter() < self.look_at:  # The cheaper of the two clocks.
            return False
        if self._cpu_ends and (left := self._cpu_ends - thread_time()) > 0:
            self.look_at = perf_counter() + left
            return False
        self._cpu_ends = 0.0
        return True

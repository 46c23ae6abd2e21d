"""Trying candidates in rank order: one at a time, in batches, or adaptively. All find the same node."""

from collections.abc import Awaitable, Callable, Sequence

import trio

from apportion.allocator.master.predicates import Finding
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod

Predicate = Callable[[Pod, AgentSpec], Awaitable[bool | str]]
"""True to accept the node. False, or a reason, to refuse it."""

_MOST_AT_ONCE = 1024
_WIDE = 64
_MISSES_BEFORE_WIDE = 3
_MOST_FAILURES = 3
_REASON_LENGTH = 500


class NodeTrier:
    def __init__(self, predicates: Sequence[Predicate], concurrency: int | str, timeout: float) -> None:
        text = str(concurrency).strip().lower()
        self._adaptive = text == "adaptive"
        if not (self._adaptive or (text.isdecimal() and len(text) < 6 and 1 <= int(text) <= _MOST_AT_ONCE)):
            choices = f"`adaptive` or from 1 to {_MOST_AT_ONCE}"
            raise Refusal(f"try-nodes-concurrency must be {choices}, not {quote(concurrency)}")
        self._predicates, self._timeout = predicates, timeout
        self.width = 1 if self._adaptive else int(text)
        """How many nodes the next search starts with."""

    async def find(self, pod: Pod, nodes: Sequence[AgentSpec]) -> Finding:
        search = _Search(self._predicates, self._timeout, pod, nodes)
        if not self._adaptive:
            while not search.decided:
                await search.run(self.width, until=search.started + self.width)
            return search.finding()
        if self.width < _WIDE:
            await search.run(self.width, until=max(self.width, _MISSES_BEFORE_WIDE))
        await search.run(_WIDE, until=len(nodes))
        finding = search.finding()
        if len(finding.vetoes) >= _MISSES_BEFORE_WIDE:
            self.width = _WIDE
        elif not finding.vetoes:
            self.width = max(1, self.width // 4)
        return finding


class _Search:
    """Answers come in any order, and are taken into account in rank order."""

    def __init__(self, predicates: Sequence[Predicate], timeout: float, pod: Pod, nodes: Sequence[AgentSpec]):
        self._predicates, self._timeout, self._pod, self._nodes = predicates, timeout, pod, nodes
        self.started = 0
        self.decided = not nodes
        self._worth_starting = len(nodes)
        self._answers: dict[int, tuple[str, bool]] = {}
        """By rank: the reason for refusal, if any, and whether it is a failure to answer."""
        self._chosen: str | None = None
        self._vetoes: dict[str, str] = {}
        self._failures: list[str] = []
        self._next = 0

    def finding(self) -> Finding:
        return Finding(self._chosen, self._vetoes, self._failures[0] if self._failures else "")

    async def run(self, width: int, until: int) -> None:
        """Try the ranks below `until`, `width` at a time."""
        if self.decided:
            return
        if width == 1:
            await self._work(until, None)
            return
        async with trio.open_nursery() as nursery:
            for _ in range(min(width, len(self._nodes) - self.started)):
                nursery.start_soon(self._work, until, nursery.cancel_scope)

    async def _work(self, until: int, others: trio.CancelScope | None) -> None:
        while self._has_more(until):
            # One scope serves many calls, since entering one costs as much as a quick predicate.
            with trio.CancelScope() as timeout:
                while self._has_more(until) and not timeout.cancel_called:
                    rank = self.started
                    self.started += 1
                    timeout.deadline = trio.current_time() + self._timeout
                    self._note(rank, await self._judge(self._nodes[rank]))
            if timeout.cancelled_caught:
                self._note(rank, (f"a slow predicate did not answer within {self._timeout:g} s", True))
        if self.decided and others:
            others.cancel()

    def _has_more(self, until: int) -> bool:
        return not self.decided and self.started < until and self.started < self._worth_starting

    async def _judge(self, node: AgentSpec) -> tuple[str, bool]:
        for predicate in self._predicates:
            try:
                verdict = await predicate(self._pod, node)
            except Exception as error:
                return f"{_name(predicate)} failed: {type(error).__name__}: {error}"[:_REASON_LENGTH], True
            if isinstance(verdict, str) or not verdict:
                return str(verdict or f"refused by {_name(predicate)}")[:_REASON_LENGTH], False
        return "", False

    def _note(self, rank: int, answer: tuple[str, bool]) -> None:
        self._answers[rank] = answer
        if not answer[0]:
            self._worth_starting = min(self._worth_starting, rank)
        while not self.decided and self._next in self._answers:
            (reason, failed), name = self._answers.pop(self._next), self._nodes[self._next].id
            self._next += 1
            if not reason:
                self._chosen = name
            else:
                self._vetoes[name] = reason.encode(errors="replace").decode()
                self._failures += [self._vetoes[name]] * failed
            gave_up = len(self._failures) == _MOST_FAILURES
            self.decided = not reason or gave_up or self._next == len(self._nodes)


def _name(predicate: Predicate) -> str:
    return str(getattr(predicate, "__name__", type(predicate).__name__))

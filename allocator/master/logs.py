"""Passes pieces of tasks' output from workers to readers. It keeps who waits for what, and no output."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from apportion.allocator.master.access import Peer, Principal
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages import logs
from apportion.proto.messages.base import Event
from apportion.proto.messages.logs import DeliverLogs, LogPiece, Output, ReadLogs, SendLogs, ServeLogs
from apportion.proto.names import check_length


class TaskRun(NamedTuple):
    """A task's latest run, underway or ended. Before its first, `agent_id` is None."""

    framework_id: str
    agent_id: str | None
    run: str


class _OpenLog(NamedTuple):
    task_id: str
    framework_id: str
    agent_id: str
    run: str


@dataclass(slots=True)
class _Reader:
    logs: dict[int, _OpenLog] = field(default_factory=dict)
    """By request."""
    tickets: set[int] = field(default_factory=set)


class _Ticket(NamedTuple):
    reader: Peer
    request: int
    worker: Peer


class LogRelay:
    def __init__(
        self,
        send: Callable[[Peer, Event], None],
        find_run: Callable[[Principal, str | None, str], TaskRun],
        peer_of: Callable[[str], Peer | None],
    ) -> None:
        """`find_run` takes a framework's id and a task's, and refuses all but its owner and operators.

        `peer_of` gives an agent's connection, and refuses an agent that is not known.
        """
        self._send, self._find_run, self._peer_of = send, find_run, peer_of
        self._readers: dict[Peer, _Reader] = {}
        self._workers: dict[Peer, set[int]] = {}
        """With the tickets that each has yet to answer."""
        self._tickets: dict[int, _Ticket] = {}
        self._serials = count(1)
        self.routes: dict[type, Callable[[Peer, Any], None]] = {
            ReadLogs: self._read,
            ServeLogs: self._serve,
            DeliverLogs: self._deliver,
        }

    def peer_closed(self, peer: Peer) -> None:
        for ticket in list(self._workers.get(peer, ())):
            self._answer(ticket, Output(error="the connection to its worker was lost"), retry=True)
        self._workers.pop(peer, None)
        for ticket in self._readers.pop(peer, _Reader()).tickets:
            self._workers[self._tickets.pop(ticket).worker].remove(ticket)

    def _serve(self, peer: Peer, command: ServeLogs) -> None:
        peer.principal.check_part("agent")
        self._workers.setdefault(peer, set())

    def _read(self, peer: Peer, query: ReadLogs) -> None:
        reader = self._readers.get(peer) or _Reader()
        _check(reader, query)
        log = reader.logs.get(query.request)
        if log is None or log.task_id != query.task_id or query.framework_id not in (None, log.framework_id):
            log = self._open(peer.principal, query)
        worker = self._worker_of(log.agent_id)
        if worker is None:
            absent = Output(error=f"its worker, {log.agent_id}, is not connected")
            return self._send(peer, LogPiece(query.request, absent, retry=True))
        ticket = next(self._serials)
        self._readers[peer], reader.logs[query.request] = reader, log
        self._tickets[ticket] = _Ticket(peer, query.request, worker)
        reader.tickets.add(ticket)
        self._workers[worker].add(ticket)
        return self._send(worker, SendLogs(ticket, log.run, replace(query, framework_id=log.framework_id)))

    def _open(self, principal: Principal, query: ReadLogs) -> _OpenLog:
        framework_id, agent_id, run = self._find_run(principal, query.framework_id, query.task_id)
        if agent_id is None:
            raise Refusal(f"{quote(query.task_id)} has not started, so it has no logs", "conflict")
        return _OpenLog(query.task_id, framework_id, agent_id, run)

    def _worker_of(self, agent_id: str) -> Peer | None:
        try:
            worker = self._peer_of(agent_id)
        except Refusal:
            raise Refusal(
                f"the logs are on {quote(agent_id)}, which has left the cluster", "conflict"
            ) from None
        if worker is not None and worker not in self._workers:
            raise Refusal(f"{quote(agent_id)} is not a worker, and keeps no logs", "conflict")
        return worker

    def _deliver(self, peer: Peer, command: DeliverLogs) -> None:
        output = command.output
        if max(map(len, (output.stdout, output.stderr, output.error, output.next.run))) > logs.PIECE_BYTES:
            raise Refusal(f"a piece of a log is above the limit of {logs.PIECE_BYTES} bytes", "limit")
        # Its reader may have gone meanwhile.
        if command.ticket in self._workers.get(peer, ()):
            self._answer(command.ticket, output)

    def _answer(self, ticket: int, output: Output, retry: bool = False) -> None:
        peer, request, worker = self._tickets.pop(ticket)
        self._workers[worker].remove(ticket)
        reader = self._readers[peer]
        reader.tickets.remove(ticket)
        if output.ended or (output.error and not retry):
            reader.logs.pop(request, None)
        self._send(peer, LogPiece(request, output, retry))


def _check(reader: _Reader, query: ReadLogs) -> None:
    if min(query.position.stdout, query.position.stderr, query.tail or 0) < 0:
        raise Refusal("a position in a log, and `tail`, cannot be negative")
    check_length(query.position.run, "run")
    if not 0 <= query.wait <= logs.WAIT_SECONDS:
        raise Refusal(f"`wait` must be from 0 to {logs.WAIT_SECONDS:g} seconds, not {query.wait}")
    if len(reader.tickets) >= logs.PIECES_AWAITED:
        raise Refusal(f"a connection may wait for at most {logs.PIECES_AWAITED} pieces of logs", "limit")
    if len(reader.logs) >= logs.OPEN_LOGS and query.request not in reader.logs:
        raise Refusal(f"a connection may read at most {logs.OPEN_LOGS} logs at a time", "limit")

"""What the daemon does around the master, with each delay and loss left to the caller."""

from collections import deque
from itertools import count
from typing import NamedTuple

from apportion.allocator.master.access import ANYONE, Peer, Principal
from apportion.allocator.master.master import Master
from apportion.allocator.master.slices import as_slices
from apportion.allocator.master.stored import encode
from apportion.proto.codec import read_command, to_plain
from apportion.proto.errors import Refusal


class Connection(Peer):
    def __init__(self, name):
        super().__init__(name, Principal(name, ANYONE.may))
        self.commands = deque()
        self.events = deque()
        self.open = True
        self.work = None
        """What is left of its command, or of its disconnection."""

    def cut(self):
        self.open = False
        self.commands.clear()
        self.events.clear()


class Answer(NamedTuple):
    command: object
    outcome: object


class Batch(NamedTuple):
    writes: dict
    events: dict
    promised: dict
    """What must survive a restart, once this is committed."""


class Server:
    def __init__(self, rules, timeouts, pod_options, checker, story, chance):
        self.master = None
        self.now = 0
        self.disk = {}
        self.uncommitted = deque()
        self.connections = []
        self._options = rules, timeouts, pod_options
        self._checker = checker
        self._story = story
        self._promised = None
        self._chance = chance
        self._epochs = count()
        self._backup = {}
        self.slicing = 0
        """How likely long work is to be interrupted at each chance."""
        self.restart()

    def restart(self):
        """Uncommitted writes are lost, with the messages that waited for them."""
        self._story.append(f"restart, losing {len(self.uncommitted)} steps")
        for connection in self.connections:
            connection.cut()
        self.connections.clear()
        self.uncommitted.clear()
        self.master = Master(
            *self._options, now=None, stored=dict(self.disk), least_epoch=next(self._epochs), pace=self._pace
        )
        self.master.set_time(self.now)
        self._checker.restarted(self.master, self._promised)
        self._end_step()

    def back_up(self):
        self._backup = dict(self.disk)

    def restore(self):
        self._story.append("the backup is restored")
        self.disk, self._promised = dict(self._backup), None
        self._checker.tally["restores"] += 1
        self.restart()

    def connect(self, name):
        self.connections.append(Connection(name))
        return self.connections[-1]

    def receive(self, connection):
        """Begin its next command, or go on with the last."""
        fresh = connection.work is None
        work, connection.work = (
            connection.work or self._serve(connection, connection.commands.popleft()),
            None,
        )
        try:
            while True:
                next(work)
                if self._chance.random() < self.slicing or self._behind or self._others_are_busy():
                    connection.work = work
                    return self._end_step()
        except StopIteration as stop:
            self._end_step(connection, stop.value, whole=fresh)

    def notice_loss(self, connection, silent=False):
        if connection.work is None:
            self._story.append(f"the master loses {connection.name}{', silent' * silent}")
            connection.work = self._disconnect(connection, silent)
        self.receive(connection)

    def advance(self, seconds):
        self.now += int(seconds * 1e9)
        self._story.append(f"the time is {self.now / 1e9}")
        self.master.set_time(self.now)
        self._work()
        self.master.allocate()
        self._end_step()

    def finish_work(self):
        while self._behind or self._others_are_busy():
            for connection in [each for each in self.connections if each.work]:
                self.receive(connection)
            self._end_step()

    def commit(self):
        batch = self.uncommitted.popleft()
        self.disk |= batch.writes
        for key in [key for key, value in batch.writes.items() if value is None]:
            del self.disk[key]
        self._promised = batch.promised
        for connection, events in batch.events.items():
            self._checker.sent(events)
            if connection.open:
                connection.events += events

    def _serve(self, connection, command):
        self._story.append((connection.name, command))
        try:
            outcome = yield from as_slices(self.master.begin(connection, read_command(to_plain(command))))
        except Refusal as refusal:
            outcome = refusal
        self._story.append((connection.name, "is answered", outcome))
        return Answer(command, outcome)

    def _disconnect(self, connection, silent):
        yield from self.master.disconnect(connection, silent=silent)
        self.connections.remove(connection)

    def _pace(self):
        yield 1
        while self._chance.random() >= self.slicing:
            yield 1

    def _others_are_busy(self):
        return any(connection.work for connection in self.connections)

    def _work(self):
        while behind := self.master.work():
            if self._chance.random() < self.slicing or self._others_are_busy():
                break
        self._behind = behind

    def _end_step(self, asker=None, answer=None, whole=False):
        refused = whole and self._was_quiet and answer is not None and isinstance(answer.outcome, Refusal)
        if not refused:
            self._work()
        effects = self.master.take_effects()
        self._story += (("   to", peer.name, events) for peer, events in effects.events.items())
        self._was_quiet = not (self._behind or self._others_are_busy())
        promised = self._checker.stepped(self.master, effects, refused, self._was_quiet)
        if answer:
            effects.events[asker].append(answer)
        self.uncommitted.append(Batch(encode(effects.writes), effects.events, promised))
        while self.uncommitted and not self.uncommitted[0].writes:
            self.commit()

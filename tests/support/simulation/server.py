"""What the daemon does around the master, with each delay and loss left to the caller."""

from collections import deque
from typing import NamedTuple

from apportion.allocator.master.access import ANYONE, Peer, Principal
from apportion.allocator.master.master import Master
from apportion.allocator.master.slices import finish
from apportion.allocator.master.stored import encode
from apportion.proto.codec import read_command, to_plain
from apportion.proto.errors import Refusal


class Connection(Peer):
    def __init__(self, name):
        super().__init__(name, Principal(name, ANYONE.may))
        self.commands = deque()
        self.events = deque()
        self.open = True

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
    def __init__(self, rules, timeouts, pod_options, checker, story):
        self.master = None
        self.now = 0
        self.disk = {}
        self.uncommitted = deque()
        self.connections = []
        self._options = rules, timeouts, pod_options
        self._checker = checker
        self._story = story
        self._promised = None
        self.restart()

    def restart(self):
        """Uncommitted writes are lost, with the messages that waited for them."""
        self._story.append(f"restart, losing {len(self.uncommitted)} steps")
        for connection in self.connections:
            connection.cut()
        self.connections.clear()
        self.uncommitted.clear()
        self.master = Master(*self._options, now=None, stored=dict(self.disk))
        self.master.set_time(self.now)
        self._checker.restarted(self.master, self._promised)
        self._end_step()

    def connect(self, name):
        self.connections.append(Connection(name))
        return self.connections[-1]

    def receive(self, connection):
        command = connection.commands.popleft()
        try:
            outcome = self.master.apply(connection, read_command(to_plain(command)))
        except Refusal as refusal:
            outcome = refusal
        self._story.append((connection.name, command, outcome))
        self._end_step(connection, Answer(command, outcome))

    def notice_loss(self, connection, silent=False):
        self._story.append(f"the master loses {connection.name}{', silent' * silent}")
        self.connections.remove(connection)
        finish(self.master.disconnect(connection, silent=silent))
        self._end_step()

    def advance(self, seconds):
        self.now += int(seconds * 1e9)
        self._story.append(f"the time is {self.now / 1e9}")
        self.master.set_time(self.now)
        while self.master.work():
            pass
        self.master.allocate()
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

    def _end_step(self, asker=None, answer=None):
        while self.master.work():
            pass
        effects = self.master.take_effects()
        self._story += (("   to", peer.name, events) for peer, events in effects.events.items())
        refused = answer is not None and isinstance(answer.outcome, Refusal)
        promised = self._checker.stepped(self.master, effects, refused)
        if asker:
            effects.events[asker].append(answer)
        self.uncommitted.append(Batch(encode(effects.writes), effects.events, promised))
        while self.uncommitted and not self.uncommitted[0].writes:
            self.commit()

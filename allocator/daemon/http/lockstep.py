"""Keeps the manual clock from outrunning a framework that knows nothing of it.

The subscription follows the clock on the framework's behalf, and answers a step once the framework has
answered what it was sent: each offer, and each update with a `uuid`.
"""

from uuid import uuid4

import trio

from apportion.allocator.daemon.session import Session
from apportion.proto.messages.base import Event
from apportion.proto.messages.clock import FollowClock, Step, StepDone
from apportion.proto.messages.frameworks import (
    Accept,
    Acknowledge,
    AcknowledgeOperation,
    Decline,
    FrameworkCommand,
    Offers,
    OperationUpdate,
    Rescinded,
    Teardown,
    Update,
    UpdateFramework,
)


class Lockstep:
    """Commands that arrive during a step are held until it is answered, and then applied in a fixed order."""

    def __init__(self, session: Session, patience: float) -> None:
        self._session = session
        self._patience = patience
        self._owed: set[int | bytes] = set()
        """Offer ids and uuids."""
        self._step: int | None = None
        self._replies_awaited = 0
        self._changed = trio.lowlevel.ParkingLot()

    def note(self, event: Event) -> bytes | None:
        """Returns a uuid to add to one of the master's own updates, so that it too is acknowledged."""
        match event:
            case Offers(offers=offers):
                self._owed.update(offer.id for offer in offers)
            case Rescinded(offer_ids=ids):
                self._owed.difference_update(ids)
            case Update(uuid=bytes(uuid)) | OperationUpdate(uuid=bytes(uuid)):
                self._owed.add(uuid)
            case Update(agent_id=str()):
                self._owed.add(made_up := uuid4().bytes)
                return made_up
        return None

    def begin(self, step: Step) -> None:
        """Once the events before it have been written."""
        self._step = step.number
        self._changed.unpark_all()

    async def send(self, command: FrameworkCommand) -> None:
        """Waits for no reply where it can, since the framework may make its next call only after this one."""
        if isinstance(command, UpdateFramework):
            await self._call(command)
            return
        await self._session.send(command)
        if isinstance(command, Accept | Decline):
            self._owed.difference_update(command.offer_ids)
        elif isinstance(command, Acknowledge | AcknowledgeOperation):
            self._owed.discard(command.uuid)
        elif isinstance(command, Teardown):
            self._owed.clear()
        self._changed.unpark_all()

    async def answer_steps(self) -> None:
        while True:
            while self._step is None:
                await self._changed.park()
            with trio.move_on_after(self._patience):
                while self._owed and not self._replies_awaited:
                    await self._changed.park()
            if self._replies_awaited:
                await self._session.send(FollowClock())  # Brings another step at the same instant.
            else:
                self._owed.clear()
            number, self._step = self._step, None
            await self._session.send(StepDone(number))

    async def _call(self, command: FrameworkCommand) -> None:
        self._replies_awaited += 1
        self._changed.unpark_all()
        try:
            await self._session.call(command)
        finally:
            self._replies_awaited -= 1

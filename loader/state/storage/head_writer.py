"""Writes a table's head, which is the one state object that says how far the table's work has got.

Every write names the version that it replaces. If another loader has written since, it fails with
`HeadMoved`, and the caller must read the head and decide again. That alone keeps two loaders from applying
one file twice.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from random import Random

from loader.model.errors import DamagedState, HeadMoved
from loader.model.ids import new_token
from loader.model.ports import Deadline, Presence
from loader.state.protocol.advance import advance
from loader.state.protocol.head import Head, Lease
from loader.state.protocol.outcomes import BesideLease, LeaseTaken, Ordered, Outcome, Unwritten, WentIdle
from loader.state.storage.table import TableState

LEASE = timedelta(minutes=10)


class HeadWriter:
    """Keeps the head as it was last read or written, and changes it only by a conditional write."""

    def __init__(self, state: TableState, presence: Presence, deadline: Deadline, random: Random) -> None:
        self._state, self._presence, self._deadline, self._random = state, presence, deadline, random
        self._name = new_token(random)
        self._version: str | None = None
        self.head = Head()

    def refresh(self, *, replaces_damaged: bool = False) -> bool:
        """Reads the head again, and returns True.

        A damaged head raises `DamagedState`. With `replaces_damaged`, an empty head takes its place instead,
        to be stored by the next write, and the result is False.
        """
        try:
            self.head, self._version = self._state.read_head()
        except DamagedState:
            if not replaces_damaged:
                raise
            self.head, self._version = self._state.head_in_place_of_damaged()
            return False
        return True

    def apply(self, outcome: Outcome) -> None:
        """Changes the head by an outcome, or raises `HeadMoved` if another has written it meanwhile.

        An `Unwritten` outcome only changes this writer's copy, and is stored with the next write.
        """
        expires = min(self._deadline.at, self._deadline.clock.now() + LEASE)
        head = advance(self.head, outcome, Lease(self._presence.name(), self._name, expires))
        if isinstance(outcome, Unwritten):
            self.head = head
        elif head != self.head or not isinstance(outcome, WentIdle):  # An idle table costs no write.
            head = replace(head, token=new_token(self._random))
            self._version = self._state.write_head(head, self._version)
            self.head = head

    def order(self, order_for: Callable[[Head], Ordered | BesideLease | None]) -> None:
        """Writes an outcome that needs no lease, such as a person's `skip`.

        `order_for` is given the current head, and returns the outcome, or None to write nothing. It is asked
        again whenever another writer gets in first.
        """
        while True:
            self.refresh()
            with suppress(HeadMoved):
                if order := order_for(self.head):
                    self.apply(order)
                return

    def check_unmoved(self) -> None:
        if self._state.read_head()[1] != self._version:
            raise HeadMoved

    @property
    def holds_lease(self) -> bool:
        return self.head.lease is not None and self.head.lease.drain == self._name

    def rival_lease(self) -> Lease | None:
        """Returns the lease if another loader holds it, unless it has expired or its holder is dead."""
        lease = self.head.lease
        if lease is None or self.holds_lease or lease.expires <= self._deadline.clock.now():
            return None
        return None if self._presence.is_dead(lease.process) else lease

    def keep_lease(self) -> None:
        """Renews the lease of a command, which may work for longer than a lease lasts."""
        lease = self.head.lease
        if lease and lease.expires < min(self._deadline.at, self._deadline.clock.now() + LEASE / 2):
            self.apply(LeaseTaken())

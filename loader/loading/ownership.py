"""Says by a label on the table which state feeds it, so that a second deployment or a lost state is noticed.

The label's value is a digest of the table's name, a dash, and a digest of when the state was made. A copy of
the table may take the label along, and the first part then shows that it is not meant for the copy.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from loader.loading.destination import Destination
from loader.model.frozen import frozen
from loader.model.ids import digest
from loader.model.ports import Store, Warehouse
from loader.model.values import TableInfo
from loader.state.storage.identity import claim_state

ANOTHER_STATE = "another_state"


@frozen
class Ownership:
    destination: Destination
    store: Store
    warehouse: Warehouse
    now: Callable[[], datetime]

    @cached_property
    def state_made(self) -> datetime:
        """When this state was first used, which tells it apart from other states."""
        return claim_state(self.store, self.destination.config.project, self.now()).created

    def keeps_out(self, table: TableInfo | None) -> bool:
        """True if another state feeds the table, and the config does not say that the two may share it."""
        if ANOTHER_STATE in self.destination.settings.allow:
            return False
        return self._owner(table) not in (None, self._own_label)

    def claim(self, table: TableInfo | None, *, takes_over: bool) -> None:
        """Labels the table as fed by this state, if it has no owner yet or `takes_over` is true.

        `table` is its description, or None if it has only just been made. A shadow's drain labels nothing.
        """
        owner, is_shadow = self._owner(table), self.destination.shadow_table is not None
        if not is_shadow and (owner is None or (takes_over and owner != self._own_label)):
            self.warehouse.set_owner(self.destination.ref, self._own_label)

    def _owner(self, table: TableInfo | None) -> str | None:
        label = table and table.owner
        return label if label and label.startswith(self._table_part) else None

    @property
    def _table_part(self) -> str:
        ref = self.destination.ref
        return digest(str(replace(ref, project=ref.project or self.destination.config.project)), length=8)

    @property
    def _own_label(self) -> str:
        return f"{self._table_part}-{digest(self.state_made.timestamp(), length=12)}"

"""Declares the stored form of a swap, which is the last step of an undo, erasure, migration or rebuild.

Such a command prepares its result beside the table, in a workspace. The swap is the batch, with no deliveries
of its own, that puts the result into the table. A shadow is a temporary table into which the command loads
files, and an epoch is one generation of a table's receipts.
"""

from datetime import datetime

from loader.model.frozen import frozen
from loader.model.values import Counts
from loader.state.protocol.deliveries import Receipt
from loader.state.protocol.head import Memory

WHOLE_TABLE = "all"
"""The name of the shadow that a rebuild makes the table from."""
READING_COMMANDS = ("verify", "blame", "restore")
"""The commands that have a workspace but never a swap."""


@frozen
class Workspace:
    """One run of a command that replays a table. It owns that run's scratch tables and shadows."""

    id: str
    command: str
    purpose: str
    """A digest of what was asked for. Asking for the same again goes on in this workspace."""
    started: datetime
    base_epoch: int
    """The table's epoch when the command began. If that has changed, the command can never finish."""
    epoch: int | None = None
    """The epoch of the shadow's receipts and marks, if the shadow is to become the whole table."""
    known: tuple[str, ...] = ()
    """The rounds that had ended before a rebuild listed its source."""
    arriving: str | None = None
    """The id of a delivery that an undo loads in the same step."""

    def epoch_of(self, shadow: str) -> int | None:
        """Returns the epoch of a shadow's receipts and marks, or None if the shadow is only for comparing."""
        return self.epoch if shadow == WHOLE_TABLE else None


@frozen
class Swap:
    """All that any loader needs to finish a swap."""

    workspace: Workspace
    epoch: int
    """The table's epoch after the swap."""
    memory: Memory
    """What the table's head is to remember after the swap."""
    rows: Counts
    """The numbers of added, changed and removed rows that the person was shown."""
    receipts: tuple[Receipt, ...] = ()
    """The receipts of the uploads that the swap takes back, and of one that it loads in their place."""
    clustering: tuple[str, ...] | None = None
    """The clustering to set once the table has its new columns."""
    rebuilt: datetime | None = None
    """When the rebuild was ordered, or None if the swap is no rebuild."""
    schema_changes: tuple[str, ...] = ()
    """What the swap does to the table's columns, for the history."""

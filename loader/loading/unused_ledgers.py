"""Drops the ledgers and baselines that a table has replaced, or that were begun for it and never taken over.

Unlike staging tables, these never expire, and an erasure would not reach them. So each is noted in the state
before it is made, and every batch that closes looks through those notes.

A process that was stalled may still make a table after it has been dropped. So the note stays for two more
days, in which each batch drops the table again.
"""

from datetime import timedelta

from loader.loading.destination import Destination
from loader.model.ports import Warehouse
from loader.planning.ledger.state import Ledger
from loader.state.protocol.head import Head
from loader.state.storage.table import TableState

_LONGEST_STALL = timedelta(days=2)
_DROPPED = "dropped-"
"""Takes the place of the note's owner, followed by the date."""


def drop_unused_ledgers(
    destination: Destination, state: TableState, warehouse: Warehouse, head: Head, kept: Ledger | None
) -> None:
    """Drops the table's ledgers and baselines, except `kept` and those of unfinished workspaces.

    `head` has the batch that is being closed, and `kept` is the table's ledger once it has closed.
    """
    if destination.shadow_table:
        return
    # This maps each noted table to its owner, which is the id of the batch or workspace that made it.
    owners = state.workspaces.ledger_tables()
    earlier = destination.ledger_tables(head.memory, head.epoch) if head.memory.loaded else set()
    unused = (owners.keys() | earlier) - (kept.tables if kept else earlier)
    if not unused:
        return
    # The order of these reads matters. If a workspace is gone and this batch is still open afterwards, then
    # no swap of that workspace can be opened. Only a rebuild is opened over a batch, and only if it is held.
    unfinished = {it.id for it in state.workspaces.all()}
    now = state.head()
    if now.hold or not (now.batch and now.batch.id == head.open_batch.id):
        return
    today = head.open_batch.opened.date()
    for table in sorted(unused, key=str):
        if (owner := owners.get(table)) in unfinished:
            continue
        warehouse.drop_table(table)
        if owner and not owner.startswith(_DROPPED):
            state.workspaces.add_ledger_table(f"{_DROPPED}{today}", table)
            state.workspaces.forget_ledger_table(owner, table)
        elif owner and owner < f"{_DROPPED}{today - _LONGEST_STALL}":
            state.workspaces.forget_ledger_table(owner, table)

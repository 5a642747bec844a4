"""Remembers how files' paths spell a table's name, so that two tenants never share a table by accident.

A dataset's name cannot hold a dash, so the folders `big-co` and `big_co` both name the dataset `big_co`.
"""

from random import SystemRandom

from loader.model.frozen import frozen
from loader.model.patterns.table_names import encoded_name
from loader.model.ports import Store
from loader.model.values import TableRef
from loader.state.storage import codec
from loader.state.storage.table import TableState


@frozen
class Spellings:
    accepted: tuple[str, ...]


def accepted_spellings(store: Store, table: TableRef, spelling: str, *, force: bool) -> tuple[str, ...]:
    """Returns the spellings that may feed the table, such as `big-co.sales`.

    `spelling` is the one in a new file's path. It is added if the table has none yet, or with `force`.
    """
    stored = codec.Rewritable(store, f"spellings/{encoded_name(table)}.json", Spellings)
    while True:
        if found := stored.get():
            accepted = found.accepted
        else:
            # Whatever loaded the table before now spelled its name exactly.
            accepted = (str(table),) if TableState(store, table, SystemRandom()).head().memory.loaded else ()
        if spelling not in accepted and (force or not accepted):
            accepted = (*accepted, spelling)
        if found == Spellings(accepted) or stored.put(Spellings(accepted)):
            return accepted

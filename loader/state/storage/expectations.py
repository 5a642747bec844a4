"""Stores since when a table has expected deliveries, and which missed ones have been reported."""

from datetime import datetime

from loader.model.frozen import frozen
from loader.model.patterns.table_names import encoded_name
from loader.model.ports import Store
from loader.model.values import TableRef
from loader.state.storage import codec


@frozen
class Expectation:
    since: datetime
    told: datetime | None = None
    """The latest missed time that has been logged and published."""
    excused: tuple[str, ...] = ()
    """The dates and times, in ISO 8601, for which a person has accepted that no delivery will come."""


class StoredExpectation(codec.Rewritable[Expectation]):
    def __init__(self, store: Store, table: TableRef) -> None:
        super().__init__(store, f"expected/{encoded_name(table)}.json", Expectation)

"""Makes sure that the loader sees all of each table that it reads.

A row access policy hides rows, and a data policy masks values, without any error. A `references` check
would then set good rows aside, and a list in `where` would leave out nobody.
"""

from collections import defaultdict

from loader.config.settings.tables import TableSettings
from loader.model.columns.traits import is_protected
from loader.model.errors import TableHeld
from loader.model.ports import Warehouse
from loader.model.sql.references import names, tables_read
from loader.model.values import TableRef, TableSpec


def lookup_tables(settings: TableSettings) -> dict[TableRef, set[str]]:
    """Returns each table that the settings read, with the names that may be its columns."""
    found: dict[TableRef, set[str]] = defaultdict(set)
    texts = [settings.sql, *(text for _, text in settings.expressions)]
    for check in settings.checks:
        texts += [check.condition, check.result]
        if other := check.references:
            found[TableRef.parse(other.table)].update(other.to or other.columns)
    for text in filter(None, texts):
        for table in tables_read(text):
            found[table].update(names(text))
    return found


def require_full_view(warehouse: Warehouse, settings: TableSettings) -> None:
    """Raises `TableHeld` if a policy hides rows or values of a table that the config's SQL or checks read."""
    for table, columns in lookup_tables(settings).items():
        if warehouse.hides_data(table, columns):
            raise held_as_hidden(f"The config reads {table}")


def require_unmasked(warehouse: Warehouse, table: TableSpec) -> None:
    """Holds a table whose own columns are masked, as rows would be matched by, and given, masked values."""
    protected = [it.name for it in table.fields if is_protected(it)]
    if protected and warehouse.hides_data(table.ref, protected):
        raise held_as_hidden(f"The loader must read {table.ref}")


def require_all_rows(warehouse: Warehouse, table: TableRef) -> None:
    """Raises `TableHeld` if a row access policy hides some of the table's rows from the loader."""
    if warehouse.hides_data(table, ()):
        raise held_as_hidden(f"The loader must read {table}")


def held_as_hidden(reading: str) -> TableHeld:
    """Returns the hold for hidden data. `reading` starts the message, as in "The config reads TABLE"."""
    return TableHeld(
        "hidden_data",
        f"{reading}, where a policy hides rows or values from the loader's account",
        "Give that account a row access policy with FILTER USING (TRUE), "
        "and the role Fine-Grained Reader on the columns' policy tags",
    )

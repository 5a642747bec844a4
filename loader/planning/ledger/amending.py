"""Writes the statements by which an undo, a correction or a retry amends the ledger. None deletes a row.

The ledger has a row for each row of each delivery. A snapshot, which holds a whole table or scope, has one
"header" row instead, and shares its data rows with the snapshots around it.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from loader.model.sql import statements as sql
from loader.model.sql.quoting import literal, string_literal, table_name
from loader.model.sql.statements import INPUT, column, columns, select
from loader.model.values import SourceFile, TableSpec
from loader.planning.ledger import layout
from loader.planning.ledger.layout import LAYOUT, LOADED, NUMBER, SERIES, UNDONE, UPLOAD, upload_number
from loader.planning.ledger.snapshot_rows import series_of
from loader.planning.ledger.state import Ledger


def mark_undone(ledger: Ledger, delivery_ids: Iterable[str], now: datetime) -> str:
    """Marks deliveries as undone. Their rows stay for `restore` and `retry`, but are no longer marks."""
    uploads = ", ".join(str(upload_number(it)) for it in delivery_ids)
    # A row counts as a mark only while its `layout` is positive. `bring_back` negates it again.
    values = {UNDONE.name: literal(now, UNDONE), LAYOUT.name: f"-{LAYOUT.name}"}
    return _update(ledger, values, [f"{UPLOAD.name} IN ({uploads})"])


def hand_over(
    ledger: Ledger, delivery_id: str, name: str, heir_id: str, heir: SourceFile, as_of: datetime
) -> str:
    """Gives the rows of the file `name` to another delivery, the heir, which has that file too.

    So undoing the delivery `delivery_id` leaves those rows in place. `heir` and `as_of` are the heir's own
    file and date.
    """
    values = {
        UPLOAD.name: str(upload_number(heir_id)),
        layout.NAME.name: string_literal(heir.name),
        layout.CREATED.name: literal(heir.created, layout.CREATED),
        layout.AS_OF.name: literal(as_of, layout.AS_OF),
    }
    # This also matches the members of an archive, whose names go on after a slash.
    is_of_file = f"STARTS_WITH(CONCAT({layout.FILE.name}, '/'), {string_literal(f'{name}/')})"
    return _update(ledger, values, [f"{UPLOAD.name} = {upload_number(delivery_id)}", is_of_file])


def add_arrival(
    ledger: Ledger, spec: TableSpec, read: Ledger, place: int, now: datetime
) -> tuple[Ledger, str]:
    """Adds to the ledger a delivery that was first loaded into a shadow, such as a corrected file.

    `read` is the state of the shadow's own ledger, and `spec` is its table. `place` is where the delivery
    goes in the order of applying. Returns the new state of `ledger`, and the INSERT.
    """
    ledger = ledger.in_era(read.eras[-1], set(read.stated))
    values = columns(INPUT, (it.name for it in spec.fields))
    # The shadow numbered its deliveries from 0, so they are moved past those of this ledger.
    values[NUMBER.name] += f" + {ledger.count}"
    if layout.DIGEST in spec.fields:
        # Its entries do not build on this ledger's, so they become a series of their own.
        values[SERIES.name] = f"{series_of(INPUT)} + {ledger.count + 1}"
    # A snapshot's data rows belong to no one delivery and have no `upload`, so they get none of these.
    of_delivery = {layout.PLACE: str(place), layout.ERA: str(ledger.era), LOADED: literal(now, LOADED)}
    values |= {
        it.name: f"IF({values[UPLOAD.name]} IS NULL, NULL, {value})" for it, value in of_delivery.items()
    }
    rows = select(values, f"{table_name(spec.ref)} AS {INPUT}", [f"{column(INPUT, NUMBER.name)} IS NOT NULL"])
    kept = tuple(sorted({*ledger.kept, *read.kept}))
    return replace(ledger, count=ledger.count + read.count, kept=kept), sql.insert_into(
        ledger.table, values, rows
    )


def bring_back(
    ledger: Ledger, spec: TableSpec, upload: int, loaded: datetime, now: datetime
) -> tuple[Ledger, str]:
    """Records an undone delivery once more, by copying its rows. Returns the new state and the INSERT.

    `upload` and `loaded` pick the rows, as one delivery may have been loaded and undone several times. `spec`
    is the ledger's table. Of a snapshot only the header is copied. It keeps its number, by which it finds its
    data rows.
    """
    values = columns(INPUT, (it.name for it in spec.fields))
    is_it = [f"{values[UPLOAD.name]} = {upload}", f"{values[LOADED.name]} = {literal(loaded, LOADED)}"]
    is_snapshot = f"{layout.own_value(spec, INPUT, SERIES)} > 0"
    values |= {
        NUMBER.name: f"IF({is_snapshot}, {values[NUMBER.name]}, {ledger.count})",
        LAYOUT.name: f"-{values[LAYOUT.name]}",
        LOADED.name: literal(now, LOADED),
        UNDONE.name: literal(None, UNDONE),
    }
    rows = select(values, f"{table_name(spec.ref)} AS {INPUT}", is_it)
    return replace(ledger, count=ledger.count + 1), sql.insert_into(ledger.table, values, rows)


def _update(ledger: Ledger, values: dict[str, str], where: list[str]) -> str:
    assignments = sql.update(values).removeprefix("UPDATE ")
    condition = sql.all_of([*where, f"{UNDONE.name} IS NULL"])
    return f"UPDATE {table_name(ledger.table)} {assignments} WHERE {condition}"

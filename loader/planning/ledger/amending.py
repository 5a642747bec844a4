"""The statements by which an undo, a correction or a retry amends the ledger. None deletes a row."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from loader.model.sql import statements as sql
from loader.model.sql.quoting import literal, string_literal, table_name
from loader.model.sql.statements import INPUT, column, columns, select
from loader.model.values import SourceFile, TableSpec
from loader.planning.ledger import layout
from loader.planning.ledger.layout import LAYOUT, LOADED, NUMBER, SERIES, UNDONE, UPLOAD, upload_number
from loader.planning.ledger.state import Ledger


def mark_undone(ledger: Ledger, delivery_ids: Iterable[str], now: datetime) -> str:
    """Marks deliveries as undone. Their rows stay for `restore` and `retry`, but are no longer marks."""
    uploads = ", ".join(str(upload_number(it)) for it in delivery_ids)
    values = {UNDONE.name: literal(now, UNDONE), LAYOUT.name: f"-{LAYOUT.name}"}
    return _update(ledger, values, [f"{UPLOAD.name} IN ({uploads})"])


def hand_over(
    ledger: Ledger, delivery_id: str, name: str, heir_id: str, heir: SourceFile, as_of: datetime
) -> str:
    """Gives the rows of one file of a delivery to another delivery that lists the same file."""
    values = {
        UPLOAD.name: str(upload_number(heir_id)),
        layout.NAME.name: string_literal(heir.name),
        layout.CREATED.name: literal(heir.created, layout.CREATED),
        layout.AS_OF.name: literal(as_of, layout.AS_OF),
    }
    is_of_file = f"STARTS_WITH(CONCAT({layout.FILE.name}, '/'), {string_literal(f'{name}/')})"
    return _update(ledger, values, [f"{UPLOAD.name} = {upload_number(delivery_id)}", is_of_file])


def add_arrival(
    ledger: Ledger, spec: TableSpec, read: Ledger, place: int, now: datetime
) -> tuple[Ledger, str]:
    """Copies in the one delivery of a shadow's ledger, whose state is `read` and whose table is `spec`.

    Returns the ledger's new state and the statement.
    """
    ledger = ledger.in_era(read.eras[-1], set(read.stated))
    values = columns(INPUT, (it.name for it in spec.fields))
    values[NUMBER.name] += f" + {ledger.count}"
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
    """Records an undone delivery once more. A snapshot only needs a new header, as its rows are shared."""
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

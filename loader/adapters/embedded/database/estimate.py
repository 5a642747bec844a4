"""Estimates the bytes that BigQuery would bill for a statement, for dry runs and `max_bytes_billed`."""

from collections import defaultdict
from dataclasses import replace

from loader.adapters.embedded.database.session import DatabaseSession
from loader.adapters.embedded.translation.quoting import name, table_name
from loader.adapters.embedded.translation.statement import TranslatedStatement
from loader.model.values import Field, TableSpec

MINIMUM_PER_TABLE = 10 * 2**20

_FIXED_SIZES = {"BOOL": 1, "NUMERIC": 16, "BIGNUMERIC": 32, "INTERVAL": 16, "RANGE": 16}


def bytes_read(session: DatabaseSession, translation: TranslatedStatement) -> int:
    return sum(_bytes_by_table(session, translation))


def bytes_billed(session: DatabaseSession, translation: TranslatedStatement) -> int:
    """Returns the bytes read, but at least BigQuery's minimum for that number of tables."""
    sizes = _bytes_by_table(session, translation)
    return max(sum(sizes), MINIMUM_PER_TABLE * len(sizes))


def _bytes_by_table(session: DatabaseSession, translation: TranslatedStatement) -> list[int]:
    filters: dict[TableSpec, list[str]] = defaultdict(list)
    for scan in translation.scans:
        filters[scan.table].append(scan.partition_filter or "true")
    sizes = []
    for table, conditions in filters.items():
        every_column = translation.columns is None or table == translation.target
        fields = [f for f in table.fields if every_column or f.name.lower() in (translation.columns or ())]
        row_size = " + ".join(_size(name(field.name), field) for field in fields) or "0"
        [(size,)] = session.engine.execute(
            f"SELECT sum({row_size}) FROM {table_name(table.ref)} WHERE {' OR '.join(conditions)}"
        )
        sizes.append(size or 0)
    return sizes


def _size(value: str, field: Field) -> str:
    if field.mode == "REPEATED":
        each = _size("element", replace(field, mode="NULLABLE"))
        return f"coalesce(list_sum(list_transform({value}, lambda element: {each})), 0)"
    if field.type == "STRUCT":
        return " + ".join(_size(f"({value}).{name(child.name)}", child) for child in field.fields)
    if field.type == "BYTES":
        return f"coalesce(2 + octet_length({value}), 0)"
    if field.type in ("STRING", "JSON", "GEOGRAPHY"):
        return f"coalesce(2 + strlen({value}), 0)"
    return f"if({value} IS NULL, 0, {_FIXED_SIZES.get(field.type, 8)})"

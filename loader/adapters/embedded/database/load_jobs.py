"""Stands in for BigQuery's load jobs, which read the Parquet files that the loader has staged.

A staging table is only a view on those files, so that their rows are not copied twice.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import pyarrow
import pyarrow.parquet

from loader.adapters.embedded.database.jobs import JobOutput
from loader.adapters.embedded.database.session import DatabaseSession
from loader.adapters.embedded.disk import service_error
from loader.adapters.embedded.translation.quoting import name, table_name, text
from loader.adapters.embedded.translation.types import (
    BIGNUMERIC_LIMITS,
    BIGNUMERIC_SCALE,
    MAX_DIGITS,
    duck_type,
)
from loader.model.columns.staged import FILE, LINE
from loader.model.errors import ServiceError
from loader.model.values import Counts, Field, TableSpec

EXPIRY = timedelta(days=7)

_PARQUET_TYPES = {
    "STRING": (pyarrow.types.is_string, pyarrow.types.is_large_string, pyarrow.types.is_string_view),
    "BYTES": (pyarrow.types.is_binary, pyarrow.types.is_large_binary, pyarrow.types.is_fixed_size_binary),
    "INT64": (pyarrow.types.is_integer,),
    "NUMERIC": (lambda kind: pyarrow.types.is_decimal(kind) and kind.precision <= 38 and kind.scale <= 9,),
    "BIGNUMERIC": (pyarrow.types.is_decimal,),
    "FLOAT64": (pyarrow.types.is_floating,),
    "BOOL": (pyarrow.types.is_boolean,),
    "DATE": (pyarrow.types.is_date,),
    "TIMESTAMP": (pyarrow.types.is_timestamp,),
}
_NARROW = pyarrow.decimal128(MAX_DIGITS, BIGNUMERIC_SCALE)


def load(session: DatabaseSession, uris: Sequence[str], staging: TableSpec, now: datetime) -> JobOutput:
    """Replaces the table `staging` with one that has the rows of these Parquet files, and expires."""
    if not uris:
        raise ServiceError("invalid", "Load configuration must specify at least one source URI")
    paths_by_schema, rows = _group_by_schema(uris, staging.fields)
    catalog = session.catalog
    catalog.drop(staging.ref)
    if _has_bignumeric(staging.fields):
        # DuckDB would read these decimals as floating point.
        table = table_name(catalog.create(staging, expires=now + EXPIRY).spec.ref)
        for batch in _narrowed(uris, staging.fields):
            session.engine.insert_arrow(table, batch)
    else:
        selects = [_select(paths, schema, staging.fields) for schema, paths in paths_by_schema]
        catalog.create(staging, view=" UNION ALL ".join(selects), expires=now + EXPIRY)
    return JobOutput(Counts(inserted=rows))


def append(session: DatabaseSession, uris: Sequence[str], table: TableSpec) -> JobOutput:
    name_in_duckdb = table_name(session.catalog.writable(table.ref).spec.ref)
    paths_by_schema, rows = _group_by_schema(uris, table.fields)
    for schema, paths in paths_by_schema:
        session.engine.execute(f"INSERT INTO {name_in_duckdb} BY NAME {_select(paths, schema, table.fields)}")
    session.catalog.note_change(table.ref)
    return JobOutput(Counts(inserted=rows))


def _group_by_schema(
    paths: Sequence[str], fields: Sequence[Field]
) -> tuple[list[tuple[Any, list[str]]], int]:
    """Checks the files, and returns them grouped by schema, with their number of rows.

    Read together, files of different schemas would all be cast to the first one's.
    """
    groups: list[tuple[Any, list[str]]] = []
    rows = 0
    for path in paths:
        try:
            with pyarrow.OSFile(path) as file:
                parquet = pyarrow.parquet.ParquetFile(file)
            schema = parquet.schema_arrow
            alike = next((group for known, group in groups if known.equals(schema)), None)
            if alike is None:
                _check_types(schema, fields, "")
                groups.append((schema, [path]))
            else:
                alike.append(path)
        except FileNotFoundError:
            raise ServiceError("notFound", f"Not found: URI {path}") from None
        except (ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise service_error(error, path) from error
            raise ServiceError(
                "invalid", f"Error while reading data, error message: {error} File: {path}"
            ) from None
        rows += parquet.metadata.num_rows
    return groups, rows


def _check_types(columns: Any, fields: Sequence[Field], parent: str) -> None:
    by_name = {field.name.lower(): field for field in fields}
    for column in columns:
        path = parent + column.name
        field = by_name.get(column.name.lower())
        if field is None:
            raise ValueError(f"No such field: {path}.")
        is_list = pyarrow.types.is_list(column.type) or pyarrow.types.is_large_list(column.type)
        kind = column.type.value_type if is_list else column.type
        kind = kind.value_type if pyarrow.types.is_dictionary(kind) else kind
        if is_list != (field.mode == "REPEATED"):
            raise ValueError(f"Field {path} has changed mode from {field.mode}.")
        if field.type == "STRUCT" and pyarrow.types.is_struct(kind):
            _check_types(kind, field.fields, f"{path}.")
        elif not any(fits(kind) for fits in _PARQUET_TYPES.get(field.type, ())):
            raise ValueError(f"Field {path} has changed type from {field.type} to {kind}.")


def _select(paths: Sequence[str], schema: Any, fields: Sequence[Field]) -> str:
    present = {column.lower() for column in schema.names}
    columns = []
    for field in fields:
        value = name(field.name) if field.name.lower() in present else "NULL"
        value = f"CAST({value} AS {duck_type(field)})"
        value = f"coalesce({value}, [])" if field.mode == "REPEATED" else value
        columns.append(f"{value} AS {name(field.name)}")
    # DuckDB takes each path for a pattern, so *, ? and [ are escaped.
    files = ", ".join(text(re.sub(r"[*?\[]", r"[\g<0>]", path)) for path in paths)
    return f"SELECT {', '.join(columns)} FROM read_parquet([{files}], hive_partitioning = false)"


def _has_bignumeric(fields: Sequence[Field]) -> bool:
    return any(field.type == "BIGNUMERIC" or _has_bignumeric(field.fields) for field in fields)


def _narrowed(paths: Sequence[str], fields: Sequence[Field]) -> Iterator[Any]:
    """Yields the files' rows with BIGNUMERIC in DuckDB's narrower decimal. It fails rather than round."""
    wide = {field.name.lower() for field in fields if _has_bignumeric([field])}
    for path in paths:
        with pyarrow.OSFile(path) as file:
            for batch in pyarrow.parquet.ParquetFile(file).iter_batches():
                columns = {
                    name: _narrow(column, name, batch) if name.lower() in wide else column
                    for name, column in zip(batch.schema.names, batch.columns, strict=True)
                }
                yield pyarrow.table(columns)


def _narrow(column: Any, name: str, batch: Any) -> Any:
    narrow = _narrow_type(column.type)
    if _fits(column, narrow):
        return column.cast(narrow)
    row = next(index for index in range(len(column)) if not _fits(column.take([index]), narrow))
    origin = batch.slice(row, 1).to_pylist()[0]
    place = f"{origin[FILE.name]}, line {origin[LINE.name]}, " if FILE.name in origin else ""
    value = column[row].as_py()
    shown = f"{value:f}".rstrip("0").rstrip(".") if pyarrow.types.is_decimal(column.type) else value
    raise ServiceError(
        "invalid",
        f"{place}column {name}: the embedded warehouse cannot hold {shown}. {BIGNUMERIC_LIMITS} "
        "Declare the column as STRING or FLOAT64, or load into BigQuery.",
    )


def _fits(column: Any, narrow: Any) -> bool:
    try:
        column.cast(narrow)
    except pyarrow.ArrowInvalid:
        return False
    return True


def _narrow_type(kind: Any) -> Any:
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct([child.with_type(_narrow_type(child.type)) for child in kind])
    if pyarrow.types.is_list(kind) or pyarrow.types.is_large_list(kind):
        return pyarrow.list_(_narrow_type(kind.value_type))
    is_wide = pyarrow.types.is_decimal(kind) and (kind.precision > MAX_DIGITS or kind.scale > 9)
    return _NARROW if is_wide else kind

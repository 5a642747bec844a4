"""Writes the history's new rows as Parquet. It is a module of its own because pyarrow is slow to import."""

from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import pyarrow as pa

from loader.model.values import Row
from loader.reading.staged_parquet import arrow_schema, parquet_writer
from loader.reports.history.tables import FIELDS

_ROWS_AT_ONCE = 20_000


def write_rows(out: BinaryIO, rows: Iterator[Row]) -> None:
    schema = arrow_schema(FIELDS)
    with parquet_writer(out, FIELDS) as writer:
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            writer.write_table(pa.Table.from_pylist(some, schema))

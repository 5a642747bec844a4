"""Writes the Parquet that load jobs are given, using only types that BigQuery reads as they were meant."""

from collections.abc import Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from loader.model.columns.staged import ORIGIN_FIELDS, STAGED_AS_TEXT
from loader.model.values import Field

SCALAR_TYPES = {
    "STRING": pa.string(),
    "BYTES": pa.binary(),
    "INT64": pa.int64(),
    "NUMERIC": pa.decimal128(38, 9),
    "BIGNUMERIC": pa.decimal256(76, 38),
    "FLOAT64": pa.float64(),
    "BOOL": pa.bool_(),
    "DATE": pa.date32(),
    # Nanoseconds would arrive as INTEGER.
    "TIMESTAMP": pa.timestamp("us", "UTC"),
    **dict.fromkeys(STAGED_AS_TEXT, pa.string()),
}


def arrow_type(field: Field) -> pa.DataType:
    children = [(child.name, arrow_type(child)) for child in field.fields]
    element = pa.struct(children) if field.type == "STRUCT" else SCALAR_TYPES[field.type]
    return pa.list_(element) if field.mode == "REPEATED" else element


def arrow_schema(fields: Sequence[Field]) -> pa.Schema:
    return pa.schema([(field.name, arrow_type(field)) for field in fields])


def renamed(batches: Sequence[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    """Returns the same values under the schema's names, at any depth. Nothing is copied."""

    def under_names(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [column.view(kind) for column, kind in zip(batch.columns, schema.types, strict=True)]
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    return pa.Table.from_batches([it if it.schema == schema else under_names(it) for it in batches])


def parquet_writer(out: BinaryIO, fields: Sequence[Field]) -> pq.ParquetWriter:
    # The file is read once and whole, so statistics would cost more than they save. So would dictionaries,
    # but for the columns that have one value for each file.
    return pq.ParquetWriter(
        out,
        arrow_schema(fields),
        compression="snappy",
        use_dictionary=[field.name for field in ORIGIN_FIELDS],
        write_batch_size=32768,
        write_statistics=False,
        store_schema=False,
        use_compliant_nested_type=True,
    )

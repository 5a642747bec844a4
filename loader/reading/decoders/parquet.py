"""Decodes Parquet files."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from loader.reading import limits
from loader.reading.decoders.batches import DecodedBatch, even_batches, rows_at_once
from loader.reading.decoders.calendars import julian_by_metadata
from loader.reading.types.arrow_types import USUAL_TYPES


def decode(stream: BinaryIO) -> Iterator[DecodedBatch]:
    file = pq.ParquetFile(
        stream,
        # In nanoseconds, Spark's 9999-12-31 would wrap around to 1816.
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        buffer_size=limits.MIB,
        pre_buffer=False,
    )
    metadata = file.metadata
    if metadata.num_columns > limits.COLUMNS:
        raise limits.too_many_columns()
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    row_bytes = max(
        (group.total_byte_size // group.num_rows for group in groups if group.num_rows), default=0
    )
    stored_types = [file.schema.column(index).physical_type for index in range(metadata.num_columns)]
    schema = _plain_schema(file.schema_arrow, iter(stored_types))
    batches = file.iter_batches(rows_at_once(row_bytes, metadata.num_columns), use_threads=False)
    if schema != file.schema_arrow:
        batches = (batch.cast(schema) for batch in batches)
    julian = julian_by_metadata(metadata.metadata or {}, "INT96" in stored_types)
    return even_batches(batches, schema, sum(group.num_rows for group in groups), julian)


def _plain_schema(schema: pa.Schema, stored_types: Iterator[str]) -> pa.Schema:
    """Replaces dictionary and view types, whose values share bytes, so that a batch shows its full size.

    INT96 timestamps also get the zone UTC. `stored_types` gives the Parquet type of each leaf column.
    """

    def mend(field: pa.Field) -> pa.Field:
        kind = field.type
        if pa.types.is_struct(kind):
            return field.with_type(pa.struct([mend(child) for child in kind]))
        if pa.types.is_map(kind):
            return field.with_type(pa.map_(mend(kind.key_field), mend(kind.item_field)))
        if kind.num_fields:
            inner = mend(kind.field(0))
            return field if inner == kind.field(0) else field.with_type(pa.list_(inner))
        if next(stored_types, None) == "INT96" and pa.types.is_timestamp(kind):
            return field.with_type(pa.timestamp("us", "UTC"))
        if pa.types.is_dictionary(kind):
            return field.with_type(kind.value_type)
        return field.with_type(USUAL_TYPES.get(kind.id, kind))

    return pa.schema([mend(field) for field in schema])

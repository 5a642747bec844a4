"""Brings the batches of a file that has a schema to an even size, and checks them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from loader.model.errors import Rejected
from loader.reading import limits
from loader.reading.decoders.calendars import JulianDates
from loader.reading.sizes import expanded_size

DECODED_ROWS = 1024
"""No more rows are decoded at once, as a value's size is not known until it has been decoded."""
_CHUNK_ROWS = 32768


class DecodedBatch(NamedTuple):
    columns: list[tuple[str, pa.Array]]
    rows: int
    size: int
    """The bytes that its values take when expanded."""
    had_julian_dates: bool = False
    least_to_come: int = 0
    """The least size of the later batches, if the file says how many rows it has."""


def rows_at_once(row_bytes: int, columns: int) -> int:
    """Returns how many rows to decode at once. `row_bytes` is an estimate from the file's index."""
    return max(1, min(DECODED_ROWS, limits.CHUNK_BYTES // (row_bytes + limits.VALUE_BYTES * (columns + 1))))


def even_batches(
    batches: Iterable[pa.RecordBatch],
    schema: pa.Schema,
    expected_rows: int | None,
    julian: JulianDates | None,
) -> Iterator[DecodedBatch]:
    """Regroups a decoder's batches into chunks of bounded size. Yields at least one, which may be empty.

    `expected_rows` is the count that the file states, if any. `julian` converts dates from the Julian
    calendar.
    """
    if sum(1 for _ in _field_names(schema)) > 3 * limits.COLUMNS:  # Lists and maps add levels of their own.
        raise limits.too_many_columns()
    count = 0
    for parts, size in _grouped_to_chunks(part for batch in batches for part in _bounded_slices(batch)):
        if size > limits.IN_MEMORY_BYTES:
            raise Rejected(
                "file_too_large",
                f"row {count + 1} expands past the limit of {limits.spell_size(limits.IN_MEMORY_BYTES)}",
                "Spread its longest list or value over several rows",
            )
        batch = pa.concat_batches(parts)  # This also frees a slice from the rest of its buffers.
        batch.validate(full=True)  # No reader checks that strings are UTF-8.
        columns = list(zip(schema.names, batch.columns, strict=True))
        if julian:
            columns = [(name, julian.converted(name, array)) for name, array in columns]
        count += len(batch)
        to_come = max(0, (expected_rows or 0) - count) * limits.VALUE_BYTES * (len(schema) + 1)
        yield DecodedBatch(columns, len(batch), size, bool(julian and julian.has_converted), to_come)
    if expected_rows not in (None, count):
        raise ValueError(f"it has {count} of its {expected_rows} rows")
    if not count:
        yield DecodedBatch([(field.name, pa.nulls(0, field.type)) for field in schema], 0, 0)


def _field_names(fields: Iterable[pa.Field]) -> Iterator[str]:
    """Yields each field's name, at any depth.

    Reading a name that is not UTF-8 raises, and here in the decoder that error is blamed on the file.
    """
    for field in fields:
        yield field.name
        yield from _field_names(field.type.field(index) for index in range(field.type.num_fields))


def _bounded_slices(batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Yields slices of the batch with their sizes. Only a single row is larger than a chunk."""
    size = limits.VALUE_BYTES * len(batch) + sum(map(expanded_size, batch.columns))
    if size > limits.CHUNK_BYTES and len(batch) > 1:
        yield from _bounded_slices(batch.slice(0, len(batch) // 2))
        yield from _bounded_slices(batch.slice(len(batch) // 2))
    elif len(batch):
        yield batch, size


def _grouped_to_chunks(
    parts: Iterable[tuple[pa.RecordBatch, int]],
) -> Iterator[tuple[list[pa.RecordBatch], int]]:
    group: list[pa.RecordBatch] = []
    rows = total = 0
    for part, size in parts:
        if group and (rows + len(part) > _CHUNK_ROWS or total + size > limits.CHUNK_BYTES):
            yield group, total
            group, rows, total = [], 0, 0
        group.append(part)
        rows, total = rows + len(part), total + size
    if group:
        yield group, total

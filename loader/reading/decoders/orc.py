"""Decodes ORC files."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.orc

from loader.model.errors import Rejected
from loader.reading.decoders.batches import DecodedBatch, even_batches, rows_at_once
from loader.reading.decoders.calendars import JulianDates
from loader.reading.decoders.varints import read_varint

# Numbers from ORC's protocol buffers: FileTail.footer, Footer.calendar and CalendarKind.JULIAN_GREGORIAN.
_FOOTER, _CALENDAR, _JULIAN = 2, 11, 1


def decode(stream: BinaryIO) -> Iterator[DecodedBatch]:
    file = pyarrow.orc.ORCFile(stream)
    rows = rows_at_once(file.content_length // (file.nrows + 1), len(file.schema))
    return even_batches(_batches(file, rows), file.schema, file.nrows, _julian_converter(file))


def _batches(file: pyarrow.orc.ORCFile, rows: int) -> Iterator[pa.RecordBatch]:
    try:
        yield from file.iter_batches(rows)
    except pa.ArrowInvalid as error:
        if "out of range for nanosecond" not in str(error):
            raise
        raise Rejected(
            "unsupported_type",
            "it holds a timestamp outside the years 1678 to 2261, which cannot be read from ORC",
            "Send it as Parquet or Avro",
        ) from None


def _julian_converter(file: pyarrow.orc.ORCFile) -> JulianDates | None:
    """Returns a converter if the footer says that dates are Julian. Arrow ignores the calendar."""
    footer = _protobuf_fields(file.reader.serialized_file_tail())[_FOOTER]
    if _protobuf_fields(footer).get(_CALENDAR) != _JULIAN:
        return None
    return JulianDates("Write it again with `orc.proleptic.gregorian` set to true")


def _protobuf_fields(message: bytes) -> dict[int, Any]:
    """Returns the fields of a protocol buffer that holds only integers, text and other messages."""
    stream, fields = io.BytesIO(message), {}
    while stream.tell() < len(message):
        number, wire_type = divmod(read_varint(stream), 8)
        value = read_varint(stream)
        fields[number] = stream.read(value) if wire_type == 2 else value
    return fields

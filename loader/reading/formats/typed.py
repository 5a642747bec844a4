"""Reads Parquet, Avro and ORC, whose files have a schema. Their rows are numbered from 1."""

from collections.abc import Generator

from loader.config.settings.formats import FORMATS
from loader.reading.chunks import Chunk, Context, line_range
from loader.reading.decoders.process import decoded
from loader.reading.streams import Content
from loader.reading.types.values import ArrowValues, Members

_IF_TOO_LARGE = "Split it, and spread any very long list over several rows"


def read(content: Content, context: Context) -> Generator[Chunk]:
    name = context.detected["format"]
    stream = content.seekable_stream() if FORMATS[name].has_index else content
    count = 0
    with decoded(name, stream, content.file_size, _IF_TOO_LARGE) as batches:
        for batch in batches:
            content.expansion.add_values(batch.size, batch.least_to_come)
            if batch.had_julian_dates:
                context.detected["calendar"] = "julian"
                context.note(
                    "Its metadata says that dates before 1582-10-15 are in the Julian calendar. "
                    "They were loaded with the year, month and day that its writer meant."
                )
            columns: Members = [(header, ArrowValues(array)) for header, array in batch.columns]
            yield Chunk(columns, line_range(count + 1, batch.rows))
            count += batch.rows

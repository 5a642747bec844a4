"""Where a reader's rows go: to memory while they are few, else to Parquet objects in the state store."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from loader.model.columns.staged import CHANGE_FIELDS, ORIGIN_FIELDS, with_stand_ins
from loader.model.errors import LoaderError
from loader.model.faults import MOST_FAULTS, BadRow, Fault
from loader.model.values import Field
from loader.reading.staged_parquet import arrow_schema, parquet_writer, renamed
from loader.runtime.timing import TimeBudget
from loader.state.storage import bad_rows
from loader.state.storage.batch_objects import BatchObjects

_IN_MEMORY_BYTES = 4 * 1024**2
_MANY_BATCHES = 16
"""The writer takes longer over this many small batches than joining them does."""
ORIGIN_TYPES = arrow_schema(ORIGIN_FIELDS).types


class Origin(NamedTuple):
    """The values of `ORIGIN_FIELDS`, which say where a staged row came from."""

    delivery: int
    part: int
    file: str
    as_of: datetime
    created: datetime
    name: str


def _scalars(origin: Origin) -> list[pa.Scalar]:
    return [pa.scalar(value, kind) for value, kind in zip(origin, ORIGIN_TYPES, strict=True)]


class StagedLayout:
    """The columns of a staged row: the file's own, and those that say where the row came from."""

    def __init__(self, fields: tuple[Field, ...], is_change_feed: bool) -> None:
        # A table with a change feed may also take plain files, which must be staged alike.
        lacking = tuple(field for field in CHANGE_FIELDS if is_change_feed and field not in fields)
        given = (*fields, *lacking, *ORIGIN_FIELDS)
        # Files that list the same columns in another order share a staging table.
        self._order = sorted(range(len(given)), key=lambda index: given[index].name)
        self.fields = tuple(given[index] for index in self._order)
        self._schema = arrow_schema(self.fields)
        self._lacking = arrow_schema(lacking).types

    def batch(self, read: pa.RecordBatch, origin: list[pa.Array]) -> pa.RecordBatch:
        """Returns the reader's rows with the loader's columns. `origin` has an array per `Origin` field."""
        columns = [*read.columns, *(pa.nulls(len(read), kind) for kind in self._lacking), *origin]
        return pa.RecordBatch.from_arrays([columns[index] for index in self._order], schema=self._schema)


class _Discarded(Exception):
    """Ends a store's writer in a way that keeps nothing."""


class NewObject:
    """An object under a unique key, which is opened by the first write and exists once it is kept."""

    def __init__(self, objects: BatchObjects, prefix: str, suffix: str) -> None:
        self._store = objects.store
        self._key = objects.new_key(prefix, suffix)
        self._out: BinaryIO | None = None
        self.closing = ExitStack()

    def stream(self) -> BinaryIO:
        if self._out is None:
            self._out = self.closing.enter_context(self._store.writer(self._key))
        return self._out

    def keep(self) -> str | None:
        """Finishes the object and returns its key, or returns None if nothing was written."""
        self.closing.close()
        return None if self._out is None else self._key

    def discard(self) -> None:
        """Abandons the object, unless it was kept, by closing its writer as if the writing had failed."""
        with suppress(_Discarded, LoaderError, OSError), self.closing:
            raise _Discarded


class ParquetObject:
    """Collects Arrow batches in `unwritten`, and writes them to one Parquet object as they pass 4 MiB."""

    def __init__(self, objects: BatchObjects, fields: tuple[Field, ...]) -> None:
        self._object = NewObject(objects, objects.staged_prefix, ".parquet")
        self._fields = fields
        self._writer: Any = None
        self._bytes = 0
        self.unwritten: list[pa.RecordBatch] = []

    @property
    def in_memory(self) -> bool:
        """True while nothing has been written, so that all rows are still in `unwritten`."""
        return self._writer is None

    def add(self, batch: pa.RecordBatch) -> None:
        self.unwritten.append(batch)
        self._bytes += pa.ipc.get_record_batch_size(batch)  # `nbytes` takes eight times as long.
        if self._bytes > _IN_MEMORY_BYTES:
            self._flush()

    def keep(self) -> str:
        """Writes the remaining rows, finishes the object, and returns its key."""
        self._flush()
        key = self._object.keep()
        assert key is not None
        return key

    def discard(self) -> None:
        self._object.discard()

    def _flush(self) -> None:
        if self._writer is None:
            self._writer = parquet_writer(self._object.stream(), with_stand_ins(self._fields))
            self._object.closing.callback(self._writer.close)
        if self.unwritten:
            batches = (
                [pa.concat_batches(self.unwritten)]
                if len(self.unwritten) >= _MANY_BATCHES
                else self.unwritten
            )
            self._writer.write_table(renamed(batches, self._writer.schema))
        self.unwritten, self._bytes = [], 0


class FileSink:
    """Takes one file's rows, and adds the columns that say where they came from."""

    first_faults: list[Fault]
    bad_count: int
    is_archive = False

    def __init__(
        self,
        objects: BatchObjects,
        time: TimeBudget,
        uri: str,
        origin: Origin,
        is_change_feed: bool,
    ) -> None:
        self._objects, self._time = objects, time
        self._is_change_feed = is_change_feed
        self._file_uri = self._uri = uri
        self._file_origin = origin
        self._origin = _scalars(origin)
        self._start(())

    def begin(self, fields: tuple[Field, ...]) -> None:
        """Starts the file with these columns. A second call discards all that was read before it."""
        self.discard()
        self._layout = StagedLayout(fields, self._is_change_feed)
        self._start(self._layout.fields)

    def member(self, name: str, place: int) -> None:
        """Notes that the next rows come from this file inside an archive. `place` is its number, from 0."""
        file, self.is_archive = self._file_origin, True
        self._uri = f"{self._file_uri}/{name}"
        self._origin = _scalars(file._replace(part=file.part + place, file=f"{file.file}/{name}"))

    def rows(self, batch: pa.RecordBatch) -> None:
        self._time.check()
        self.parquet.add(self._layout.batch(batch, [pa.repeat(value, len(batch)) for value in self._origin]))

    def bad_row(self, row: BadRow) -> None:
        self._time.check()
        row = replace(row, faults=tuple(replace(it, file=self._uri) for it in row.faults))
        self.first_faults += row.faults[: MOST_FAULTS - len(self.first_faults)]
        self.bad_count += 1
        self.bad_rows.stream().write(bad_rows.encode(row))

    def discard(self) -> None:
        self.parquet.discard()
        self.bad_rows.discard()

    def _start(self, fields: tuple[Field, ...]) -> None:
        self.fields = fields
        self.parquet = ParquetObject(self._objects, self.fields)
        self.bad_rows = NewObject(self._objects, self._objects.bad_rows_prefix, ".jsonl")
        self.first_faults = []
        self.bad_count = 0


class SampleSink(FileSink):
    """Takes a sample of a file that a load job will read. It keeps one row, for the path's typed values."""

    first_row: dict[str, object] | None = None

    def begin(self, fields: tuple[Field, ...]) -> None:
        super().begin(fields)
        self.first_row = None

    def rows(self, batch: pa.RecordBatch) -> None:
        if self.first_row is None and batch.num_rows:
            self.first_row = batch.slice(0, 1).to_pylist()[0]

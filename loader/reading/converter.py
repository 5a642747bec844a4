"""Turns the untyped rows that a format's reader yields into typed batches, and sets the bad rows apart."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache, reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loader.config.settings.read import INDEX
from loader.model.columns.staged import CHANGE_FIELDS, LINE, staged_field
from loader.model.faults import BadRow, Fault
from loader.model.values import Field
from loader.planning.schema.inputs import ReadRequest
from loader.reading.chunks import Changes, Chunk, Context
from loader.reading.columns import ColumnMatcher
from loader.reading.sizes import expanded_size
from loader.reading.staged_parquet import arrow_schema, arrow_type
from loader.reading.types.conversion import IS_REQUIRED, Misfit, convert_column
from loader.reading.types.rule import bad_value
from loader.reading.types.slots import ColumnPlan
from loader.reading.types.values import Values, true_rows

BAD_ROWS_PAST_LIMIT = 100
"""How many more bad rows than are allowed are recorded before reading stops."""
_LONGEST_SHOWN = 1000
_NO_KEY = bad_value("is missing, but a row needs a key")
_staged_field = lru_cache(maxsize=4096)(staged_field)


class TypedChunk(NamedTuple):
    """A chunk's good rows as they are staged, in `batch`, with the plans that typed them."""

    plans: tuple[ColumnPlan, ...]
    fields: tuple[Field, ...]
    batch: pa.RecordBatch
    bad_rows: list[BadRow]
    nulls: set[str]
    """The dotted paths of the fields that hold a NULL in some good row."""
    text_bytes: int
    column_bytes: int
    """The size of the typed columns. It and `text_bytes` are 0 unless the rows came from JSON or XML."""
    empty_lists: int
    """How many rows of `batch` only stand for a parent whose list is empty."""


class ChunkConverter:
    """Types a file's chunks. It serves all passes, so a later pass starts with the types already learned."""

    def __init__(self, request: ReadRequest, context: Context) -> None:
        self.columns = ColumnMatcher(request, context)
        self.request = request
        self._context = context

    def observe(self, chunk: Chunk) -> dict[str, Values]:
        """Takes the values as evidence of their columns' types, and returns them under the table's names."""
        values = self.columns.match(chunk)
        for name, column in values.items():
            self.columns.slots[name].observe(column)
        return values

    def convert(self, chunk: Chunk) -> TypedChunk:
        """Types the chunk by what this and earlier chunks have shown. Bad rows are left out of the batch."""
        values = self.observe(chunk)
        plans, arrays, faults = self._typed_columns(values, len(chunk.lines))
        for name, column in values.items():
            self.columns.slots[name].strays.locate(column, chunk.places)
        changes = self._renamed(chunk.changes) if chunk.changes else None
        childless = set() if chunk.childless is None else set(true_rows(chunk.childless))
        for row, misfit in self._null_faults(values, arrays, changes):
            # A value that did not fit is NULL too, and is not to be blamed twice.
            blamed = {it.path.partition(".")[0] for it in faults.get(row, ())}
            if row not in childless and blamed.isdisjoint(misfit.path.split(", ")):
                faults.setdefault(row, []).append(misfit)
        fields = (*(_staged_field(plan.field) for plan in plans), LINE, *(CHANGE_FIELDS if changes else ()))
        batch = pa.RecordBatch.from_arrays(
            [*arrays.values(), chunk.lines, *(changes or ())], schema=arrow_schema(fields)
        )
        if faults:
            batch = batch.filter(pa.array([row not in faults for row in range(len(batch))], pa.bool_()))
        stored = batch.filter(batch[INDEX].is_valid()) if childless else batch
        nulls = {
            path
            for index, (name, array) in enumerate(arrays.items())
            if (array.null_count or array.type.num_fields) and (name in values or not self._context.tabular)
            for path in _null_paths(name, stored.column(index))
        }
        bad_rows = self._bad_rows(chunk, values, faults)
        size = sum(expanded_size(arrays[name]) for name in self.columns.present) if chunk.text_bytes else 0
        empty_lists = len(batch) - len(stored)
        return TypedChunk(plans, fields, batch, bad_rows, nulls, chunk.text_bytes, size, empty_lists)

    def _typed_columns(
        self, values: dict[str, Values], count: int
    ) -> tuple[tuple[ColumnPlan, ...], dict[str, pa.Array], dict[int, list[Misfit]]]:
        plans, arrays, locale = [], {}, self.columns.locale()
        faults: dict[int, list[Misfit]] = {}
        nulls = cache(lambda kind: pa.nulls(count, kind))  # A file may lack hundreds of columns.
        for name, slot in self.columns.slots.items():
            if name in values:
                plan, arrays[name], misfits = convert_column(values[name], slot, locale)
                for row, misfit in misfits.items():
                    faults.setdefault(row, []).append(misfit)
            else:
                plan = slot.plan(name, locale)
                arrays[name] = nulls(arrow_type(plan.field))
            plans.append(plan)
        return tuple(plans), arrays, faults

    def _renamed(self, changes: Changes) -> Changes:
        """Replaces the headers in a change feed's lists of unchanged columns with the table's names."""
        if not len(changes.unchanged.flatten()):
            return changes
        rows = changes.unchanged.to_pylist()
        names = [[name for header in row if (name := self.columns.name_for(header))] for row in rows]
        return changes._replace(unchanged=pa.array(names, changes.unchanged.type))

    def _null_faults(
        self, values: dict[str, Values], arrays: dict[str, pa.Array], changes: Changes | None
    ) -> list[tuple[int, Misfit]]:
        """Returns the rows that lack their key, and then those that lack a value in a REQUIRED column."""
        faults: list[tuple[int, Misfit]] = []
        tabular = self._context.tabular
        for name, array in arrays.items():
            if array.null_count and self.columns.is_required(name) and (name in values or not tabular):
                rows = true_rows(array.is_null())
                if changes:  # A delete may hold only the key.
                    deleted, unchanged = changes.deleted.to_pylist(), changes.unchanged.to_pylist()
                    rows = [row for row in rows if not deleted[row] and name not in unchanged[row]]
                faults += ((row, Misfit(name, None, IS_REQUIRED)) for row in rows)
        key = [self.columns.name_for(name) or name for name in self.request.key]
        # A tabular file that lacks the key is refused, or held as a rename, when its columns are fitted.
        if key and (not tabular or any(name in values for name in key)):
            parts = [arrays[name] for name in key if name in arrays]
            if parts and all(part.null_count for part in parts):
                rows = true_rows(reduce(pc.and_, (part.is_null() for part in parts)))
                faults[:0] = ((row, Misfit(", ".join(key), None, _NO_KEY)) for row in rows)
        return faults

    def _bad_rows(
        self, chunk: Chunk, values: dict[str, Values], faults: dict[int, list[Misfit]]
    ) -> list[BadRow]:
        bad = [
            BadRow((Fault("bad_rows", it.reason, it.remedies, line=it.line, value=_shown(it.text)),))
            for it in chunk.broken
        ]
        rows = sorted(faults)
        if self.request.max_bad_rows is not None:
            rows = rows[: self.request.max_bad_rows + BAD_ROWS_PAST_LIMIT]
        if rows:
            shown = {name: it.texts(rows) for name, it in values.items()}
            headers = self.columns.own_headers()
            for index, (row, line) in enumerate(zip(rows, chunk.places.take(rows).to_pylist(), strict=True)):
                found = tuple(self._fault(it, line, headers) for it in faults[row])
                bad.append(BadRow(found, {name: _shown(texts[index]) for name, texts in shown.items()}))
        if self.request.hides_values:
            bad = [it.without_values() for it in bad]
        return sorted(bad, key=lambda row: row.faults[0].line or 0)

    def _fault(self, misfit: Misfit, line: int, headers: dict[str, str]) -> Fault:
        path, value, reason = misfit
        problem = f"the value{' in the path' * (path in self.request.path_values)} {reason.problem}"
        name, dot, inner = path.partition(".")
        header = f"{headers[name]}{dot}{inner}" if name in headers else None
        return replace(reason, problem=problem, line=line, column=path, header=header, value=_shown(value))


def _shown(text: str | None) -> str | None:
    """Cuts a value short for a message.

    JSON may hold half of a surrogate pair, which can be stored only once it is spelled out.
    """
    cut = text and text[:_LONGEST_SHOWN] + "..." * (len(text) > _LONGEST_SHOWN)
    return cut and cut.encode(errors="backslashreplace").decode()


def _null_paths(path: str, array: pa.Array) -> Iterator[str]:
    """Yields the dotted path of each field, at any depth, that holds a NULL."""
    if pa.types.is_list(array.type):  # A NULL list is stored as an empty one.
        array = array.flatten()
    elif array.null_count:
        yield path
    if pa.types.is_struct(array.type):
        present = array.drop_null()
        for field, child in zip(array.type, present.flatten(), strict=True):
            yield from _null_paths(f"{path}.{field.name}", child)

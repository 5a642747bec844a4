"""Reads AWS DMS, which writes LOAD files and then change files whose rows start with I, U or D."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from loader.model.columns.names import match_key
from loader.reading.chunks import BrokenRow, Changes, Chunk, Context
from loader.reading.feeds.changes import CHANGE, FULL_LOAD, column, not_this_feed, sequence

_OPERATIONS = ("I", "U", "D")
_LOAD_NAME = re.compile(r"(^(?i:LOAD)|_LOAD)[0-9A-Fa-f_]+\.")
"""By the DMS user guide, the counter is hexadecimal, and a parallel load may put SEGMENT1_ before it."""


def _base_name(context: Context) -> str:
    return context.file_name.rpartition("/")[2]


def _is_full_load(context: Context) -> bool:
    return bool(_LOAD_NAME.search(_base_name(context)))


def positions(names: list[str], rows: Sequence[Sequence[str | None]], context: Context) -> list[str]:
    """Returns the configured `names` for a headerless file, with Op first only if its `rows` have that."""
    own = names[1:] if match_key(names[0]) == "op" else names
    has_operation = not _is_full_load(context) or (len(rows[0]) == len(own) + 1 and rows[0][0] == "I")
    return ["Op", *own] if has_operation else own


def unwrap(chunk: Chunk, context: Context) -> Chunk:
    """Takes out the column Op, where D marks a delete, and orders changes by file name and then by line."""
    is_load = _is_full_load(context)
    operations = column(chunk, "op")
    columns = [(name, values) for name, values in chunk.columns if values is not operations]
    lines, broken = chunk.lines, chunk.broken
    if operations is None:
        if not is_load and len(lines):
            raise not_this_feed("the column Op", context)
        letters = pa.repeat("I", len(lines))
    else:
        letters = operations.scalars.array.cast(pa.string())
        letters = letters.fill_null("I") if is_load else letters
        is_known = pc.is_in(letters, pa.array(_OPERATIONS, pa.string()))
        if is_known.false_count:
            unknown = lines.filter(pc.invert(is_known)).to_pylist()
            broken = broken + [BrokenRow(line, "the row does not start with I, U or D") for line in unknown]
            columns = [(name, values.take(pc.indices_nonzero(is_known))) for name, values in columns]
            lines, letters = lines.filter(is_known), letters.filter(is_known)
    start = FULL_LOAD if is_load else sequence(CHANGE, [_base_name(context).partition(".")[0]])
    numbers = pc.utf8_lpad(lines.cast(pa.string()), 12, "0")
    # A later full load of a row ties with an earlier one, so that the newer delivery wins.
    order = pa.repeat(start, len(lines)) if is_load else pc.binary_join_element_wise(start, numbers, " ")
    changes = Changes(
        pc.equal(letters, "D"),
        order,
        pa.nulls(len(lines), pa.timestamp("us", "UTC")),
        pa.ListArray.from_arrays(pa.repeat(0, len(lines) + 1).cast(pa.int32()), pa.array([], pa.string())),
    )
    return Chunk(columns, lines, broken, changes)

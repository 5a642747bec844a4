"""Splits lines of one kind into their fields."""

from collections.abc import Iterator
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from loader.config.settings.presets import Dialect
from loader.config.settings.records import RecordKind
from loader.reading.chunks import BrokenRow, Chunk, Context
from loader.reading.delimited.blocks import split_block
from loader.reading.delimited.rows import Cells, split_rows
from loader.reading.grids import text_columns
from loader.reading.types.text import NULL_TEXT
from loader.reading.types.values import ArrowValues

_DELIMITERS = "|,;\t"
Lines: TypeAlias = pa.RecordBatch
"""Some lines of a file, with the columns `number` and `text`."""


def numbered(lines: Lines) -> Iterator[tuple[int, str]]:
    return zip(lines["number"].to_pylist(), lines["text"].to_pylist(), strict=True)


def split_fields(lines: Lines, kind: RecordKind, context: Context) -> Chunk:
    """Cuts the lines at fixed positions if their kind has `fields`, and otherwise at a delimiter."""
    numbers, broken = lines["number"], list[BrokenRow]()
    if kind.fields:
        arrays = _sliced(lines["text"], kind, context.settings.nulls or ())
    else:
        arrays, numbers, broken = _delimited(lines, kind, context)
    columns = zip(kind.field_names, arrays, strict=True)
    return Chunk([(name, ArrowValues(array, "text")) for name, array in columns], numbers, broken)


def _sliced(texts: pa.Array, kind: RecordKind, nulls: tuple[str, ...]) -> list[pa.Array]:
    # Where each character is one byte, a field is found without counting the characters before it.
    cut = pc.utf8_slice_codeunits
    if not pc.string_is_ascii(texts).false_count:
        texts, cut = texts.view(pa.binary()), pc.binary_slice
    columns = []
    for _, first, last in kind.fields:
        values = pc.ascii_trim(cut(texts, first - 1, last).view(pa.string()), " ")
        is_null = pc.is_in(values, pa.array(["", *nulls])) if nulls else pc.equal(pc.binary_length(values), 0)
        columns.append(pc.if_else(is_null, NULL_TEXT, values) if is_null.true_count else values)
    return columns


def _dialect(lines: Lines, context: Context) -> Dialect:
    """Returns the dialect. Unless a delimiter is set, it is the first usual one that the lines hold."""
    settings = context.settings
    marks = (mark for text in lines["text"][:10].to_pylist() for mark in text if mark in _DELIMITERS)
    if delimiter := settings.delimiter or context.detected.get("delimiter") or next(marks, None):
        context.detected["delimiter"] = delimiter
    quote = '"' if settings.quote is None else settings.quote
    escape = "" if settings.escape == quote else settings.escape or ""
    return Dialect(delimiter or ",", quote, escape, ("", *(settings.nulls or ())))


def _delimited(
    lines: Lines, kind: RecordKind, context: Context
) -> tuple[list[pa.Array], pa.Array, list[BrokenRow]]:
    dialect, width = _dialect(lines, context), len(kind.names)
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines["text"]), "\n")[0].as_buffer()
    block = split_block(joined.to_pybytes(), dialect, width, 1)
    if block and len(block.lines) == len(lines):
        return block.columns, lines["number"], []
    rows: list[Cells] = []
    numbers, broken = [], []
    for number, text in numbered(lines):
        row = next(split_rows(text, dialect))
        is_short = len(row.cells) < width and context.settings.short_rows != "pad"
        if row.fault or is_short or any(cell and not cell.isspace() for cell in row.cells[width:]):
            counted = f"the line has {len(row.cells)} values, but a {kind.name} line has {width}"
            broken.append(BrokenRow(number, row.fault or counted, text))
        else:
            rows.append(row.cells)
            numbers.append(number)
    return text_columns(rows, width), pa.array(numbers, pa.int64()), broken

"""Splits lines of one kind into their fields."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loader.config.settings.presets import Dialect
from loader.config.settings.records import RecordKind
from loader.model.frozen import frozen
from loader.reading.chunks import BrokenRow, Context
from loader.reading.delimited.blocks import split_block
from loader.reading.delimited.rows import Cells, split_rows
from loader.reading.types.text import NULL_TEXT

_DELIMITERS = "|,;\t"


@frozen
class Lines:
    texts: pa.Array
    numbers: pa.Array

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[tuple[int, str]]:
        return zip(self.numbers.to_pylist(), self.texts.to_pylist(), strict=True)

    def __getitem__(self, part: slice) -> "Lines":
        return Lines(self.texts[part], self.numbers[part])

    def __add__(self, more: "Lines") -> "Lines":
        return Lines(
            pa.concat_arrays([self.texts, more.texts]), pa.concat_arrays([self.numbers, more.numbers])
        )

    def where(self, mask: pa.Array) -> "Lines":
        return (
            self
            if mask.true_count == len(self)
            else Lines(self.texts.filter(mask), self.numbers.filter(mask))
        )


class Records(NamedTuple):
    columns: list[tuple[str, pa.Array]]
    numbers: pa.Array
    broken: list[BrokenRow]


def split_fields(lines: Lines, kind: RecordKind, context: Context) -> Records:
    if kind.fields:
        return _sliced(lines, kind, context.settings.nulls or ())
    return _delimited(lines, kind, context)


def _sliced(lines: Lines, kind: RecordKind, nulls: tuple[str, ...]) -> Records:
    # Where each character is one byte, a field is found without counting the characters before it.
    is_ascii = not pc.string_is_ascii(lines.texts).false_count
    texts, cut = (
        (lines.texts.view(pa.binary()), pc.binary_slice)
        if is_ascii
        else (lines.texts, pc.utf8_slice_codeunits)
    )
    columns = []
    for name, first, last in kind.fields:
        values = pc.ascii_trim(cut(texts, first - 1, last).view(pa.string()), " ")
        is_null = pc.is_in(values, pa.array(["", *nulls])) if nulls else pc.equal(pc.binary_length(values), 0)
        columns.append((name, pc.if_else(is_null, NULL_TEXT, values) if is_null.true_count else values))
    return Records(columns, lines.numbers, [])


def _dialect(lines: Lines, context: Context) -> Dialect:
    """Unless it is set, the delimiter is the first such mark in the first line that has one."""
    settings = context.settings
    marks = (mark for _, text in lines[:10] for mark in text if mark in _DELIMITERS)
    if delimiter := settings.delimiter or context.detected.get("delimiter") or next(marks, None):
        context.detected["delimiter"] = delimiter
    quote = '"' if settings.quote is None else settings.quote
    escape = "" if settings.escape == quote else settings.escape or ""
    return Dialect(delimiter or ",", quote, escape, ("", *(settings.nulls or ())))


def _delimited(lines: Lines, kind: RecordKind, context: Context) -> Records:
    dialect, width = _dialect(lines, context), len(kind.names)
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines.texts), "\n")[0].as_buffer()
    block = split_block(joined.to_pybytes(), dialect, width, 1)
    if block and len(block.lines) == len(lines):
        return Records(list(zip(kind.names, block.columns, strict=True)), lines.numbers, [])
    rows: list[Cells] = []
    numbers, broken = [], []
    for number, text in lines:
        row = next(split_rows(text, dialect))
        is_short = len(row.cells) < width and context.settings.short_rows != "pad"
        if row.fault or is_short or any(cell and not cell.isspace() for cell in row.cells[width:]):
            counted = f"the line has {len(row.cells)} values, but a {kind.name} line has {width}"
            broken.append(BrokenRow(number, row.fault or counted, text))
        else:
            rows.append([*row.cells, *[None] * (width - len(row.cells))])
            numbers.append(number)
    columns = [(name, pa.array([row[at] for row in rows], pa.string())) for at, name in enumerate(kind.names)]
    return Records(columns, pa.array(numbers, pa.int64()), broken)

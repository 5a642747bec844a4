"""Reads one sheet of a workbook. A row's line is its number in the sheet."""

from collections import deque
from collections.abc import Generator, Iterator
from datetime import timedelta
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from loader.reading import grids, limits
from loader.reading.chunks import BrokenRow, Chunk, Context, line_range
from loader.reading.decoders.process import decoded
from loader.reading.decoders.sheets.rows import Row, SheetRows, SheetSearch, row_size
from loader.reading.headers import SAMPLE_ROWS, Header, find_header
from loader.reading.odd_rows import refusing_odd_rows
from loader.reading.streams import Content
from loader.reading.types.json_text import Literal, scalar_text
from loader.reading.types.values import ObjectValues, Values

_IF_TOO_LARGE = "Delete stray cells far from the table and sheets that are not needed, or save it as CSV"


def read(content: Content, context: Context) -> Generator[Chunk]:
    kind = context.detected["format"]
    # A zipped workbook is read from its start again, as telling it from an archive has read its index.
    stream = content.seekable_stream() if content.container else content
    search = SheetSearch(context.settings.sheet, frozenset(context.known), SAMPLE_ROWS)
    with decoded("workbook", stream, content.file_size, _IF_TOO_LARGE, kind, search) as items:
        sheet = next(items)
        context.detected["sheet"] = sheet.name
        if sheet.filled_sheets > 1:
            context.note(f"Of its {sheet.filled_sheets} sheets, only {sheet.name!r} was read.")
        rows = islice(_rows(items, content.expansion), context.settings.skip_rows or 0, None)
        yield from _chunks(rows, sheet.margin, context)


def _rows(blocks: Iterator[SheetRows], expansion: limits.Expansion) -> Iterator[Row]:
    for block in blocks:
        expansion.add_values(block.size)
        for line, cells in block.rows:
            yield line, [_cell(value) for value in cells]


def _cell(value: Any) -> Any:
    """Gives a number as its digits, a duration as text such as 25:30:00, and an empty cell as None."""
    if type(value) is float:
        if value.is_integer() and abs(value) <= 2**53:
            return Literal(int(value))
        # Formulas leave noise, as in 59.970000000000006, past the 15 digits that a spreadsheet keeps.
        shown = f"{value:.15g}"
        return Literal(shown if len(shown.lstrip("-0.")) <= 13 else repr(value))
    if type(value) is timedelta:
        minutes, rest = divmod(abs(value), timedelta(minutes=1))
        seconds = f"{rest.seconds:02}" + (f".{rest.microseconds:06}" if rest.microseconds else "")
        return f"{'-' if value < timedelta() else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds}"
    return Literal(value) if type(value) is int else None if value == "" else value


def _texts(cells: list[Any]) -> list[str | None]:
    return [None if cell is None else scalar_text(cell) for cell in cells]


def _without_footer(rows: Iterator[Row], count: int, footer: deque[Row]) -> Iterator[Row]:
    """Yields all but the last `count` rows that are not empty, which stay in `footer`."""
    filled = 0
    for row in rows:
        footer.append(row)
        filled += bool(row[1])
        while filled > count:
            filled -= bool(footer[0][1])
            yield footer.popleft()


def _chunks(rows: Iterator[Row], margin: int, context: Context) -> Iterator[Chunk]:
    footer: deque[Row] = deque()
    rows = _without_footer(rows, context.settings.skip_footer, footer)
    top: list[Row] = []
    left = SAMPLE_ROWS
    while left and (row := next(rows, None)):
        top.append(row)
        left -= bool(row[1])
    header = find_header([_texts(cells) for _, cells in top], lambda at: top[at][0] - 1, context)
    if not header.names:
        context.tabular = False
        yield Chunk([], line_range(1, 0))
        return
    if header.row is not None:
        context.detected["skip_rows"] = str(top[header.row][0] - 1)
    body = (row for row in chain(top[header.first_row :], rows) if row[1])
    if header.row is None and margin and max(len(cells) for _, cells in top) < len(header.names):
        # With more names than cells, the empty columns on the left are the first of the named columns.
        body = ((line, [None] * margin + cells) for line, cells in body)
    parts = chain([_rows_of_one_chunk(body)], iter(lambda: _rows_of_one_chunk(body), []))
    chunks = (_chunk(part, header, context) for part in parts)
    yield from refusing_odd_rows(chunks, header, context, lambda: [_texts(it) for _, it in footer if it])


def _rows_of_one_chunk(rows: Iterator[Row]) -> list[Row]:
    part, size = [], 0
    while size < limits.BLOCK_BYTES and (row := next(rows, None)):
        part.append(row)
        size += row_size(row)
    return part


def _chunk(part: list[Row], header: Header, context: Context) -> Chunk:
    width = len(header.names)
    is_long = {line: any(it is not None and str(it).strip() for it in cells[width:]) for line, cells in part}
    problem = "the row has a value to the right of the last named column"
    broken = [BrokenRow(line, problem) for line in is_long if is_long[line]]
    rows = [cells + [None] * (width - len(cells)) for line, cells in part if not is_long[line]]
    nulls = context.settings.nulls or ()
    columns: list[Values] = [ObjectValues([row[at] for row in rows], nulls, "text") for at in range(width)]
    lines = pa.array([line for line in is_long if not is_long[line]], pa.int64())
    return grids.named_chunk(header, columns, lines, broken, context)

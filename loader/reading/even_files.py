"""Tells quickly that a small file has no rows of totals, labels or notes, to spare it the full check."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from loader.reading.cells import TOTAL, kind_of
from loader.reading.chunks import Chunk, Context
from loader.reading.row_sample import EDGE_ROWS, decimal_mark, equal_rows, lone_cells, numbers_in
from loader.reading.summaries import CLOSING_LABEL, FIGURE_LABEL, Column, may_have_figure

_MOST_ROWS = 2000


def even_files(chunk: Chunk, starts: list[int], context: Context) -> list[bool]:
    """Says of each file in the chunk whether it is "even", which means plainly free of such rows.

    False only means that the full check must decide. `starts` has each file's first row, and then the end of
    the last. An even file has no empty line, has first and last rows like their neighbours, and has no row
    that seems to sum up others. The files are judged together, as a call to Arrow costs more than their rows.
    """
    files = [range(*it) for it in pairwise(starts)]
    small = [rows for rows in files if 1 < len(rows) <= _MOST_ROWS]
    # This test misses a second header, but that makes a bad row in columns of known types.
    if chunk.broken or not (small and chunk.columns and context.known) or context.settings.skip_footer:
        return [False] * len(files)
    edges = pa.array([rows[at] for rows in small for at in (0, 1, -2, -1)], pa.int64())
    lines, texts = chunk.lines.take(edges).to_pylist(), [values.scalars for _, values in chunk.columns]
    cells = [text.array.take(edges).fill_null("").to_pylist() for text in texts]
    marks = (decimal_mark(list(filter(None, it))[:EDGE_ROWS]) for it in cells)
    numbers = [numbers_in(text, mark) for text, mark in zip(texts, marks, strict=True) if mark]
    uneven = {files[at] for column in numbers for at in _files_with_sums(column, starts)}
    uneven |= {files[bisect(starts, row) - 1] for row in lone_cells(texts)}
    even = {
        rows
        for rows, at in zip(small, range(0, len(edges), 4), strict=True)
        if lines[at + 3] - lines[at] < len(rows)
        and rows not in uneven
        and _has_even_edges([it[at : at + 4] for it in cells], (_listed(it, rows) for it in numbers))
    }
    return [rows in even for rows in files]


def _files_with_sums(numbers: pa.Array, starts: list[int]) -> Iterator[int]:
    """Yields the files whose first value is near the sum of those below, or another near that above it."""
    values = pa.concat_arrays([numbers.fill_null(0.0), pa.array([0.0])])
    above = pc.subtract(pc.cumulative_sum(values), values)
    bases, firsts = (it.take(starts) for it in (above, values))
    totals = pc.subtract(bases[1:], bases[:-1])
    yield from equal_rows(firsts[:-1], pc.subtract(totals, firsts[:-1])).to_pylist()
    owners = pc.list_parent_indices(pa.ListArray.from_arrays(starts, numbers))
    rows = equal_rows(numbers, pc.subtract(above[:-1], bases.take(owners)))
    for row, own in zip(rows.to_pylist(), values.take(rows).to_pylist(), strict=True):
        # A sum has at least two parts, and counters such as 1, 2, 3 add up by chance.
        at = bisect(starts, row) - 1
        if row - starts[at] > 1 and (abs(own) > 9 or row + 1 == starts[at + 1]):
            yield at


def _has_even_edges(edges: list[list[str]], numbers: Iterable[Column]) -> bool:
    """`edges` has the first two and the last two cells of each column."""
    first, second, previous, last = lead = edges[0]
    if any(CLOSING_LABEL.match(it[0]) or CLOSING_LABEL.match(it[3]) for it in edges):
        return False
    has_label = any(FIGURE_LABEL.match(cell.strip()) for column in edges[:2] for cell in column)
    if set(map(kind_of, lead)) in ({"number"}, {"time"}):
        # A row that starts with an id or a date of its own is only odd as a sum, or as a balance alone.
        blanks = [row.count("") for row in zip(*edges, strict=True)]
        if blanks[0] > blanks[1] or blanks[3] > blanks[2]:
            return False
        return (first != second and previous != last) or not (has_label or may_have_figure(numbers))
    is_alike = all(len(set(map(kind_of, it))) == 1 and not any(map(TOTAL.fullmatch, it)) for it in edges)
    return is_alike and not (has_label or may_have_figure(numbers))


def _listed(numbers: pa.Array, rows: range) -> Column:
    if numbers.null_count:
        return list(numbers[rows.start : rows.stop].to_pylist())
    # This is many times quicker than `to_pylist`.
    return memoryview(numbers.buffers()[1]).cast("d")[numbers.offset :][rows.start : rows.stop].tolist()

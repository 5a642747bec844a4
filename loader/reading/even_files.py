"""Tells quickly that a small file has no odd row. Most have none, and so need no sample to be judged."""

from itertools import pairwise

import pyarrow as pa

from loader.reading.cells import TOTAL, TYPED, kind_of
from loader.reading.chunks import Chunk, Context
from loader.reading.row_sample import decimal_mark, numbers_in
from loader.reading.summaries import Column, may_have_figure, may_have_sum

_MOST_ROWS = 2000


def even_files(chunk: Chunk, starts: list[int], context: Context) -> list[bool]:
    """Says of each file in a chunk whether it is even. `starts` has their first rows, and the last one's end.

    A file is even if it has no empty line, the rows at its edges are of one form, and no row seems to sum up
    others. All the files share each call to Arrow, which costs more than their rows do.
    """
    files = [range(*it) for it in pairwise(starts)]
    small = [rows for rows in files if 1 < len(rows) <= _MOST_ROWS]
    # This test misses a second header, but that makes a bad row in columns of known types.
    if chunk.broken or not (small and chunk.columns and context.known) or context.settings.skip_footer:
        return [False] * len(files)
    edges = pa.array([rows[at] for rows in small for at in (0, 1, -2, -1)], pa.int64())
    lines, texts = chunk.lines.take(edges).to_pylist(), [values.scalars for _, values in chunk.columns]
    cells = [text.array.take(edges).fill_null("").to_pylist() for text in texts]
    marks = (decimal_mark(it[:100]) for it in cells)
    numbers = [_listed(numbers_in(text, mark)) for text, mark in zip(texts, marks, strict=True) if mark]
    even = {
        rows
        for rows, at in zip(small, range(0, len(edges), 4), strict=True)
        if lines[at + 3] - lines[at] < len(rows)
        and _is_even([it[at : at + 4] for it in cells], [it[rows.start : rows.stop] for it in numbers])
    }
    return [rows in even for rows in files]


def _is_even(edges: list[list[str]], numbers: list[Column]) -> bool:
    """`edges` has the first two and the last two cells of each column."""
    first, second, previous, last = lead = edges[0]
    kinds = set(map(kind_of, lead))
    if len(kinds) > 1 or any(map(may_have_sum, numbers)):
        return False
    if kinds.issubset(TYPED):
        # A row that starts with an id or a date of its own is only odd as a sum.
        return (first != second and previous != last) or not may_have_figure(numbers)
    is_alike = all(len(set(map(kind_of, it))) == 1 and not any(map(TOTAL.fullmatch, it)) for it in edges)
    return is_alike and not may_have_figure(numbers)


def _listed(numbers: pa.Array) -> Column:
    if numbers.null_count:
        return list(numbers.to_pylist())
    # This is many times quicker than `to_pylist`.
    return memoryview(numbers.buffers()[1]).cast("d")[numbers.offset :][: len(numbers)].tolist()

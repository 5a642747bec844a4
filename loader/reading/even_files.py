"""Tells quickly which small files have no rows of totals, labels or notes, to spare them the full check."""

from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise

import pyarrow as pa

from loader.reading.cells import FIGURE_LABEL, has_total_label, kind_of
from loader.reading.row_sample import EDGE_ROWS, ROUNDING, decimal_mark, figures_of, interruptions, numbers_in
from loader.reading.summaries import MOST_FIGURES, is_figure


def even_files(lines: pa.Array, texts: list[pa.Array], starts: list[int]) -> Iterator[bool]:
    """Says of each file in a block whether it is "even", which means plainly free of such rows.

    False only means that the full check must decide. `starts` has each file's first row, and then the end of
    the last. The files are judged together, as a call to Arrow costs more than their rows.
    """
    edges = pa.array(
        [at for start, end in pairwise(starts) for at in (*range(start, end)[:2], *range(start, end)[-2:])]
    )
    cells = [it.take(edges).fill_null("").to_pylist() for it in texts]
    marks = (decimal_mark(list(filter(None, it))[:EDGE_ROWS]) for it in cells)
    numbers = [numbers_in(it, mark).to_pylist() for it, mark in zip(texts, marks, strict=True) if mark]
    interrupted = {bisect(starts, row) - 1 for row in chain(*interruptions(lines, texts))}
    at = 0
    for number, (start, end) in enumerate(pairwise(starts)):
        top, at = at, at + 2 * min(end - start, 2)
        yield number not in interrupted and (
            end - start < 2 or _is_even([it[top:at] for it in cells], [it[start:end] for it in numbers])
        )


def _is_even(edges: list[list[str]], columns: list[list[float | None]]) -> bool:
    """`edges` has the first two and the last two cells of each column, and `columns` has all the numbers."""
    if any(has_total_label(cell) or FIGURE_LABEL.match(cell.strip()) for cell in chain(*edges)):
        return False
    first, second, previous, last = lead = edges[0]
    if set(map(kind_of, lead)) in ({"number"}, {"time"}) and first != second and previous != last:
        # A row that starts with an id or a date of its own is only odd as a sum, or as a balance alone.
        blanks = [row.count("") for row in zip(*edges, strict=True)]
        is_plain = blanks[0] <= blanks[1] and blanks[3] <= blanks[2]
    else:
        is_plain = all(len(set(map(kind_of, it))) == 1 for it in edges) and not _has_figure(columns)
    return is_plain and not any(map(_has_sum, columns))


def _has_sum(column: list[float | None]) -> bool:
    """True if the first value is near the sum of those below it, or another near the sum above it."""
    values = list(filter(None, column))
    sums = list(accumulate(values))
    near = [
        own
        for own, total in zip(values[2:], sums[1:], strict=False)
        if abs(own - total) < abs(own) * ROUNDING
    ]
    # Counters such as 1, 2, 3 add up by chance.
    return any(abs(it) > 9 or it == values[-1] for it in near) or (
        len(values) > 2 and is_figure(values[0], "sum", sums[-1] - values[0])
    )


def _has_figure(columns: list[list[float | None]]) -> bool:
    """True if some row at an edge equals a figure of the other rows in every column."""

    def fits(own: float | None, others: list[float | None]) -> bool:
        values = [it for it in others if it is not None]
        return (
            own is None
            or not values
            or any(is_figure(own, *it) for it in figures_of(sum(values), len(values), values).items())
        )

    size = len(columns[0]) if columns else 0
    rows = [0, *range(max(size - MOST_FIGURES, 3), size)] if size > 3 else []
    return any(all(fits(it[at], it[:at] or it[1:]) for it in columns) for at in rows)

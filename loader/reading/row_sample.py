"""Samples the rows of a file that could be totals, labels or notes, since judging every row would be slow."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from loader.reading.cells import TYPED, Cells, Kind, filled_cells, kind_of
from loader.reading.chunks import Chunk
from loader.reading.types.evidence import meaning_of
from loader.reading.types.text import NULL_TEXT, Scalars, shape_of
from loader.reading.types.values import true_rows

EDGE_ROWS = 30
NEIGHBOURS = 10
ROUNDING = 1 / 1000
"""Figures that were rounded one by one may miss their sum by this share."""
_MOST_PICKS = 20
_MOST_ROWS = 2000
_ZERO, _ONE, _NO_NUMBER = pa.scalar(0.0), pa.scalar(1), pa.scalar(None, pa.float64())


@dataclass(eq=False)
class SampledRow:
    line: int
    place: int
    """How many rows are above it."""
    cells: list[str]
    numbers: dict[int, float]
    """The row's numbers, by the index of their column."""
    sums_above: dict[int, float]
    """The sum of each column of numbers over all the rows above, sampled or not."""
    is_broken: bool = False
    is_apart: bool = False
    """True if an empty line is right above it."""

    @cached_property
    def kinds(self) -> list[Kind]:
        return [kind_of(cell) for cell in self.cells]

    @cached_property
    def filled(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if cell]

    @property
    def has_typed(self) -> bool:
        return any(kind in TYPED for kind in self.kinds)


class Unseen(NamedTuple):
    """The sum, count and extremes of a column's numbers in the rows that were not sampled."""

    total: float = 0
    size: int = 0
    least: float = math.inf
    greatest: float = -math.inf


class RowSample:
    """Holds the rows at both edges, and those around an empty line, a lone cell or a likely sum."""

    def __init__(self, names: list[str], delimiter: str) -> None:
        self.names = names
        self.rows: list[SampledRow] = []
        self.count = 0
        self.sums: dict[int, float] = {}
        self._counts: Counter[int] = Counter()
        self._extremes: dict[int, tuple[float, float]] = {}
        self._delimiter = delimiter
        self._marks: dict[int, str] = {}

    def add(self, chunk: Chunk) -> None:
        """Samples the file's next chunk, and adds all of its numbers to the sums of their columns."""
        size, given = len(chunk.lines), {name: values.scalars for name, values in chunk.columns}
        # A column with no name is only in the chunks where it has a value.
        texts = [given.get(name) or Scalars(pa.nulls(size, pa.string()), "text") for name in self.names]
        if not self.rows:
            marks = (decimal_mark(text.array[:EDGE_ROWS].to_pylist()) for text in texts)
            self._marks = {at: mark for at, mark in enumerate(marks) if mark}
        numbers = {at: numbers_in(texts[at], mark) for at, mark in self._marks.items()}
        above = {at: self._add_up(at, values) for at, values in numbers.items()}
        picked = {*range(size)[: 1 if self.rows else EDGE_ROWS], *range(size)[-EDGE_ROWS:]}
        if size <= 2 * EDGE_ROWS:
            picked.update(range(size))
        elif len(self.rows) < _MOST_ROWS:
            equal = (equal_rows(numbers[at], above[at])[:3].to_pylist() for at in numbers)
            for index in chain(_after_gaps(chunk.lines, texts), lone_cells(texts)[:_MOST_PICKS], *equal):
                picked.update(range(max(index - NEIGHBOURS, 0), min(index + 2, size)))
        rows = self._whole_rows(chunk, sorted(picked), texts, numbers, above)
        for row in sorted([*rows, *self._broken_rows(chunk, rows)], key=lambda row: row.line):
            if self.rows and (last := self.rows[-1]).place == row.place - 1:
                row.is_apart = row.line > last.line + 1 + "".join(last.cells).count("\n")
            self.rows.append(row)
        self.count += size + len(chunk.broken)
        del self.rows[_MOST_ROWS : -2 * EDGE_ROWS]

    def unseen(self) -> dict[int, Unseen]:
        seen = {at: [row.numbers[at] for row in self.rows if at in row.numbers] for at in self.sums}
        return {
            at: Unseen(self.sums[at] - sum(it), self._counts[at] - len(it), *self._extremes.get(at, ()))
            for at, it in seen.items()
        }

    def _add_up(self, at: int, values: pa.Array) -> pa.Array:
        """Adds a column's numbers to its figures, and returns the sum that is above each row."""
        # The rows at the edges may themselves be figures of the others.
        if (inner := values[EDGE_ROWS:-EDGE_ROWS]).null_count < len(inner):
            extremes = (*pc.min_max(inner).as_py().values(), *self._extremes.get(at, ()))
            self._extremes[at] = min(extremes), max(extremes)
        self._counts[at] += len(values) - values.null_count
        values = values.fill_null(_ZERO)
        sums = pc.cumulative_sum(values, self.sums.setdefault(at, 0.0))
        if len(sums):
            self.sums[at] = sums[-1].as_py()
        return pc.subtract(sums, values)

    def _whole_rows(
        self,
        chunk: Chunk,
        picked: list[int],
        texts: list[Scalars],
        numbers: dict[int, pa.Array],
        above: dict[int, pa.Array],
    ) -> list[SampledRow]:
        indices, broken = pa.array(picked, pa.int64()), [row.line for row in chunk.broken]
        cells = [text.array.take(indices).to_pylist() for text in texts]
        own, sums = ({at: it[at].take(indices).to_pylist() for at in it} for it in (numbers, above))
        return [
            SampledRow(
                line,
                self.count + picked[index] + bisect(broken, line),
                [(column[index] or "").strip() for column in cells],
                {at: column[index] for at, column in own.items() if column[index] is not None},
                {at: column[index] for at, column in sums.items()},
            )
            for index, line in enumerate(chunk.lines.take(indices).to_pylist())
        ]

    def _broken_rows(self, chunk: Chunk, whole: list[SampledRow]) -> Iterator[SampledRow]:
        lines = chunk.lines.to_pylist() if chunk.broken else []
        # Below a single column, a delimiter is part of a sentence.
        most_splits = 0 if len({at for row in whole for at in row.filled}) == 1 else -1
        for index, row in enumerate(chunk.broken):
            if index < EDGE_ROWS or index >= len(chunk.broken) - EDGE_ROWS:
                cells = [it.strip(' "') for it in (row.text or "").split(self._delimiter, most_splits)]
                cells += [""] * (len(self.names) - len(cells))
                yield SampledRow(row.line, self.count + index + bisect(lines, row.line), cells, {}, {}, True)


def decimal_mark(texts: Cells) -> str | None:
    """Guesses the decimal mark, or returns None for text. Sums still add up under a wrong guess."""
    cells = filled_cells(texts)
    numbers = [shape_of(cell) for cell in cells if kind_of(cell) == "number"]
    if 2 * len(numbers) <= len(cells):
        return None
    meanings = [meaning_of(shape.strip("".join(set(shape) - {"9"}))) for shape in set(numbers)]
    return "," if any(it.comma and not it.point for it in meanings) else "."


def numbers_in(text: Scalars, mark: str) -> pa.Array:
    """Returns the values as floats, with NULL for all that is no number."""
    with suppress(pa.ArrowInvalid):
        if mark == ".":
            values = text.array.cast(pa.float64())
            return pc.if_else(pc.is_finite(values), values, _NO_NUMBER)
    if text.array.nbytes < text.array.get_total_buffer_size() // 2:
        # Shapes are made from all that a buffer holds.
        text = Scalars(pa.concat_arrays([text.array]), "text")
    shapes = [
        it for it in text.shapes if kind_of(it) == "number" and it.count(mark) < 2 and "e" not in it.lower()
    ]
    digits = pc.if_else(text.has_shape(shapes), text.array, NULL_TEXT)
    for character in set("".join(shapes)) - {"9", mark}:
        digits = pc.replace_substring(digits, character, "")
    values = pc.replace_substring(digits, mark, ".").cast(pa.float64())
    negative = [shape for shape in shapes if set(shape) & set("-(\u2212")]
    return pc.if_else(text.has_shape(negative), pc.negate(values), values)


def equal_rows(values: pa.Array, sums: pa.Array) -> pa.Array:
    """Returns the indexes at which a value other than 0 equals its sum, to within `ROUNDING`."""
    error = pc.abs(pc.subtract(values, sums))
    return pc.indices_nonzero(pc.less(error, pc.multiply(pc.abs(values), pa.scalar(ROUNDING))))


def lone_cells(texts: list[Scalars]) -> list[int]:
    """Returns the rows that have a value in only one of several columns, like a page number or a heading."""
    if len(texts) < 2 or sum(not text.array.null_count for text in texts) > 1:
        return []
    filled = reduce(pc.add, (text.array.is_valid().cast(pa.int64()) for text in texts))
    return true_rows(pc.equal(filled, _ONE))


def _after_gaps(lines: pa.Array, texts: list[Scalars]) -> list[int]:
    if lines[-1].as_py() - lines[0].as_py() < len(lines):
        return []
    breaks = reduce(pc.add, (pc.count_substring(text.array, "\n").fill_null(0) for text in texts), _ONE)
    gaps = pc.greater(pc.subtract(lines[1:], lines[:-1]), breaks[:-1])
    return [row + 1 for row in true_rows(gaps)[:_MOST_PICKS]]

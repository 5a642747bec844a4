"""Scores how much a row differs from the rows around it. It compares kinds of cell, gaps and lengths."""

from collections import Counter
from itertools import compress
from typing import NamedTuple

from loader.model.columns.names import match_key
from loader.reading.cells import CLOSING_LABEL, TOTAL, TYPED, has_digit, has_total_label
from loader.reading.chunks import Context
from loader.reading.row_sample import NEIGHBOURS, SampledRow

_ODD_FROM = 4
"""The points from which a row is odd. Most signs give fewer, as one difference is usually a stray value."""
_MOST_WORDS_IN_A_VALUE = 3


class Differences(NamedTuple):
    """The columns in which a row differs from the usual ones."""

    words: list[int]
    """The row has something else where the others have numbers or times."""
    gaps: list[int]
    """The row is blank where no other is."""
    remarks: list[int]
    """The row has the column's name, or a note among short values."""


class UsualRows:
    """Holds what some rows have in common. Their "lead" is the first column in which any has a value."""

    def __init__(self, rows: list[SampledRow], names: list[str], context: Context) -> None:
        self._rows, self._names, self._context = [row for row in rows if not row.is_broken], names, context
        self._values = [[row.cells[at] for row in self._rows if row.cells[at]] for at in range(len(names))]
        self._full = [at for at, values in enumerate(self._values) if len(values) == len(self._rows) > 0]
        """The columns in which every row has a value."""
        self._lead = next((at for at, values in enumerate(self._values) if values), 0)
        self._typed: dict[int, str] = {}
        """The kind of each column that holds numbers or times, but for a few values."""
        for at in (at for at, values in enumerate(self._values) if values):
            [(kind, count)] = Counter(row.kinds[at] for row in self._rows if row.cells[at]).most_common(1)
            if kind in TYPED and 3 * count >= 2 * len(self._values[at]):
                self._typed[at] = kind

    def starts_with_id(self, row: SampledRow) -> bool:
        """True if the row starts with an id or a date as the others do, which totals and notes lack."""
        return row.kinds[self._lead] == self._typed.get(self._lead) and not self._is_labelled(row)

    def _is_labelled(self, row: SampledRow) -> bool:
        """True if the row calls itself a total. "Total Recall" may be data, unless values are missing too."""
        is_full_row = all(row.cells[at] for at in self._full)
        return len(self._names) > 1 and any(
            CLOSING_LABEL.match(cell) or not is_full_row or (at == row.filled[0] and TOTAL.fullmatch(cell))
            for at, cell in enumerate(row.cells[: len(self._names)])
            if has_total_label(cell) and cell not in self._values[at]
        )

    def differences(self, row: SampledRow) -> Differences:
        new = [at for at in row.filled if at < len(self._names) and row.cells[at] not in self._values[at]]
        return Differences(
            [at for at in new if self._typed.get(at, row.kinds[at]) != row.kinds[at]],
            [at for at in self._full if not row.cells[at]],
            [at for at in new if row.kinds[at] == "text" and self._is_remark(row, at)],
        )

    def is_plain(self, row: SampledRow) -> bool:
        """True if the row is as full as the others, and has numbers or times where they do."""
        words, gaps, _ = self.differences(row)
        return not (words or gaps or row.is_broken) and (bool(self._typed) or len(self._full) > 1)

    def is_odd(self, row: SampledRow, is_apart: bool = False) -> bool:
        """True if the row differs enough to be no data. `is_apart` says that an empty line is above it."""
        is_too_long = len(row.cells) > len(self._names) and not is_apart
        is_comparable = bool(self._rows) and any(row.cells[: len(self._names)]) and not is_too_long
        return is_comparable and not self.starts_with_id(row) and self.oddness(row, is_apart) >= _ODD_FROM

    def is_data(self, row: SampledRow) -> bool:
        """True if the row is surely data, like the usual rows."""
        return self.starts_with_id(row) or (self.is_plain(row) and not self.is_odd(row))

    def is_header(self, row: SampledRow) -> bool:
        """True if the row has no number or time, and several words that are no values of their columns."""
        words, _, remarks = self.differences(row)
        return len({*words, *remarks}) > 1 and not row.has_typed

    def is_note(self, row: SampledRow) -> bool:
        """True if the row has one cell, which is no value of its column. A name alone is a sparse row."""
        words, gaps, remarks = self.differences(row)
        is_foreign = words or remarks or (self._has_odd_first_cell(row) and " " in row.cells[self._lead])
        return bool(is_foreign and gaps and len(row.filled) == 1 and not row.is_broken)

    def oddness(self, row: SampledRow, is_apart: bool = False) -> int:
        """Scores the signs that the row is not data. From `_ODD_FROM` points up, it may count as odd."""
        words, gaps, remarks = self.differences(row)
        lead, context = self._lead, self._context
        # Where the table has text, a word is a value like any other.
        strays = [at for at in words if context.settings.infer and not context.is_text(self._names[at])]
        lettered = {row.cells[at] for at in strays if any(map(str.isalpha, row.cells[at]))}
        has_label = lead in words and not has_digit(row.cells[lead])
        lacks_id = lead in gaps and lead in self._typed and len(self._rows) + len(gaps) > 3
        is_thin = len(gaps) > 1 and 2 * len(gaps) >= len(self._full)
        is_new = all(row.cells[at] and row.cells[at] not in self._values[at] for at in self._full)
        # A report of the top ten may end in the total of all, with no label.
        outgrows = len(self._rows) > 2 and any(it > row.sums_above[at] > 9 for at, it in row.numbers.items())
        is_elsewhere = len(gaps) > 1 and not any(compress(self._values, row.cells))
        # In a column that the table has typed, a word alone only makes a bad row.
        is_bad_row = context.is_typed(self._names[lead])
        has_names = is_new and not (self._typed or row.has_typed or row.is_broken)
        without_digits = (at for at in self._full if not any(map(has_digit, self._values[at])))
        counts = [row.cells[at] for at in without_digits if row.kinds[at] == "number" and len(self._rows) > 2]
        signs = (
            (4, self._is_labelled(row)),
            (3, remarks or self._has_odd_first_cell(row)),
            (3, len(remarks) > 1),
            (2, words),
            (2, len(lettered) > 1 and not any(row.kinds[at] == kind for at, kind in self._typed.items())),
            (1, has_label),
            (1, has_label and lead in strays and len(self._full) > 1 and not is_bad_row),
            (1, gaps),
            (1, lead in gaps),
            (2, lead in gaps and (outgrows or is_elsewhere)),
            (2, lacks_id and "text" in row.kinds and row.has_typed),
            (3, is_thin and (is_apart or (len(self._rows) >= NEIGHBOURS and len(self._full) > 2))),
            # A trailer may count its rows in a column of names.
            (2, counts),
            (2, str(row.place) in counts),
            (2, is_apart),
            (1, is_apart and row.is_broken),
            # A second table of nothing but text can only be told by the empty line above its names.
            (2, is_apart and has_names and len(self._names) > 1),
        )
        return sum(points for points, is_shown in signs if is_shown)

    def has_long_label(self, row: SampledRow) -> bool:
        """True if the row's first cell is one word far longer than the others, like Mittelwert below Nord."""
        cell, lengths = row.cells[self._lead], list(map(len, self._values[self._lead]))
        return len(lengths) > 2 and " " not in cell and len(cell) > 1.25 * max(lengths) + 1

    def _has_odd_first_cell(self, row: SampledRow) -> bool:
        """True if the first cell stands out, like Average among K1 and K2, or T where all others are D."""
        cell, values = row.cells[self._lead], self._values[self._lead]
        if len(values) < 3 or not cell or self._lead in self._typed:
            return False
        is_loud = any(test(cell) and not any(map(test, values)) for test in (str.isupper, has_digit))
        return (
            (all(map(has_digit, values)) and not has_digit(cell))
            or (len(set(values)) == 1 and cell != values[0] and len(cell) <= len(values[0]) <= 3)
            or (is_loud and len(row.filled) == 1 < len(self._names))
        )

    def _is_remark(self, row: SampledRow, at: int) -> bool:
        """True if the cell repeats its column's name, or starts the row as a footnote or a sentence would."""
        cell, values, name = row.cells[at], self._values[at], self._names[at]
        if cell == name or (len(name) > 1 and f"_{match_key(name)}_" in f"_{match_key(cell[:200])}_"):
            return not any(name.casefold() in value.casefold() for value in values)
        if at != row.filled[0] or not values:
            return False
        is_footnote = _starts_like_a_footnote(cell) and not any(map(_starts_like_a_footnote, values))
        words, usual = cell.split(), max(len(value.split()) for value in values)
        is_sentence = 2 * sum(not word[0].isupper() for word in words) > len(words) > usual + 1
        is_long = len(words) == 1 and not cell.isascii() and len(cell) > 8 + 2 * max(map(len, values))
        is_prose = (is_sentence or is_long) and not row.has_typed and not cell[0].islower()
        return (is_footnote or is_prose) and (usual <= _MOST_WORDS_IN_A_VALUE or len(self._full) > 1)


def _starts_like_a_footnote(cell: str) -> bool:
    """True if the cell starts as "* provisional" and "Source: survey" do."""
    start = f"{cell[:30]} "
    return (
        (not cell[0].isalnum() and (" " in cell or not cell[1:].isascii()))
        or ": " in start
        or "\uff1a" in start
    )

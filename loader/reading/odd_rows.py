"""Refuses the rows of a text file or a sheet that may not be data: labels, totals, notes and second tables.

A row is judged by how it differs from the rows around it, so that no language is favoured.
"""

import math
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from itertools import takewhile

import pyarrow as pa

from loader.model.columns.names import column_name
from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.reading.advice import to_try
from loader.reading.cells import TOTAL, Cells
from loader.reading.chunks import Chunk, Context, line_range
from loader.reading.even_files import even_files
from loader.reading.grids import distinct_names, unnamed
from loader.reading.headers import Header
from loader.reading.row_sample import EDGE_ROWS, RowSample, SampledRow
from loader.reading.summaries import summary_rows
from loader.reading.types.values import ArrowValues
from loader.reading.usual_rows import UsualRows

_MOST_LABEL_ROWS = 10
_LONGEST_FOOTER = 20


def refusing_odd_rows(
    chunks: Iterable[Chunk], header: Header, context: Context, footer: Callable[[], list[Cells]] = list
) -> Generator[Chunk]:
    """Yields the chunks unchanged, and raises `Rejected` if some row seems not to be data.

    Each chunk is held back until the next has come, so that a closing total is refused as that, and not
    reported as a bad row. `footer` gives the rows that `read.skip_footer` left out, once the chunks have
    ended.
    """
    if context.settings.preset or not context.settings.check_rows:
        yield from chunks
        return
    names = [name or unnamed(at) for at, name in enumerate(distinct_names(header, context))]
    sample, held = RowSample(names, context.detected.get("delimiter", ",")), None
    for chunk in chunks:
        if len(chunk.lines) or chunk.broken or held is None:
            if held:
                is_first = not sample.count
                sample.add(held)
                if is_first:  # A sample of the file may end with this chunk.
                    _OddRowCheck(sample, header, context).check(is_whole=False)
                yield held
            held = chunk
    if held:
        if sample.count or not even_files(held, [0, len(held.lines)], context)[0]:
            sample.add(held)
            odd_rows = _OddRowCheck(sample, header, context)
            odd_rows.check(is_whole=True)
            odd_rows.check_footer(footer())
        yield held


class _OddRowCheck:
    """Goes through a sample of a file's rows, and raises `Rejected` at the first that seems not to be data.

    `UsualRows` and `summary_rows` say which rows are odd. Where such a row stands decides what it is called,
    and which setting is offered: labels at the top, a footer at the end, and subtotals or a second table
    in between. A row is "apart" if an empty line is above it.
    """

    def __init__(self, sample: RowSample, header: Header, context: Context) -> None:
        self._sample, self._header, self._context = sample, header, context
        self._rows, self._names = sample.rows, sample.names
        self._is_double_spaced = len(self._rows) > 2 and self._rows[1].is_apart and self._rows[2].is_apart

    def _usual(self, rows: list[SampledRow]) -> UsualRows:
        return UsualRows(rows, self._names, self._context)

    def _is_off(self, setting: str) -> bool:
        """True if the config sets this count to 0, by which the user says that such rows are data."""
        settings = self._context.settings
        return setting in settings.model_fields_set and not getattr(settings, setting)

    def check(self, is_whole: bool) -> None:
        """Refuses the first odd row. Footers and second tables are judged only if the file `is_whole`."""
        rows = self._rows
        sums = summary_rows(self._sample, is_whole, self._usual)
        if top := self._count_odd_first_rows(sums):
            self._refuse_top(rows[:top])
        if self._is_off("skip_footer"):
            return
        for at in range(1, len(rows)):
            row, is_near_end = rows[at], is_whole and self._sample.count - rows[at].place <= _LONGEST_FOOTER
            is_apart = row.is_apart and not self._is_double_spaced
            if row not in sums and not self._is_suspect(row, rows[at - 1], is_apart, is_near_end):
                continue
            usual, rest = self._usual(rows[max(at - EDGE_ROWS, 0) : at]), rows[at + 1 :]
            is_odd = row in sums or usual.is_odd(row, is_apart)
            words, _, remarks = usual.differences(row)
            is_header = len({*words, *remarks}) > 1 and not row.has_typed
            if is_odd and is_header and is_whole and rest and rest[0].has_typed:
                self._refuse_second_table(at)
            if is_near_end and self._is_footer(row, rest, usual, sums, is_apart):
                self._refuse_footer(at, starts_with_sum=row in sums)
                return
            if row in sums:
                self._refuse_sums([it for it in rows if it in sums])
            if is_odd and (is_apart or is_header) and is_whole:
                self._refuse_second_table(at)
            if is_odd and usual.is_note(row) and not self._will_be_set_aside([row]):
                self._refuse_note(row, usual)

    def _is_footer(
        self,
        row: SampledRow,
        rest: list[SampledRow],
        usual: UsualRows,
        sums: set[SampledRow],
        is_apart: bool,
    ) -> bool:
        """True if the row is odd or set off by an empty line, and none of the `rest` below it is data."""
        if any(
            usual.starts_with_id(it) or (usual.is_plain(it) and not usual.is_odd(it))
            for it in set(rest) - sums
        ):
            return False
        is_notice = len(row.filled) == 1 and any(usual.is_odd(it, True) for it in rest)
        stands_alone = not rest and len(row.filled) > 1 and sum(it.is_apart for it in self._rows) == 1
        is_set_off = (
            is_apart and (is_notice or stands_alone) and not (usual.starts_with_id(row) or row.is_broken)
        )
        return row in sums or is_set_off or usual.is_odd(row, is_apart)

    def _is_suspect(self, row: SampledRow, previous: SampledRow, is_apart: bool, is_near_end: bool) -> bool:
        """True if the row may be odd. This quick test spares most rows the whole one."""
        if is_apart or (is_near_end and TOTAL.fullmatch(row.cells[0])):
            return True
        return row.kinds != previous.kinds and (is_near_end or not row.has_typed)

    def _count_odd_first_rows(self, sums: set[SampledRow]) -> int:
        rows = self._rows[:EDGE_ROWS]
        if self._is_off("skip_below_header") or len(rows) < 2:
            return 0
        # Rows below an empty line may be another table, and are no measure for those above it.
        for count in range(min(_MOST_LABEL_ROWS, len(rows) - 1), 0, -1):
            if rows[count - 1].kinds != rows[count].kinds and rows[count].has_typed:
                body = [
                    rows[count],
                    *takewhile(lambda it: not it.is_apart or self._is_double_spaced, rows[count + 1 :]),
                ]
                usual = self._usual([row for row in body if row.has_typed])
                # Rows that all start with one word, such as Pending, are data with a stray value.
                is_stray = count > 1 and all(
                    it.has_typed and it.cells[0] == rows[0].cells[0] != "" for it in rows[:count]
                )
                if not is_stray and all(row in sums or usual.is_odd(row) for row in rows[:count]):
                    return 0 if self._will_be_set_aside(rows[:count]) else count
        return int(
            rows[0] in sums
            or (bool(TOTAL.fullmatch(rows[0].cells[0])) and self._usual(rows[1:]).is_odd(rows[0]))
        )

    def _will_be_set_aside(self, rows: list[SampledRow]) -> bool:
        """True if the rows will be set aside as bad ones in any case, which the config allows."""
        typed = [at for at, name in enumerate(self._names) if self._context.is_typed(name)]
        return self._context.sets_rows_aside and all(
            row.is_broken or any(row.kinds[at] == "text" for at in typed) for row in rows
        )

    def _refuse_top(self, rows: list[SampledRow]) -> None:
        """Offers to skip these first rows, or to take the last of them as the header."""
        last, count, settings = rows[-1], len(rows), self._context.settings
        cause = f"its first rows, down to line {last.line}, look like labels or totals, unlike those below"
        if self._header.row is None:
            raise _unclear(
                cause, to_try("If they are not data", {"skip_rows": last.line}, count), self._keeping_remedy()
            )
        remedies = [
            to_try("If they are not data", {"skip_below_header": self._header.skipped + count}, count)
        ]
        if len(last.filled) == len(self._names) and not last.has_typed and not settings.skip_below_header:
            remedies.append(to_try(f"If line {last.line} is the header", {"skip_rows": last.line - 1}, count))
        raise _unclear(cause, *remedies, self._keeping_remedy("skip_below_header"))

    def _footer_remedy(self, purpose: str, at: int, starts_with_sum: bool = False) -> list[Remedy]:
        """Offers nothing that would leave out more rows of figures than it keeps, unless they are totals."""
        rows, place = self._rows[at:], self._rows[at].place
        count = lines = self._sample.count - place
        if count - sum(not row.has_typed for row in rows) > max(place, 2) and not starts_with_sum:
            return []
        if "delimiter" in self._context.detected:  # In text, the setting counts lines.
            lines += sum(
                bool(it.strip()) for row in rows for cell in row.cells for it in cell.splitlines()[1:]
            )
        return [to_try(purpose, {"skip_footer": self._context.settings.skip_footer + lines}, count)]

    def _keeping_remedy(self, setting: str | None = None) -> Remedy:
        """Returns the remedy that keeps the rows.

        A setting of 0 turns off only its own check, so it is preferred where it is not in use.
        """
        if setting and not getattr(self._context.settings, setting):
            return to_try("If they are data", {setting: 0})
        return to_try("If they are data", {"check_rows": False})

    def _refuse_footer(self, at: int, starts_with_sum: bool) -> None:
        if not self._will_be_set_aside(self._rows[at:]):
            cause = f"from line {self._rows[at].line} on, its rows look like totals or notes"
            remedies = self._footer_remedy("If they are not data", at, starts_with_sum)
            row, usual = self._rows[at], self._usual(self._rows[max(at - EDGE_ROWS, 0) : at])
            if usual.is_plain(row) and not (starts_with_sum or usual.is_odd(row)):
                # Only an empty line sets the row apart, so `check_footer` would take it for data.
                remedies = [
                    replace(it, settings={**it.settings, "read.check_rows": False}) for it in remedies
                ]
            raise _unclear(cause, *remedies, self._keeping_remedy("skip_footer"))

    def _refuse_sums(self, rows: list[SampledRow]) -> None:
        lines, at = ", ".join(str(row.line) for row in rows[:5]), self._rows.index(rows[0])
        is_near_end = len(rows) == 1 and self._sample.count - rows[0].place <= min(at, 5)
        raise _unclear(
            f"it seems to have subtotals, as a row is the sum of those above it (line {lines})",
            to_try("To read them as rows, which `where` can then drop", {"check_rows": False}),
            *(self._footer_remedy("If the data ends above that line", at, True) if is_near_end else ()),
        )

    def _refuse_note(self, row: SampledRow, usual: UsualRows) -> None:
        """Offers a condition that drops such rows, as `read.nulls` alone would keep them as rows of NULLs."""
        name = column_name(self._names[usual.differences(row).gaps[0]])
        condition = {"where": f'a condition that drops them, such as "$input.{name} IS NOT NULL"'}
        raise _unclear(
            f"line {row.line} has only a note among the rows, such as a page number or a heading",
            replace(to_try("If such lines are not data", {"check_rows": False}, 1), asks=condition),
            "Or have the sender leave them out",
        )

    def _refuse_second_table(self, at: int) -> None:
        """Offers the rows above the one at this index or those below it, and the larger part first."""
        row = self._rows[at]
        if self._will_be_set_aside([row]):
            return
        remedies = self._footer_remedy("To load only the rows above it", at)
        start = next((it for it in self._rows[at:] if len(it.filled) > 1), row)
        if not start.has_typed and self._header.row is not None:
            remedies.append(
                to_try("To load only the rows below it", {"skip_rows": start.line - 1}, start.place)
            )
        raise _unclear(
            f"the rows from line {row.line} on may be another table or section",
            *sorted(remedies, key=lambda remedy: remedy.left_out or 0),
            self._keeping_remedy(),
            "To load several tables, send each as a file of its own",
        )

    def check_footer(self, left_out: list[Cells]) -> None:
        """Refuses a file that lacks the footer that `read.skip_footer` expects, as a row would be lost."""
        if not left_out or len(left_out[0]) < self._header.widths.start:
            return
        usual, above, count = self._usual(self._rows[-EDGE_ROWS:]), self._rows[-1:], self._sample.count
        padded = [[*cells, *[None] * len(self._names)] for cells in left_out[:EDGE_ROWS]]
        columns = (ArrowValues(pa.array(it, pa.string()), "text") for it in zip(*padded, strict=False))
        self._sample.add(Chunk(list(zip(self._names, columns, strict=False)), line_range(0, len(padded))))
        row = self._rows[-len(padded)]
        figures = [(own, row.sums_above[at]) for at, own in row.numbers.items()]
        if row.kinds[0] == "time" or (
            row.kinds[0] == "number" and row.cells[:1] != [it.cells[0] for it in above]
        ):
            is_whole = row.kinds[0] == "time" or (usual.is_plain(row) if above else all(row.cells))
            adds_up = count > 2 and any(abs(own) > 9 and math.isclose(own, total) for own, total in figures)
        else:
            # A footer is expected, so a row with no id of its own need only be near a sum, or count the rows.
            is_whole = usual.is_plain(row) and not usual.is_odd(row)
            adds_up = any(
                math.isclose(own, it, rel_tol=0.01)
                for own, total in figures
                for it in (total, count, count + 2)
            )
        is_data = is_whole and not adds_up and row not in summary_rows(self._sample, True, self._usual)
        if is_data:
            raise Rejected(
                "ambiguous_layout",
                "its footer seems to be missing",
                "If it is cut off, upload it again. If it has no footer, lower `read.skip_footer`",
                Remedy("If that row is the footer", {"read.check_rows": False}),
                detail=", as `read.skip_footer` would leave out a whole row like the others",
            )


def _unclear(cause: str, *remedies: Remedy | str) -> Rejected:
    return Rejected("ambiguous_layout", cause, *remedies)

"""Works out a delimited file's dialect and where its rows begin, from its first lines."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from loader.config.settings.presets import Dialect
from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.reading.cells import filled_cells, is_typed
from loader.reading.chunks import Context
from loader.reading.decoding import count_lines
from loader.reading.delimited.dumps import DialectChoice, two_delimiters
from loader.reading.delimited.layout_checks import check_listed_names, check_one_column
from loader.reading.delimited.rows import UNCLOSED, Row, split_rows
from loader.reading.headers import SAMPLE_ROWS, Header, find_header

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n?|\n|\Z)', re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\s*-?[0-9.]+(,[0-9]+)?\s*")


class TableStart(NamedTuple):
    dialect: Dialect
    header: Header
    above: int
    """How many characters come before the header."""
    offset: int
    """How many characters come before the first row of data."""
    choice: DialectChoice
    """Checks the rest of the file against the dialect, where a preset allows several."""


def sniff(sample: str, context: Context) -> TableStart:
    """Finds the dialect and the header in the start of a file, or refuses the file if they are unclear."""
    settings = context.settings
    delimiter, skipped = settings.delimiter, 0
    if told := _SEP_LINE.match(sample):
        delimiter, skipped = delimiter or told[1], 0 if settings.skip_rows else told.end()
    text = sample[skipped:]
    check_listed_names(text, context)
    choice = DialectChoice(text, context)
    dialect = choice.dialect
    if expected := _as_expected(text, dialect, delimiter, context):
        dialect, rows = expected
        if not settings.names:  # The checks below would all pass on such a header and row.
            width, context.detected["header"] = len(rows[0].cells), "true"
            header = Header(tuple(rows[0].cells), 0, 1, range(width, width + 1), width)
            return TableStart(dialect, header, skipped, skipped + rows[0].end, choice)
    elif delimiter or dialect.from_database:
        dialect = replace(dialect, delimiter=delimiter or dialect.delimiter)
        rows = _sample_rows(text, dialect)
    else:
        dialect, rows = _best_delimiter(text, dialect, context)
    if not dialect.from_database and _is_padded(text, rows, dialect):
        dialect = replace(dialect, padded=True)
        unpadded, rows = rows, _sample_rows(text, dialect)
        if len(rows[0].cells) == 1 and not context.known and not delimiter:
            # The spaces show whether "Doe, John" may be a value, below the header of a single column.
            _header(unpadded, sample, skipped, context)
    if settings.delimiter:
        _check_set_delimiter(rows, text, dialect, context)
    header = _header(rows, sample, skipped, context)
    names = None if header.row is None else rows[header.row]
    if names and names.fault:
        raise Rejected(
            "bad_header",
            f"in the header, {names.fault}",
            "Mend it",
            Remedy("If there are lines above the header", asks={"read.skip_rows": "their number"}),
            Remedy("If it has another delimiter", asks={"read.delimiter": "that one"}),
        )
    if names and len(names.cells) == header.widths.start == 1 and not (delimiter or dialect.from_database):
        # The file has one column, so a mark that splits only some of its values is part of them.
        values = [text[row.start : row.end] for row in rows[header.first_row :] if not row.is_blank]
        check_one_column(text[names.start : names.end], values, context)
        is_decimal = any("," in value for value in values) and all(map(_DECIMAL_COMMA.fullmatch, values))
        dialect = replace(dialect, delimiter=";" if is_decimal else ",", padded=False)
    above = skipped + (names.start if names else 0)
    first = header.first_row
    return TableStart(dialect, header, above, skipped + (rows[first - 1].end if first else 0), choice)


def _as_expected(
    text: str, base: Dialect, delimiter: str | None, context: Context
) -> tuple[Dialect, list[Row]] | None:
    """Returns the dialect and first rows if the file starts as expected.

    Most files start with the table's names and a row of values, so no more rows need be sampled.
    """
    settings = context.settings
    if not context.known or settings.preset or settings.skip_below_header or settings.header is False:
        return None
    for mark in [delimiter] if delimiter else _DELIMITERS:
        dialect = base if mark == base.delimiter else replace(base, delimiter=mark)
        rows = _sample_rows(text, dialect, 2)
        if len(rows) == 2 and not any(row.fault for row in rows):
            names, values = (row.cells for row in rows)
            if context.count_known(names) == len(names) == len(values) > 1:
                is_plain = any(map(is_typed, filled_cells(values))) and not (names[1] or "").startswith(" ")
                return (dialect, rows) if is_plain else None
    return None


def _check_set_delimiter(rows: list[Row], text: str, dialect: Dialect, context: Context) -> None:
    """Refuses a header that only another delimiter splits into the table's names."""
    first = next((row for row in rows if not row.is_blank), None)
    if first is None or len(first.cells) > 1 or any(context.count_known(row.cells) for row in rows):
        return
    for mark in _DELIMITERS.replace(dialect.delimiter, ""):
        [names] = _sample_rows(text[first.start : first.end], replace(dialect, delimiter=mark), 1)
        if context.count_known(names.cells) > 1:
            raise Rejected(
                "bad_header",
                f"its header is split by {mark!r}",
                "Save it with that one",
                Remedy("Or, to have it detected", {"read.delimiter": None}),
                detail=f", but its delimiter is set to {dialect.delimiter!r}",
            )


def _header(rows: list[Row], sample: str, skipped: int, context: Context) -> Header:
    def lines_above(index: int) -> int:
        return (context.settings.skip_rows or 0) + count_lines(sample[: skipped + rows[index].start].encode())

    text = sample[skipped:]
    return find_header([[] if row.is_blank else _cells(row, text) for row in rows], lines_above, context)


def _cells(row: Row, text: str) -> list[str | None]:
    return [*row.cells, text[row.start : row.end].strip()] if row.fault and not row.cells else row.cells


def _sample_rows(text: str, dialect: Dialect, count: int = SAMPLE_ROWS) -> list[Row]:
    rows, left = [], count
    # `read.nulls` does not apply here: a column may be named NA.
    plain = dialect if dialect.nulls == ("",) else replace(dialect, nulls=("",))
    for row in islice(split_rows(text, plain), 50 * SAMPLE_ROWS):
        rows.append(row)
        left -= not row.is_blank
        if not left:
            break
    return rows


def _best_delimiter(text: str, base: Dialect, context: Context) -> tuple[Dialect, list[Row]]:
    usual = _sample_rows(text, base)
    seen = text[: usual[-1].end] if usual else ""
    others = [mark for mark in _DELIMITERS if mark != base.delimiter and mark in seen]
    if not others:
        return base, usual
    tried = {base.delimiter: usual} | {
        mark: _sample_rows(text, replace(base, delimiter=mark)) for mark in others
    }
    scores = {mark: _score(rows, context) for mark, rows in tried.items()}
    widths = {mark: max((len(row.cells) for row in rows), default=0) for mark, rows in tried.items()}
    best, second = sorted(scores, key=lambda mark: (scores[mark], widths[mark]), reverse=True)[:2]
    # A mark that splits far fewer values, such as one comma among a dozen semicolons, is part of a value.
    if scores[best] == scores[second] and scores[best][1] and widths[best] < 3 * widths[second]:
        raise two_delimiters(best, second)
    return replace(base, delimiter=best), tried[best]


def _score(rows: list[Row], context: Context) -> tuple[int, int, int, int]:
    """Rates a delimiter: known names count most, then a run of split rows, then rows of one width."""
    rows = [row for row in rows if not row.is_blank and row.fault != UNCLOSED]
    run = longest = end = 0
    for index, row in enumerate(rows):
        run = run + 1 if len(row.cells) > 1 else 0
        if run and run >= longest:
            longest, end = run, index + 1
    if not longest:
        return 0, 0, 0, 0
    split = rows[end - longest : end]
    widths = Counter(len(row.cells) for row in split if not row.fault)
    known = max(context.count_known(row.cells) for row in split[:3])
    if context.settings.names or context.settings.header is False:
        size = len(context.positions)  # Rows may end in blanks that have no names.
        known = any(len(it.cells) >= size and not (it.fault or any(it.cells[size:])) for it in split)
    return known, longest, max(widths.values(), default=0), end


def _is_padded(text: str, rows: list[Row], dialect: Dialect) -> bool:
    """Says whether a space follows every delimiter, in the header too, as in a typed file."""
    mark = dialect.delimiter
    split = [row for row in rows if len(row.cells) > 1 and not row.is_blank]
    if len(split) < 2 or not (split[0].cells[1] or "").startswith(" ") or mark == " ":
        return False
    seen = text[split[0].start : split[-1].end]
    if dialect.quote:
        quote = re.escape(dialect.quote)
        seen = re.sub(f"{quote}[^{quote}]*{quote}", " x", seen)
    return not re.search(rf"{re.escape(mark)}(?![ \r\n]|{re.escape(mark)}|\Z)", seen)

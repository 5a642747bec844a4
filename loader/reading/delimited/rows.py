"""Splits delimited text row by row. This is slower than `blocks`, but says what is wrong with a row."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from loader.config.settings.presets import Dialect

Cells = list[str | None]
UNCLOSED = "a quote opens and never closes"
_STRAY_QUOTE = (
    "a quoted value goes on after its closing quote (double the quotes inside it, set `read.escape`, "
    'or turn quoting off with `read.quote: ""`)'
)
_C_ESCAPES = {"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "Z": "\x1a"}


class Row(NamedTuple):
    cells: Cells
    start: int
    end: int
    """The offset just past its line end."""
    is_blank: bool
    fault: str | None = None
    """What is wrong with the row's quotes, in words for a message."""


class _Patterns(NamedTuple):
    line: re.Pattern[str]
    cell: re.Pattern[str]
    open_quote: re.Pattern[str]


@lru_cache(maxsize=64)
def _patterns(dialect: Dialect) -> _Patterns:
    mark, quote, escape = map(re.escape, (dialect.delimiter, dialect.quote, dialect.escape))
    line_end = r"\r?\n|\Z" if dialect.from_database else r"\r\n?|\n|\Z"
    escaped = f"|{escape}.?" if escape else ""
    bare = rf"(?P<bare>(?:(?!{mark}|{line_end})(?:[^{escape}\n]{escaped}))*+)"
    inside = f"(?:[^{quote}{escape}]++|{quote}{quote}{escaped})*+" if quote else ""
    if dialect.open_quote_null:
        inside = r'(?:[^"]++|"["0])*+'
    after = rf"(?:(?P<more>{mark})|{line_end})"
    lead = " *+" if dialect.padded else ""
    slack = rf"(?:(?!{mark})[ \t])*+"
    cell = bare
    if quote:
        cell = f"{quote}(?P<quoted>{inside}){quote}{slack}|(?!{quote}){bare}"
    if dialect.open_quote_null:
        cell = f'(?P<null>"N)|{cell}'
    return _Patterns(
        re.compile(r"([^\n]*?)(?:\r?\n|\Z)" if dialect.from_database else r"([^\r\n]*)(?:\r\n?|\n|\Z)"),
        re.compile(f"{lead}(?:{cell}){after}", re.DOTALL),
        re.compile(rf"{lead}{quote}{inside}\Z", re.DOTALL),
    )


def split_rows(text: str, dialect: Dialect) -> Iterator[Row]:
    """Yields the text's rows. One whose fault is `UNCLOSED` is the last, and more text may complete it."""
    patterns = _patterns(dialect)
    quote, escape, nulls = dialect.quote, dialect.escape, frozenset(dialect.nulls)
    start = 0
    while start < len(text):
        found = patterns.line.match(text, start)
        assert found
        line = found[1]
        if (quote and quote in line) or (escape and escape in line):
            row = _quoted_row(text, start, dialect, patterns)
        else:
            parts = line.split(dialect.delimiter)
            if dialect.padded:
                parts = [part.lstrip(" ") for part in parts]
            is_blank = (
                not (line or dialect.width == 1) if dialect.from_database else not "".join(parts).strip()
            )
            row = Row([None if part in nulls else part for part in parts], start, found.end(), is_blank)
        yield row
        start = row.end


def _quoted_row(text: str, start: int, dialect: Dialect, patterns: _Patterns) -> Row:
    cells: Cells = []
    at, is_blank = start, not dialect.from_database
    while found := patterns.cell.match(text, at):
        bare = found["bare"]
        if bare is not None:
            cells.append(None if bare in dialect.nulls else unescape(bare, dialect, is_quoted=False))
        elif found["quoted"] is not None:
            cells.append(unescape(found["quoted"], dialect, is_quoted=True))
        else:
            cells.append(None)
        is_blank = is_blank and not (bare or cells[-1] or "").strip()
        at = found.end()
        if not found["more"]:
            return Row(cells, start, at, is_blank and len(cells) > 1)
    if patterns.open_quote.match(text, at):
        return Row(cells, start, len(text), False, UNCLOSED)
    # The bad row ends with this line. The quote that seemed to close the value may belong to a later row.
    rest = patterns.line.match(text, at)
    assert rest
    return Row(cells, start, rest.end(), False, _STRAY_QUOTE)


def unescape(text: str, dialect: Dialect, is_quoted: bool) -> str:
    escape, quote = dialect.escape, dialect.quote if is_quoted else ""
    if dialect.open_quote_null and quote:
        return re.sub('"(.)', lambda found: "\0" if found[1] == "0" else found[1], text, flags=re.DOTALL)
    if not escape or escape not in text:
        return text.replace(quote * 2, quote) if quote else text

    def meaning(found: re.Match[str]) -> str:
        if found[1] is None:
            return quote
        if dialect.from_database:
            return _C_ESCAPES.get(found[1], found[1])
        # Before anything else, as in C:\temp, the escape is only itself.
        return found[1] if found[1] in (escape, dialect.quote, dialect.delimiter, "\r", "\n") else found[0]

    doubled = f"|{re.escape(quote * 2)}" if quote else ""
    return re.sub(f"{re.escape(escape)}(.){doubled}", meaning, text, flags=re.DOTALL)

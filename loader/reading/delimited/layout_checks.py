"""Refuses text that would split without an error, but into other rows or columns than were meant."""

import re
from collections import Counter
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from loader.model.columns.names import match_key
from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.reading.advice import to_try, unclear
from loader.reading.cells import is_typed
from loader.reading.chunks import Context
from loader.reading.types.values import true_rows

_POSSIBLE_DELIMITERS = (*"\t;|,^~\x01\x1f\u00a6\u00a7\u00fe", "::")
_DELIMITERS_ALSO_IN_VALUES = (" ", ":")
"""Ordinary values hold these too, as 12 Main Street and 10:30 do."""
_EVEN_SHARE = 0.8
"""A character may be the delimiter if it splits this share of the rows into the same number of cells."""
_COMMENT_WITH_NAMES = re.compile(r"#\s*(?:fields|columns)[:\t](.*)", re.IGNORECASE)
_NAME = re.compile(r"[^\s,;|]+")


def check_one_column(header: str, lines: list[str], context: Context) -> None:
    """Refuses a table that would be read as one column, because it lacks a header or a usual delimiter."""
    if context.count_known([header]):
        return
    is_comment = header.startswith("#")
    rows = [line.strip("\r\n") for line in lines if not line.startswith(("#", '"'))]
    for mark in (*_POSSIBLE_DELIMITERS, *_DELIMITERS_ALSO_IN_VALUES):
        names, *split = (row.split(None if mark == " " else mark) for row in (header, *rows))
        widths = Counter(map(len, split))
        width = max(widths, key=widths.__getitem__, default=1)
        if width < 2 or widths[width] < _EVEN_SHARE * len(rows):
            continue
        has_names = len(names) == width and not is_comment
        even = [cells for cells in split if len(cells) == width]
        has_typed_column = any(all(map(is_typed, column)) for column in zip(*even, strict=True))
        if mark in _DELIMITERS_ALSO_IN_VALUES:
            is_table = (has_names or is_comment) and has_typed_column and not any(map(is_typed, rows))
        elif mark == ",":  # Below a plain header, these are decimal commas or make bad rows.
            is_table = is_comment
        else:
            is_table = has_names or is_comment or has_typed_column or mark == "\t"
        if is_table:
            raise _one_column_refusal(
                mark, width, has_names, is_aligned=mark == " " and any("  " in it for it in rows)
            )


def _one_column_refusal(mark: str, width: int, has_names: bool, is_aligned: bool) -> Rejected:
    remedies, otherwise = [to_try("For a single column", {"delimiter": ";" if mark == "," else ","})], ""
    if is_aligned:
        otherwise = "For a table, save it as CSV, as columns that are lined up with spaces cannot be read"
    elif has_names:
        remedies.insert(0, to_try("For a table", {"delimiter": mark}))
    else:
        otherwise = (
            "For a table, set that `read.delimiter`, `read.names`, and `read.skip_rows` for any titles"
        )
    cause = f"it has a single column, unless {mark!r} splits its rows into {width}"
    return unclear(cause, *remedies, otherwise)


def check_listed_names(text: str, context: Context) -> None:
    """Refuses a log that lists its columns in a comment, as its first row would pass for the header."""
    settings = context.settings
    is_settled = settings.names or settings.preset or settings.header is not None
    if is_settled or settings.skip_rows is not None or not text.startswith("#"):
        return
    lines = text.splitlines()
    comments = list(takewhile(lambda line: line.startswith("#") or not line, lines))
    listing = next(filter(None, map(_COMMENT_WITH_NAMES.match, comments)), None)
    if listing is None or len(comments) == len(lines):
        return
    names = _NAME.findall(listing[1])
    for mark in [settings.delimiter] if settings.delimiter else "\t,;| ":
        cells = lines[len(comments)].split(mark)
        is_header = context.count_known(cells) > 1 or set(map(match_key, cells)) & set(map(match_key, names))
        splits_as_header = len(listing[0].split(mark)) == len(cells)
        if len(cells) == len(names) > 1 and not (is_header or splits_as_header):
            skipping = {"read.delimiter": mark, "read.skip_rows": len(comments)}
            raise unclear(
                f"a comment lists its {len(names)} columns, so its first row seems to be data",
                Remedy("If so", skipping, asks={"read.names": "that list"}),
                Remedy("If that row is the header", skipping),
            )


def check_stray_quotes(columns: list[pa.Array], lines: pa.Array, delimiter: str, width: int) -> None:
    """Refuses a quote that is only text, but pairs with a later one and joins several rows."""
    for column in columns:
        breaks = pc.count_substring_regex(column, r"[\r\n]+")
        # The value holds as many delimiters as the rows that it would have swallowed.
        fits = pc.equal(pc.count_substring(column, delimiter), pc.multiply(breaks, width - 1))
        for row in true_rows(pc.and_(fits, pc.greater(breaks, 0))):
            cells = [cells[row].as_py() or "" for cells in columns] + [""] * (width - len(columns))
            check_stray_quote_in_row(cells, lines[row].as_py(), delimiter, width)


def check_stray_quote_in_row(cells: list[str], line: int, delimiter: str, width: int) -> None:
    """Refuses a row whose quoted value spans lines that each look like a whole row of `width` cells."""
    rows = [text.split(delimiter) for text in delimiter.join(cells).splitlines() if text]
    if width < 2 or len(rows) < 2 or any(len(row) != width for row in rows):
        return
    # An address of two lines may hold the right number of commas by chance, so more must agree.
    has_typed_column = any(all(map(is_typed, column)) for column in zip(*rows, strict=True))
    is_all_text = len(rows) > 2 and not any(map(is_typed, cells))
    if has_typed_column or is_all_text or delimiter == "\t":
        raise unclear(
            f"a quote at line {line} makes one row of {len(rows)} lines, each of which looks like a row",
            to_try("If quotes are only text", {"quote": ""}),
            to_try("If this is one value", {"quote": '"'}),
        )

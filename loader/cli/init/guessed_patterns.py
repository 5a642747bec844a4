"""Guesses a `files` pattern from a sample's name, as `sales/{day}.csv` from `sales/2025-01-31.csv`."""

import re
from datetime import date

from loader.model.columns.names import column_name
from loader.model.frozen import frozen

_DAY = re.compile(r"(?<!\d)(?:19|20)\d\d(-?)\d\d\1\d\d(?!\d)")
_SPECIAL = re.compile(r"[{}*\\]")
_SERIAL = re.compile(r"[\W_]*\d.*")


@frozen
class PatternGuess:
    folder: str
    """The pattern for the file's folder, with its final slash."""
    stem: str
    """The file's name up to its first digit."""
    extension: str
    dated: str | None
    """A pattern for the file's name with {day}, if it has a date and the folder has none."""
    path_columns: tuple[str, ...]
    folder_name: str
    """The deepest folder that is no date, number or `key=value`, as `sales` in `eu/sales/2025/a.csv`."""


def guess_pattern(name: str) -> PatternGuess:
    *folders, base = name.split("/")
    patterns: list[str] = []
    path_columns, named = [], ""
    for folder in folders:
        column, equals, value = folder.partition("=")
        is_first_day = _is_day(value or folder) and not any("{day}" in it for it in patterns)
        if equals and column.isidentifier():
            patterns.append(f"{column}={'{day}' if is_first_day else '*'}")
            path_columns.append(column)
        elif is_first_day or re.fullmatch(r"[\d\W_TZ]*\d[\d\W_TZ]*", folder):
            patterns.append("{day}" if is_first_day else "*")
        else:
            patterns.append(literal(folder))
            named = folder
    extension = found[0] if (found := re.search(r"(\.[A-Za-z][A-Za-z0-9]{0,7}){1,2}$", base)) else ""
    bare, folder = base.removesuffix(extension), "".join(f"{it}/" for it in patterns)
    dated = None
    if "{day}" not in folder and (day := _DAY.search(bare)) and _is_day(day[0]):
        before, after = bare[: day.start()], bare[day.end() :]
        if not re.search(r"\d", before + after):
            dated = f"{literal(before)}{{day}}{literal(after)}{extension}"
    return PatternGuess(folder, _SERIAL.sub("", bare), extension, dated, tuple(path_columns), named)


def literal(text: str) -> str:
    """Returns a pattern that matches the text. Patterns have no escapes, so `a{1}` becomes `a*1*`."""
    return re.sub(r"\*+", "*", _SPECIAL.sub("*", text))


def as_name(text: str, otherwise: str) -> str:
    """Makes the text a lower-case name for a table or dataset. Returns `otherwise` if nothing is left."""
    return re.sub(r"[^a-z0-9]+", "_", column_name(text).lower()).strip("_")[:60] or otherwise


def _is_day(text: str) -> bool:
    try:
        return bool(_DAY.fullmatch(text) and date.fromisoformat(text))
    except ValueError:
        return False

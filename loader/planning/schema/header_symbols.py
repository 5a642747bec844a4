"""Holds a file in which a header's symbols have changed, as from `Margin ($)` to `Margin (%)`.

Names are matched without their symbols, so both would be stored in one column, with different meanings.
"""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from loader.model.columns.names import column_name, match_key
from loader.model.errors import Held
from loader.model.faults import FORCE, MIGRATE, Remedy
from loader.planning.schema.inputs import ReadReport
from loader.planning.schema.known_columns import KnownColumns

_HEADER = "$header."
"""Starts the keys of `KnownColumns.inferred` that hold each column's first header with symbols."""
_SIGNS = re.compile(r"[%‰#&@*]|(?<![\w ])-|-(?![\w ])")


def check_symbols(known: KnownColumns, report: ReadReport) -> None:
    first: dict[str, str] = {}
    for key, header in _headers_with_symbols(known, report):
        earlier = known.inferred.get(_HEADER + key) or first.setdefault(key, header)
        if _symbols(earlier) != _symbols(header):
            if "." in key:
                raise _nested_key_hold(key, earlier, header)
            name = known.inputs[key].field.name if key in known.inputs else column_name(header)
            raise Held(
                "likely_rename",
                f"It has {header!r}, which would be stored in {name}, but that column has been {earlier!r}",
                Remedy("If they are the same", adds={f"columns.{name}.aliases": [header]}),
                Remedy(
                    "If not, to give it a column of its own",
                    adds={f"columns.{name.rstrip('_')}_2.aliases": [header]},
                ),
            )


def header_notes(
    known: KnownColumns, report: ReadReport, stored: Collection[str], *, force: bool
) -> dict[str, str]:
    """Returns the headers to remember for the columns `stored`. Only a forced file replaces one."""
    notes = {key: value for key, value in known.inferred.items() if key.startswith(_HEADER)}
    for key, header in _headers_with_symbols(known, report):
        if key.partition(".")[0] in stored and (force or _HEADER + key not in notes):
            notes[_HEADER + key] = header
    return notes


def _nested_key_hold(path: str, earlier: str, key: str) -> Held:
    return Held(
        "likely_rename",
        f"it has the key {key!r}, which would be stored in {path}, but that field has been {earlier!r}",
        Remedy(f"To keep them apart, declare {path.partition('.')[0]} as JSON", command=MIGRATE),
        Remedy("If they are the same", command=FORCE),
    )


def _headers_with_symbols(known: KnownColumns, report: ReadReport) -> list[tuple[str, str]]:
    """Returns each header or nested key that has symbols, after its column's key. Aliases are left out."""
    aliases = {alias.strip().casefold() for column in known.columns.values() for alias in column.aliases}
    return [
        (key, header)
        for header, column in report.headers
        if column
        and (key := match_key(header)) == match_key(column)
        and header.strip().casefold() not in aliases
        and _symbols(header)
    ] + [
        (".".join(map(match_key, path.split("."))), key) for key, path in report.nested_keys if _symbols(key)
    ]


@lru_cache(maxsize=16384)
def _symbols(header: str) -> list[str]:
    """Returns the signs in a header that carry meaning, such as $ and %."""
    text = unicodedata.normalize("NFKC", header)
    return sorted([*(char for char in text if unicodedata.category(char)[0] == "S"), *_SIGNS.findall(text)])

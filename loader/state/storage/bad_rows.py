"""Bad rows in the state store, as JSON Lines.

A line has the public fields of `BadRow.summary`, and all of the row's faults.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pydantic import ConfigDict, TypeAdapter

from loader.model.faults import BadRow, Fault
from loader.model.ports import Store
from loader.state.storage.upgrades import upgraded_bad_row

_PART_BYTES = 8 * 2**20
_FAULTS = TypeAdapter(tuple[Fault, ...], config=ConfigDict(defer_build=True))


def encode(row: BadRow) -> bytes:
    faults = _FAULTS.dump_python(row.faults, exclude_defaults=True)
    return json.dumps(row.summary() | {"faults": faults}).encode() + b"\n"


def decode(lines: Iterable[bytes]) -> Iterator[BadRow]:
    """Yields the row of each line. A line that somebody has blanked out gives none."""
    for line in lines:
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            stored = upgraded_bad_row(json.loads(line))
            yield BadRow(_FAULTS.validate_python(stored["faults"]), stored["row"])


def read(store: Store, key: str, *, hides_values: bool) -> Iterator[BadRow]:
    """Yields the rows of an object, which is fetched a part at a time. One that has expired gives none.

    With `hides_values`, as for a table with private columns, the rows quote no value of their file.
    """
    for row in decode(_lines(store, key)):
        yield row.without_values() if hides_values else row


def _lines(store: Store, key: str) -> Iterator[bytes]:
    start, rest = 0, b""
    while True:
        part = store.read(key, start, _PART_BYTES)
        *lines, rest = (rest + part).split(b"\n")
        yield from lines
        if len(part) < _PART_BYTES:
            yield rest
            return
        start += _PART_BYTES

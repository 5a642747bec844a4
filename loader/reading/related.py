"""Gives rows the values from outside them that the table's SQL reads, such as `$input._parent.id`.

Such "related" values come from the parent of an unnested element, or from another kind of line in the file.
Many rows share them, so only the fields that are read are copied.
"""

from collections.abc import Iterable
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from loader.model.columns.names import column_name, match_key
from loader.model.errors import Rejected
from loader.reading import limits
from loader.reading.types.values import Members, ObjectValues, Values

Path = tuple[str, ...]


class Objects(Values):
    """An object in every row, put together from a column for each of its fields."""

    forms = frozenset(["struct"])

    def __init__(self, members: Members, count: int) -> None:
        self.members, self._count = members, count

    def __len__(self) -> int:
        return self._count

    def is_null(self) -> pa.Array:
        return pa.repeat(False, len(self))

    def take(self, rows: pa.Array) -> Values:
        return Objects([(name, values.take(rows)) for name, values in self.members], len(rows))


class Repeated(Objects):
    """Stands for `source.take(rows)` without copying anything, as the SQL may read only a few fields."""

    def __init__(self, source: Values, rows: pa.Array) -> None:
        self.source, self.rows, self._count = source, rows, len(rows)

    @cached_property
    def members(self) -> Members:
        return [(name, Repeated(values, self.rows)) for name, values in self.source.members]


def _copied(values: Values) -> Values:
    """Makes the copies that `Repeated` has put off, or refuses the file if they would be too large."""
    if not isinstance(values, Objects):
        return values
    if not isinstance(values, Repeated):
        return Objects([(name, _copied(it)) for name, it in values.members], len(values))
    source = _copied(values.source)
    if (array := source.scalars.array).type in (pa.string(), pa.binary()):
        size = pc.sum(pc.binary_length(array).take(values.rows)).as_py() or 0
        if size > limits.FREE_VALUE_BYTES:
            raise Rejected(
                "file_too_large",
                f"a value that many rows share grows past {limits.spell_size(limits.FREE_VALUE_BYTES)}",
                "Load it into a table of its own, and give the rows only its id",
            )
    return source.take(values.rows)


def related_columns(whole: Values, paths: Iterable[Path], found: set[Path], above: Path = ()) -> Members:
    """Returns the fields of `whole` that the paths lead to. An inner field that the file lacks is NULL.

    The paths that the file has are added to `found`, as match keys. `above` is the path of `whole` itself.
    """
    wanted: dict[str, list[Path]] = {}
    for path in paths:
        wanted.setdefault(match_key(path[0]), []).append(path)
    parts: Members = []
    for key, inside in wanted.items():
        if (values := whole.member(key)) is not None:
            found.add((*above, key))
        elif above:
            values = ObjectValues([None] * len(whole))
        else:
            continue  # The table gets this value from files of another entry of `files`.
        if all(len(path) > 1 for path in inside):
            fields = related_columns(values, [path[1:] for path in inside], found, (*above, key))
            values = Objects(fields, len(whole))
        parts.append((column_name(inside[0][0]), _copied(values)))
    return parts

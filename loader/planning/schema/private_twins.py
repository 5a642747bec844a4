"""Holds a delivery with a new column whose name suggests that it repeats a private column's values.

Under `exclude: [ssn]`, a file that starts to bring `ssn_no` would have the same secret stored after all. Such
a column is called a twin. Only the names are compared.
"""

import re
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from loader.model.columns.names import match_key
from loader.model.errors import Held
from loader.model.faults import Remedy
from loader.model.values import Field
from loader.model.wording import listed
from loader.planning.schema.changes import describe_type
from loader.planning.schema.inputs import ReadReport
from loader.planning.schema.known_columns import KnownColumns

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
_NUMBER_WORDS = frozenset(("no", "nr", "nbr", "num", "number", "id", "code"))
_AFFIXES = _NUMBER_WORDS | {
    "", "s", "raw", "old", "new", "alt", "full", "last", "plain", "text", "value", "copy", "orig",
    "user", "customer", "cust", "client", "employee", "emp", "member", "patient", "spouse", "home", "work",
}  # fmt: skip
_DISTINCTIVE_LENGTH = 5
"""A shorter name turns up inside unrelated words, as `pin` does in `shipping`."""


def check_twins(known: KnownColumns, report: ReadReport, new: list[tuple[str, ...]]) -> None:
    """Raises `Held` if a new column or nested field is named like a private one.

    `new` has their paths, such as ("ssn_no",) or ("person", "ssn"). A column is private if it is excluded, or
    if its `expr` hides the file's value, as a hash does.
    """
    hidden = {
        name: [name, *(known.columns[key].aliases if key in known.columns else ())]
        for key, name in known.private.items()
        if key in known.excluded or name in known.hidden
    }
    twins = {
        path: private
        for path in new
        if match_key(path[0]) not in known.excluded
        for private, spellings in hidden.items()
        if any(is_twin(path[-1], it) for it in spellings)
    }
    if not twins:
        return
    is_nested = any(len(path) > 1 for path in twins)
    fields = {it.field.name: it.field for it in report.columns}
    columns = list(dict.fromkeys(path[0] for path in twins))
    entries = {
        f"columns.{name}": _declaration(fields[name], [path for path in twins if path[0] == name])
        for name in columns
    }
    private = listed(list(dict.fromkeys(twins.values())))
    raise Held(
        "likely_rename",
        f"It brings {listed(['.'.join(path) for path in twins])}",
        Remedy("If so", adds={"exclude": columns}),
        "Then give the other fields that you want a column with an `expr`" if is_nested else "",
        Remedy("If not", entries),
        detail=f", which may hold the values of the private {private}",
    )


def _declaration(column: Field, paths: list[tuple[str, ...]]) -> object:
    """Returns a value for `columns` that names these fields of a column, and leaves the rest inferred."""

    def with_only(field: Field, wanted: list[tuple[str, ...]]) -> Field:
        inside = ((it, [path[1:] for path in wanted if path[1:2] == (it.name,)]) for it in field.fields)
        kept = tuple(with_only(it, below) for it, below in inside if below)
        return replace(field, fields=kept or field.fields)

    if all(len(path) == 1 for path in paths):
        return {}
    return describe_type(with_only(column, paths))


@lru_cache(maxsize=16384)
def is_twin(name: str, private: str) -> bool:
    """True if a name looks like another name for the private column, as `customer_ssn` does for `ssn`."""
    words, private_words = words_of(name), words_of(private)
    whole, wanted = "".join(words), "".join(private_words)
    subject = [word for word in private_words if word not in _NUMBER_WORDS]
    if not subject:  # An `id` says nothing about an `order_id`.
        return whole == wanted
    # An example is card_no and card_number.
    if subject == [word for word in words if word not in _NUMBER_WORDS]:
        return True
    if len(wanted) >= _DISTINCTIVE_LENGTH:
        return wanted in whole
    breaks = [0, *accumulate(map(len, words))]
    return any(
        whole[max(at for at in breaks if at <= found.start()) : found.start()] in _AFFIXES
        and whole[found.end() : min(at for at in breaks if at >= found.end())] in _AFFIXES
        for found in re.finditer(re.escape(wanted), whole)
    )


def words_of(name: str) -> list[str]:
    """Splits a name at underscores, capitals and digits, into words in lower case."""
    return [word for word in match_key(_WORD_BREAK.sub("_", name)).split("_") if word]

"""Holds a delivery in which a column seems to have been renamed, or to have come to mean something else.

Loading it would split one column's values over two, or store a private column under its new name.

    check_rename         The file lacks `amount`, and brings `total`.
    check_private_names  The file lacks the excluded `ssn`, and brings `tax_id`.
    check_symbols        The header `Margin ($)` has become `Margin (%)`.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache

from loader.model.columns.fields import by_key
from loader.model.columns.names import column_name, match_key
from loader.model.errors import Held
from loader.model.faults import FORCE, MIGRATE, Remedy
from loader.model.values import Field
from loader.model.wording import listed
from loader.planning.schema.inputs import ReadReport
from loader.planning.schema.known import KnownColumns
from loader.planning.schema.private_twins import check_twins, is_twin
from loader.planning.schema.rename_ranking import Candidate, LikelyRename

_PRIVATE, _HEADER = "$private.", "$header."
"""The inferred types also note, under these prefixes, the private columns and headers that files had."""
_SEEN, _ABSENT = "seen", "absent"
_SIMILAR, _VERY_SIMILAR = 0.6, 0.8
_MOST_COMPARED = 12
_SIGNS = re.compile(r"[%‰#&@*]|(?<![\w ])-|-(?![\w ])")


def check_rename(known: KnownColumns, report: ReadReport, missing: Mapping[str, str]) -> None:
    """Raises `LikelyRename` if the file lacks some columns, and brings new ones that could be the same.

    `missing` maps the `match_key` of each column that it lacks to its name.
    """
    new = {
        key: candidate
        for key, candidate in (_new_columns(known, report) | _ignored_columns(known, report)).items()
        if key not in known.in_statement and key not in known.blank
    }
    # Unknown columns are normal in a first file or when ignored. There, only a similar name is a rename.
    are_normal = not (known.adds_columns and (known.existing or known.settings.schema_fields))
    choices = {}
    for key in list(missing)[:_MOST_COMPARED] if new else ():
        if alike := get_close_matches(key, new, n=len(new), cutoff=_SIMILAR if are_normal else 0):
            choices[_missing_candidate(known, key, missing[key])] = [new[it] for it in alike]
    if choices:
        raise LikelyRename(list(missing.values()), choices, adds_columns=known.adds_columns)


def check_private_names(known: KnownColumns, report: ReadReport, *, hides_names: bool) -> None:
    """Holds a file in which a private column seems renamed, as its values would then be stored.

    A column is private if it is excluded, or replaced by its `expr`. This is checked in JSON too.
    `hides_names` keeps the file's names out of the message, for a header that may be a row of data.
    """
    new = {key: it for key, it in _new_columns(known, report).items() if it.field}
    if not (known.private and known.adds_columns):
        return
    nested = _new_nested_fields(known, report)
    present, choices = _present_private(known, report), {}
    for key, name in known.private.items():
        # Nothing is remembered of an adopted table, so a column counts as seen until a file lacks it.
        has_gone = known.existing and known.inferred.get(_PRIVATE + key) != _ABSENT
        if key in present:
            continue
        moved = [path for path in nested if _resembles(path[-1], name)]
        if moved or (has_gone and nested and not new):
            raise _moved_inside(name, moved or nested)
        found = [it for it in new.values() if has_gone or _resembles(it.name, name)]
        if found:
            choices[_missing_candidate(known, key, name)] = found
    names = [it.name for it in choices]
    if choices and hides_names:
        raise Held(
            "likely_rename",
            f"It lacks the private {listed(names)}, and has only unknown names, which may be values",
            Remedy("If its first row is data", {"read.header": False}),
            Remedy("If not", command=FORCE),
        )
    if choices:
        raise LikelyRename(names, choices, adds_columns=True, is_private=True)
    hidden = (path for path in report.hidden_keys if not known.is_derived(match_key(path[0])))
    check_twins(
        known, report, [*((it.name,) for it in _new_columns(known, report).values()), *nested, *hidden]
    )


def check_symbols(known: KnownColumns, report: ReadReport) -> None:
    """Holds a header whose symbols changed. `Margin ($)` and `Margin (%)` match, but are not one column."""
    first: dict[str, str] = {}
    for key, header in _own_headers(known, report):
        earlier = known.inferred.get(_HEADER + key) or first.setdefault(key, header)
        if _symbols(earlier) != _symbols(header):
            if "." in key:
                raise _nested_symbols(key, earlier, header)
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


def _nested_symbols(path: str, earlier: str, key: str) -> Held:
    return Held(
        "likely_rename",
        f"it has the key {key!r}, which would be stored in {path}, but that field has been {earlier!r}",
        Remedy(f"To keep them apart, declare {path.partition('.')[0]} as JSON", command=MIGRATE),
        Remedy("If they are the same", command=FORCE),
    )


def names_to_remember(
    known: KnownColumns, report: ReadReport, stored: Collection[str], *, force: bool
) -> dict[str, str]:
    """Returns the notes by which later renames are found: the private columns seen, and headers with symbols.

    `stored` has the `match_key` of each of the table's columns. Only `force`, a forced retry, replaces a
    noted header or notes a seen column as absent. Deliveries that leave different notes cannot share a batch,
    so the notes must seldom change.
    """
    memory = {key: value for key, value in known.inferred.items() if key.startswith((_PRIVATE, _HEADER))}
    present = _present_private(known, report)
    for key in known.private if report.rows else ():
        if key in present:
            memory[_PRIVATE + key] = _SEEN
        elif force or _PRIVATE + key not in memory:
            memory[_PRIVATE + key] = _ABSENT
    for key, header in _own_headers(known, report):
        if key.partition(".")[0] in stored and (force or _HEADER + key not in memory):
            memory[_HEADER + key] = header
    return memory


def _new_nested_fields(known: KnownColumns, report: ReadReport) -> list[tuple[str, ...]]:
    """Returns the paths of nested fields that would be stored, and that the table and config both lack."""

    def paths(field: Field, earlier: Field | None) -> Iterator[tuple[str, ...]]:
        had = by_key(earlier.fields if earlier else ())
        for child in field.fields:
            if match_key(child.name) not in had:
                yield field.name, child.name
            yield from ((field.name, *path) for path in paths(child, had.get(match_key(child.name))))

    return [
        path
        for key, field in by_key(it.field for it in report.columns if it.field.fields).items()
        if key not in known.excluded and not known.is_derived(key)
        for path in paths(field, known.inputs[key].field if key in known.inputs else None)
    ]


def _moved_inside(private: str, paths: list[tuple[str, ...]]) -> Held:
    columns = listed(list(dict.fromkeys(path[0] for path in paths)))
    return Held(
        "likely_rename",
        f"It brings {listed(['.'.join(path) for path in paths])}, which may be the private {private} in a "
        "new place",
        f"If so, list {columns} under exclude, and give each field that you want a column with an `expr`",
        Remedy("If not, to store what it brings as it is", command=FORCE),
    )


def _new_columns(known: KnownColumns, report: ReadReport) -> dict[str, Candidate]:
    return {
        key: Candidate(it.field.name, None if it.typing == "unseen" else it.field)
        for it in report.columns
        if (key := match_key(it.field.name)) not in known.inputs
    }


def _ignored_columns(known: KnownColumns, report: ReadReport) -> dict[str, Candidate]:
    unwanted = {match_key(header): header for header, column in report.headers if column is None}
    aliases = (match_key(alias) for column in known.columns.values() for alias in column.aliases)
    meant = {*known.excluded, *known.computed, *aliases, ""}
    return {key: Candidate(column_name(header), None) for key, header in unwanted.items() if key not in meant}


def _missing_candidate(known: KnownColumns, key: str, name: str) -> Candidate:
    given = known.inputs.get(key)
    field: Field | None = given.field if given and given.typing != "unseen" else None
    return Candidate(name, field, is_stored=key in known.table and key not in known.private)


def _present_private(known: KnownColumns, report: ReadReport) -> set[str]:
    """Returns the `match_key` of each private column that the file has, by its name or an alias."""
    headers = {match_key(header) for header, _ in report.headers}
    aliases = {key: map(match_key, column.aliases) for key, column in known.columns.items()}
    return {key for key in known.private if not headers.isdisjoint((key, *aliases.get(key, ())))}


def _resembles(name: str, private: str) -> bool:
    likeness = SequenceMatcher(None, match_key(name), match_key(private)).ratio()
    return is_twin(name, private) or likeness >= _VERY_SIMILAR


def _own_headers(known: KnownColumns, report: ReadReport) -> list[tuple[str, str]]:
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

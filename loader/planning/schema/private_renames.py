"""Holds a file that seems to bring a private column under a new name, such as `tax_id` for `ssn`."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from loader.model.columns.fields import by_key
from loader.model.columns.names import match_key
from loader.model.errors import Held
from loader.model.faults import FORCE, Remedy
from loader.model.values import Field
from loader.model.wording import listed
from loader.planning.schema.inputs import ReadReport
from loader.planning.schema.known_columns import KnownColumns
from loader.planning.schema.private_twins import check_twins, is_twin
from loader.planning.schema.rename_ranking import LikelyRename
from loader.planning.schema.renames import missing_candidate, new_columns

_PRIVATE, _SEEN, _ABSENT = "$private.", "seen", "absent"
"""`_PRIVATE` starts the keys of `KnownColumns.inferred` that say whether files bring each private column."""
_VERY_SIMILAR = 0.8


def check_private_names(known: KnownColumns, report: ReadReport, *, hides_names: bool) -> None:
    """Holds a file in which a private column seems renamed, as its values would then be stored.

    A column is private if it is excluded, or replaced by its `expr`. This is checked in JSON too.
    `hides_names` keeps the file's names out of the message, for a header that may be a row of data.
    """
    new = {key: it for key, it in new_columns(known, report).items() if it.field}
    if not (known.private and known.adds_columns):
        return
    nested = _new_nested_fields(known, report)
    present, choices = _present_private(known, report), {}
    for key, name in known.private.items():
        # A table from before the loader has no notes, so a column counts as seen until a file lacks it.
        has_gone = known.existing and known.inferred.get(_PRIVATE + key) != _ABSENT
        if key in present:
            continue
        moved = [path for path in nested if _resembles(path[-1], name)]
        if moved or (has_gone and nested and not new):
            raise _moved_inside(name, moved or nested)
        found = [it for it in new.values() if has_gone or _resembles(it.name, name)]
        if found:
            choices[missing_candidate(known, key, name)] = found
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
        known, report, [*((it.name,) for it in new_columns(known, report).values()), *nested, *hidden]
    )


def private_notes(known: KnownColumns, report: ReadReport, *, force: bool) -> dict[str, str]:
    """Returns the notes of which private columns files have. Only a forced file makes a seen one absent."""
    notes = {key: value for key, value in known.inferred.items() if key.startswith(_PRIVATE)}
    present = _present_private(known, report)
    for key in known.private if report.rows else ():
        if key in present:
            notes[_PRIVATE + key] = _SEEN
        elif force or _PRIVATE + key not in notes:
            notes[_PRIVATE + key] = _ABSENT
    return notes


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


def _present_private(known: KnownColumns, report: ReadReport) -> set[str]:
    """Returns the `match_key` of each private column that the file has, by its name or an alias."""
    headers = {match_key(header) for header, _ in report.headers}
    aliases = {key: map(match_key, column.aliases) for key, column in known.columns.items()}
    return {key for key in known.private if not headers.isdisjoint((key, *aliases.get(key, ())))}


def _resembles(name: str, private: str) -> bool:
    likeness = SequenceMatcher(None, match_key(name), match_key(private)).ratio()
    return is_twin(name, private) or likeness >= _VERY_SIMILAR

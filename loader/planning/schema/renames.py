"""Holds a file that seems to have renamed a column, as `amount` to `total`, which would split its values."""

from collections.abc import Mapping
from difflib import get_close_matches

from loader.model.columns.names import column_name, match_key
from loader.model.values import Field
from loader.planning.schema.inputs import ReadReport
from loader.planning.schema.known_columns import KnownColumns
from loader.planning.schema.rename_ranking import Candidate, LikelyRename

_SIMILAR, _MOST_COMPARED = 0.6, 12


def check_rename(known: KnownColumns, report: ReadReport, missing: Mapping[str, str]) -> None:
    """Raises `LikelyRename` if the file lacks some columns, and brings new ones that could be the same.

    `missing` maps the `match_key` of each column that it lacks to its name.
    """
    new = {
        key: candidate
        for key, candidate in (new_columns(known, report) | _ignored_columns(known, report)).items()
        if key not in known.in_statement and key not in known.blank
    }
    # Unknown columns are normal in a first file or when ignored. There, only a similar name is a rename.
    are_normal = not (known.adds_columns and (known.existing or known.settings.schema_fields))
    choices = {}
    for key in list(missing)[:_MOST_COMPARED] if new else ():
        if alike := get_close_matches(key, new, n=len(new), cutoff=_SIMILAR if are_normal else 0):
            choices[missing_candidate(known, key, missing[key])] = [new[it] for it in alike]
    if choices:
        raise LikelyRename(list(missing.values()), choices, adds_columns=known.adds_columns)


def new_columns(known: KnownColumns, report: ReadReport) -> dict[str, Candidate]:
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


def missing_candidate(known: KnownColumns, key: str, name: str) -> Candidate:
    given = known.inputs.get(key)
    field: Field | None = given.field if given and given.typing != "unseen" else None
    return Candidate(name, field, is_stored=key in known.table and key not in known.private)

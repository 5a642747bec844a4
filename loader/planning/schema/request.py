"""Builds the reader's requests for a table's files, and combines its reports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from loader.config.column_roles import matching_roles
from loader.config.private_columns import hides_values
from loader.config.related_inputs import removes_children
from loader.config.settings.read import ReadSettings
from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.sql.references import input_columns
from loader.model.values import TableSpec
from loader.planning.schema.differences import hold_if_different
from loader.planning.schema.inputs import InputColumn, ReadReport, ReadRequest
from loader.planning.schema.known_columns import KnownColumns


def read_request(
    settings: TableSettings,
    read: ReadSettings,
    path_values: Mapping[str, str | None],
    existing: TableSpec | None,
    inferred: Mapping[str, str],
) -> ReadRequest:
    """Returns the request for a delivery's first file. Holds a table that its config contradicts.

    `read` and `path_values` are the settings and captures of the pattern that matched the file. `existing` is
    None for a table that is yet to be made, and `inferred` holds the types that earlier files showed.
    """
    if existing:
        hold_if_different(settings, existing)
    known = KnownColumns(settings, existing, inferred)
    unstored = [
        *settings.exclude,
        *(known.columns[key].name for key in known.computed if key not in known.related),
    ]
    dropped = [name for name in unstored if not known.is_used(match_key(name))]
    for name in list(dropped):
        if column := known.columns.get(match_key(name)):
            dropped += column.aliases
    # Nobody can tell which columns a statement reads, so all are staged, though not all are stored.
    takes_new = known.adds_columns or (settings.sql is not None and settings.new_columns == "ignore")
    # A computed key has no value until the SQL runs, so the reader cannot check it for NULL.
    key_is_read = not any(match_key(name) in known.computed for name in settings.key)
    first_order = list(known.ordering)[:1]
    return ReadRequest(
        settings=read,
        columns=tuple(known.inputs.values()),
        positions=_positions(known),
        path_values=_as_columns(path_values, tuple(known.inputs.values())),
        dropped=tuple(dropped),
        secret=(*(name for name in unstored if known.is_used(match_key(name))), *known.protected),
        hides_values=hides_values(settings, existing),
        new_columns="add" if takes_new else settings.new_columns,
        key=tuple(known.inputs[match_key(name)].field.name for name in settings.key) if key_is_read else (),
        groups_by=tuple(
            name
            for setting, name in matching_roles(settings)
            if setting != "key" and match_key(name) not in known.computed
        ),
        key_sources=_key_sources(known),
        ordering=next((known.inputs[key].field.name for key in first_order if key in known.inputs), None),
        max_bad_rows=settings.max_bad_rows.count,
        may_allow_bad_rows=not (settings.deletes_absent_rows or settings.uses_load_jobs),
        related=known.related_paths,
        related_types=known.related_types,
        keeps_childless=removes_children(settings),
    )


def next_request(
    previous: ReadRequest, report: ReadReport, read: ReadSettings, path_values: Mapping[str, str | None]
) -> ReadRequest:
    """Returns the request for the delivery's next file, which starts from the types found so far."""
    return replace(
        previous,
        settings=read,
        columns=report.columns,
        path_values=_as_columns(path_values, report.columns),
    )


def combine_reports(reports: Sequence[ReadReport]) -> ReadReport:
    """Combines the reports of a delivery's files. A column is missing only if no file with rows has it."""
    columns: dict[str, InputColumn] = {}
    for report in reports:
        for column in report.columns:
            if column.typing != "unseen" or column.field.name not in columns:
                columns[column.field.name] = column
    filled = [report for report in reports if report.rows] or reports
    brought: set[str] = set()
    for report in filled:
        brought |= {column.field.name for column in report.columns}.difference(report.missing)
    return ReadReport(
        columns=tuple(columns.values()),
        missing=tuple(name for name in columns if name not in brought),
        nulls=tuple(dict.fromkeys(path for report in filled for path in (*report.nulls, *report.missing))),
        rows=sum(report.rows for report in reports),
        bad_rows=sum(report.bad_rows for report in reports),
        empty_lists=sum(report.empty_lists for report in reports),
        parent_rows=sum(report.parent_rows or 0 for report in reports) or None,
        tabular=all(report.tabular for report in filled),
        detected=reports[0].detected,
        headers=tuple(dict.fromkeys(header for report in filled for header in report.headers)),
        notes=tuple(dict.fromkeys(note for report in reports for note in report.notes)),
        order=tuple(dict.fromkeys(name for report in reports for name in report.order)),
        nested_keys=tuple(dict.fromkeys(key for report in filled for key in report.nested_keys)),
        hidden_keys=tuple(dict.fromkeys(key for report in filled for key in report.hidden_keys)),
        habits=tuple(dict.fromkeys(habit for report in reports for habit in report.habits)),
        dated_ahead=any(report.dated_ahead for report in reports),
    )


def _key_sources(known: KnownColumns) -> tuple[str, ...]:
    """Returns the `match_key` of each of the file's columns that the key is made from, and of its aliases."""
    keys: set[str] = set()
    for key in map(match_key, known.settings.key):
        keys.update(map(match_key, input_columns(known.computed.get(key, "")) or [key]))
    aliases = {match_key(alias) for key, it in known.columns.items() if key in keys for alias in it.aliases}
    return tuple(sorted(keys | aliases))


def _as_columns(values: Mapping[str, str | None], columns: Sequence[InputColumn]) -> dict[str, str | None]:
    """Keys the path's values by the table's column names, less those that are excluded and unread."""
    spelled = {match_key(column.field.name): column.field.name for column in columns} if values else {}
    return {spelled[match_key(name)]: value for name, value in values.items() if match_key(name) in spelled}


def _positions(known: KnownColumns) -> tuple[str, ...]:
    """Returns the columns of a headerless file: the schema file's, the table's, or those under `columns`."""

    def from_files(names: Sequence[str]) -> dict[str, str]:
        keyed = {match_key(name): name for name in names if match_key(name) not in known.path}
        return {key: name for key, name in keyed.items() if not known.is_derived(key) or known.is_used(key)}

    schema = from_files([field.name for field in known.settings.schema_fields])
    table = from_files([field.name for field in known.table.values()])
    listed = from_files([column.name for column in known.settings.columns])
    # `columns` goes before the table where it only adds to it: excluded columns, or new ones at the end.
    adds = (listed.keys() - table.keys()) & known.excluded or list(listed)[: len(table)] == list(table)
    return tuple((schema or (listed if adds and table.keys() <= listed.keys() else table)).values())

"""Gives a column the type that the config's expressions need, where its values would give it another.

A column with no value yet would be a STRING, even as a condition. A column of digits would be a number,
even if an expression hashes it or takes its last four characters.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from loader.config import column_roles as roles
from loader.config.settings.tables import TableSettings
from loader.model.columns.fields import by_key
from loader.model.columns.names import match_key
from loader.model.sql.usage import fields_by_use, paths_used_as_text
from loader.model.values import Field, TableSpec
from loader.planning.schema.inputs import InputColumn, ReadReport, ReadRequest

_CONDITIONS = (("where",), ("delete_when",), ("checks",))
_Expressions = Sequence[tuple[tuple[str, ...], str]]


def typed_by_use(
    settings: TableSettings, existing: TableSpec | None, request: ReadRequest, report: ReadReport
) -> ReadRequest | None:
    """Returns a request to read the delivery again with other types, or None if the types suit the SQL.

    `report` is what reading it by `request` found. `existing` is the table, or None if it has yet to be made.
    """
    expressions = settings.expressions
    expressions += [(("checks",), it.condition) for it in settings.checks if it.condition]
    if not expressions:
        return None
    retyped = _retyped_blank_columns(settings, existing, report, expressions)
    retyped |= _retyped_as_text(settings, existing, report, expressions)
    columns = tuple(retyped.get(match_key(it.field.name), it) for it in request.columns)
    return replace(request, columns=columns) if retyped else None


def _retyped_blank_columns(
    settings: TableSettings, existing: TableSpec | None, report: ReadReport, expressions: _Expressions
) -> dict[str, InputColumn]:
    unseen = {match_key(it.field.name): it for it in report.columns if it.typing == "unseen"}
    # A name that the file lacks may be a slip, unless the file is JSON and `exclude` spells it too.
    blank = unseen.keys() & map(match_key, (*report.order, *(() if report.tabular else settings.exclude)))
    if not (blank and (report.rows or existing)):
        return {}
    typed = tuple(it.field for it in report.columns if it.typing != "unseen")
    target = existing.fields if existing else ()
    return {
        key: replace(unseen[key], field=replace(unseen[key].field, type=field.type), typing="open")
        for path, text in expressions
        for field in fields_by_use(text, typed, target, condition=_is_condition(path))
        if (key := match_key(field.name)) in blank
    }


def _retyped_as_text(
    settings: TableSettings, existing: TableSpec | None, report: ReadReport, expressions: _Expressions
) -> dict[str, InputColumn]:
    paths = {path for _, text in expressions for path in paths_used_as_text(text)}
    if not paths:
        return {}
    # A computed column's type is that of its result, and so says nothing of the file's column.
    settled = {*by_key(existing.fields if existing else ()), *roles.declared_fields(settings)}
    settled -= set(settings.computed_columns)
    return {
        key: replace(it, field=field, typing=it.typing if field.fields else "fixed")
        for it in report.columns
        if (key := match_key(it.field.name)) not in settled
        and (field := _with_text(it.field, (key,), paths)) != it.field
    }


def _with_text(field: Field, path: tuple[str, ...], paths: Collection[tuple[str, ...]]) -> Field:
    if field.fields:
        members = (_with_text(it, (*path, match_key(it.name)), paths) for it in field.fields)
        return replace(field, fields=tuple(members))
    if path in paths and field.type != "BYTES" and field.mode != "REPEATED":
        return Field(field.name, "STRING", field.mode)
    return field


def _is_condition(path: tuple[str, ...]) -> bool:
    return path in _CONDITIONS or (path[0] == "clauses" and path[2] == "if")

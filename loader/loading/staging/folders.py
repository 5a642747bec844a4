"""Reads the files of one delivery, such as a folder's, so that all have the same columns."""

from dataclasses import replace

from loader.config.settings.tables import TableSettings
from loader.intake.routing import Route
from loader.loading.staging.files import FileReader, Part, is_small
from loader.loading.staging.table_to_fit import TableToFit
from loader.model.columns.names import find_field
from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.planning.schema.inputs import ReadReport, ReadRequest
from loader.planning.schema.request import combine_reports, next_request
from loader.state.protocol.batches import Member

_MOST_PASSES = 5


def report_of(parts: list[Part]) -> ReadReport:
    return parts[0].report if len(parts) == 1 else combine_reports([part.report for part in parts])


def read_parts(
    reader: FileReader, member: Member, routes: list[Route], request: ReadRequest, *, sample: bool
) -> list[Part]:
    """Reads a folder's files, some of them again, until all are staged with the same columns and types.

    If one file has INT64 where a later one has NUMERIC, the first is read again as NUMERIC. With `sample`,
    only the start of each file is read.
    """
    parts = {0: reader.read(member, 0, replace(request, sample=True) if sample else request)}
    widest = parts[0]
    if len(routes) == 1:
        return [widest]

    def request_for(index: int) -> ReadRequest:
        return next_request(request, widest.report, routes[index].read, routes[index].path_values)

    def read(index: int) -> Part:
        return reader.read(member, index, replace(request_for(index), sample=sample))

    everything = range(len(routes))
    for _ in range(_MOST_PASSES):
        todo = [i for i in everything if i not in parts or _types(parts[i]) != _types(widest)]
        if not todo:
            return [parts[index] for index in everything]
        parts.update(
            zip(todo, reader.side_by_side(read, todo, lambda i: is_small(member.files[i])), strict=True)
        )
        # One at a time, so that each widens what the one before it left.
        for index in [i for i in todo if parts[i].report.columns != widest.report.columns]:
            parts[index] = widest = read(index)
    raise Rejected(
        "mixed_files",
        "the folder's files cannot be read as one table",
        Remedy(asks={"columns": "the names and types that they share"}),
    )


def _types(part: Part) -> object:
    return part.staged, {column.field for column in part.report.columns}


def check_same_missing_columns(
    settings: TableSettings, table: TableToFit, member: Member, parts: list[Part], report: ReadReport
) -> None:
    """Rejects a folder in which only some files have a column, as one statement cannot treat both."""
    if table.spec is None or settings.missing_columns == "clear":
        return
    if settings.missing_columns == "keep" and not settings.key:
        return
    for file, part in zip(member.files, parts, strict=True):
        lacking = [(name, file.uri) for name in part.report.missing if part.report.rows]
        for name, uri in (*lacking, *((name, f"{file.uri}/{it}") for name, it in part.report.gaps)):
            if name not in report.missing and find_field(table.spec.fields, name):
                raise Rejected(
                    "mixed_files",
                    f"it lacks the column {name}, which other files of its delivery have",
                    "Give them all the same columns",
                    Remedy("Or", {"missing_columns": "clear"}),
                    file=uri,
                )

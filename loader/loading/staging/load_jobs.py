"""`read.engine: bigquery`: turns what the start of each file shows into the settings of a load job."""

import re
from dataclasses import replace

from loader.config.settings.formats import FORMATS, LOAD_JOB_ENCODINGS
from loader.config.settings.read import ReadSettings
from loader.config.settings.tables import TableSettings
from loader.intake.routing import Route
from loader.loading.staging.files import Part
from loader.loading.staging.json_keys import JsonKeys, refusal
from loader.model.columns.names import match_key
from loader.model.columns.traits import leaves
from loader.model.columns.types import TIME_TYPES
from loader.model.values import Field, FileLoad, SourceFile, TimeSpellings
from loader.planning.schema.inputs import ReadReport
from loader.state.protocol.batches import Handover

MAX_LOAD_BYTES = 15 * 1000**4
# This limit is for a gzipped file, or one that may have line ends inside quotes.
MAX_UNSPLIT_BYTES = 4 * 1000**3

_UNSAFE_IN_URI = re.compile(r"[*,?\[\]#\x00-\x1f]|//|^/")
_LOADER_ONLY = ("escape", "decimal", "thousands", "root")
_LAYOUT = (
    "format",
    "compression",
    "encoding",
    "delimiter",
    "quote",
    "header",
    "skip_rows",
    "rows_below_header",
)


def hand_over(
    settings: TableSettings, files: tuple[SourceFile, ...], routes: list[Route], parts: list[Part]
) -> Handover | None:
    """Describes the load job that is to read the files, or returns None if no file has any rows.

    `routes` and `parts` have one item for each file, and a part is what reading the file's first rows found.
    Raises `Rejected` if one load job cannot read the files as the loader would.
    """
    filled = [(file, part) for file, part in zip(files, parts, strict=True) if part.report.rows]
    if not filled:
        return None
    if any(route.path_values != routes[0].path_values for route in routes):
        raise refusal("the folder's files have different path columns, and a load job cannot tell them apart")
    first_file, first = filled[0]
    for file, part in filled:
        _check_file(file, part.report)
        if _layout(part.report) != _layout(first.report):
            raise refusal(f"{file.name} differs from {first_file.name} in its columns or their layout")
    if sum(file.size for file in files) > MAX_LOAD_BYTES:
        raise refusal("it is larger than the 15 TB that one load job takes")

    report, times, remarks = first.report, _time_spellings(routes[0].read), tuple[str, ...]()
    load = FileLoad(tuple(file.uri for file, _ in filled), report.detected["format"])
    sources = {column: header for _, part in filled for header, column in part.report.headers if column}
    if FORMATS[load.format].is_delimited:
        sources = {column: f"c{place}" for place, (_, column) in enumerate(report.headers) if column}
        splits = any(file.size > MAX_UNSPLIT_BYTES for file in files)
        load = replace(_csv(load, report), nulls=routes[0].read.nulls or (), quoted_newlines=not splits)
    elif FORMATS[load.format].is_text:
        if routes[0].read.nulls:
            raise refusal("a load job applies `read.nulls` only to CSV, and this is JSON")
        # A field that the first rows lack may still come later.
        from_path = {match_key(name) for name in routes[0].path_values}
        wanted = [
            it.field
            for it in report.columns
            if match_key(it.field.name) not in from_path or it.field.name in sources
        ]
        keys = JsonKeys(settings, [part.report for _, part in filled], times_as_text=bool(times))
        load = replace(load, fields=keys.schema(wanted), ignores_unknown=settings.new_columns == "ignore")
        sources = {it.name: loaded.name for it, loaded in zip(wanted, load.fields, strict=False)}
        remarks = keys.remarks(wanted)
    elif times and any(it.type in TIME_TYPES for _, it in leaves(it.field for it in report.columns)):
        raise refusal(f"a load job applies no time zone or date format to {load.format}")
    guessed = tuple(column.field.name for column in report.columns if column.typing != "fixed")
    return Handover(load, sources, first.path_literals, guessed, times, remarks)


def _check_file(file: SourceFile, report: ReadReport) -> None:
    detected = report.detected
    file_format, compression = FORMATS[detected["format"]], detected.get("compression")
    if unsafe := _UNSAFE_IN_URI.search(file.name):
        raise refusal(f"the name {file.name} holds {unsafe[0]!r}, which a load job may not take as it is")
    if not file_format.load_job or detected.get("layout", "lines") != "lines":
        raise refusal(
            f"a load job reads only CSV, JSON Lines, Parquet, Avro and ORC, and {file.name} is none"
        )
    if compression and not (compression == "gzip" and file_format.is_text):
        raise refusal(f"a load job cannot read {file_format.name} inside {compression}")
    if compression and file.size > MAX_UNSPLIT_BYTES:
        raise refusal(f"{file.name} is gzipped and larger than 4 GB")
    encoding = LOAD_JOB_ENCODINGS.get(detected.get("encoding", "utf-8"))
    if encoding is None or (not file_format.is_delimited and encoding != "UTF-8"):
        raise refusal(f"a load job cannot read the encoding {detected['encoding']}")
    if detected.get("calendar"):
        raise refusal(f"{file.name} has dates in the Julian calendar, which only the loader converts")
    for setting in _LOADER_ONLY:
        if detected.get(setting) and (setting, detected[setting]) != ("decimal", "."):
            raise refusal(f"{file.name} needs `read.{setting}`, which a load job lacks")


def _layout(report: ReadReport) -> object:
    headers = [column for _, column in report.headers if report.tabular]
    return headers, [report.detected.get(setting) for setting in _LAYOUT]


def _csv(load: FileLoad, report: ReadReport) -> FileLoad:
    """Loads every column as text, by position. The file's own header gave each position its column."""
    detected = report.detected
    return replace(
        load,
        fields=tuple(Field(f"c{place}", "STRING") for place in range(len(report.headers))),
        encoding=LOAD_JOB_ENCODINGS[detected.get("encoding", "utf-8")],
        delimiter=detected.get("delimiter", ","),
        quote=detected.get("quote", '"'),
        skip_rows=sum(int(detected.get(name, 0)) for name in ("skip_rows", "rows_below_header"))
        + (detected.get("header", "true").lower() == "true"),
    )


def _time_spellings(read: ReadSettings) -> TimeSpellings | None:
    given = (next(iter(read.date_format), None), next(iter(read.timestamp_format), None), read.timezone)
    return TimeSpellings(*given) if any(given) else None

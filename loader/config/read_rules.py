"""Validates that the `read` settings of a file pattern or a manifest suit each other and the format."""

import codecs

from loader.config.draft import DraftSettings
from loader.config.settings.formats import CSV, FORMATS, FORMATS_OF_SETTING, LOAD_JOB_ENCODINGS, RECORDS
from loader.config.settings.presets import preset_named
from loader.config.settings.read import LOADER_ONLY, ReadSettings
from loader.model.columns.names import match_key
from loader.model.sql.spelled_times import unknown_directive

BY_LOAD_JOB = "cannot be honoured with engine: bigquery, which hands the file to a load job unread"


def apply_read_rules(read: DraftSettings[ReadSettings]) -> None:
    _check_layout(read)
    _check_format(read)
    if read.settings.preset != "debezium":
        for name in ("decimal_handling", "snapshots"):
            read.refuse(name, "is for preset debezium")
    if read.settings.pgp and not any(secret for _, secret in read.settings.pgp):
        read.fault("pgp", "pgp needs key, passphrase or signer")
    if read.settings.preset:
        read.refuse("unnest", "cannot be used with a preset")
    if read.settings.names:
        if read.settings.header and (read.is_inherited("names") or not read.is_inherited("header")):
            read.refuse("names", "is for files without a header. To rename a column, give it aliases")
        else:
            read.update(header=False)
    if read.settings.skip_below_header and read.settings.header is False:
        read.refuse("skip_below_header", "is for files with a header. Use skip_rows")
    for first, second in (("decimal", "thousands"), ("delimiter", "quote"), ("delimiter", "escape")):
        if (mark := getattr(read.settings, first)) and mark == getattr(read.settings, second):
            read.fault(second, f"{first} and {second} are both {mark!r}; they must differ")
    if read.settings.engine == "bigquery":
        _check_load_job(read)


def _check_layout(read: DraftSettings[ReadSettings]) -> None:
    """Checks `fields` and `records`, which describe lines of fixed width or of several kinds."""
    if not read.settings.records:
        read.refuse("take", "needs records, which lists the kinds of line")
    else:
        read.refuse("fields", "goes under a kind of line, as there are records")
        _check_records(read)
    if not read.settings.has_layout:
        if read.settings.format == RECORDS.name:
            read.fault("format", "format records needs fields or records")
        return
    if read.settings.format in (None, CSV.name):
        read.update(format=RECORDS.name)
    if not any(kind.names for kind in read.settings.records):
        for name in ("delimiter", "quote", "escape", "short_rows"):
            read.refuse(name, "is for delimited lines, and these have fixed widths")


def _check_records(read: DraftSettings[ReadSettings]) -> None:
    settings, owners = read.settings, dict[str, str]()
    if settings.taken_kind is None or not settings.taken_kind.field_names:
        choices = ", ".join(kind.name for kind in settings.records if kind.field_names) or "none has any"
        message = f"take must name the kind of line that gives the rows, one with fields or names: {choices}"
        read.fault("take" if settings.take else "records", message)
    columns = set(map(match_key, settings.column_names))
    for kind in settings.records:
        place = ("records", kind.name)
        if kind.fields and kind.names:
            read.fault(place, f"{kind.name} takes fields, for fixed widths, or names, but not both")
        if kind in settings.related_kinds and match_key(kind.name) in columns:
            read.fault(place, f"$input.{kind.name} would be both a kind of line and a column. Rename one")
        for start in kind.starts:
            if (owner := owners.setdefault(start, kind.name)) != kind.name:
                read.fault(place, f"{owner} and {kind.name} both start with {start!r}")


def _check_format(read: DraftSettings[ReadSettings]) -> None:
    file_format, formats = read.settings.format, preset_named(read.settings.preset).formats
    if formats and file_format and file_format not in formats:
        message = f"preset {read.settings.preset} reads {' or '.join(formats)}, not format {file_format}"
        read.fault("preset", message)
    if file_format:
        formats = (file_format,)
    for name, suited in FORMATS_OF_SETTING.items():
        if formats and set(formats).isdisjoint(suited):
            read.refuse(name, f"is for {' or '.join(suited)}, and these files are {' or '.join(formats)}")


def _check_load_job(read: DraftSettings[ReadSettings]) -> None:
    settings = read.settings
    # Inherited settings are faults too: without them the same file would give other values.
    for name in LOADER_ONLY:
        if (value := getattr(settings, name)) and value != ReadSettings.model_fields[name].default:
            read.fault(name, f"{name} {BY_LOAD_JOB}")
    for name in ("date_format", "timestamp_format"):
        if len(forms := getattr(settings, name)) > 1:
            read.fault(name, f"more than one {name} {BY_LOAD_JOB}")
        elif forms and (directive := unknown_directive(forms[0])):
            read.fault(name, f"{directive} in {name} {BY_LOAD_JOB}")
    if settings.format and not settings.has_layout and not FORMATS[settings.format].load_job:
        read.fault("format", f"format {settings.format} {BY_LOAD_JOB}")
    if len((settings.delimiter or ",").encode()) > 1:
        read.fault("delimiter", f"a delimiter of more than one byte {BY_LOAD_JOB}")
    if codecs.lookup(settings.encoding or "utf-8").name not in LOAD_JOB_ENCODINGS:
        read.fault("encoding", f"this encoding {BY_LOAD_JOB}. Allowed: {', '.join(LOAD_JOB_ENCODINGS)}")

"""Declares the small groups of settings inside a table's, such as `batch`, `history` and `manifest`."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from loader.config.settings import values as v
from loader.config.settings.base import Settings, setting
from loader.config.settings.kinds import JsonSchema, ListOf, Named, Text, Validate, ValueKind, WrittenAs
from loader.config.settings.nodes import Node, Scalar
from loader.config.settings.read import ReadSettings
from loader.model.columns.names import column_name, match_key
from loader.model.values import Field, Partitioning

_Delay = Annotated[timedelta, v.duration("1ms", "24h")]
_Bound = Annotated[int, v.whole_number(-(2**63), 2**63 - 1)]
_Assignments = Annotated[
    tuple[tuple[str, str], ...] | None,
    WrittenAs(Annotated[dict[str, v.Expression], Named(v.COLUMN, match_key)], lambda it: tuple(it.items())),
]


class FilePattern(Settings):
    shorthand = "path"

    path: v.ObjectPattern = setting(..., "A pattern of object names.")
    read: ReadSettings = setting(ReadSettings(), "Laid over the table's own read settings.")


class ColumnSettings(Settings):
    shorthand = "type"

    name: str = ""
    field: v.ColumnType = setting(None, "The type, in GoogleSQL's spelling.", name="type")
    required: v.Boolean = setting(False, "Refuse a NULL.")
    aliases: v.Headers = setting((), "Other names that files give the column.")
    expr: v.Expression | None = setting(None, "Computes the column from $input.")

    def named(self, name: str) -> Self:
        field: Field | None = self.field and replace(self.field, name=column_name(name))
        required = self.required or bool(field and field.mode == "REQUIRED")
        return self.model_copy(update={"name": name, "field": field, "required": required})


class BatchSettings(Settings):
    interval: Annotated[timedelta, v.duration("0s", "24h")] = setting(
        timedelta(seconds=60), "A busy table is written once in this time."
    )
    max_files: Annotated[int, v.whole_number(1, 10_000)] = setting(
        1000, "A batch with this many files is full."
    )
    max_bytes: v.Size = setting(2 * 1024**3, "A batch of this size is full.")


class RetrySettings(Settings):
    initial: _Delay = setting(timedelta(seconds=2), "The first delay.")
    max_delay: _Delay = setting(timedelta(minutes=5), "The longest delay.")
    give_up_after: Annotated[timedelta, v.duration("0s", "365d")] = setting(
        timedelta(hours=24), "After this long the table is held."
    )


class PartitionSettings(Settings):
    shorthand = "column"

    column: v.PartitionColumn | None = setting(None, "Without it: by ingestion time.")
    unit: v.Choice[Literal["hour", "day", "month", "year"]] | None = setting(
        None, "The time that one partition covers."
    )
    range: Annotated[tuple[_Bound, ...] | None, ListOf(3, 3)] = setting(
        None, "Start, end and step, for an INT64 column."
    )
    require_filter: v.Boolean = setting(False, "Queries must filter on the partition column.")

    def partitioning(self) -> Partitioning | None:
        default_unit = None if self.range else "DAY"
        values: dict[str, Any] = dict(self, unit=self.unit.upper() if self.unit else default_unit)
        return Partitioning(**values) if self.model_fields_set else None


class Clause(Settings):
    when: v.Choice[Literal["matched", "not_matched", "not_matched_by_source"]] = setting(..., "Which rows.")
    condition: v.Expression | None = setting(None, "A further condition.", name="if")
    then: v.Choice[Literal["update", "insert", "delete"]] = setting(..., "What happens to them.")
    assignments: _Assignments = setting(None, "Columns and their values. Without it: all.", name="set")


class History(Settings):
    valid_from: v.OwnColumn = setting("valid_from", "The column for when a version begins.", name="from")
    valid_to: v.OwnColumn = setting("valid_to", "The column for when a version ends.", name="to")
    current: v.Off[v.OwnColumn] = setting("is_current", "The BOOL column that marks the open version.")
    open_end: v.Off[v.OpenEnd] = setting(None, "What the open version has as its end, instead of NULL.")
    inclusive_end: v.Boolean = setting(False, "A version ends the day before the next begins.")
    surrogate_key: v.Off[v.OwnColumn] = setting(None, "A column that gets a new UUID for each version.")
    overwrite: v.ColumnNames = setting((), "Columns that change in place and make no version.")


_SOME_YEAR = datetime(2024, 1, 1, tzinfo=UTC)


def _cron(text: str) -> str:
    from cronsim import CronSim, CronSimError  # Only a config with a cron pays for the import.

    if len(fields := text.split()) != 5:
        raise ValueError("it takes five fields: minute, hour, day of the month, month and day of the week")
    try:
        if next(CronSim(text, _SOME_YEAR), None) is None:
            raise ValueError("no date matches it")
    except CronSimError as error:
        raise ValueError(str(error).lower()) from None
    return " ".join(fields)


class ExpectSettings(Settings):
    every: Annotated[timedelta | None, v.duration("1s", "366d")] = setting(
        None, "The longest time from one delivery to the next."
    )
    cron: Annotated[str | None, Text('a cron expression such as "0 6 * * 1-5"', _cron)] = setting(
        None, "The times at which a delivery is due."
    )
    timezone: v.Timezone = setting("UTC", "The zone of cron's times.")
    grace: Annotated[timedelta, v.duration("0s", "366d")] = setting(
        timedelta(0), "How late a delivery may be before it is overdue."
    )


_PROGRAMS = v.choice("sha256sum", "md5sum")


class ManifestSettings(Settings):
    file: v.AnyText = setting(..., "The column that names each data file.")
    root: v.AnyText | None = setting(None, "Where the list of files is in a JSON document.")
    rows: v.AnyText | None = setting(None, "The column with each file's number of rows.")
    size: v.AnyText | None = setting(None, "The column with each file's size.", name="bytes")
    md5: v.AnyText | None = setting(None, "The column with each file's MD5.")
    sha256: v.AnyText | None = setting(None, "The column with each file's SHA-256.")
    read: ReadSettings = setting(ReadSettings(), "Overrides what is detected from the manifest.")

    program: str | None = None
    """The program, sha256sum or md5sum, if the manifest is its output and so has no columns."""


class _OrProgram(ValueKind):
    """Lets `manifest` be the name of a checksum program in place of a mapping."""

    def read(self, node: Node, validate: Validate) -> Any:
        if isinstance(node, Scalar):
            return ManifestSettings.model_construct(file="", program=_PROGRAMS.read(node))
        return validate(node)

    def describe(self, schema: JsonSchema) -> JsonSchema:
        return {"anyOf": [_PROGRAMS.describe({}), schema]}


Manifest = Annotated[ManifestSettings, _OrProgram()]

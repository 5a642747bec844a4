"""Applies all the rules between one table's settings, and reads the SQL and schema files that they name.

The short rules are here. The longer ones are in the other `*_rules.py` modules, which this one calls.
"""

import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

from loader.config.check_rules import apply_check_rules
from loader.config.draft import DraftSettings
from loader.config.files import Find, Read, Unreadable, beside, read_text
from loader.config.mode_rules import apply_mode_rules
from loader.config.name_rules import check_captures, check_columns
from loader.config.read_rules import BY_LOAD_JOB, apply_read_rules
from loader.config.related_inputs import check_related_inputs
from loader.config.schema_file import read_schema_file
from loader.config.settings.modes import MODES
from loader.config.settings.nodes import find, laid_over
from loader.config.settings.read import ReadSettings
from loader.config.settings.sections import FilePattern
from loader.config.settings.tables import TableSettings
from loader.config.variables import expand
from loader.model.patterns.templates import parse_template

MAX_PARTITIONS = 10_000
_NOT_FOR_MANIFESTS = (
    "engine", "preset", "members", "infer", "decimal", "thousands", "date_format", "timestamp_format",
    "timezone", "unnest", "varies",
)  # fmt: skip


class Surroundings(NamedTuple):
    """The files and variables that a config may refer to."""

    location: str
    read: Read
    find: Find
    environ: Mapping[str, str]


def finished_table(name: str, table: DraftSettings[TableSettings], around: Surroundings) -> TableSettings:
    """Returns the table's settings with all rules applied, or raises `Invalid`."""
    if not table.settings.files:
        table.fault("files", "files is required, as a pattern such as sales/*.csv, or a list of them")
    if not table.settings.mode:
        table.fault("mode", f"mode is required, as one of {', '.join(MODES)}")
    table.faults.raise_any()
    table.update(files=tuple(_file_pattern(table, index) for index in range(len(table.settings.files))))
    apply_mode_rules(table)
    _check_manifest(table)
    _check_expect(table)
    apply_check_rules(table)
    _check_retry(table)
    _check_partitioning(table)
    _read_statement(table, around)
    _read_schema(table, around)
    check_captures(name, table)
    check_columns(table)
    check_related_inputs(table)
    table.faults.raise_any()
    return table.settings


def _file_pattern(table: DraftSettings[TableSettings], index: int) -> FilePattern:
    """Returns one pattern of `files`, with its own `read` settings laid over the table's."""
    pattern, (_, node) = table.settings.files[index], find(table.node, "read")
    if "read" in pattern.model_fields_set:
        node = laid_over(node, find(table.node, "files", index, "read")[1])
    read = DraftSettings(ReadSettings.model_validate(node), node, table.line, table.faults)
    apply_read_rules(read)
    return pattern.model_copy(update={"read": read.settings})


def _check_manifest(table: DraftSettings[TableSettings]) -> None:
    if not table.settings.wait_for:
        table.refuse("manifest", "needs wait_for, which gives the manifest's file name")
    manifest = table.settings.manifest
    if manifest is None or manifest.program:
        return
    if manifest.rows and table.settings.uses_load_jobs:
        table.fault(("manifest", "rows"), f"manifest: rows {BY_LOAD_JOB}. Use bytes, md5 or sha256")
    if manifest.root and manifest.read.root:
        table.fault(("manifest", "root"), "manifest: root is also given under read; keep one")
    read = DraftSettings(manifest.read, find(table.node, "manifest", "read")[1], table.line, table.faults)
    for name in _NOT_FOR_MANIFESTS:
        read.refuse(name, "has no effect on a manifest")
    apply_read_rules(read)
    table.update(manifest=manifest.model_copy(update={"read": read.settings}))


def _check_expect(table: DraftSettings[TableSettings]) -> None:
    expect = table.settings.expect
    if expect and bool(expect.every) == bool(expect.cron):
        table.fault("expect", "expect takes either every, such as 1d, or cron")
    elif expect and expect.every and "timezone" in expect.model_fields_set:
        table.fault(("expect", "timezone"), "expect: timezone is for cron, and has no effect on every")


def _check_retry(table: DraftSettings[TableSettings]) -> None:
    retry = table.settings.retry
    if retry.initial <= retry.max_delay:
        return
    if "initial" in retry.model_fields_set:
        message = f"retry: initial is longer than max_delay ({retry.max_delay.total_seconds():g}s)"
        table.fault(("retry", "initial"), message)
    table.update(retry=retry.model_copy(update={"initial": retry.max_delay}))


def _check_partitioning(table: DraftSettings[TableSettings]) -> None:
    if not table.settings.create_table:
        for layout in ("partition_by", "cluster_by"):
            table.refuse(layout, "shapes a table that the loader creates, but create_table is false")
    partitioning = table.settings.partition_by
    if not (partitioning and partitioning.range):
        return
    if partitioning.unit:
        message = "unit is for a time column, and range for an integer one; give one of them"
        table.fault(("partition_by", "unit"), message)
    if not partitioning.column:
        table.fault(("partition_by", "range"), "partition_by: range needs column")
    start, end, step = partitioning.range
    if not (start < end and step > 0 and end - start <= step * MAX_PARTITIONS):
        message = f"partition_by: range is [start, end, step], rising, in at most {MAX_PARTITIONS:,} steps"
        table.fault(("partition_by", "range"), message)


def _read_statement(table: DraftSettings[TableSettings], around: Surroundings) -> None:
    """Replaces `sql` with the text of the file that it names, unless it is a statement already."""
    text = table.settings.sql
    if text is None or "\n" in text or "$" in text or not text.lower().endswith(".sql"):
        return
    location = beside(table.line_of("sql").file, text)
    try:
        table.update(sql=expand(read_text(location, around.read), around.environ).strip())
    except Unreadable as error:
        table.fault("sql", f"sql: {error.at(location)}")
    except ValueError as error:
        table.fault("sql", f"sql: {location}: {error}")


def _read_schema(table: DraftSettings[TableSettings], around: Surroundings) -> None:
    """Reads the `schema` file. A path with captures is left for the router, as each table has its own."""
    if (path := table.settings.schema_template) is None:
        return
    named_in = table.line_of("schema").file
    location = beside(named_in, path)
    table.update(schema_template=None)
    try:
        if parse_template(path).captures:
            table.update(schema_template=_template_from(around.location, named_in, path))
        else:
            table.update(schema_fields=read_schema_file(location, around.read))
    except Unreadable as error:
        table.fault("schema", f"schema: {error.at(location)}")
    except ValueError as error:
        table.fault("schema", f"schema: {error}")


def _template_from(config: str, named_in: str, template: str) -> str:
    """Rewrites a schema's template as a path from the main config, where the router will look for it."""
    if named_in == config or template.startswith("gs://"):
        return template
    folder = PurePath(os.path.relpath(named_in, PurePath(config).parent)).parent
    if {"{", "}"} & set(str(folder)):
        raise ValueError(f"the braces in {folder} would be read as a capture. Rename the folder")
    return (folder / template).as_posix()

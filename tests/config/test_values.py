from datetime import timedelta
from operator import attrgetter

import pytest

from loader.config.settings.sections import Clause, History
from loader.config.settings.values import BadRowLimit
from loader.model.values import Field, Partitioning
from tests.config.helpers import faults, load, one_table, table


@pytest.mark.parametrize(
    ("line", "attribute", "expected"),
    [
        ("batch: {interval: 90s}", "batch.interval", timedelta(seconds=90)),
        ("batch: {interval: 1h30m}", "batch.interval", timedelta(minutes=90)),
        ("batch: {interval: 2 minutes}", "batch.interval", timedelta(minutes=2)),
        ("batch: {interval: 0}", "batch.interval", timedelta(0)),
        ("retry: {initial: 250ms}", "retry.initial", timedelta(milliseconds=250)),
        ("retry: {max_delay: 1s}", "retry.initial", timedelta(seconds=1)),
        ("batch: {max_bytes: 1.5GiB}", "batch.max_bytes", 3 * 2**29),
        ("batch: {max_files: 010}", "batch.max_files", 10),
        ("max_bytes_billed: 10 GB", "max_bytes_billed", 10**10),
        ("max_bytes_billed: 10_000_000", "max_bytes_billed", 10**7),
        ("max_bytes_billed: none", "max_bytes_billed", None),
        ("max_bad_rows: 7", "max_bad_rows", BadRowLimit(count=7)),
        ("max_bad_rows: 0.5%", "max_bad_rows", BadRowLimit(count=None, percent=0.5)),
        ("create_table: No", "create_table", False),
        ("relax_required: TRUE", "relax_required", True),
        ("mode: APPEND", "mode", "append"),
        ("notify: projects/p-1/topics/loads", "notify", "projects/p-1/topics/loads"),
        ("partition_by: day", "partition_by", Partitioning("day")),
        ("partition_by: {unit: hour}", "partition_by", Partitioning(None, "HOUR")),
        (
            "partition_by: {column: n, range: [0, 100, 10]}",
            "partition_by",
            Partitioning("n", None, (0, 100, 10)),
        ),
        (
            "partition_by: {column: d, unit: MONTH, require_filter: true}",
            "partition_by",
            Partitioning("d", "MONTH", None, True),
        ),
        ("cluster_by: []", "cluster_by", ()),
        ("cluster_by: none", "cluster_by", ()),
        ("exclude: none", "exclude", ()),
        ("exclude: [none]", "exclude", ("none",)),
        ("where: none", "where", None),
        ("where: false", "where", "false"),
        ("read: {sheet: none}", "read.sheet", None),
        ("keep_for: 6min", "keep_for", timedelta(minutes=6)),
        (
            "exclude: [no, on, null, 010, 1.10, 2025-01-01]",
            "exclude",
            ("no", "on", "null", "010", "1.10", "2025-01-01"),
        ),
    ],
)
def test_a_table_setting(line, attribute, expected):
    assert attrgetter(attribute)(table(line)) == expected


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("nulls: [NULL, ~, '', NA, \\N]", ("NULL", "~", "", "NA", "\\N")),
        ("nulls: NULL", ("NULL",)),
        ("delimiter: tab", "\t"),
        ("delimiter: '\\t'", "\t"),
        ('delimiter: "\\t"', "\t"),
        ("delimiter: '\\x01'", "\x01"),
        ("delimiter: ' '", " "),
        ("delimiter: '||'", "||"),
        ("quote: ''", ""),
        ("quote: none", ""),
        ("escape: '\\'", "\\"),
        ("sheet: 2025", "2025"),
        ("skip_rows: 0", 0),
        ("timestamp_format: epoch_millis", ("epoch_millis",)),
        ("timezone: Europe/Berlin", "Europe/Berlin"),
        ("encoding: Windows-1252", "Windows-1252"),
        ("date_format: '%d/%m/%Y'", ("%d/%m/%Y",)),
    ],
)
def test_a_read_setting(setting, expected):
    assert getattr(table(f"read: {{{setting}}}").files[0].read, setting.partition(":")[0]) == expected


@pytest.mark.parametrize(
    ("line", "says"),
    [
        (
            "mode: upsrt",
            "scd2, merge, delete_insert, sql, found 'upsrt': did you mean upsert?",
        ),
        ("mode:", "has no value"),
        ("mode: [append]", "found a list"),
        ("batch: {interval: 60}", "give it a unit"),
        ("batch: {interval: 1 month}", "give it a unit"),
        ("batch: {interval: -5s}", "a duration from 0s to 24h"),
        ("batch: {max_files: 0}", "from 1 to 10,000"),
        ("batch: {max_files: 1.5}", "whole number"),
        ("batch: 60s", "expected a mapping of interval, max_files, max_bytes"),
        ("max_bytes_billed: 0", "a size such as"),
        ("max_bytes_billed: 5 GX", "a size such as"),
        ("max_bad_rows: 0.5", "a percentage such as 0.5%"),
        ("max_bad_rows: 101%", "a percentage"),
        ("create_table: maybe", "true or false"),
        ("cluster_by: [a, b, c, d, e]", "at most 4"),
        ("cluster_by: a, b", "write several columns as [a, b]"),
        ("cluster_by: [Unit Cost, unit_cost]", "'unit_cost' repeats 'Unit Cost'"),
        ("cluster_by: [_loader_line]", "reserved"),
        ("partition_by: DATE(ts)", "name the column alone"),
        ("as_of: {day}", "in quotes"),
        ("as_of: '2025-01-01'", "uses no capture"),
        ("as_of: '{day:%d%m}'", "no year"),
        ("as_of: '{day:%Q}'", "a format is made of"),
        ("as_of: '{a:%Y} {b}'", "every capture a format, or none"),
        ("files: gs://b/in/*", "relative to the bucket"),
        ("files: in/", "that is a folder"),
        ("files: in\\*.csv", "separated by /"),
        ("files: in/*.{csv,tsv}", "list several patterns"),
        ("files: in/{day", "a brace has no partner"),
        ("files: in/{y}{m}.csv", "nothing tells where {y} ends"),
        ("files: []", "at least 1"),
        ("files: [{read: {}}]", "path is required"),
        ("wait_for: out/_SUCCESS", "no folder or wildcard"),
        ("notify: a b", "a Pub/Sub topic"),
        ("read: {encoding: utf-9}", "an encoding such as"),
        ("read: {encoding: base64}", "an encoding such as"),
        ("read: {timezone: Mars/Base}", "a time zone such as"),
        ("read: {timezone: ../x}", "a time zone such as"),
        ("read: {delimiter: comma}", "a delimiter such as"),
        ("read: {date_format: DD/MM/YYYY}", "write %Y for the year"),
        ("read: {date_format: '%d/%M/%Y'}", "%M is the minute"),
        ("read: {date_format: '%d/%m'}", "no year"),
        ("read: {timestamp_format: '%d/%m/%Y %H:%M %p'}", "%p would be ignored"),
        ("read: {timestamp_format: '%d/%m/%Y %I:%M'}", "%I needs %p"),
        ("as_of: '{day:%Y%M%d}'", "%M is the minute"),
        ("keep_for: 6m", "write months in days"),
        ("expect: {every: 1M}", "write months in days"),
        ("read: {date_format: '%Y%Y'}", "twice"),
        ("columns: {a: VARCHAR}", "Allowed: STRING, BYTES"),
        ("columns: {a: 'NUMERIC(40, 2)'}", "up to 29 digits"),
        ("columns: {a: ARRAY<ARRAY<INT64>>}", "no ARRAY of ARRAY"),
        ("columns: {a: STRUCT}", "'<' should come next"),
        ("columns: {a: DATE(3)}", "takes no precision"),
        ("columns: {a: RANGE<INT64>}", "a RANGE is of DATE"),
        ("columns: {a: 'STRUCT<x INT64, X STRING>'}", "would match the same column"),
        ("columns: {a: INT64 STRING}", "the end should come before 'STRING'"),
        ("columns: {a: NUMERIC(10,2)}", "put a type that holds a comma in quotes"),
        ("columns: {a: " + "STRUCT<a " * 17 + "INT64" + ">" * 17 + "}", "at most 15 deep"),
        ("columns: {Id: INT64, ID: STRING}", "'ID' repeats 'Id' on line 3"),
        ("columns: [a, b]", "expected a mapping"),
        ("soft_delete: true", "this setting names the column"),
        ("history: {open_end: forever}", "such as 9999-12-31"),
        ("history: {open_end: 9999-13-31}", "such as 9999-12-31"),
        ("delimiter: ';'", "put it under read"),
        ("primary_key: id", "it is called key"),
        ("exclud: [a]", "(did you mean exclude?). Allowed: files, mode, since"),
    ],
)
def test_a_wrong_value_gives_its_line_and_what_is_allowed(line, says):
    (fault,) = faults(one_table(line))
    assert fault.startswith("loader.yaml:3: d.t: ")
    assert says in fault


def test_types():
    settings = table(
        "columns:",
        "  Unit Cost: numeric(10, 2)",
        "  n: INTEGER NOT NULL",
        "  o: ARRAY<STRUCT<`a b` STRING(5) NOT NULL, r RANGE<DATE>, l ARRAY<FLOAT>>>",
        "  untyped:",
    )
    members = (
        Field("a b", "STRING", "REQUIRED", max_length=5),
        Field("r", "RANGE", range_of="DATE"),
        Field("l", "FLOAT64", "REPEATED"),
    )
    assert [(column.field, column.required) for column in settings.columns] == [
        (Field("Unit_Cost", "NUMERIC", precision=10, scale=2), False),
        (Field("n", "INT64", "REQUIRED"), True),
        (Field("o", "STRUCT", "REPEATED", members), False),
        (None, False),
    ]


def test_history_as_documented_is_the_default():
    parts = ("from: valid_from", "to: valid_to", "current: is_current", "open_end: NULL", "surrogate_key:")
    assert table("mode: scd2", "key: id", "history:", *(f"  {part}" for part in parts)).history == History()


def test_history_without_a_flag():
    history = table(
        "mode: scd2", "key: id", "history: {from: a, current: none, open_end: 9999-12-31}"
    ).history
    assert history == History(valid_from="a", current=None, open_end="9999-12-31")


def test_clauses_keep_their_order_and_text():
    settings = table(
        "mode: merge",
        "key: id",
        "clauses:",
        """  - {when: matched, if: "$input.op = 'D'", then: delete}""",
        "  - {when: not_matched_by_source, then: update, set: {active: FALSE, note: NULL}}",
    )
    assert settings.clauses == (
        Clause(when="matched", condition="$input.op = 'D'", then="delete"),
        Clause(
            when="not_matched_by_source", then="update", assignments=(("active", "FALSE"), ("note", "NULL"))
        ),
    )


@pytest.mark.parametrize(
    ("text", "expected"), [("[a, b]", ("a", "b")), ("order", ("order",)), ("DATE(ts)", "DATE(ts)")]
)
def test_identity_is_columns_or_an_expression(text, expected):
    assert table("mode: delete_insert", f"identity: {text}").identity == expected


def test_variables():
    config = load(
        """
        project: ${PROJECT}
        location: ${PLACE:-}
        tables:
          crm_${STAGE:-dev}.t:
            files: ${FOLDER:-in}/$$x/*
            mode: append
            where: $input.a = '$${KEPT}' AND $input.b = '${ODD}'
        """,
        PROJECT="p-1",
        FOLDER="",
        ODD="a: [${B}",
    )
    settings = config.tables["crm_dev.t"]
    assert (config.project, config.location, settings.files[0].path) == ("p-1", None, "in/$x/*")
    assert settings.where == "$input.a = '${KEPT}' AND $input.b = 'a: [${B}'"


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("notify: ${TOPIC}", "the variable TOPIC is not set"),
        ("notify: ${EMPTY}", "the variable EMPTY is empty"),
        ("notify: ${TOPIC-x}", "${NAME:-default}"),
        ("notify: ${A:-${B}}", "${NAME:-default}"),
    ],
)
def test_a_variable_never_falls_back_silently(line, says):
    (fault,) = faults(one_table(line), EMPTY="")
    assert fault.startswith("loader.yaml:3: ")
    assert says in fault

from datetime import timedelta

import pytest

from loader.config.settings.top import Config
from loader.config.settings.values import BadRowLimit
from tests.config.helpers import faults, load, one_table, table

UPSERT = ("mode: upsert", "key: id")
SCD2 = ("mode: scd2", "key: id")
MERGE = ("mode: merge", "key: id")
UPDATE = "clauses: [{when: matched, then: update}]"
LOAD_JOB = "read: {engine: bigquery}"


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        (("key: id",), "key means nothing with mode append; it is for upsert, scd2, merge"),
        (("history: {}", *UPSERT), "it is for scd2"),
        (("keys_stay_in_partition: true",), "means nothing with mode append"),
        (("mode: upsert",), "mode upsert needs key"),
        (MERGE, "mode merge needs clauses"),
        (("mode: sql",), "mode sql needs sql"),
        (("mode: delete_insert",), "needs identity, watermark or both"),
        (("order_by: ts", "snapshot: true", *UPSERT), "cannot go with snapshot"),
        (("soft_delete: gone", *UPSERT), "needs something that deletes"),
        (("max_delete_percent: 10", *UPSERT), "needs snapshot: true"),
        (("max_delete_percent: 10", *MERGE, UPDATE), "needs a not_matched_by_source clause"),
        (("max_bad_rows: 1", "snapshot: true", *SCD2), "must be 0"),
        (("max_bad_rows: 1%", "mode: replace"), "must be 0"),
        (("scope: region", "mode: replace"), "must also be in path_columns"),
        (("path_columns: region",), "no such capture or region= folder"),
        (("as_of: '{day}'",), "as_of uses {day}, which is not in in/*"),
        (("as_of: '{day}'", "files: 'in/{day}.csv'", "wait_for: done"), "not in the folders of"),
        (("as_of: '{d:%Y%m%d}'", "files: 'in/{d:%Y%m%d}.csv'"), "has its format in files"),
        (("schema: '{v}.json'", "files: '{v}/*'"), "a table has one schema"),
        (("schema: gone.json",), "gone.json: there is no such file"),
        (("sql: gone.sql", "mode: sql"), "gone.sql: there is no such file"),
        (("exclude: ID", *UPSERT), "exclude has id, which key needs"),
        (("exclude: a", "columns: {a: {expr: '1'}}"), "no expr or set can write it"),
        (("cluster_by: a", "create_table: false"), "create_table is false"),
        (("cluster_by: a", "columns: {a: FLOAT64}"), "a is FLOAT64, but cluster_by needs"),
        (("partition_by: a", "columns: {a: STRING}"), "needs DATE or DATETIME or TIMESTAMP"),
        (("partition_by: {column: a, unit: hour}", "columns: {a: DATE}"), "needs TIMESTAMP or DATETIME"),
        (("partition_by: {column: a, range: [5, 1, 1]}",), "rising"),
        (("partition_by: {column: a, range: [0, 9, 1], unit: day}",), "give one of them"),
        (("order_by: j", "columns: {j: JSON}", *UPSERT), "j is JSON, but order_by needs"),
        (("columns: {a: {aliases: [B]}, b: INT64}",), "the alias B of a also means b"),
        (("columns: {a: {type: ARRAY<INT64>, required: true}}",), "cannot be required"),
        (("history: {from: a, to: A}", *SCD2), "history.to"),
        (("history: {from: id}", *SCD2), "key cannot have it too"),
        (("history: {overwrite: [id]}", *SCD2), "a key never changes"),
        (("retry: {initial: 10m}",), "longer than max_delay"),
        (
            ("read: {format: parquet, delimiter: ';'}",),
            "for csv or records, and these files are parquet",
        ),
        (("read: {preset: postgres, sheet: a}",), "sheet is for xls or xlsx or xlsb or ods"),
        (("read: {preset: bcp, format: json}",), "preset bcp reads csv"),
        (("read: {header: true, names: [a]}",), "for files without a header"),
        (("read: {decimal: ',', thousands: ','}",), "must differ"),
        (("mode: replace", "read: {preset: dms}"), "feed of changes"),
        (("snapshot: true", "read: {preset: debezium}", *UPSERT), "no snapshot"),
        (("files: [a/*, {path: b/*, read: {preset: dms}}]", "read: {preset: debezium}"), "cannot be ordered"),
        (("read: {engine: bigquery, format: xlsx}",), "engine: bigquery"),
        (("read: {engine: bigquery, decimal: ','}",), "engine: bigquery"),
        (("read: {engine: bigquery, date_format: ['%Y%m%d', '%d/%m/%Y']}",), "more than one date_format"),
        (("read: {engine: bigquery, timestamp_format: '%Y %Z'}",), "%Z in timestamp_format"),
        (("read: {engine: bigquery, preset: mysql}",), "engine: bigquery"),
        (("read: {engine: bigquery, delimiter: '||'}",), "more than one byte"),
        (("read: {engine: bigquery, encoding: cp1252}",), "Allowed: utf-8"),
        (("max_bad_rows: 3", LOAD_JOB), "engine: bigquery"),
        (("relax_required: true", LOAD_JOB), "engine: bigquery"),
        (("duplicates: last", LOAD_JOB, *UPSERT), "Add order_by"),
        (("where: $input._line > 2", LOAD_JOB), "$input._line cannot be honoured"),
        (("where: $input.a >",), "where: it is not valid GoogleSQL"),
        (("delete_when: $target.a = 1", *UPSERT), "$target cannot be used here"),
        (("columns: {a: {expr: 'SUM($input.b)'}}",), "columns: a: expr: "),
        (("identity: TRUE", "mode: delete_insert"), "constant"),
        (("identity: DATE(ts)", "exclude: ts", "mode: delete_insert"), "reads ts, which is excluded"),
        (("sql: SELECT 1 FROM $input", "mode: sql"), "INSERT, UPDATE, DELETE or MERGE"),
    ],
)
def test_a_meaningless_combination_is_refused_at_its_line(lines, says):
    (fault,) = faults(one_table(*lines))
    assert fault.startswith("loader.yaml:3: d.t: ")
    assert says in fault


@pytest.mark.parametrize(
    ("clause", "says"),
    [
        ("{when: matched, then: insert}", "Allowed: update, delete"),
        ("{when: not_matched, then: delete}", "Allowed: insert"),
        ("{when: not_matched_by_source, then: insert}", "Allowed: update, delete"),
        ("{when: not_matched_by_source, then: update}", "needs set"),
        ("{when: matched, then: delete, set: {a: 1}}", "in a clause that deletes"),
        ("{when: matched, then: update, set: {}}", "set is empty"),
        ("{when: matched}", "then is required"),
        ("{when: not_matched_by_source, if: $input.a = 1, then: delete}", "$input cannot be used"),
        ("{when: not_matched, then: insert, set: {a: $target.a}}", "$target cannot be used"),
        ("{when: matched, if: 'EXISTS (SELECT 1 FROM d.x WHERE a = $target.a)', then: delete}", "subquery"),
    ],
)
def test_a_wrong_clause_is_refused_at_its_own_line(clause, says):
    first = "  - {when: matched, if: $input.a = 1, then: update}"
    (fault,) = faults(one_table(*MERGE, "clauses:", first, f"  - {clause}"))
    assert fault.startswith("loader.yaml:7: ")
    assert says in fault


def test_a_clause_without_a_condition_is_the_last_of_its_kind():
    clauses = (
        "  - {when: matched, then: update}",
        "  - {when: not_matched, then: insert}",
        "  - {when: matched, if: $input.a = 1, then: delete}",
    )
    (fault,) = faults(one_table(*MERGE, "clauses:", *clauses))
    assert fault.startswith("loader.yaml:8: d.t: this clause is never reached: the matched clause on line 6")


@pytest.mark.parametrize(
    ("lines", "duplicates", "on_reject"),
    [
        (UPSERT, "last", "continue"),
        ((*SCD2, "snapshot: true"), "reject", "continue"),
        ((*SCD2, "snapshot: true", "duplicates: last"), "last", "continue"),
        ((*MERGE, UPDATE), "reject", "pause"),
        ((*MERGE, UPDATE, "on_reject: continue"), "reject", "continue"),
        (("mode: delete_insert", "watermark: d"), "last", "pause"),
        (("mode: sql", "sql: INSERT $target SELECT * FROM $input"), "last", "pause"),
        ((*UPSERT, LOAD_JOB), "reject", "continue"),
        ((*UPSERT, LOAD_JOB, "order_by: ts"), "last", "continue"),
    ],
)
def test_defaults_that_follow_from_other_settings(lines, duplicates, on_reject):
    settings = table(*lines)
    assert (settings.duplicates, settings.on_reject) == (duplicates, on_reject)


LAYERED = """
    defaults:
      mode: upsert
      key: [id]
      order_by: [ts]
      max_bad_rows: 5
      notify: loads
      batch: {interval: 5s, max_files: 7}
      read: {delimiter: ";", nulls: [NA]}
      columns: {id: STRING, loaded_at: {expr: CURRENT_TIMESTAMP()}}
    tables:
      d.plain:
        files: a/*
      d.own:
        files: [b/*.csv, {path: b/*.txt, read: {delimiter: "|"}}, {path: b/*.orc, read: {format: orc}}]
        key: [code]
        notify: none
        batch: {max_files: 2}
        read: {nulls: []}
        columns: {code: INT64, ID: INT64}
      d.log: {files: c/*, mode: append}
      d.whole: {files: d/*, snapshot: true}
"""


def test_a_tables_own_value_wins_part_by_part():
    plain, own = (load(LAYERED).tables[name] for name in ("d.plain", "d.own"))
    assert (plain.mode, plain.key, plain.notify) == ("upsert", ("id",), "loads")
    assert (own.key, own.notify) == (("code",), None)
    assert (own.batch.interval, own.batch.max_files) == (timedelta(seconds=5), 2)
    assert [(it.read.delimiter, it.read.nulls) for it in own.files] == [(";", ()), ("|", ()), (None, None)]
    assert [column.name for column in own.columns] == ["code", "ID", "loaded_at"]


def test_a_default_passes_by_the_tables_that_it_does_not_suit():
    tables = load(LAYERED).tables
    assert (tables["d.log"].key, tables["d.log"].max_bad_rows) == ((), BadRowLimit(count=5))
    assert (tables["d.whole"].order_by, tables["d.whole"].max_bad_rows) == ((), BadRowLimit(count=0))


def test_names_mean_that_there_is_no_header():
    assert table("read: {names: [a, b]}").files[0].read.header is False
    config = load("defaults: {read: {header: true}}\n" + one_table("read: {names: [a, b]}"))
    assert config.tables["d.t"].files[0].read.header is False


@pytest.mark.parametrize(
    ("names", "says"),
    [
        (["customers"], "it names no dataset"),
        (["my-data.t"], "a dataset's name has letters"),
        (["d.a`b"], "a table's name has letters"),
        (["d." + "t" * 200], "at most 199 characters"),
        (["loader_staging.t"], "for the loader's own tables"),
        (["d.t", "p.d.t"], "'p.d.t' repeats 'd.t' on line 3"),
        (["d.{a}", "d.{b}"], "repeats"),
        (["d.{c}"], "the table's name uses {c}"),
    ],
)
def test_a_wrong_table_name(names, says):
    entries = "".join(f"  {name}: {{files: '{{a}}/{{b}}', mode: append}}\n" for name in names)
    (fault,) = faults(f"project: p\ntables:\n{entries}")
    assert fault.startswith(f"loader.yaml:{2 + len(names)}: ")
    assert says in fault


def test_one_run_reports_every_fault_in_the_order_of_lines():
    found = faults("""
        state_dataset: loader_staging
        mode: append
        tables:
          d.a:
            files: a/*
            mode: upsert
            snapshot: true
            order_by: ts
          d.b:
            files: ${NOWHERE}
            mode: append
            mode: replace
          d.c:
            mode: append
    """)
    assert [int(fault.split(":")[1]) for fault in found] == [1, 2, 6, 8, 10, 12, 13]
    assert "'mode' repeats 'mode' on line 11" in found[5]
    assert "files is required" in found[6]


def test_each_setting_of_the_top_level_takes_effect():
    given = {name: f"own_{name}" for name in ("staging_dataset", "state_dataset", "ledger_dataset")}
    given |= {"project": "own-project", "location": "EU"}
    assert given.keys() == Config.declared().keys() - {"defaults", "include", "tables"}
    config = load(one_table() + "".join(f"{name}: {value}\n" for name, value in given.items()))
    assert {name: getattr(config, name) for name in given} == given


@pytest.mark.parametrize("other", ["loader_state", "loader_staging"])
def test_the_ledgers_need_a_dataset_of_their_own(other):
    [fault] = faults(f"{one_table()}ledger_dataset: {other}\n")
    assert fault.startswith("loader.yaml:5: ledger_dataset must be a dataset of its own")

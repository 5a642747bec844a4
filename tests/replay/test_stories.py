"""Mistakes as people make them. After each, the table is what a fresh load of the remaining files gives."""

import io
import json
import zipfile
from contextlib import closing

import pytest

from loader.replay.requests import Migrate
from tests.replay.test_any_sequence import TABLE, contents
from tests.support.analyzer import analyze_queries
from tests.support.project import Project

UPSERT, SCD2 = {"mode": "upsert", "key": ["id"]}, {"mode": "scd2", "key": ["id"]}
SNAPSHOTS = {"snapshot": True, "max_delete_percent": 100}
BY_DAY = {"files": "{day}_{n}.csv", "as_of": "{day}"}
REPLACES = {"resent": "replace"}
COUNTS = [
    {"when": "matched", "then": "update", "set": {"times": "$target.times + 1"}},
    {"when": "not_matched", "then": "insert", "set": {"id": "$input.id", "times": "1"}},
]
SUMS = (
    "MERGE $target t USING $input i ON t.id = i.id WHEN MATCHED THEN UPDATE SET total = t.total + i.n "
    "WHEN NOT MATCHED THEN INSERT (id, total) VALUES (i.id, i.n)"
)
FILTERED = {"partition_by": {"column": "day", "require_filter": True}}
NESTED = (
    '{"id": %d, "f": %s, "tags": %s, "o": {"a": [1], "b": {"c": null, "d": "x"}}, "j": {"z": 1, "a": [2]}}\n'
)


def archive(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as packed:
        for name, text in members.items():
            packed.writestr(f"{name}.csv", text)
    return data.getvalue()


def change(op, id_, value, lsn):
    row = {"id": id_, "v": value, "w": lsn}
    sides = {"before": row, "after": None} if op == "d" else {"before": None, "after": row}
    source = {"connector": "postgresql", "lsn": lsn, "ts_ms": 1_700_000_000_000 + lsn * 1000}
    return json.dumps({"op": op, **sides, "source": source}) + "\n"


FEED = {"files": "*.json", "read": {"preset": "debezium"}}
CHANGES = [
    ("1.json", change("c", 1, "a", 1) + change("c", 2, "a", 2)),
    ("2.json", change("u", 1, "wrong", 5) + change("d", 2, "a", 6)),
    ("3.json", change("u", 1, "__debezium_unavailable_value", 7)),
]
DAYS = [("1.csv", "id,day\n1,2025-01-01\n2,\n"), ("2.csv", "id,day\n1,2025-01-02\n3,2025-01-03\n")]
DOCUMENTS = [
    ("1.json", NESTED % (1, "0.1", "[]") + NESTED % (2, "1e300", '["a"]')),
    ("2.json", NESTED % (1, "-0.0", '["b"]') + NESTED % (3, "null", "null")),
]
TYPED = {"files": "*.json", "columns": {"j": "JSON", "f": "FLOAT64"}}

# A step is a file and its content, a command and its arguments, or the settings to migrate to.
STORIES = {
    "a column that clauses fill": (
        {"mode": "merge", "key": ["id"], "clauses": COUNTS, "columns": {"times": "INT64"}},
        [("1.csv", "id\n1\n"), ("2.csv", "id\n1\n2\n"), ("3.csv", "id\n2\n"), ("undo", "2.csv"), {}],
    ),
    "a column that a statement fills": (
        {"mode": "sql", "sql": SUMS, "columns": {"id": "INT64", "total": "INT64"}},
        [("1.csv", "id,n\n1,5\n"), ("2.csv", "id,n\n1,700\n"), ("undo", "2.csv"), {}],
    ),
    "a statement that lists no columns": (
        {
            "mode": "sql",
            "sql": "INSERT INTO $target SELECT n, 2 * n FROM $input",
            "columns": {"a": "INT64", "b": "INT64"},
            "exclude": ["n"],
        },
        [("1.csv", "n\n1\n"), ("2.csv", "n\n2\n"), ("undo", "1.csv"), {}],
    ),
    "a rename with a new type": (
        {**UPSERT, "columns": {"code": "INT64"}},
        [("1.csv", "id,code\n1,007\n"), {"columns": {"label": {"type": "STRING", "aliases": ["code"]}}}],
    ),
    "a renamed column still widens": (
        UPSERT,
        [("1.csv", "id,n\n1,7\n"), {"columns": {"m": {"aliases": ["n"]}}}, ("2.csv", "id,n\n2,0.5\n")],
    ),
    "a new type for a table whose only file was undone": (
        UPSERT,
        [
            ("1.csv", "id,n\n1,7\n"),
            ("undo", "1.csv"),
            {"columns": {"n": "DATE"}},
            ("2.csv", "id,n\n1,2025-01-01\n"),
        ],
    ),
    "missing columns are now cleared": (
        UPSERT,
        [("1.csv", "id,n\n1,7\n"), ("2.csv", "id\n1\n"), {"missing_columns": "clear", "cluster_by": ["n"]}],
    ),
    "a column and a type that only the wrong file brought": (
        UPSERT,
        [("1.csv", "id,n\n1,7\n"), ("2.csv", "id,n,x\n1,0.5,a\n"), ("undo", "2.csv"), {}],
    ),
    "two uploads on one day": (
        {**SCD2, **SNAPSHOTS, **BY_DAY, "allow": ["likely_part"]},
        [
            *(
                (f"2025-01-0{day}_{n}.csv", f"id,v\n1,{day}{n}\n{n + 1},0\n")
                for day in (1, 2)
                for n in (1, 2)
            ),
            ("undo", "2025-01-02_2.csv", "2025-01-01_1.csv"),
            ("2025-01-01_3.csv", "id,v\n1,9\n"),
            ("undo", "2025-01-01_3.csv"),
        ],
    ),
    "neighbouring snapshots at once, and the first": (
        {**SCD2, **SNAPSHOTS, **BY_DAY},
        [
            *((f"2025-01-0{day}_1.csv", f"id,v\n1,{day}\n{day + 1},0\n") for day in (1, 2, 3, 4)),
            ("undo", "2025-01-02_1.csv", "2025-01-03_1.csv"),
            ("undo", "2025-01-01_1.csv"),
            ("retry", "2025-01-02_1.csv"),
        ],
    ),
    "an empty snapshot": (
        {**SCD2, **SNAPSHOTS, **BY_DAY},
        [
            *((f"2025-01-0{day}_1.csv", "id,v\n" + "1,1\n" * (day != 2)) for day in (1, 2, 3)),
            ("undo", "2025-01-01_1.csv"),
            ("retry", "2025-01-01_1.csv"),
            ("undo", "2025-01-03_1.csv"),
            ("undo", "2025-01-02_1.csv"),
        ],
    ),
    "a feed": ({**UPSERT, **FEED}, [*CHANGES, ("undo", "2.json"), ("4.json", change("u", 2, "late", 3))]),
    "a feed's history": (
        {**SCD2, **FEED},
        [*CHANGES, ("undo", "2.json"), ("retry", "2.json"), ("undo", "2.json")],
    ),
    "a feed's file sent again": (
        {**UPSERT, **FEED, **REPLACES},
        [*CHANGES, ("2.json", change("c", 3, "right", 5))],
    ),
    "a table that requires a filter": (
        {**UPSERT, **FILTERED},
        [*DAYS, ("undo", "2.csv"), {"columns": {"id": "STRING"}}, {"partition_by": None}],
    ),
    "nested values": ({**UPSERT, **TYPED}, [*DOCUMENTS, ("undo", "2.json"), {}]),
    "nested values in a log": ({"mode": "append", **TYPED}, [*DOCUMENTS, ("undo", "1.json")]),
    "an archive sent again, twice": (
        {"mode": "append", "files": "*.zip", "columns": {"file": {"expr": "$input._file"}}, **REPLACES},
        [
            ("1.zip", archive(a="id\n1\n", b="id\n2\n")),
            ("2.zip", archive(a="id\n1\n")),
            ("1.zip", archive(a="id\n3\n")),
            ("1.zip", archive(c="id,new\n4,x\n")),
        ],
    ),
    "a correction with a new column and a wider type": (
        {**SCD2, **SNAPSHOTS, **BY_DAY, **REPLACES},
        [
            *((f"2025-01-0{day}_1.csv", f"id,v\n1,{day}\n") for day in (1, 2)),
            ("2025-01-02_1.csv", "id,v,new\n1,0.5,x\n"),
            ("2025-01-02_1.csv", "id,v,new\n2,1.5,y\n"),
        ],
    ),
    "a correction with no rows": (
        {**UPSERT, **REPLACES},
        [("1.csv", "id\n1\n"), ("2.csv", "id\n2\n"), ("2.csv", "id\n")],
    ),
    "a correction that is taken back to the first bytes": (
        {"mode": "append", "columns": {"file": {"expr": "$input._file"}}, **REPLACES},
        [("1.csv", "id\n1\n"), ("1.csv", "id\n2\n"), ("1.csv", "id\n1\n"), ("1.csv", "id\n1\n"), {}],
    ),
    "ties in order_by": (
        {**UPSERT, "order_by": ["at"], "delete_when": "$input.v = 'x'", "soft_delete": "gone"},
        [
            *((f"{n}.csv", f"id,at,v\n1,1,{v}\n") for n, v in enumerate("abx")),
            ("undo", "1.csv"),
            ("undo", "2.csv"),
        ],
    ),
    "a folder that is rewritten": (
        {"mode": "delete_insert", "identity": ["id"], "files": "*/*.csv", "wait_for": "_SUCCESS", **REPLACES},
        [
            ("a/1.csv", "id\n1\n"),
            ("a/_SUCCESS", ""),
            ("a/1.csv", "id\n2\n"),
            ("a/2.csv", "id\n3\n"),
            ("a/_SUCCESS", ""),
        ],
    ),
}


def config_of(settings):
    return json.dumps({"tables": {TABLE: {"files": "*.csv", **settings}}})


# The analyzer is slow, so it sees one story for each kind of query.
ANALYZED = (
    "a column that clauses fill",
    "an empty snapshot",
    "a table that requires a filter",
    "nested values",
)


@pytest.mark.parametrize("name", STORIES)
def test_the_table_is_what_a_fresh_load_gives(tmp_path, monkeypatch, name):
    if name in ANALYZED:
        analyze_queries(monkeypatch)
    (settings, steps), files, undone = STORIES[name], {}, set()
    with closing(Project(tmp_path / "lived", config_of(settings))) as project:
        for step in steps:
            if isinstance(step, dict):
                settings = {name: it for name, it in (settings | step).items() if it is not None}
                project.configure(config_of(settings))
                result = project.restate(TABLE, Migrate())
                assert result.state == "done", result
            elif step[0] == "undo":
                undone.update(step[1:])
                result = project.undo(TABLE, *step[1:])
                assert result.state == "done", result
            elif step[0] == "retry":
                undone.remove(step[1])
                assert [it.state for it in project.retry(step[1])] == ["loaded"]
            else:
                files[step[0]] = project.drop(*step)
                assert [it for it in project.run() if it.receipt.verdict.is_problem] == []
        lived = contents(project)

    for file in undone:
        files[file].unlink()
    with closing(Project(tmp_path / "fresh", config_of(settings))) as fresh:
        (tmp_path / "lived" / "landing").replace(tmp_path / "fresh" / "landing")
        assert {it.state for it in fresh.run()} <= {"loaded", "skipped"}
        assert lived == contents(fresh)

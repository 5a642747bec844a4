"""Lists the small loads that `loader check --cloud` runs in BigQuery, one for each kind of statement."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal

from loader.model.frozen import frozen


@frozen
class Case:
    """A table's settings and files, and the `rows` that selecting `columns` must give in the end."""

    settings: Mapping[str, object]
    files: Mapping[int, str]
    """Each file's text, by its day of January 2025. The files are loaded one by one, in this order."""
    columns: str
    rows: list[tuple[object, ...]]
    undone: int | None = None
    """The day whose file is then taken back."""
    migrated: Mapping[str, object] | None = None
    """Settings that are then changed, for a migration."""
    rebuilt: Mapping[str, object] | None = None
    """Settings that are changed last, for a rebuild."""
    history: list[tuple[object, ...]] | None = None
    """The state, rows and schema changes that `loads` then shows for each file."""


def _day(number: int) -> date:
    return date(2025, 1, number)


_TYPES = {
    "id": "FLOAT64", "n": "NUMERIC", "big": "BIGNUMERIC", "raw": "BYTES", "ok": "BOOL", "d": "DATE",
    "t": "TIME", "dt": "DATETIME", "ts": "TIMESTAMP", "doc": "JSON", "list": "ARRAY<INT64>",
    "pair": "STRUCT<a STRING, b ARRAY<STRING>>",
}  # fmt: skip
_TYPED_ROW = (
    '{"id": 1.5, "n": "0.123456789", "big": "0.123456789012", "raw": "AP8=", "ok": true, "d": "9999-12-31", '
    '"t": "04:05:06.000007", "dt": "2025-02-03 04:05:06", "ts": "2025-02-03 04:05:06.123456+01:00", '
    '"doc": {"k": "j"}, "list": [9007199254740993], "pair": {"a": "é", "b": ["x"]}}\n'
)
_TYPED_COLUMNS = ", ".join("JSON_VALUE(doc, '$.k') AS k" if name == "doc" else name for name in _TYPES)
_TYPED_VALUES = (
    1.5, Decimal("0.123456789"), Decimal("0.123456789012"), b"\x00\xff", True, date(9999, 12, 31),
    time(4, 5, 6, 7), datetime.fromisoformat("2025-02-03 04:05:06"),
    datetime(2025, 2, 3, 3, 5, 6, 123456, UTC), "j", [9007199254740993], {"a": "é", "b": ["x"]},
)  # fmt: skip

_LOCAL_TIMES = {
    "date_format": "%d/%m/%Y",
    "timestamp_format": "%d.%m.%Y %H:%M:%S.%f",
    "timezone": "Europe/Berlin",
}

CASES = {
    "append, with a new column and a wider type": Case(
        {"mode": "append"},
        {1: "id,n\n1,3\n", 2: "id,n,note\n2,1.5,new\n"},
        "id, n, note",
        [(1, 3, None), (2, Decimal("1.5"), "new")],
        history=[
            ("loaded", 1, ["create the table with id INT64, n INT64"]),
            ("loaded", 1, ["add note STRING", "widen n from INT64 to NUMERIC"]),
        ],
    ),
    "append, with flexible names and decimals in JSON": Case(
        {"mode": "append", "columns": {"doc": "JSON"}},
        {1: '{"2nd": 1, "Größe": [{"höhe": 2}], "doc": {"x": 67.174118}}\n'},
        "`2nd`, `Größe`, CAST(JSON_VALUE(doc, '$.x') AS FLOAT64)",
        [(1, [{"höhe": 2}], 67.174118)],
    ),
    "append, by a load job": Case(
        {"mode": "append", "read": {"engine": "bigquery"}, "columns": {"id": "INT64", "v": "STRING"}},
        {1: "id,v\n1,a\n"},
        "id, v",
        [(1, "a")],
    ),
    "append, by a load job, with keys as written and local times": Case(
        {
            "mode": "append",
            "read": {"engine": "bigquery", **_LOCAL_TIMES},
            "new_columns": "ignore",
            "columns": {
                "first_name": "STRING",
                "o": "STRUCT<born_on DATE>",
                "seen": "TIMESTAMP",
                "doc": "JSON",
            },
        },
        {
            1: '{"first-name": "a", "o": {"born on": "01/02/2025"}, "seen": "1.7.2025 12:00:00.5", '
            '"doc": [67.174118], "@other": 1}\n'
        },
        "first_name, o.born_on, seen, CAST(JSON_VALUE(doc, '$[0]') AS FLOAT64)",
        [("a", date(2025, 2, 1), datetime(2025, 7, 1, 10, 0, 0, 500_000, UTC), 67.174118)],
    ),
    "replace": Case({"mode": "replace"}, {1: "id,v\n1,a\n", 2: "id,v\n2,b\n"}, "id, v", [(2, "b")]),
    "upsert, with a NULL in the key, a delete and a late file": Case(
        {"mode": "upsert", "key": ["id", "part"], "order_by": ["seq"], "delete_when": "$input.v = 'gone'"},
        {
            2: "id,part,seq,v\n1,,1,a\n2,x,5,gone\n3,x,1,c\n",
            1: "id,part,seq,v\n1,,2,b\n2,x,4,old\n3,x,2,gone\n",
        },
        "id, part, v",
        [(1, None, "b")],
    ),
    "upsert of snapshots, where queries must filter on the partition": Case(
        {
            "mode": "upsert",
            "key": ["id"],
            "snapshot": True,
            "partition_by": {"column": "d", "require_filter": True},
        },
        {1: "id,d\n1,2025-01-01\n2,2025-01-01\n3,2025-01-01\n", 2: "id,d\n1,2025-01-09\n2,2025-01-01\n"},
        "id, d",
        [(1, _day(9)), (2, _day(1))],
    ),
    "upsert of each column type": Case(
        {"mode": "upsert", "key": ["id"], "columns": _TYPES},
        {1: '{"id": 1.5}\n', 2: _TYPED_ROW},
        _TYPED_COLUMNS,
        [_TYPED_VALUES],
    ),
    "scd2 of changes, with a late one": Case(
        {"mode": "scd2", "key": ["id"], "order_by": ["d"], "history": {"surrogate_key": "version"}},
        {1: "id,d,v\n1,2025-01-01,a\n1,2025-01-05,c\n", 2: "id,d,v\n1,2025-01-03,b\n"},
        "v, valid_from, valid_to, LENGTH(version) AS size",
        [("a", _day(1), _day(3), 36), ("b", _day(3), _day(5), 36), ("c", _day(5), None, 36)],
    ),
    "scd2 of snapshots": Case(
        {"mode": "scd2", "key": ["id"], "snapshot": True},
        {1: "id,v\n1,a\n2,b\n3,c\n", 2: "id,v\n1,d\n2,b\n"},
        "v, is_current",
        [("a", False), ("b", True), ("c", False), ("d", True)],
    ),
    "upsert under checks": Case(
        {
            "mode": "upsert",
            "key": ["id"],
            "checks": {
                "positive": {"row": "$input.qty > 0", "on_fail": "set_aside"},
                "has_rows": {"delivery": "COUNT(*) > 0"},
                "one_each": {"unique": ["id"]},
                "small": {"result": "SELECT id FROM $target WHERE qty > 100"},
            },
        },
        {1: "id,qty\n1,1\n2,-2\n3,3\n"},
        "id, qty",
        [(1, 1), (3, 3)],
    ),
    "merge": Case(
        {
            "mode": "merge",
            "key": ["id"],
            "clauses": [
                {"when": "matched", "then": "update", "set": {"qty": "$target.qty + $input.qty"}},
                {"when": "not_matched", "then": "insert"},
                {"when": "not_matched_by_source", "then": "delete"},
            ],
        },
        {1: "id,qty\n1,1\n2,2\n3,3\n", 2: "id,qty\n1,10\n2,20\n4,40\n"},
        "id, qty",
        [(1, 11), (2, 22), (4, 40)],
    ),
    "delete_insert": Case(
        {"mode": "delete_insert", "identity": ["id"]},
        {1: "id,v\n1,a\n1,b\n2,c\n", 2: "id,v\n1,d\n"},
        "id, v",
        [(1, "d"), (2, "c")],
    ),
    "delete_insert above a watermark": Case(
        {"mode": "delete_insert", "watermark": "seq"},
        {1: "seq,v\n1,a\n2,b\n", 2: "seq,v\n1,old\n2,c\n3,d\n"},
        "seq, v",
        [(1, "a"), (2, "c"), (3, "d")],
    ),
    "sql": Case(
        {"mode": "sql", "sql": "INSERT INTO $target (id, v) SELECT id, UPPER(v) FROM $input"},
        {1: "id,v\n1,a\n"},
        "id, v",
        [(1, "A")],
    ),
    "undo, in a table of each column type": Case(
        {"mode": "upsert", "key": ["id"], "columns": _TYPES, "missing_columns": "clear"},
        {1: _TYPED_ROW, 2: '{"id": 1.5}\n{"id": 2.5}\n'},
        _TYPED_COLUMNS,
        [_TYPED_VALUES],
        undone=2,
    ),
    "undo of a snapshot in a history": Case(
        {"mode": "scd2", "key": ["id"], "snapshot": True},
        {1: "id,v\n1,a\n", 2: "id,v\n1,wrong\n"},
        "v, is_current",
        [("a", True)],
        undone=2,
    ),
    "migrate to another type, and rebuild with other partitions": Case(
        {"mode": "upsert", "key": ["id"], "columns": {"id": "INT64"}},
        {1: "id,d\n007,2025-01-01\n"},
        "id, d",
        [("007", _day(1))],
        migrated={"columns": {"id": "STRING"}},
        rebuilt={"partition_by": "d"},
    ),
}

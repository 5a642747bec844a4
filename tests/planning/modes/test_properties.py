"""Each mode against a plain model, over random rows, arrival order, batching and partitioning.

LOADER_TEST_EXAMPLES sets the number of examples for each test.
"""

import os
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.config.settings.read import ReadSettings
from loader.config.settings.sections import Clause, FilePattern, History
from loader.config.settings.tables import TableSettings
from loader.model.columns.staged import DELETED, SEQUENCE
from loader.model.values import Field, Partitioning
from loader.planning.modes import key_ranges, marks
from tests.planning.modes import model
from tests.planning.modes.driver import START, Delivery, Driver
from tests.support.analyzer import analyze
from tests.support.clock import FakeClock

pytestmark = pytest.mark.analyzed(always=False)

EXAMPLES = os.environ.get("LOADER_TEST_EXAMPLES")
examples = settings(
    max_examples=int(EXAMPLES or 4), derandomize=not EXAMPLES, deadline=None, database=None,
    suppress_health_check=list(HealthCheck), phases=[Phase.generate], report_multiple_bugs=False,
)  # fmt: skip

TYPES = {"id": "INT64", "kind": "STRING", "v": "STRING", "n": "INT64", "day": "DATE", "ts": "DATETIME"}
TYPES |= {"seq": "INT64", "region": "STRING", "op": "STRING"}
INPUTS = tuple(Field(name, type_name) for name, type_name in TYPES.items())
STORED = tuple(field for field in INPUTS if field.name != "op")
NAMES = [field.name for field in STORED]
DAYS = [None, date(2024, 12, 31), date(2025, 1, 1), date(2025, 3, 1)]
TIMES = [(START + timedelta(hours=hours)).replace(tzinfo=None) for hours in (0, 5, 24, 48, 53, 72, 96)]
PARTITIONINGS = [
    None, Partitioning("day"), Partitioning("day", "MONTH"), Partitioning("ts", "HOUR"),
    Partitioning("n", None, (1, 4, 2)), Partitioning("id", None, (0, 10, 1)),
]  # fmt: skip
OPEN_END = date(9999, 12, 31)


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    warehouse = DuckWarehouse(tmp_path_factory.mktemp("properties") / "warehouse.duckdb", None, FakeClock())
    yield warehouse
    warehouse.close()


class Example:
    """Draws a table's settings and deliveries, and loads them in a drawn order and batching."""

    def __init__(self, data, warehouse, folder, monkeypatch):
        self.draw, self.warehouse, self.folder = data.draw, warehouse, folder
        monkeypatch.setattr(marks, "SETTLE_AT_LEAST_EVERY", self.pick(1000, 2))
        monkeypatch.setattr(key_ranges, "WORTHWHILE_BYTES", self.pick(1, 0))
        self.key = self.pick(("id",), ("id", "kind"))
        self.partitioning = self.pick(*PARTITIONINGS)
        self.keys_stay = self.partitioning == Partitioning("day") and self.pick(False, True)
        self.scope = ()

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def deliveries(self, *, deletes=False, null_times=True, steady=False):
        """`steady`: few columns vary, so that neighbouring versions are often equal."""
        values = {
            "id": st.integers(1, 2 if steady else 3), "kind": st.sampled_from([None, ""]),
            "v": st.sampled_from(["a", "b", None]), "n": st.sampled_from([1, None, 0, 3, 5]),
            "day": st.sampled_from(DAYS), "ts": st.sampled_from(TIMES + [None] * null_times),
            "seq": st.sampled_from([None, 1, 2]), "op": st.sampled_from("UUD" if deletes else "U"),
        }  # fmt: skip
        drawn = st.tuples(
            st.integers(0, 4), st.integers(0, 1), st.sampled_from(["eu", None] if self.scope else ["eu"]),
            st.lists(st.fixed_dictionaries(values), max_size=4),
        )  # fmt: skip
        deliveries = []
        for number, (day, second, region, rows) in enumerate(
            self.draw(st.lists(drawn, min_size=2, max_size=5))
        ):
            rows = [self._tidied(row | {"region": region}, steady) for row in rows]
            deliveries.append(Delivery(f"f{number}", day, second, rows, {"region": region}))
        if self.pick(False, True):
            deliveries.append(replace(deliveries[0], name="f9", second=2))
        return self.draw(st.permutations(deliveries))

    def _tidied(self, row, steady):
        if steady and "kind" not in self.key:
            row["kind"] = None
        if steady or self.keys_stay:
            row["day"] = None if row["op"] == "D" else DAYS[row["id"]]
        return row

    def load(self, deliveries, fields=STORED, **table):
        """Returns the deliveries in the order in which they took effect."""
        partitioning = self.partitioning and replace(self.partitioning, require_filter=self.pick(False, True))
        table = TableSettings(
            scope=self.scope,
            keys_stay_in_partition=self.keys_stay,
            max_delete_percent=100,
            **{"files": ()} | table,
        )
        # The long run is about rows, and the analyzer would take most of its time.
        check = None if EXAMPLES else lambda sql: analyze(sql, self.warehouse.table)
        self.driver = Driver(self.warehouse, self.folder, table, INPUTS, fields, partitioning, check)
        arrivals = []
        while rest := deliveries[len(arrivals) :]:
            batch = rest[: self.pick(1, 1, 2, 6)]
            self.driver.apply(batch)
            arrivals += sorted(batch, key=model.rank)
        assert not self.driver.refused
        return arrivals

    def expect(self, rows, names=NAMES):
        assert Counter(self.driver.rows(names)) == Counter(tuple(row[name] for name in names) for row in rows)


@pytest.fixture
def start(warehouse, tmp_path, monkeypatch):
    return lambda data: Example(data, warehouse, tmp_path, monkeypatch)


def is_delete(row):
    return row["op"] == "D"


def day_of(row, delivery):
    return START.date() + timedelta(days=delivery.day)


def soft_fields(soft):
    return (*STORED, Field("gone", "BOOL")) if soft else STORED


@examples
@given(data=st.data())
def test_append(start, data):
    example = start(data)
    deliveries = example.deliveries(deletes=True)
    example.load(deliveries, mode="append", where="$input.op != 'D'")
    example.expect([row for row in model.append(deliveries) if not is_delete(row)])


@examples
@given(data=st.data())
def test_replace(start, data):
    example = start(data)
    example.scope = example.pick((), ("region",))
    deliveries = example.deliveries()
    example.load(deliveries, mode="replace")
    example.expect(model.replace(deliveries, example.scope))


@examples
@given(data=st.data())
def test_upsert(start, data):
    example = start(data)
    deletes, soft = example.pick((True, None), (True, "gone"), (False, None))
    order_by = example.pick(("ts", "seq"), ("seq",), ())
    hides_order = order_by and example.pick(False, True)
    fields = tuple(field for field in soft_fields(soft) if not (hides_order and field.name == "seq"))
    deliveries = example.deliveries(deletes=deletes)
    example.load(
        deliveries, fields, mode="upsert", key=example.key, order_by=order_by, soft_delete=soft,
        delete_when="$input.op = 'D'" if deletes else None,
    )  # fmt: skip
    example.expect(model.upsert(deliveries, example.key, order_by, is_delete, soft), [f.name for f in fields])


@examples
@given(data=st.data())
def test_upsert_from_snapshots(start, data):
    example = start(data)
    example.scope, soft = example.pick((), ("region",)), example.pick(None, "gone")
    deliveries = example.deliveries()
    example.load(
        deliveries, soft_fields(soft), mode="upsert", key=example.key, snapshot=True, soft_delete=soft
    )
    expected = model.upsert_snapshots(deliveries, example.key, example.scope, soft)
    # Which values stay under a soft delete depends on arrival order.
    example.expect(expected, [*example.key, "region", "gone"] if soft else NAMES)
    if soft:
        live = [row[1:] for row in example.driver.rows(["gone", *NAMES]) if not row[0]]
        assert Counter(live) == Counter(tuple(r[name] for name in NAMES) for r in expected if not r["gone"])


def check_history(example, snapshot):
    order_by = () if snapshot else example.pick(("ts",), ("ts", "seq"), ())
    overwrite = example.pick((), ("n",))
    inclusive, open_end = example.pick((False, None), (True, OPEN_END), (False, OPEN_END))
    stored = {"id", "kind", "v", "day", "region", *order_by, *overwrite}
    fields = [field for field in STORED if field.name in stored]
    if example.partitioning and example.partitioning.column not in stored:
        example.partitioning = Partitioning(example.pick("valid_from", "valid_to"))
    own = [("uuid", "STRING"), ("valid_from", "DATE"), ("valid_to", "DATE"), ("is_current", "BOOL")]
    history = History(
        inclusive_end=inclusive,
        open_end=open_end and str(open_end),
        surrogate_key="uuid",
        overwrite=overwrite,
    )
    deliveries = example.deliveries(deletes=not snapshot, null_times=False, steady=True)
    example.load(
        deliveries, (*fields, *(Field(*it) for it in own)), mode="scd2", key=example.key, snapshot=snapshot,
        order_by=order_by, delete_when=None if snapshot else "$input.op = 'D'",
        history=history,
    )  # fmt: skip

    def time_of(row, delivery):
        return row["ts"].date() if order_by else day_of(row, delivery)

    if snapshot:
        expected = model.scd2_snapshots(deliveries, example.key, example.scope, time_of, ["v"], overwrite)
    else:
        expected = model.scd2(deliveries, example.key, order_by, is_delete, time_of, ["v"], overwrite)
    for row in expected:
        end = row["to"] - timedelta(days=inclusive) if row["to"] else open_end
        row |= {"valid_from": row["from"], "valid_to": end, "is_current": row["to"] is None}
    example.expect(expected, [*(stored - set(overwrite)), "valid_from", "valid_to", "is_current"])
    names = [*example.key, "region", *overwrite]
    current = [row[1:] for row in example.driver.rows(["is_current", *names]) if row[0]]
    assert Counter(current) == Counter(tuple(r[name] for name in names) for r in expected if r["is_current"])
    assert len(set(example.driver.rows(["uuid"])) - {(None,)}) == len(expected)


@examples
@given(data=st.data())
def test_scd2(start, data):
    check_history(start(data), snapshot=False)


@examples
@given(data=st.data())
def test_scd2_from_snapshots(start, data):
    example = start(data)
    example.scope = example.pick((), ("region",))
    check_history(example, snapshot=True)


@examples
@given(data=st.data())
def test_change_feed(start, data):
    example = start(data)
    deliveries = example.deliveries(deletes=True, steady=True)
    preset, sequence, rows = example.pick("datastream", "dms"), "position", model.append(deliveries)
    # A log's positions are all different, and its clock follows no order.
    for row, position in zip(rows, example.draw(st.permutations(range(1, len(rows) + 1))), strict=True):
        clock = row["n"] or 0
        text = f"1 {clock:020} {position:020}" if preset == "datastream" else str(clock)
        row |= {SEQUENCE.name: text, DELETED.name: is_delete(row)}
        row[sequence] = position if preset == "datastream" else clock
    feed = {"key": example.key, "files": (FilePattern(path="*", read=ReadSettings(preset=preset)),)}
    if example.pick("scd2", "scd2", "upsert") == "upsert":
        example.load(deliveries, mode="upsert", **feed)
        return example.expect(model.upsert(deliveries, example.key, [sequence], is_delete, soft=False))

    example.partitioning = example.pick(None, Partitioning("valid_from"))
    fields = (*STORED[:3], Field("valid_from", "DATE"), Field("valid_to", "DATE"))
    example.load(deliveries, fields, mode="scd2", history=History(current=None), **feed)
    expected = model.scd2_feed(deliveries, example.key, sequence, is_delete, day_of, ["v"])
    bounded = [row | {"valid_from": row["from"], "valid_to": row["to"]} for row in expected]
    return example.expect(bounded, [field.name for field in fields])


IDENTITIES = {
    ("id",): lambda row: row["id"],
    ("id", "kind"): lambda row: (row["id"], row["kind"]),
    ("day",): lambda row: row["day"],
    "EXTRACT(YEAR FROM day)": lambda row: row["day"] and row["day"].year,
}


@examples
@given(data=st.data())
def test_delete_insert(start, data):
    example = start(data)
    identity, watermark = example.pick(*IDENTITIES), example.pick(None, None, "n")
    identity = example.pick(identity, None) if watermark else identity
    example.keys_stay &= identity in (("id",), ("id", "kind"))
    deliveries = example.deliveries()
    arrivals = example.load(
        deliveries, mode="delete_insert", identity=identity, watermark=watermark, allow=("below_watermark",)
    )
    if watermark:
        example.expect(model.watermark(arrivals, "n", IDENTITIES.get(identity, lambda row: row["n"])))
    else:
        example.expect(model.delete_insert(deliveries, IDENTITIES[identity]))


def added(new, old):
    return old | {"n": None if None in (new["n"], old["n"]) else old["n"] + new["n"]}


def clause(when, then, condition, test, action, **assignments):
    written = Clause(
        when=when, then=then, condition=condition, assignments=tuple(assignments.items()) or None
    )
    return written, (when, test, action)


CLAUSES = [
    clause("matched", "delete", "$input.op = 'D'", lambda new, _: is_delete(new), lambda *_: None),
    clause(
        "matched",
        "update",
        "$target.v = 'a'",
        lambda _, old: old["v"] == "a",
        added,
        n="$target.n + $input.n",
    ),
    clause("not_matched", "insert", "$input.v = 'b'", lambda new, _: new["v"] == "b", lambda new, _: new),
    clause(
        "not_matched_by_source",
        "delete",
        "$target.v IS NULL",
        lambda _, old: old["v"] is None,
        lambda *_: None,
    ),
    clause(
        "not_matched_by_source",
        "update",
        "$target.v = 'b'",
        lambda _, old: old["v"] == "b",
        lambda _, old: old | {"v": None},
        v="NULL",
    ),
]
CATCH_ALLS = [
    clause("matched", "update", None, lambda *_: True, lambda new, _: new),
    clause("not_matched", "insert", None, lambda *_: True, lambda new, _: new),
    clause("not_matched_by_source", "delete", None, lambda *_: True, lambda *_: None),
]


@examples
@given(data=st.data())
def test_merge(start, data):
    example = start(data)
    clauses = example.draw(st.permutations(CLAUSES))[: example.pick(1, 3, 5)]
    clauses += [it for it in CATCH_ALLS if example.pick(True, False)]
    written, modelled = zip(*clauses, strict=True)
    if any(it.when == "not_matched_by_source" for it in written):
        example.scope = example.pick((), ("region",))
    example.keys_stay = False
    arrivals = example.load(example.deliveries(deletes=True), mode="merge", key=example.key, clauses=written)
    example.expect(model.merge(arrivals, example.key, example.scope, modelled))


@examples
@given(data=st.data())
def test_sql(start, data):
    example = start(data)
    example.partitioning = None
    statement = """
        MERGE $target t USING (SELECT id, IFNULL(SUM(n), 0) AS n FROM $input GROUP BY id) s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET n = t.n + s.n
        WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, s.n)"""
    arrivals = example.load(example.deliveries(), mode="sql", sql=statement)
    example.expect(model.running_totals(arrivals, "id", "n"), ["id", "n"])

"""A batch of snapshots against the same snapshots one at a time: rows, marks, verdicts and counts.

LOADER_TEST_EXAMPLES sets the number of seeds for each mode.
"""

import os
from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.config.settings.sections import ColumnSettings, History
from loader.config.settings.tables import TableSettings
from loader.model.sql.quoting import literal, table_name
from loader.model.values import Field, Partitioning
from tests.planning.modes.driver import MARKS, START, TARGET, Delivery, Driver
from tests.support.analyzer import analyze
from tests.support.clock import FakeClock

pytestmark = pytest.mark.analyzed(always=False)

EXAMPLES = os.environ.get("LOADER_TEST_EXAMPLES")
INPUTS = (
    *(Field(name, "INT64") for name in ("id", "n", "shop")),
    *(Field(name, "STRING") for name in ("v", "op", "region")),
    Field("note", "STRING", default="'new'"),
)
KINDS = ("replace", "upsert", "soft", "scd2")


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    warehouse = DuckWarehouse(tmp_path_factory.mktemp("batched") / "warehouse.duckdb", None, FakeClock())
    yield warehouse
    warehouse.close()


class Case:
    """A table's settings, its rows from before the loader, and the runs in which its snapshots come."""

    def __init__(self, kind, seed):
        self.random = random = Random(f"{kind} {seed}")
        self.kind, self.scope = kind, random.choice([(), (), ("region",), ("region", "shop")])
        self.fields = [it for it in INPUTS if it.name != "op"]
        self.missing = ("note",) if self._sometimes() else ()
        self.partitioning = Partitioning("shop", None, (0, 4, 1), True) if self._sometimes() else None
        self.settings = TableSettings(
            files=(),
            scope=self.scope,
            max_delete_percent=random.choice([34, 50, 75, 100]),
            where="$input.op != 'X'" if self._sometimes() else None,
            **self._of_kind(),
        )
        self.standing = self._standing_rows() if self._sometimes(0.5) else []
        deliveries = [self._delivery(number) for number in range(random.randint(5, 9))]
        if self._sometimes(0.5):
            deliveries.sort(key=lambda it: it.day)
        cuts = sorted(random.sample(range(len(deliveries)), 2))
        self.runs = [run for run in map(deliveries.__getitem__, map(slice, [0, *cuts], [*cuts, None])) if run]

    def _sometimes(self, share=0.3):
        return self.random.random() < share

    def _of_kind(self):
        if self.kind == "replace":
            return {"mode": "replace"}
        settings = {"mode": "upsert", "key": ("id",), "snapshot": True}
        settings["duplicates"] = "reject" if self._sometimes() else "last"
        settings["delete_when"] = "$input.op = 'D'" if self._sometimes() else None
        if self._sometimes(0.15):
            settings["exclude"] = ("n",)
        elif self._sometimes(0.2):
            self.fields.append(Field("label", "STRING"))
            settings["columns"] = (ColumnSettings(name="label", expr="IFNULL($input.note, $input.v)"),)
        if self.kind == "soft":
            self.fields.append(Field("gone", "BOOL"))
            settings["soft_delete"] = "gone"
        if self.kind == "scd2":
            bound = self.random.choice(["DATE", "DATE", "DATETIME", "TIMESTAMP"])
            self.fields += [Field("valid_from", bound), Field("valid_to", bound), Field("is_current", "BOOL")]
            overwrite = ("n",) if self._sometimes() else ()
            history = History(overwrite=overwrite, inclusive_end=self._sometimes())
            settings |= {"mode": "scd2", "history": history}
        return settings

    def _place(self):
        region = self.random.choice(["eu", "eu", None]) if self.scope else "eu"
        return {"region": region, "shop": self.random.choice([1, 1, 2]) if "shop" in self.scope else 1}

    def _row(self, id_, place):
        values = {"v": self.random.choice(["a", "a", "b", None]), "n": self.random.choice([1, 1, 1, 2])}
        values["note"] = None if self.missing else self.random.choice(["x", "x", None])
        return {"id": id_, "op": self.random.choice("UUUUUUUDX")} | values | place

    def _delivery(self, number):
        random, place = self.random, self._place()
        ids = random.sample(range(1, 6), random.choice([0, 2, 3, 4, 4, 4, 5, 5]))
        rows = [self._row(id_, place) for id_ in ids + ids[: self._sometimes(0.2)]]
        texts = {name: value and str(value) for name, value in place.items()}
        return Delivery(
            f"f{number}", random.randint(0, 9), random.randint(0, 1), rows, texts, self._sometimes(0.15)
        )

    def _standing_rows(self):
        """They may have no key. Outside a history they may also share one."""
        ids = [1, 2, 3, *([None] if self._sometimes() else [])]
        ids += [1] if self.kind != "scd2" and self._sometimes() else []
        rows = [self._row(id_, self._place()) | {"note": "old", "gone": self._sometimes()} for id_ in ids]
        for row in rows if self.kind == "scd2" else ():
            start = self.random.choice([-5, -5, 1, 4])
            end = self.random.choice([None, None, start + 3])
            row |= {"valid_from": self._bound(start), "valid_to": self._bound(end), "is_current": end is None}
        return rows

    def _bound(self, day):
        if day is None:
            return None
        moment = START + timedelta(days=day)
        forms = {"DATE": moment.date(), "DATETIME": moment.replace(tzinfo=None), "TIMESTAMP": moment}
        return forms[self.fields[-2].type]

    def load(self, warehouse, folder, *, batched):
        check = (lambda sql: analyze(sql, warehouse.table)) if batched and not EXAMPLES else None
        driver = Driver(
            warehouse, folder, self.settings, INPUTS, tuple(self.fields), self.partitioning, check
        )
        driver.missing = self.missing
        if self.standing:
            warehouse.create_table(driver.target)
            rows = (", ".join(literal(row.get(it.name), it) for it in self.fields) for row in self.standing)
            driver.execute(f"INSERT INTO {table_name(TARGET)} VALUES ({'), ('.join(rows)})")
        results = []
        for run in self.runs:
            in_order = sorted(run, key=lambda it: (it.day, it.second, it.name))
            for batch in [run] if batched else ([it] for it in in_order):
                driver.apply(batch)
            results.append(self._result(driver))
        return results, driver.plans

    def _result(self, driver):
        marks = driver.warehouse.table(MARKS) and driver.warehouse.query(f"SELECT * FROM {MARKS}")[1]
        memory = {name: it for name, it in driver.memory.items() if name not in ("batches", "settled")}
        return {
            "rows": Counter(driver.rows([it.name for it in self.fields])),
            "marks": Counter(tuple(it.values()) for it in marks or ()),
            "memory": memory,
            "refused": list(driver.refused),
            "notes": sum((Counter(plan.notes) for plan, _ in driver.plans), Counter()),
            "remarks": {(names[it.delivery], it.text) for plan, names in driver.plans for it in plan.remarks},
        }


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_gives_what_one_at_a_time_gives(warehouse, tmp_path, kind):
    shared = 0
    for seed in range(1, 1 + int(EXAMPLES or 1)):
        case = Case(kind, seed)
        results, plans = case.load(warehouse, tmp_path, batched=True)
        assert results == case.load(warehouse, tmp_path, batched=False)[0], seed
        shared += sum(plan.takes > 1 for plan, _ in plans)
    assert shared


def test_a_batch_ends_before_its_marks_outgrow_a_statement(warehouse, tmp_path):
    driver = Driver(warehouse, tmp_path, TableSettings(files=(), mode="replace"), INPUTS, INPUTS)
    driver.apply([Delivery(f"{day:01000}", day, 0, []) for day in range(1000)])
    assert sum(plan.takes for plan, _ in driver.plans) == 1000
    assert len(driver.plans) <= 3
    assert list(warehouse.query(f"SELECT COUNT(*) AS marks FROM {MARKS}")[1]) == [{"marks": 1000}]

"""The ledger agrees with a plain model, whatever is loaded, undone, corrected, migrated, erased or pruned.

LEDGER_SEEDS plays more seeds than the default, from LEDGER_FIRST_SEED on.
"""

import hashlib
import json
import os
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from loader.model.values import Counts, TableRef
from loader.replay.requests import Erase, Migrate
from tests.replay.model import ADOPTED_SINCE, EMPTY, IN_ORDER_OF_ARRIVAL, MODES, Model
from tests.replay.time_travel import allow_time_travel
from tests.support.project import Project

TABLE = TableRef("shop", "t")
FIRST_SEED = int(os.environ.get("LEDGER_FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("LEDGER_SEEDS", "1")))
STEPS = [
    "load",
    "load",
    "undo",
    "undo",
    "correct",
    "retry",
    "migrate",
    "erase",
    "other",
    "overwrite",
    "age",
    "restore",
    "blame",
]
OTHERS_ID = 100


class Clock:
    def __init__(self):
        self.ahead = timedelta()

    def now(self):
        return datetime.now(UTC) + self.ahead

    def sleep(self, seconds):
        self.ahead += timedelta(seconds=seconds)


class Story:
    """Does each step to a real table and to the model."""

    def __init__(self, root, name, random):
        self.random, self.clock, self.told = random, Clock(), []
        self.model, self.tweaks = Model(name), {}
        self.days = list(range(1, 12)) if name in IN_ORDER_OF_ARRIVAL else random.sample(range(1, 12), 11)
        self.keeps_files = random.random() < 0.4
        self.undone, self.others, self.noted, self.moments = {}, [], None, []
        self.project = Project(root, self.config(), clock=self.clock)
        if random.random() < 0.5:
            self.adopt()

    def config(self):
        columns = {"id": "INT64", "n": "INT64", "code": "STRING", "note": "STRING"} | self.tweaks
        own = {
            "files": "{day}.csv",
            "as_of": "{day}",
            "resent": "replace",
            "columns": columns,
            "keep_for": "10d",
        }
        own |= {} if self.model.mode == "append" else {"allow": ["out_of_order", "below_watermark"]}
        return json.dumps({"tables": {str(TABLE): own | MODES[self.model.mode]}})

    def adopt(self):
        own, values = {}, ""
        if "scd2" in self.model.mode:
            own = {"valid_from": ADOPTED_SINCE, "valid_to": None, "is_current": True}
            values = ", TIMESTAMP '2020-01-01' AS valid_from, CAST(NULL AS TIMESTAMP) AS valid_to"
            values += ", TRUE AS is_current"
        if self.model.mode == "soft delete":
            own, values = {"gone": False}, ", FALSE AS gone"
        n = -1 if self.model.mode in ("upsert by version", "watermark") else 7
        self.model.baseline = [{"id": it, "n": n, "code": "old", "note": None} | own for it in (1, 2, 9)]
        self.sql(
            f"CREATE TABLE shop.t AS SELECT id, {n} AS n, 'old' AS code, "
            f"CAST(NULL AS STRING) AS note{values} "
            "FROM UNNEST([1, 2, 9]) AS id"
        )
        self.tell("adopt")

    def sql(self, text):
        self.project.rows(text)

    def tell(self, text):
        self.told.append(text)

    def send(self, day):
        random, earlier = self.random, self.model.files.get(day)
        rows = earlier
        while rows == earlier:
            has_code = random.random() < 0.7
            ids = random.sample(range(1, 4), random.randint(1, 3))
            rows = [
                {"id": it, "n": random.randrange(4)} | ({"code": random.choice("ab")} if has_code else {})
                for it in ids
            ]
        self.tell(f"send {day}: {rows}")
        lines = [",".join(rows[0]), *(",".join(map(str, it.values())) for it in rows)]
        path = self.project.drop(f"2025-01-{day:02}.csv", "\n".join(lines) + "\n")
        outcomes = self.project.run()
        assert {it.state for it in outcomes} - {"undone"} == {"loaded"}, "\n".join(
            (*self.told, repr(outcomes))
        )
        self.model.files[day] = rows
        if not self.keeps_files:
            path.unlink()

    def load(self):
        self.send(self.days.pop(0))

    def correct(self):
        if self.model.files:
            self.send(self.random.choice(sorted(self.model.files)))

    def undo(self):
        if self.model.files:
            day = self.random.choice(sorted(self.model.files))
            self.tell(f"undo {day}")
            result = self.project.undo(TABLE, f"2025-01-{day:02}.csv")
            assert result.state == "done", (result, self.told)
            assert self.clock.ahead or not result.change.files_read
            self.undone = {day: (list(self.model.files), self.model.files.pop(day))}

    def retry(self):
        for day, (order, rows) in self.undone.items():
            self.tell(f"retry {day}")
            assert [it.state for it in self.project.retry(f"2025-01-{day:02}.csv")] == ["loaded"], self.told
            files = self.model.files | {day: rows}
            self.model.files = {it: files[it] for it in (*order, *files) if it in files}
        self.undone = {}

    def migrate(self):
        name, tweak = self.random.choice(
            [
                ("n", "NUMERIC"),
                ("twice", {"expr": "2 * $input.id"}),
                ("code", {"type": "STRING", "expr": "TO_HEX(MD5($input.code))"}),
            ]
        )
        if name in self.tweaks or (name != "n" and self.model.mode == "sql"):
            return
        self.tell(f"migrate {name}")
        self.tweaks[name], self.undone = tweak, {}
        self.project.configure(self.config())
        result = self.project.restate(TABLE, Migrate())
        assert result.state == "done", (result, self.told)
        assert self.clock.ahead or not result.change.files_read

    def erase(self):
        # With a watermark, a person's rows have decided which other rows were taken.
        if self.model.mode != "watermark":
            self.tell("erase 3")
            assert self.project.restate(TABLE, Erase({"id": "3"})).state == "done"
            self.model.erased.add(3)
            self.moments = [(time, [it for it in rows if it["id"] != 3]) for time, rows in self.moments]

    def other(self):
        """In these modes the next file would remove another writer's row, or be held against it."""
        if not self.others and self.model.mode not in (
            "replace",
            "upsert snapshots",
            "scd2",
            "scd2 snapshots",
        ):
            self.tell("another writer adds a row")
            self.sql(f"INSERT INTO shop.t (id, n) VALUES ({OTHERS_ID}, -5)")
            self.sql(
                "UPDATE shop.t SET twice = 2 * id WHERE n = -5" if "twice" in self.tweaks else "SELECT 1"
            )
            self.others = [
                EMPTY | {"id": OTHERS_ID, "n": -5} | ({"gone": None} if "soft" in self.model.mode else {})
            ]

    def overwrite(self):
        """Another writer changes and deletes rows, a file overwrites those, and its undo gives them back."""
        is_late = self.days[0] < max(self.model.files, default=0)
        is_whole = "snapshots" in self.model.mode or self.model.mode == "replace"
        if (is_late and is_whole) or "twice" in self.tweaks:
            return
        self.tell("another writer changes the key 1 and deletes the key 2")
        self.sql("CREATE TABLE shop.saved AS SELECT * FROM shop.t")
        self.sql("UPDATE shop.t SET code = 'theirs' WHERE id = 1")
        self.sql("DELETE FROM shop.t WHERE id = 2")
        before, day = self.rows(), self.days[0]
        self.load()
        assert self.project.undo(TABLE, f"2025-01-{day:02}.csv").state == "done", self.told
        del self.model.files[day]
        assert self.rows() == before, self.told
        for change in ("DELETE FROM shop.t WHERE TRUE", "INSERT INTO shop.t SELECT * FROM shop.saved"):
            self.sql(change)
        self.sql("DROP TABLE shop.saved")

    def age(self):
        """Past `keep_for`, the next batch prunes the ledger, and files are needed again."""
        if self.keeps_files and not self.others:
            self.tell("age")
            self.clock.ahead += timedelta(days=20)
            self.moments, self.undone = [], {}
            self.load()

    def restore(self):
        if self.moments:
            time, rows = self.random.choice(self.moments)
            self.tell(f"restore {self.moments.index((time, rows))}")
            self.inspector().restore(time, TableRef("shop", "was"))
            assert self.rows("was") == self.as_migrated(rows), self.told
            self.sql("DROP TABLE shop.was")

    def blame(self):
        found = self.inspector().blame({"id": "1"})
        assert len(found) == sum(it["id"] == 1 for it in self.model.made())
        for origin in (it for row in found for it in row.values if it.column == "n"):
            if origin.source == "baseline":
                assert origin.value == self.model.baseline[0]["n"], self.told
            elif self.model.mode not in ("merge", "sql"):
                rows = self.model.files[int(origin.file[8:10])]
                assert (1, origin.value) in [
                    (it["id"], it["n"])
                    for it in (rows[origin.line - 2 : origin.line - 1] if origin.line else rows)
                ], self.told

    def inspector(self):
        return self.project.session().loading.inspector(TABLE)

    def rows(self, table="t"):
        _, rows = self.project.warehouse.query(f"SELECT * FROM shop.{table}")
        return Counter(frozenset(row.items()) for row in rows)

    def as_migrated(self, rows):
        def migrated(row):
            row = dict(row) | ({"twice": 2 * row["id"]} if "twice" in self.tweaks else {})
            if "code" in self.tweaks and row["code"]:
                row["code"] = hashlib.md5(row["code"].encode()).hexdigest()
            return frozenset(row.items())

        return Counter(map(migrated, rows))

    def check(self):
        made = self.model.made()
        assert self.rows() == self.as_migrated(made + self.others), "\n".join(self.told)
        self.moments.append((self.clock.now(), made))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", MODES)
def test_the_table_and_its_past_are_those_of_the_model(tmp_path, monkeypatch, name, seed):
    random = Random(f"{name} {seed}")
    if random.random() < 0.5:
        allow_time_travel(monkeypatch, TABLE)
    story = Story(tmp_path, name, random)
    with closing(story.project):
        for step in ["load", "load", *random.sample(STEPS, 7)]:
            getattr(story, step)()
            story.check()
        verified = story.inspector().verify()
        assert verified.by_others == Counts(inserted=len(story.others)), (verified, story.told)
        left = story.project.invocation().state.store.keys("restating/shop.t/")
        assert [it for it in left if it.split("/")[2] not in ("kept", "ledgers", "restored")] == []


def test_restore_reads_the_file_of_an_undone_delivery_that_the_ledger_has_dropped(tmp_path):
    story = Story(tmp_path, "append", Random(0))
    story.keeps_files, story.days = True, [1, 2, 3, 4]
    with closing(story.project):
        story.load()
        story.load()
        story.check()
        moment = story.moments[-1]
        story.undo()
        story.age()
        story.moments = [moment]
        story.restore()

"""What the ledger costs in statements and in space, and what an undo costs as a table ages."""

import statistics
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import date, timedelta
from pathlib import Path

from benchmarks.backfills import counting
from benchmarks.billing import value_bytes
from loader.adapters.embedded.sources import FolderSources
from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.model.values import TableRef
from loader.state.storage.receipts import Receipts
from tests.support.project import Project

MODES = (
    "upsert, key: [id]",
    "upsert, key: [id], snapshot: true",
    "scd2, key: [id]",
    "scd2, key: [id], snapshot: true",
    "delete_insert, identity: [id]",
    "replace",
    "append",
    "sql, sql: 'INSERT INTO $target (id, price) SELECT id, price FROM $input'",
)
SNAPSHOT_MODES = ("upsert, key: [id], snapshot: true", "replace")
SNAPSHOT_ROWS, TIMED_ROWS = 2000, 200_000
HEADER = "id,price,customer,name,email,country,quantity,active,day,updated_at\n"


@contextmanager
def _table(settings):
    config = f"tables: {{shop.t: {{files: '{{day}}.csv', as_of: '{{day}}', mode: {settings}}}}}"
    with tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder), config)) as shop:
        yield shop


def _drop(shop, day, prices):
    name = f"{date(2010, 1, 1) + timedelta(day)}.csv"
    rest = "Customer {0},c{0}@example.com,DE,3,true,2024-01-01,2024-01-01T00:00:00Z"
    shop.drop(name, HEADER + "".join(f"{id_},{price},{id_},{rest.format(id_)}\n" for id_, price in prices))
    return name


def _statements_of_a_batch(settings):
    with _table(settings) as shop:
        for day in range(3):
            _drop(shop, day, [(1, day), (2, 0)])
            with counting(DuckWarehouse, "start_query") as queries:
                assert [it.state for it in shop.run()] == ["loaded"]
    return queries.call_count


def _logical_bytes(shop, ref):
    """The size by BigQuery's published rule, in which a NULL takes nothing."""

    def size(field):
        if field.type in ("STRING", "BYTES"):
            return f"IFNULL(SUM(2 + BYTE_LENGTH(`{field.name}`)), 0)"
        return f"COUNT(`{field.name}`) * {value_bytes(field)}"

    return sum(
        shop.rows(f"SELECT {', '.join(map(size, shop.warehouse.table(ref).spec.fields))} FROM {ref}")[0]
    )


def _space_of_a_year(mode):
    """Each day another row in a hundred changes."""
    with _table(f"{mode}, keep_for: forever") as shop:
        for day in range(365):
            _drop(shop, day, ((id_, (id_ + day) // 100) for id_ in range(SNAPSHOT_ROWS)))
            if day % 100 == 0:
                shop.run()
        shop.run()
        both = (shop.head("shop.t").memory.ledger.table, TableRef("shop", "t"))
        rows = [shop.rows(f"SELECT COUNT(*) FROM {it}")[0][0] for it in both]
        sizes = [_logical_bytes(shop, it) for it in both]
    return rows[0] / rows[1], sizes[0] / sizes[1], sizes[1] / rows[1]


def _seconds_of_a_snapshot(settings, repeats):
    """Returns the median CPU time of the snapshots that follow the first."""
    with _table(settings) as shop:
        seconds = []
        for day in range(1 + repeats):
            _drop(shop, day, ((id_, (id_ + day) // 100) for id_ in range(TIMED_ROWS)))
            started = time.process_time()
            assert [it.state for it in shop.run()] == ["loaded"]
            seconds.append(time.process_time() - started)
    return statistics.median(seconds[1:])


def _undo_among(files, repeats):
    """Each file has 20 rows, of which the next file overwrites 10."""
    with _table("upsert, key: [id]") as shop:
        names = [_drop(shop, day, ((day * 10 + at, day) for at in range(20))) for day in range(files)]
        shop.run()
        seconds = []
        for name in names[files // 2 :: 3][:repeats]:
            with ExitStack() as stack:
                counted = ((DuckWarehouse, "start_query"), (Receipts, "at"), (FolderSources, "open"))
                calls = [stack.enter_context(counting(*it)) for it in counted]
                started = time.process_time()
                assert shop.undo("shop.t", name).state == "done"
                seconds.append(time.process_time() - started)
    return *(it.call_count for it in calls), statistics.median(seconds)


def report(repeats):
    print("\n| Mode | Statements a batch | With `keep_for: 0s` |\n|---|---|---|")
    for mode in MODES:
        counts = (_statements_of_a_batch(it) for it in (mode, f"{mode}, keep_for: 0s"))
        print("| `{}` | {} | {} |".format(mode.partition(", sql")[0], *counts), flush=True)
    print("\n| A year of snapshots | Times the table's rows | Times its bytes | Bytes a row |")
    print("|---|---|---|---|")
    for mode in SNAPSHOT_MODES:
        print("| `{}` | {:.2f} | {:.2f} | {:.0f} |".format(mode, *_space_of_a_year(mode)), flush=True)
    print(f"\n| A snapshot of {TIMED_ROWS:,} rows | CPU seconds | With `keep_for: 0s` |\n|---|---|---|")
    for mode in SNAPSHOT_MODES:
        times = (_seconds_of_a_snapshot(it, repeats) for it in (mode, f"{mode}, keep_for: 0s"))
        print("| `{}` | {:.2f} | {:.2f} |".format(mode, *times), flush=True)
    print("\n| Files | Statements | Receipts read | Files opened | CPU seconds |\n|---|---|---|---|---|")
    for files in (400, 4000):
        print("| {:,} | {} | {} | {} | {:.2f} |".format(files, *_undo_among(files, repeats)), flush=True)

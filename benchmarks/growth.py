"""Counts the work that must not grow with a table's age, or with the files that wait for another table."""

import tempfile
from contextlib import ExitStack, closing, contextmanager
from datetime import date, timedelta
from pathlib import Path
from unittest.mock import patch

from loader.adapters.embedded.sources import FolderSources
from loader.adapters.embedded.store import FolderStore
from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.model.values import TableRef
from tests.support.project import Project

FILES, HELD = (100, 10_000), (10, 1000)
ORDERS = TableRef("shop", "orders")
DAILY = """
tables:
  shop.orders:
    {files: '{day}.csv', as_of: '{day}', mode: upsert, key: id, resent: replace, expect: {every: 1d}}
"""
LINKED = """
tables:
  shop.customers: {files: customers/*, mode: append}
  shop.orders:
    files: orders/*
    mode: append
    checks: {known: {references: {columns: customer, table: shop.customers, to: id}}}
"""


@contextmanager
def _project(config):
    with tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder), config)) as shop:
        yield shop


def _work_of(action):
    """Counts the receipts that the action reads, the files that it opens and the statements that it runs."""
    counted = (FolderStore, "get"), (FolderSources, "open"), (DuckWarehouse, "start_query")
    with ExitStack() as stack:
        gets, opens, queries = (
            stack.enter_context(patch.object(*it, autospec=True, side_effect=getattr(*it))) for it in counted
        )
        action()
    receipts = sum(call.args[1].startswith("receipts/") for call in gets.call_args_list)
    return receipts, opens.call_count, queries.call_count


def _upload(shop, name, content):
    """Records and loads one file, as its event would, and returns the states of the receipts."""
    shop.drop(name, content)
    it = shop.invocation()
    list(it.recorder.record_new(it.landing.wanted_files(shop.bucket, name)))
    return [outcome.state for outcome in shop.drain()]


def _after_files(count):
    names = [f"{date(1990, 1, 1) + timedelta(day)}.csv" for day in range(count)]
    with _project(DAILY) as shop:
        for day, name in enumerate(names):
            shop.drop(name, f"id,price\n{day},{day}\n{day + 1},{day}\n")
        shop.run()

        def undo():
            assert shop.undo(ORDERS, names[10]).state == "done"

        def correct():
            assert sorted(_upload(shop, names[20], "id,price\n20,0\n21,0\n")) == ["loaded", "undone"]

        def status():
            session = shop.session()
            session.tables.status(ORDERS)
            assert session.invocation.arrivals.of(ORDERS).last

        return {"One undo": _work_of(undo), "One correction": _work_of(correct), "`status`": _work_of(status)}


def _beside_held(count):
    with _project(LINKED) as shop:
        shop.drop("customers/0.csv", "id\n0\n")
        for number in range(1, count + 1):
            shop.drop(f"orders/{number}.csv", f"id,customer\n{number},{number}\n")
        assert [it.state for it in shop.run()].count("held") == count

        def commit():
            assert _upload(shop, "customers/1.csv", "id\n-1\n") == ["loaded"]

        return {"A commit that sets no held file free": _work_of(commit)}


def report():
    print("\n| Work | Files | Receipts read | Files opened | Statements |\n|---|---|---|---|---|")
    for measure, counts in ((_after_files, FILES), (_beside_held, HELD)):
        few, many = map(measure, counts)
        for work in few:
            for count, found in zip(counts, (few, many), strict=True):
                print("| {} | {:,} | {} | {} | {} |".format(work, count, *found[work]), flush=True)
        if few != many:
            raise SystemExit("The work has grown with the number of files.")

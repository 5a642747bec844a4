import json
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import pytest

from loader.adapters.embedded.sources import FolderSources
from loader.adapters.embedded.store import FolderStore
from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.app.loading import Loading
from loader.model.errors import ServiceError
from loader.model.values import TableRef
from loader.state.protocol.phases import Staged
from loader.state.storage.table import TableState
from tests.loading.checks.conftest import by_name, states

ITEMS, OWNERS = TableRef("shop", "items"), TableRef("shop", "owners")


def owned(**more):
    return {"owned": {"references": {"columns": "owner", "table": "shop.owners", "to": "id"}, **more}}


class Function:
    """Drains a table only for its own file or wake-up, as the deployed function does."""

    def __init__(self, project):
        self.project, self.alarms = project, set()

    def schedule(self, table, at):
        self.alarms.add((at, table))

    def invocation(self):
        it = self.project.invocation(timedelta(minutes=9))
        return replace(it, ports=replace(it.ports, wakeups=self))

    def record(self, name, content):
        self.project.drop(name, content)
        it = self.invocation()
        list(it.recorder.record_new(it.landing.wanted_files("landing", name)))

    def drain(self, table):
        return Loading(self.invocation()).drain(table)

    def pass_time(self, minutes):
        clock = self.project.clock
        end = clock.now() + timedelta(minutes=minutes)
        while self.alarms and min(self.alarms)[0] <= end:
            at, table = alarm = min(self.alarms)
            self.alarms.remove(alarm)
            clock.advance(max(at - clock.now(), timedelta(0)))
            self.drain(TableRef.parse(table))
        clock.advance(max(end - clock.now(), timedelta(0)))


def test_a_run_loads_the_other_table_first_and_takes_up_what_was_held(shop):
    project = shop(owned())
    project.drop("owners/one.csv", "id\n1\n")
    found = project.load(a="id,owner\n1,1\n2,\n", b="id,owner\n3,1\n4,2\n")
    assert states(found) == {"one": "loaded", "a": "loaded", "b": "held"}
    assert (
        "for 1 row, no record matches in shop.owners: line 3 (owner='2'). It is tried again"
        in found["b"].reason
    )
    assert project.run() == []
    store, kept = project.invocation().state.store, []
    for owner in (5, 6, 7):
        project.drop(f"owners/{owner}.csv", f"id\n{owner}\n")
        assert states(by_name(project.run())) == {str(owner): "loaded"}
        kept.append(len([key for key in store.keys("") if "/shop.items/" in key]))
    assert len(set(kept)) == 1
    head = project.head("shop.items")
    assert (project.run(), project.head("shop.items")) == ([], head)
    project.drop("owners/two.csv", "id\n2\n")
    it = project.invocation()
    list(it.recorder.record_new(it.landing.wanted_files("landing")))
    assert set(Loading(it).drain_until_stuck([OWNERS])) == {OWNERS, ITEMS}
    assert project.items() == [(1,), (2,), (3,), (4,)]


def work_for_a_commit(project, owner):
    """Counts what the held table does when an owner comes that none of its files wants."""
    project.drop(f"owners/{owner}.csv", f"id,land\n{owner},xx\n")
    it = project.invocation()
    list(it.recorder.record_new(it.landing.wanted_files("landing")))
    Loading(it).drain(OWNERS, skips_interval=True)
    calls = (
        (FolderSources, "open"),
        (DuckWarehouse, "start_query"),
        (FolderStore, "get"),
        (FolderStore, "put"),
    )
    with ExitStack() as stack:
        spies = [
            stack.enter_context(patch.object(*at, autospec=True, side_effect=getattr(*at))) for at in calls
        ]
        assert not Loading(it).drain(ITEMS, skips_interval=True).receipts
    return [spy.call_count for spy in spies]


def test_a_commit_costs_the_same_however_many_files_are_held(shop):
    checks = {"owned": {"references": {"columns": ["id", "land"], "table": "shop.owners"}}}
    project = shop(checks, columns={"id": "STRING", "land": "STRING"})
    project.load(a="id,land\n1,Österreich\n2,fr\n")
    project.drop("owners/first.csv", "id,land\n100,xx\n")
    project.run()
    few = work_for_a_commit(project, 101)
    assert few[:2] == [0, 1]
    project.load(**{f"b{number}": f"id,land\n{number},de\n" for number in range(10, 30)})
    assert work_for_a_commit(project, 102) == few
    # The first file lacks two records, and must wait for the second once the first has come.
    for number, (owner, loaded) in enumerate(
        [("1,Österreich", []), ("12,de", ["12"]), ("2,fr", ["1", "12", "2"])]
    ):
        project.drop(f"owners/later{number}.csv", f"id,land\n{owner}\n")
        project.run()
        assert (project.items() if project.columns() else []) == [(it,) for it in loaded]
    assert work_for_a_commit(project, 103) == few


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, {"where": "$input.owner != 2"}), ({"exclude": ["secret"]}, {"exclude": ["secret"]})],
    ids=["the settings have changed", "the table is private"],
)
def test_a_held_file_is_read_again_if_no_record_can_stand_for_it(shop, before, after):
    project = shop(owned(), **before)
    project.drop("owners/one.csv", "id\n1\n")
    assert project.load(a="id,owner,secret\n1,1,x\n2,2,x\n")["a"].state == "held"
    shop(owned(), **after).drop("owners/more.csv", "id\n3\n" if "where" in after else "id\n2\n")
    assert by_name(project.run())["a"].state == "loaded"


def test_values_are_compared_across_types_and_by_several_columns(shop):
    checks = {
        "owned": {"references": {"columns": ["id", "land"], "table": "shop.owners"}, "on_fail": "set_aside"}
    }
    project = shop(checks, columns={"id": "STRING", "land": "STRING"})
    project.drop("owners/one.csv", "id,land\n1,de\n2,fr\n")
    project.load(a="id,land\n1,de\n1,fr\n3,\n")
    assert project.items() == [("1",), ("3",)]


def test_the_function_waits_for_queued_files_of_the_other_table(shop):
    function = Function(project := shop(owned(on_fail="reject")))
    function.record("items/a.csv", "id,owner\n1,1\n")
    function.record("owners/one.csv", "id\n1\n")
    assert function.drain(ITEMS).stop.code == "references"
    function.drain(OWNERS)
    function.pass_time(minutes=0.25)
    assert project.items() == [(1,)]


def test_a_queued_file_that_nothing_else_would_wake_does_not_keep_this_table_waiting(shop):
    function = Function(project := shop(owned()))
    function.record("owners/one.csv", "id\n1\n")
    function.record("items/a.csv", "id,owner\n1,1\n")
    assert function.drain(ITEMS).stop.code == "references"
    function.pass_time(5)
    assert (project.items(), function.alarms) == ([(1,)], set())


def test_a_command_tells_of_a_tied_table_that_it_leaves_waiting(shop, monkeypatch):
    function = Function(project := shop(owned()))
    function.record("items/a.csv", "id,owner\n1,1\n")

    def refuse(*arguments):
        raise ServiceError("quotaExceeded", "Quota exceeded: Your project exceeded quota for imports")

    monkeypatch.setattr(DuckWarehouse, "start_load", refuse)
    assert Loading(project.invocation()).drain_until_stuck([OWNERS])[ITEMS].stop.code == "quota"


def test_files_that_keep_coming_for_the_other_table_do_not_starve_this_one(shop):
    function = Function(project := shop(owned()))
    function.record("items/a.csv", "id,owner\n1,\n")
    project.clock.advance(61)
    function.record("owners/one.csv", "id\n1\n")
    assert [it.verdict.state for it in function.drain(ITEMS).receipts] == ["loaded"]


@pytest.mark.parametrize("stalls", [False, True])
def test_orders_before_their_customers_load_by_themselves(shop, monkeypatch, stalls):
    function = Function(project := shop(owned()))
    function.record("items/a.csv", "id,owner\n1,1\n")
    assert [it.verdict.state for it in function.drain(ITEMS).receipts] == ["held"]
    function.pass_time(minutes=1)
    write_head = TableState.write_head

    def late_close(state, head, version):
        """The wake-up runs, and finds no commit yet."""
        if stalls and state.ref == OWNERS and head.last_commit:
            function.pass_time(minutes=0.5)
        return write_head(state, head, version)

    monkeypatch.setattr(TableState, "write_head", late_close)
    function.record("owners/one.csv", "id\n1\n")
    function.drain(OWNERS)
    function.pass_time(minutes=5)
    assert (project.items(), function.alarms) == ([(1,)], set())


def test_a_commit_between_the_check_and_the_receipt_is_not_missed(shop, monkeypatch):
    function = Function(project := shop(owned()))
    write_head, raced = TableState.write_head, []

    def overtaken(state, head, version):
        if state.ref == ITEMS and head.batch and isinstance(head.batch.phase, Staged) and not raced:
            raced.append(True)
            function.record("owners/one.csv", "id\n1\n")
            function.drain(OWNERS)
            function.alarms.clear()
        return write_head(state, head, version)

    monkeypatch.setattr(TableState, "write_head", overtaken)
    function.record("items/a.csv", "id,owner\n1,1\n")
    assert [it.verdict.state for it in function.drain(ITEMS).receipts] == ["held", "loaded"]
    assert project.items() == [(1,)]


def test_each_table_of_a_name_with_captures_is_woken(shop):
    project = shop({})
    tables = {
        "shop.items_{land}": {"files": "items/{land}/*", "mode": "append", "checks": owned()},
        "shop.owners": {"files": "owners/*", "mode": "append"},
    }
    project.configure(json.dumps({"tables": tables}))
    function = Function(project)
    function.record("items/de/a.csv", "id,owner\n1,1\n")
    assert [it.verdict.state for it in function.drain(TableRef("shop", "items_de")).receipts] == ["held"]
    function.record("owners/one.csv", "id\n1\n")
    function.drain(OWNERS)
    function.pass_time(minutes=0.25)
    assert project.rows("SELECT id FROM shop.items_de") == [(1,)]

"""Checks under undo, migrate and `resent: replace`."""

import pytest

from loader.replay.requests import Migrate
from tests.loading.checks.conftest import by_name, states
from tests.loading.checks.test_input import USUAL, rows
from tests.loading.checks.test_references import owned


@pytest.mark.parametrize("settings", [{}, {"mode": "upsert", "key": "id"}])
def test_an_undo_judges_nothing_again_and_keeps_out_what_was_set_aside(shop, settings):
    project = shop(owned(on_fail="set_aside"), **settings)
    project.drop("owners/one.csv", "id\n1\n")
    project.load(a="id,owner,n\n1,1,1\n2,2,1\n")
    project.drop("owners/two.csv", "id\n2\n")
    project.load(b="id,owner,n\n1,1,2\n2,2,1\n")
    shop(owned() | {"none": {"delivery": "COUNT(*) = 0", "on_fail": "reject"}}, **settings)
    assert project.undo("shop.items", "items/b.csv").state == "done"
    assert project.items("id, n") == [(1, 1)]


def test_undoing_a_file_removes_only_the_rows_that_it_loaded(shop):
    project = shop(owned(on_fail="set_aside"))
    project.load(a="id,owner\n1,\n2,2\n")
    project.drop("owners/two.csv", "id\n2\n")
    project.load(b="id,owner\n2,2\n")
    project.undo("shop.items", "items/a.csv")
    assert project.items() == [(2,)]


def test_migrate_applies_todays_checks(shop):
    project = shop({"positive": {"row": "$input.n > 0", "on_fail": "set_aside"}})
    project.load(a="id,n\n1,1\n2,-1\n", b="id,n\n3,7\n")
    shop({"no_7": {"result": "SELECT id FROM $target WHERE n = 7"}})
    refused = project.restate("shop.items", Migrate())
    assert (refused.state, project.items()) == ("refused", [(1,), (3,)])
    assert "The check no_7 would fail" in refused.objections[0]
    assert project.restate("shop.items", Migrate(force=True)).state == "done"
    assert project.items() == [(1,), (2,), (3,)]


def test_an_upload_that_replaces_another_is_checked_against_the_real_table(shop):
    project = shop(
        USUAL | owned(),
        resent="replace",
        columns={"id": "INT64", "n": "INT64", "owner": "INT64", "file": {"expr": "$input._file"}},
    )
    project.load(a=rows(5), b=rows(4), c=rows(3))
    short = project.load(c=rows(1))["c"]
    assert (short.state, short.code, len(project.items())) == ("held", "check_failed", 12)
    orphans = project.load(b="id,n,owner\n7,1,1\n8,1,1\n9,1,1\n")["b"]
    assert (orphans.state, "loaded into shop.owners" in orphans.reason) == ("held", True)
    project.drop("owners/one.csv", "id\n1\n")
    assert states(by_name(project.run()))["b"] == "loaded"
    assert len(project.items()) == 11

"""row, delivery, unique and volume."""

import json
import re

import pytest

from loader.loading.steps import check_verdicts as judging
from loader.model.values import TableRef
from loader.planning.checks import query
from loader.state.storage.receipts import Receipts
from tests.loading.checks.conftest import by_name, states

POSITIVE = {"positive": {"row": "$input.n > 0"}}
ASIDE = {"positive": {"row": "$input.n > 0", "on_fail": "set_aside"}}
USUAL = {"usual": {"volume": {"within": "50%", "of_last": 3}}}


def rows(count):
    return "id,n\n" + "".join(f"{number},1\n" for number in range(count))


def bad_rows(project, outcome):
    state = project.invocation().state.table(TableRef.parse(outcome.table))
    return [it.summary() for it in state.bad_rows(outcome.receipt.bad_row_keys)]


def test_each_delivery_of_a_batch_is_judged_alone_by_one_more_job(shop):
    checks = POSITIVE | {"even": {"delivery": "SUM($input.n) < 100"}, "once": {"unique": "id"}}
    project = shop(checks)
    found = project.load(
        a="id,n\n1,1\n2,\n",
        b="id,n\n3,1\n4,-4\n",
        c="id,n\n5,60\n6,60\n",
        d="id,n\n7,1\n7,2\n7,3\n",
        e="id,n\n1,60\n,1\n,1\n",
    )
    assert states(found) == {"a": "loaded", "b": "held", "c": "held", "d": "held", "e": "loaded"}
    assert len({it.batch for it in found.values()}) == 1
    assert len(found["a"].receipt.job_ids) == 4  # The load, the checks, the write and the ledger.
    assert (found["a"].counts.inserted, found["a"].receipt.batch_files) == (5, 2)
    assert project.items("IFNULL(id, 0) AS id") == [(0,), (0,), (1,), (1,), (2,)]
    assert found["b"].code == "check_failed"
    assert "positive failed: its condition is FALSE for 1 row: line 3 (n='-4')." in found["b"].reason
    assert "even failed: its condition is not TRUE of the 2 rows." in found["c"].reason
    assert "once failed: 1 value repeats: line 3 (id='7', 3 times)." in found["d"].reason


@pytest.mark.parametrize(
    ("on_fail", "first", "forced", "loaded"),
    [("hold", "held", "loaded", [(1,), (2,)]), ("reject", "rejected", "rejected", [(1,)])],
)
def test_force_overrides_only_a_hold(shop, on_fail, first, forced, loaded):
    project = shop({"positive": {"row": "$input.n > 0", "on_fail": on_fail}})
    assert project.load(a="id,n\n1,1\n", b="id,n\n2,-1\n")["b"].state == first
    assert [it.state for it in project.retry("items/b.csv")] == [first]
    [outcome] = project.retry("items/b.csv", force=True)
    assert (outcome.state, project.items()) == (forced, loaded)
    assert any("was overridden" in it for it in outcome.remarks) == (forced == "loaded")


def test_a_warning_loads_the_rows_and_names_some(shop):
    project = shop({"positive": {"row": "$input.n > 0", "on_fail": "warn"}})
    [remark] = project.load(a="id,n\n1,0\n2,0\n3,0\n4,0\n")["a"].remarks
    assert remark.endswith("FALSE for 4 rows: line 2 (n='0'); line 3 (n='0'); line 4 (n='0').")
    assert len(project.items()) == 4
    assert [line.severity for line in project.log if line.event == "file_loaded"] == ["WARNING"]


MODES = {
    "append": {},
    "upsert": {"key": "id"},
    "scd2": {"key": "id"},
    "merge": {"key": "id", "clauses": [{"when": "not_matched", "then": "insert"}]},
    "delete_insert": {"identity": ["id"]},
    "sql": {"sql": "INSERT INTO $target (id, n) SELECT id, n FROM $input"},
}


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_leaves_out_what_fails(shop, mode):
    checks = ASIDE | {
        "small": {"delivery": "MAX($input.n) < 9"},
        "no_7": {"result": "SELECT id FROM $target WHERE n = 7"},
    }
    project = shop(checks, mode=mode, on_reject="continue", **MODES[mode])
    found = project.load(a="id,n\n1,1\n2,-2\n", b="id,n\n3,9\n", c="id,n\n4,7\n")
    assert states(found) == {"a": "loaded", "b": "held", "c": "held"}
    assert (found["a"].rows, found["a"].bad_rows, found["a"].counts.inserted, found["a"].notes) == (
        1,
        1,
        1,
        {},
    )
    assert project.items("id, n") == [(1, 1)]


@pytest.mark.parametrize("settings", [{"mode": "replace"}, {"mode": "upsert", "key": "id", "snapshot": True}])
def test_a_snapshot_that_fails_removes_nothing(shop, settings):
    checks = {"some": {"delivery": "COUNT(*) > 0"}, "no_7": {"result": "SELECT id FROM $target WHERE n = 7"}}
    project = shop(checks, max_delete_percent=100, **settings)
    found = project.load(a="id,n\n1,1\n", b="id,n\n", c="id,n\n2,7\n")
    assert (states(found), project.items()) == ({"a": "loaded", "b": "held", "c": "held"}, [(1,)])


def test_a_held_delivery_leaves_no_mark_that_would_beat_an_older_one(shop):
    project = shop(POSITIVE, mode="upsert", key="id", order_by="version", delete_when="$input.n = 0")
    project.load(a="id,version,n\n1,1,1\n2,1,1\n", b="id,version,n\n1,9,-1\n")
    assert project.load(c="id,version,n\n1,2,2\n2,2,0\n")["c"].state == "loaded"  # A delete is not checked.
    assert project.items("id, n") == [(1, 2)]


def test_rows_that_are_set_aside_are_bad_rows_and_other_checks_do_not_see_them(shop):
    project = shop(ASIDE | {"once": {"unique": "id"}}, where="$input.id < 9")
    found = project.load(a="id,n\n1,1\n1,-1\n9,-1\n", b='[{"id": 2, "n": -2}, {"id": 3, "n": 3}]')
    assert project.items("id, n") == [(1, 1), (3, 3)]
    assert bad_rows(project, found["a"]) == [
        {
            "file": "gs://landing/items/a.csv",
            "line": 3,
            "column": None,
            "value": None,
            "reason": "it fails the check positive",
            "row": {"id": "1", "n": "-1"},
        }
    ]


def test_a_feeds_update_is_set_aside_with_the_delete_of_its_old_key(shop):
    def event(number, op, before, after):
        source = {"connector": "postgresql", "lsn": number, "ts_ms": number}
        return json.dumps({"op": op, "before": before, "after": after, "source": source}) + "\n"

    project = shop(ASIDE, mode="upsert", key="id", read={"preset": "debezium"})
    project.load(a=event(1, "c", None, {"id": 1, "n": 1}))
    found = project.load(b=event(2, "u", {"id": 1, "n": 1}, {"id": 2, "n": -1}))
    assert (found["b"].rows, found["b"].bad_rows, project.items("id, n")) == (0, 1, [(1, 1)])


def test_a_folder_is_one_delivery_whose_rows_are_told_apart_by_file(shop):
    project = shop(
        ASIDE | {"once": {"unique": "id", "on_fail": "warn"}}, files="items/*/*.csv", wait_for="_OK"
    )
    for name, content in {"it's.csv": "id,n\n1,-1\n2,1\n", "z.csv": "id,n\n2,1\n3,-1\n", "_OK": ""}.items():
        project.drop(f"items/day/{name}", content)
    [outcome] = project.run()
    assert (project.items(), outcome.bad_rows) == ([(2,), (2,)], 2)
    assert "repeats: 'items/day/z.csv', line 2 (id='2', 2 times)" in outcome.remarks[1]


def test_max_bad_rows_counts_them_once_it_is_set(shop):
    found = shop(ASIDE, max_bad_rows=1, columns={"n": "INT64"}).load(
        a="id,n\n1,-1\n2,1\n", b="id,n\n3,x\n4,-1\n"
    )
    assert states(found) == {"a": "loaded", "b": "rejected"}
    assert "2 of 2 rows bad" in found["b"].reason


def test_a_batch_ends_where_it_cannot_set_more_aside(shop, monkeypatch):
    for module in (query, judging):
        monkeypatch.setattr(module, "MOST_SET_ASIDE", 3)
    two = "id,n\n{},1\n0,0\n0,0\n".format
    project = shop(ASIDE)
    found = project.load(a=two(1), b=two(2), c=two(3) + "0,0\n0,0\n", d=two(4))
    assert states(found) == {"a": "loaded", "b": "loaded", "c": "rejected", "d": "loaded"}
    assert project.items() == [(1,), (2,), (4,)]


def test_the_columns_of_a_stopped_delivery_never_show(shop):
    project = shop(POSITIVE)
    project.load(a='{"id": 1, "n": -1, "odd": 1}\n')
    assert project.columns() is None
    project.load(b='{"id": 1, "n": 1}\n')
    found = project.load(c='{"id": 2, "n": -1.5, "odd": 1}\n', d='{"id": 3, "n": 1}\n')
    assert states(found) == {"c": "held", "d": "loaded"}
    assert (project.columns(), [type(n) for (n,) in project.items("n")]) == (["id", "n"], [int, int])


def test_later_files_wait_behind_one_that_pauses_the_table(shop):
    project = shop(POSITIVE, on_reject="pause")
    assert states(project.load(a=rows(1), b="id,n\n1,-1\n", c=rows(2))) == {"a": "loaded", "b": "held"}
    assert states(by_name(project.retry("items/b.csv", force=True))) == {"b": "loaded", "c": "loaded"}


@pytest.mark.parametrize("empty", ["", "id,n\n"])
def test_an_empty_file_is_judged_with_or_without_a_table(shop, empty):
    project = shop({"some": {"delivery": "COUNTIF($input.n > 0) > 0"}})
    assert states(project.load(a=empty)) == {"a": "held"}
    assert states(project.load(b=empty, c=rows(1))) == {"b": "held", "c": "loaded"}
    assert states(project.load(d=empty)) == {"d": "held"}
    shop({"few": {"delivery": "COUNT(*) < 9"}, "some": None})
    assert states(project.load(e=empty)) == {"e": "loaded"}


def test_a_condition_that_needs_rows_stops_only_a_file_without(shop):
    project = shop({"most": {"delivery": "COUNTIF($input.n > 0) / COUNT(*) > 0.5"}})
    assert states(project.load(a="", b=rows(1), c=rows(2))) == {"a": "held", "b": "loaded", "c": "loaded"}


def test_volume_goes_by_the_last_loaded_deliveries_and_reads_no_receipts(shop, monkeypatch):
    monkeypatch.delattr(Receipts, "sample")
    project = shop(USUAL)
    sizes = {"a": 100, "b": 10, "c": 12, "d": 5, "e": 18, "f": 19}
    found = project.load(**{name: rows(size) for name, size in sizes.items()})
    assert [name for name, it in found.items() if it.state == "held"] == ["d", "f"]
    assert (
        "it has 5 rows, which is unusually few: not within 50% of 12, the median of the last 3"
        in found["d"].reason
    )
    assert len(found["a"].receipt.job_ids) == 3
    assert states(project.load(g="", h="id,n\n", i=rows(6))) == {"g": "held", "h": "held", "i": "loaded"}


def test_a_new_volume_check_knows_the_earlier_deliveries(shop):
    shop({}).load(a=rows(10), b=rows(11), c=rows(12))
    assert states(shop(USUAL).load(d=rows(1), e=rows(9))) == {"d": "held", "e": "loaded"}


def test_values_stay_text_and_secrets_stay_out(shop):
    checks = {
        "named": {
            "row": "$input.tag = 'x' AND $input.salted = ''",
            "on_fail": "set_aside",
        },
        "once": {"unique": ["id"], "on_fail": "warn"},
    }
    project = shop({})
    project.environ["SALT"] = "pepper-pepper"
    shop(checks, columns={"salted": {"expr": "CONCAT('${SALT}', $input.tag)"}})
    outcome = project.load(a='id,tag\n1,"\');\n\x1b[2J"\n')["a"]
    said = repr((outcome.receipt, bad_rows(project, outcome), project.log))
    assert "pepper" not in said
    [remark] = outcome.remarks
    assert remark.isprintable()
    assert re.search(r"salted=.\$\{SALT\}.*tag=", remark)


@pytest.mark.parametrize(
    ("resent", "gained", "code", "ids"),
    [
        ({}, 1, "resent", [1]),
        ({"resent": "replace"}, 1, "check_failed", [1]),
        ({"resent": "replace"}, 2, None, [1, 2]),
    ],
)
def test_unique_judges_all_of_a_folder_that_gained_a_file(shop, resent, gained, code, ids):
    project = shop({"once": {"unique": "id"}}, wait_for="_SUCCESS", **resent)
    for name, content in (("a", "id,v\n1,a\n"), ("b", f"id,v\n{gained},b\n")):
        project.drop(f"items/{name}.csv", content)
        project.drop("items/_SUCCESS", "")
        outcomes = project.run()
    assert (outcomes[-1].code, project.items()) == (code, [(it,) for it in ids])

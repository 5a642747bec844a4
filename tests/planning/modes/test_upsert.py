import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

CHANGES = """
    mode: upsert
    key: [id]
    order_by: [ts]
    delete_when: "$input.op = 'D'"
    exclude: [op]
"""


def test_null_parts_of_a_key_match(table):
    t = table("mode: upsert\nkey: [a, b]\ncolumns: {b: STRING}")
    t.load("a,b,v / x,,1")
    t.load('a,b,v / x,,2 / x,"",3')
    assert t.all() == [("x", None, 2), ("x", "", 3)]


def test_parts_of_a_key_do_not_run_together(table):
    t = table("mode: upsert\nkey: [a, b]")
    t.load("a,b / 4,56")
    t.load("a,b / 45,6")
    assert t.all() == [(4, 56), (45, 6)]


def test_lines_order_changes_with_the_same_time(table):
    t = table(CHANGES)
    outcome = t.load("op,id,v,ts / I,1,a,5 / D,1,,5 / D,2,,5 / I,2,b,5")
    assert t.all("id, v") == [(2, "b")]
    assert outcome.notes == {"duplicates": 2}


def test_a_delete_is_remembered(table):
    t = table(CHANGES)
    t.load("op,id,v,ts / D,1,,9")
    t.load("op,id,v,ts / U,1,old,8")
    assert t.all() == []
    t.load("op,id,v,ts / I,1,new,10")
    assert t.all("id, v") == [(1, "new")]


def test_order_by_is_one_tuple_also_against_rows_that_predate_the_loader(table):
    t = table("mode: upsert\nkey: [id]\norder_by: [ts, log, pos]")
    t.create("id INT64, ts INT64, log STRING, pos INT64", "(1, 10, 'log.2', 900), (2, 10, 'log.2', 900)")
    t.load('id,ts,log,pos / 1,20,"",0 / 2,10,log.1,999')
    assert t.all() == [(1, 20, "", 0), (2, 10, "log.2", 900)]


@pytest.mark.parametrize("order", ["012", "210"])
def test_a_soft_delete_keeps_the_newest_values_in_any_order(table, order):
    t = table(CHANGES + "    soft_delete: gone")
    for index in order:
        t.load("op,id,v,ts / " + ["U,1,a,1", "U,1,b,2", "D,1,,3"][int(index)])
    assert t.all("id, v, ts, gone") == [(1, "b", 2, True)]
    t.load("op,id,v,ts / U,1,c,4")
    assert t.all("id, v, ts, gone") == [(1, "c", 4, False)]


@pytest.mark.parametrize(("missing", "kept"), [("keep", ("keep", "KEEP")), ("clear", (None, None))])
def test_a_missing_column_and_what_is_computed_from_it(table, missing, kept):
    t = table(
        f"mode: upsert\nkey: [id]\nmissing_columns: {missing}\n"
        "columns: {loud: {expr: UPPER($input.note)}}"
    )
    t.load("id,v,note / 1,a,keep")
    t.load("id,v / 1,b / 2,c")
    assert t.all("id, v, note, loud") == [(1, "b", *kept), (2, "c", None, None)]


def test_a_new_row_takes_the_default_of_a_missing_column(table):
    t = table("mode: upsert\nkey: [id]")
    t.create("id INT64, v STRING, state STRING DEFAULT 'new'", "(1, 'a', 'old')")
    t.load("id,v / 1,b / 2,c")
    assert t.all() == [(1, "b", "old"), (2, "c", "new")]


def test_an_excluded_column_of_the_table_is_never_written(table):
    t = table("mode: upsert\nkey: [id]\nexclude: [secret]\nwhere: $input.secret != 'skip'")
    t.create("id INT64, v STRING, secret STRING", "(1, 'a', 'theirs')")
    outcome = t.load("id,v,secret / 1,b,x / 2,c,y / 3,d,skip")
    assert t.all() == [(1, "b", "theirs"), (2, "c", None)]
    assert outcome.notes == {"filtered": 1}


@pytest.mark.parametrize("mode", ["upsert", "scd2"])
def test_columns_named_like_keywords_and_aliases(table, mode):
    t = table(f"mode: {mode}\nkey: [id]")
    names = "id,order,hash,source,target,s,t,label,_input,_target,_mark,_incoming,layout"
    t.load(f"{names} / 1" + ",a" * 12)
    t.load(f"{names} / 1" + ",b" * 12)
    assert t.all(", ".join(f"`{name}`" for name in names.split(",")))[-1][1:] == ("b",) * 12


def test_a_file_name_stays_text(table):
    t = table("mode: replace\ncolumns: {source: {expr: $input._file}}")
    name = "it's `x` \\ ;-- $input.id é.csv"
    t.load("id / 1", name)
    late = t.load("id / 2", f"old '{name}", created=datetime(2020, 1, 1, tzinfo=UTC))
    assert late.notes == {"superseded": 1}
    assert t.all("id, source") == [(1, name)]


def test_repeated_keys_are_refused_with_examples(table):
    t = table("mode: upsert\nkey: [id, kind]\nduplicates: reject")
    t.load("id,kind,v / 1,x,a")
    marks = t.marks
    outcome = t.send("id,kind,v / 1,x,b / 7,,c / 2,x,d / 7,,e")
    assert (outcome.state, outcome.code) == ("rejected", "duplicate_key")
    assert "lines 3, 5 (id='7', kind=NULL, 2 times)" in outcome.reason
    assert t.all() == [(1, "x", "a")]
    assert t.rows(f"SELECT COUNT(*) FROM {marks}") == [(1,)]


def test_a_computed_key_that_is_null_is_refused(table):
    t = table("mode: upsert\nkey: [id]\ncolumns: {id: {expr: SAFE_CAST($input.code AS INT64)}, code: STRING}")
    outcome = t.send("code,v / 1,a / x,b / 2,c")
    assert (outcome.state, outcome.code) == ("rejected", "null_key")
    assert "line 3" in outcome.reason


def test_marks_survive_the_widening_of_their_columns(table):
    t = table(CHANGES + "    cluster_by: []")
    t.load("op,id,v,ts / D,1,x,9")
    t.load("op,id,v,ts / U,1,old,8.5 / U,2.5,b,1")
    assert t.all("id, v") == [(Decimal("2.5"), "b")]


def event(op, time, **row):
    side = "before" if op == "d" else "after"
    return json.dumps({"op": op, side: row, "source": {"ts_ms": time * 86_400_000, "lsn": time}})


@pytest.mark.parametrize("mode", ["upsert", "scd2"])
def test_a_value_that_a_feed_leaves_out_is_carried_over(table, mode):
    t = table(f"mode: {mode}\nkey: [id]\nread: {{preset: debezium}}")
    same = "__debezium_unavailable_value"
    t.load(" / ".join([event("c", 1, id=1, n=1, text="long"), event("u", 2, id=1, n=2, text=same)]))
    t.load(" / ".join([event("u", 3, id=1, n=3, text=same), event("c", 3, id=2, n=1, text="b")]))
    t.load(" / ".join([event("u", 4, id=2, n=2, text=None), event("u", 5, id=2, n=3, text=same)]))
    t.load(" / ".join([event("u", 6, id=1, n=4, text=same), event("c", 6, id=3, n=1, text="c")]))
    t.load(event("d", 7, id=3))
    assert t.all("id, n, text", "is_current" if mode == "scd2" else "TRUE") == [(1, 4, "long"), (2, 3, None)]
    if mode == "scd2":
        versions = t.all("DATE(valid_from), text", "id = 1")
        assert versions == [(date(1970, 1, day), "long") for day in (2, 3, 4, 7)]


def test_a_merge_keeps_a_value_that_a_feed_leaves_out(table):
    t = table("mode: merge\nkey: [id]\nread: {preset: debezium}\nclauses: [{when: matched, then: update}]")
    t.create("id INT64, n INT64, text STRING", "(1, 1, 'long')")
    t.load(event("u", 2, id=1, n=2, text="__debezium_unavailable_value"))
    assert t.all() == [(1, 2, "long")]


@pytest.mark.parametrize("order", [(2, 1, 0), (1, 0, 2)])
def test_a_feed_is_ordered_by_its_own_sequence(table, order):
    t = table("mode: upsert\nkey: [id]\nread: {preset: debezium}")
    files = [
        [event("c", 1, id=1, v="a"), event("c", 1, id=2, v="a")],
        [event("u", 2, id=1, v="b")],
        [event("d", 3, id=2, v="a")],
    ]
    for index in order:
        t.load(" / ".join(files[index]))
    assert t.all("id, v") == [(1, "b")]


def test_rows_without_a_key_do_not_count_as_sharing_one(table):
    t = table("mode: upsert\nkey: [id]")
    t.create("id INT64, v STRING", "(1, 'a'), (NULL, 'x'), (NULL, 'y')")
    t.load("id,v / 1,c")
    assert sorted(t.all("v")) == [("c",), ("x",), ("y",)]

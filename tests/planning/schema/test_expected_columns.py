"""Files whose columns move, come, go and change their spelling."""

import io
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

UPSERT = ("mode: upsert", "key: id")


def parquet(**columns):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out)
    return out.getvalue()


def test_columns_match_by_name(project):
    t = project()
    t.load("id,src,dst / 1,A,B", "id,dst,src / 2,D,C")
    assert t.all == [(1, "A", "B"), (2, "C", "D")]


def test_types_stay_when_a_later_file_shows_less(project):
    t = project()
    t.load("id,d,amt / 1,2025-01-02,1.5", "id,d,amt / 2,,3")
    assert t.columns == "id INT64, d DATE, amt NUMERIC"
    assert t.all == [(1, date(2025, 1, 2), Decimal("1.5")), (2, None, 3)]


def test_an_inferred_number_widens_without_loss(project):
    t = project(*UPSERT)
    t.load("id,amt / 1,9007199254740993", "id,amt / 2,1.5")
    assert t.columns == "id INT64, amt NUMERIC"
    t.load("id,amt / 3,0.123456789012")
    assert t.columns == "id INT64, amt BIGNUMERIC"
    assert t.all == [(1, 9007199254740993), (2, Decimal("1.5")), (3, Decimal("0.123456789012"))]


def test_a_number_still_widens_after_a_file_that_would_have_widened_it_is_refused(project):
    t = project(*UPSERT, "duplicates: reject")
    t.load("id,amt / 1,3")
    assert t.send("id,amt / 2,1.5 / 2,1.5").code == "duplicate_key"
    t.load("id,amt / 2,1.5")


def test_a_number_widens_inside_one_run(project):
    t = project()
    for n, amt in enumerate(["3", "4", "1.5", "5"]):
        t.drop(f"in/{n}.csv", f"id,amt\n{n},{amt}\n")
    assert [it.state for it in t.run()] == ["loaded"] * 4
    assert t.all == [(0, 3), (1, 4), (2, Decimal("1.5")), (3, 5)]


@pytest.mark.parametrize(
    "lines", [("columns: {amt: INT64}",), ("cluster_by: amt",), (*UPSERT, "cluster_by: amt")]
)
def test_a_declared_or_pinned_number_never_widens(project, lines):
    t = project(*lines)
    t.load("id,amt / 1,3")
    receipt = t.send("id,amt / 2,1.5")
    assert (receipt.state, "1.5" in receipt.reason, "amt" in receipt.reason) == ("rejected", True, True)
    assert (t.columns, t.all) == ("id INT64, amt INT64", [(1, 3)])


def test_a_column_of_a_persons_table_never_widens(project):
    t = project()
    t.create("id INT64, amt INT64")
    t.load("id,amt / 1,3")
    assert t.send("id,amt / 2,1.5").state == "rejected"


def test_an_inferred_number_does_not_become_text(project):
    t = project()
    t.load("id,amt / 1,3")
    assert t.send("id,amt / 2,n/a").state == "rejected"


@pytest.mark.parametrize("lines", [(), UPSERT, ("files: in/*.parquet", "wait_for: _SUCCESS")])
def test_a_column_that_one_file_of_a_batch_has_survives(project, lines):
    t = project(*lines)
    t.drop("in/a.parquet", parquet(id=[1]))
    t.drop("in/b.parquet", parquet(id=[2], note=["x"]))
    t.drop("in/c.parquet", parquet(id=[3]))
    t.drop("in/_SUCCESS", "")
    assert {it.state for it in t.run()} == {"loaded"}
    assert t.all == [(1, None), (2, "x"), (3, None)]


def test_a_folders_files_get_the_type_that_holds_them_all(project):
    t = project("wait_for: _SUCCESS")
    t.drop("in/a.csv", "id,code,at\n1,7,2025-01-02T03:04\n")
    t.drop("in/b.csv", "id,code,at\n2,007,soon\n")
    t.drop("in/_SUCCESS", "")
    t.run()
    assert t.all == [(1, "7", "2025-01-02T03:04"), (2, "007", "soon")]


@pytest.mark.parametrize(
    ("policy", "state", "row"),
    [
        ("keep", "loaded", (1, "b", "keep")),
        ("clear", "loaded", (1, "b", None)),
        ("reject", "rejected", (1, "a", "keep")),
    ],
)
def test_a_column_that_the_file_lacks(project, policy, state, row):
    t = project(*UPSERT, f"missing_columns: {policy}")
    t.create("id INT64, v STRING, note STRING", "(1, 'a', 'keep')")
    assert (t.send("id,v / 1,b").state, t.all) == (state, [row])


def test_json_needs_each_key_column_once(project):
    t = project("mode: upsert", "key: [id, part]")
    assert "lacks part, which key needs. It has id, prat" in t.send('{"id":1,"prat":2}', "json").reason
    t.load('{"id":1,"part":2}', '{"id":1}', ending="json")
    assert t.rows("SELECT part FROM d.t ORDER BY 1") == [(None,), (2,)]


def test_in_json_an_absent_field_is_null(project):
    t = project(*UPSERT, "missing_columns: reject")
    t.load('{"id":1,"v":"a"}', '{"id":1}', '{"id":1,"w":"b"}', ending="json")
    assert t.all == [(1, None, "b")]


@pytest.mark.parametrize(
    ("policy", "state", "rows"),
    [
        ("add", "loaded", [(1, None), (2, "x")]),
        ("ignore", "loaded", [(1,), (2,)]),
        ("reject", "rejected", [(1,)]),
    ],
)
def test_a_column_that_the_table_lacks(project, policy, state, rows):
    t = project(f"new_columns: {policy}", "read: {header: true}")
    t.load("id / 1")
    assert (t.send("id,note / 2,x").state, t.all) == (state, rows)


@pytest.mark.parametrize(
    ("policy", "state", "rows"),
    [
        ("add", "loaded", [(1, {"a": "x", "b": "y", "c": None}), (2, {"a": "p", "b": "q", "c": "z"})]),
        ("ignore", "loaded", [(1, {"a": "x", "b": "y"}), (2, {"a": "p", "b": "q"})]),
        ("reject", "rejected", [(1, {"a": "x", "b": "y"})]),
    ],
)
def test_nested_fields_match_by_name(project, policy, state, rows):
    t = project(*UPSERT, f"new_columns: {policy}")
    t.load('{"id":1,"o":{"a":"x","b":"y"}}', ending="json")
    assert (t.send('{"id":2,"o":{"c":"z","b":"q","a":"p"}}', "json").state, t.all) == (state, rows)


def test_a_field_is_added_inside_an_array(project):
    t = project()
    t.load('{"id":1,"l":[{"a":1}]}', '{"id":2,"l":[{"b":true,"A":2}]}', ending="json")
    assert t.all == [(1, [{"a": 1, "b": None}]), (2, [{"a": 2, "b": True}])]


def test_case_spaces_and_punctuation_make_no_new_column(project):
    t = project("mode: upsert", "key: Id")
    t.load("id,Qty,Unit Cost / 1,2,3", "ID, QTY ,unit-cost / 4,5,6")
    assert (t.columns, t.all) == ("id INT64, Qty INT64, Unit_Cost INT64", [(1, 2, 3), (4, 5, 6)])


def test_two_headers_for_one_column_are_refused_by_name(project):
    receipt = project().send("id,Unit Cost,unit_cost / 1,2,3")
    assert (receipt.state, "Unit Cost" in receipt.reason, "unit_cost" in receipt.reason) == (
        "rejected",
        True,
        True,
    )


def test_columns_named_like_keywords_aliases_and_their_table(project):
    t = project()
    t.configure("tables: {d.item: {files: in/*, mode: upsert, key: id}}")
    header = "id,order,hash,source,target,s,t,item"
    t.load(f"{header} / 1,a,a,a,a,a,a,a", f"{header} / 1,b,c,d,e,f,g,h")
    assert t.rows("SELECT * FROM d.item") == [(1, *"bcdefgh")]


def test_headers_names_and_captures_stay_text(project):
    odd = "x'`; -- *..y"
    t = project(
        "files: 'in/{shop}/*'",
        "path_columns: shop",
        "mode: replace",
        "scope: shop",
        "columns: {src: {expr: $input._file}}",
    )
    t.drop(f"in/{odd}/{odd}.csv", "id,a'`; -- *..b\n1,2\n")
    assert [it.state for it in t.run()] == ["loaded"]
    assert t.rows("SELECT a_b, shop, src FROM d.t") == [(2, odd, f"in/{odd}/{odd}.csv")]


def test_a_capture_that_is_no_table_name_is_rejected_by_name(project):
    t = project()
    t.configure("tables: {'d.{name}': {files: 'in/{name}.csv', mode: append}}")
    t.drop("in/a`b.csv", "id,v\n1,a\n")
    t.drop("in/good.csv", "id,v\n2,b\n")
    receipts = {it.name: it for it in t.run()}
    assert (receipts["in/a`b.csv"].state, "a`b" in receipts["in/a`b.csv"].reason) == ("rejected", True)
    assert t.rows("SELECT id FROM d.good") == [(2,)]


def test_a_likely_rename_is_held_until_an_alias_settles_it(project):
    t = project(*UPSERT)
    t.load("id,email / 1,a")
    receipt = t.send("id,e-mail address / 1,b")
    assert (receipt.state, receipt.code, t.all) == ("held", "likely_rename", [(1, "a")])
    assert 'add "e_mail_address" to `columns.email.aliases`' in receipt.reason
    t.set(*UPSERT, "columns: {email: {aliases: [e_mail_address]}}")
    t.retry(t.last)
    assert t.all == [(1, "b")]


def test_force_takes_a_likely_rename_as_a_new_column(project):
    t = project(*UPSERT)
    t.load("id,a / 1,x")
    t.send("id,b / 1,y")
    t.retry(t.last, force=True)
    assert t.all == [(1, "x", "y")]


@pytest.mark.parametrize(
    ("header", "exclude", "state"),
    [("e_mail", "[]", "held"), ("e_mail", "e_mail", "loaded"), ("x", "[]", "loaded")],
)
def test_an_ignored_column_is_a_rename_only_of_a_like_name(project, header, exclude, state):
    t = project("new_columns: ignore", f"exclude: {exclude}")
    t.create("id INT64, email STRING")
    assert t.send(f"id,{header} / 1,a").state == state


@pytest.mark.parametrize(("declared", "state"), [("amt", "held"), ("note", "loaded")])
def test_a_first_file_is_a_rename_only_of_a_like_name(project, declared, state):
    assert project(f"columns: {{{declared}: NUMERIC}}").send("id,amount / 1,2").state == state


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        (("mode: upsert", "key: code"), "lacks code, which key needs. It has id, v"),
        ((*UPSERT, "order_by: ts"), "lacks ts, which order_by needs"),
        ((*UPSERT, "order_by: v"), "No row has a value for v"),
        ((*UPSERT, "delete_when: $input.opp = 'D'"), "lacks opp, which delete_when needs"),
        (("mode: delete_insert", "identity: DATE(ts)"), "lacks ts, which identity needs"),
        (("partition_by: id",), "id is INT64, but partition_by without a range needs DATE"),
        (("partition_by: day",), "lacks day, which partition_by needs"),
        (("cluster_by: shop",), "shop"),
    ],
)
def test_a_file_without_what_the_config_names_makes_no_table(project, lines, says):
    t = project(*lines)
    receipt = t.send("id,v / 1,")
    assert receipt.state == "rejected"
    assert says in receipt.reason
    assert not t.exists

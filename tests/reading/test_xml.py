"""XML."""

from datetime import date
from decimal import Decimal

import pytest

from loader.model.values import Field
from loader.reading import limits
from loader.replay.requests import Migrate
from tests.support.reading import one_table, read, refusal

STATEMENT = """<?xml version="1.0" encoding="ISO-8859-1"?>
<Document xmlns="urn:example" xmlns:x="urn:other" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
  <Report><Header>h</Header>
    <Entry id="007"><x:Amount currency="EUR">1.50</x:Amount><Day>2025-03-01</Day><Note>Zoë &amp; Al</Note>
    </Entry><!-- a comment -->
    <Entry id="008"><Amount>2</Amount><Day xsi:nil="true"/><Note>a</Note><Note><![CDATA[<b>]]></Note></Entry>
  </Report>
</Document>""".encode("latin-1")


def xml(content, columns=None, **options):
    return read(content, columns, name="file.xml", **options)


def test_xml_needs_neither_a_declaration_nor_its_usual_name():
    assert read("<r>\n<o><id>1</id></o>\n<o><id>2</id></o>\n</r>").column("id") == [1, 2]
    assert len(read("<DATE>\t<OPEN>\n2025-01-31\t1.5\n").names) == 2


def test_attributes_text_and_repeats():
    result = read(STATEMENT, root="Report.Entry")
    assert result.types == {
        "id": "STRING",
        "Amount": "STRUCT<currency STRING, value NUMERIC>",
        "Day": "DATE",
        "Note": "ARRAY<STRING>",
    }
    assert result.rows == [
        ("007", {"currency": "EUR", "value": Decimal("1.5")}, date(2025, 3, 1), ["Zoë & Al"]),
        ("008", {"currency": None, "value": 2}, None, ["a", "<b>"]),
    ]
    assert result.lines == [4, 6]


@pytest.mark.parametrize("child", ["<i><id>2</id></i>", "<i><ID>2</ID></i>"])
@pytest.mark.parametrize("is_late", [False, True])
def test_an_attribute_never_shares_a_column_with_another_rows_child(child, is_late):
    others = '<i id="1"/>' * (5001 if is_late else 1)
    result = xml(f"<r>{others}{child}</r>" if is_late else f"<r>{child}{others}</r>")
    assert set(result.column("id_attribute")) == {1, None}
    assert {frozenset(row) for row in result.rows} == {frozenset({1, None}), frozenset({2, None})}


def test_an_attribute_keeps_apart_only_from_children_and_text_in_its_own_place():
    result = xml('<r><i a="1"><b value="2"/><c><a>3</a></c></i><i><b>4</b></i></r>')
    assert result.rows == [
        (1, {"value_attribute": 2, "value": None}, {"a": 3}),
        (None, {"value_attribute": None, "value": 4}, None),
    ]


def test_an_attribute_keeps_its_column_in_a_later_file_without_the_child(project):
    project.drop("1.xml", '<r><i id="1"/><i><id>2</id></i></r>')
    project.drop("2.xml", '<r><i id="3"/></r>')
    assert [it.state for it in project.run()] == ["loaded", "loaded"]
    assert project.rows("SELECT id_attribute, id FROM d.t ORDER BY id, 1") == [
        (1, None),
        (3, None),
        (None, 2),
    ]


def test_a_known_list_or_object_stays_one():
    known = {
        "n": Field("n", "INT64", "REPEATED"),
        "a": Field("a", "STRUCT", fields=(Field("value", "INT64"),)),
    }
    assert xml("<r><i><n>1</n><a>2</a></i></r>", known).rows == [([1], {"value": 2})]


def test_a_late_repeat_or_attribute_counts_as_much_as_an_early_one(small_blocks):
    plain = "<i><a>1</a><b>x</b></i>\n" * 6000
    result = xml(f'<r>{plain}<i><a>2</a><a unit="kg">3.5</a><b lang="en">y</b></i></r>')
    assert result.types == {
        "a": "ARRAY<STRUCT<value NUMERIC, unit STRING>>",
        "b": "STRUCT<value STRING, lang STRING>",
    }
    assert result.rows[0] == ([{"value": 1, "unit": None}], {"value": "x", "lang": None})
    assert result.rows[-1][0][1] == {"value": Decimal("3.5"), "unit": "kg"}


@pytest.mark.parametrize(
    ("content", "root", "rows"),
    [
        ('<r><i id="1"/><i id="2"/></r>', None, [(1,), (2,)]),
        ("<r><id>1</id><name>a</name></r>", None, [(1, "a")]),
        ('<r count="0"/>', None, []),
        ("<r/>", "i", []),
        ("<r><s><i>1</i></s><x><i>9</i></x><s><i>2</i><i>3</i></s></r>", "s/i", [(1,), (2,), (3,)]),
        ('<r><i id="1"><id>2</id></i></r>', "i", [(1, 2)]),
        ('<!DOCTYPE r SYSTEM "absent.dtd"><r><i id="1"/></r>', "i", [(1,)]),
    ],
)
def test_where_the_rows_are(content, root, rows):
    assert xml(content, root=root).rows == rows


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("<r>\n<i>1</i>\n<i>2", "line 3: it is cut off"),
        ("<r>\n<i>a & b</i></r>", "line 2: it is cut off or not valid XML"),
        ("<r><item>1</item></r>", "'i' is not inside 'r', which holds ['item']"),
        ('<!DOCTYPE r [<!ENTITY e "x">]><r><i a="&e;"/></r>', "declares an entity"),
        ('<!DOCTYPE r SYSTEM "absent.dtd"><r><i a="&e;">1</i></r>', "uses an entity"),
        ('<!DOCTYPE r SYSTEM "absent.dtd"><r><i>&e;</i></r>', "uses an entity"),
        ("<r>" + "<i>" * 110 + "</i>" * 110 + "</r>", "nested more than 100"),
        ("<r><i>" + "<a>1</a>" * 40_000 + "</i></r>", "past the limit"),
        ('<?xml version="1.0"?><Error><Code>NoSuchKey</Code></Error>', "error page"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(content, words, monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 100_000)
    assert words in str(refusal(content, root="i"))


def test_a_dtd_beside_the_process_is_not_read(tmp_path):
    (tmp_path / "r.dtd").write_text('<!ATTLIST i added CDATA "by the DTD">')
    assert xml(f'<!DOCTYPE r SYSTEM "{tmp_path}/r.dtd"><r><i id="1"/></r>').rows == [(1,)]


def test_lines_past_65535():
    assert xml("<r>" + "\n" * 70_000 + "<i>\n<a>1</a></i>\n<i><a>2</a></i></r>").lines == [70_001, 70_003]


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ("<a>x</a>", "<a>y</a><a>z</a>", [["x"], ["y", "z"]]),
        ("<a>1</a>", "<a>2</a><a>3</a>", [[1], [2, 3]]),
        ('<a n="1"/>', '<a n="2"/><a n="3"/>', [[{"n": 1}], [{"n": 2}, {"n": 3}]]),
        ("<a><b>x</b></a>", "<a><b>y</b><b>z</b></a>", [{"b": ["x"]}, {"b": ["y", "z"]}]),
        ("<a>x</a>", '<a n="2">y</a>', [{"value": "x", "n": None}, {"value": "y", "n": 2}]),
    ],
)
def test_the_advice_for_an_element_that_outgrows_its_column_works(project, first, second, values):
    project.drop("1.xml", f'<r><i id="1">{first}</i></r>')
    project.drop("2.xml", f'<r><i id="2">{second}</i></r>')
    [remedy] = project.run()[1].receipt.faults[0].remedies
    assert remedy.command == "migrate d.t"
    project.configure(one_table(f'mode: append, columns: {{a: "{remedy.settings["columns.a.type"]}"}}'))
    project.restate("d.t", Migrate())
    project.retry("d.t")
    assert [a for (a,) in project.rows("SELECT a FROM d.t ORDER BY id")] == values


def test_a_document_that_gains_a_header_does_not_become_one_row(project):
    project.drop("1.xml", '<r><i id="1"/></r>')
    project.drop("2.xml", '<r><head day="x"/><i id="2"/></r>')
    assert [it.code for it in project.run() if it.state != "loaded"] == ["habit_changed"]


def test_a_number_may_stand_on_a_line_of_its_own():
    text = "<rows><row><n>\n  5\n</n><s>\n  a\n</s></row></rows>"
    assert read(text).rows == [(5, "\n  a\n")]

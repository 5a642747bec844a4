"""Lines of fixed width, and several kinds of line in one file."""

import pytest

from loader.model.errors import ConfigError
from loader.reading import limits

NACHA = """
tables:
  d.t:
    files: "*"
    mode: append
    read:
      records:
        batch:   {starts: "5", fields: {company: 5-20, id: 41-50}}
        entry:   {starts: "6", fields: {code: 2-3, amount: 30-39}}
        control: {starts: "8", fields: {debits: 21-32, credits: 33-44}}
        other:   {starts: ["1", "7", "9"]}
      take: entry
    columns:
      company_id: {type: STRING, expr: $input.batch.id}
      debits: {type: INT64, expr: $input.control.debits}
    checks:
      total: {row: "$input.amount <= $input.control.debits + $input.control.credits"}
"""
ORDERS = """
tables:
  d.t:
    files: "*"
    mode: append
    read:
      records:
        head: {starts: "H|", names: [kind, shop]}
        line: {starts: "D|", names: [kind, id, amount]}
        tail: {starts: "T|", names: [kind, count, total]}
      take: line
    columns:
      shop: {expr: $input.head.shop}
    checks:
      total: {delivery: "IFNULL(SUM($input.amount) = ANY_VALUE($input.tail.total), TRUE)"}
"""


def load(project, name, content):
    project.drop(name, content)
    (outcome,) = project.run()
    return outcome


def rows(project, columns="*"):
    return project.rows(f"SELECT {columns} FROM d.t ORDER BY 1, 2")


def fixed(project, fields="{id: 1-3, name: 4-9, amount: 10-14}"):
    project.configure(f'tables:\n  d.t: {{files: "*", mode: append, read: {{fields: {fields}}}}}')


@pytest.mark.parametrize(
    "content",
    [
        "  1Zoë      10\n  2Al         \n",
        "  1Zoë      10\r\n\r\n  2Al\r\n".encode("utf-16"),
        "ID NAME  AMOUNT\r  1Zoë      10\r2  Al",
    ],
)
def test_fields_count_characters_and_drop_padding(project, content):
    fixed(project, "{id: 1-3, name: 4-9, amount: 10-15}")
    assert load(project, "a", content).state == "loaded"
    assert rows(project) == [(1, "Zoë", 10), (2, "Al", None)]


@pytest.mark.parametrize(
    ("content", "words"),
    [("  1Ann   12345\n  2Bob   12", "line 2: it seems cut off"), ("  1Ann   12345" * 2, "no line end")],
)
def test_a_last_line_that_is_cut_off_or_holds_all_records(project, content, words):
    fixed(project)
    assert words in load(project, "a", content).reason


def test_real_payment_files(project, public_data):
    project.configure(NACHA)
    for path in sorted((public_data / "nacha").glob("*.ach")):
        assert load(project, path.name, path.read_bytes()).state == "loaded"
    totals = "SELECT company_id, debits, COUNT(*), SUM(amount) FROM d.t GROUP BY 1, 2 ORDER BY 2"
    assert project.rows(totals) == [("001", 44, 3, 88), ("001", 76, 3, 152), ("121042882", 2e8, 3, 4e8)]
    assert list(project.warehouse.query("SELECT * FROM d.t")[0]) == ["code", "amount", "company_id", "debits"]


def test_rows_find_their_nearest_lines_across_blocks(project, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1000)
    project.configure(ORDERS.split("    checks")[0] + "      n: {type: INT64, expr: $input.tail.count}")
    sizes = {"a": 1, "b": 900, "c": 0, "d": 2, "e": 400}
    text = "".join(f"H|{shop}\n" + "D|1|2\n" * size + f"T|{size}|0\n" for shop, size in sizes.items())
    load(project, "a", text)
    found = project.rows("SELECT shop, n, COUNT(*) FROM d.t GROUP BY 1, 2 ORDER BY 1")
    assert found == [(shop, size, size) for shop, size in sizes.items() if size]


def test_delimited_kinds_and_what_stops_a_file(project):
    project.configure(ORDERS)
    assert load(project, "good", 'H|"a|b"\nD|1|0001\nD|2|0002\nT|2|0003\n').state == "loaded"
    assert load(project, "cents", "H|c\nD|3|1.5\nT|1|1.50\n").state == "loaded"
    assert load(project, "empty", "H|d\nT|0|0\n").state == "loaded"
    for number, (content, words) in enumerate(
        {
            "H|a\nD|4|1\nT|1|2\n": "total",
            "H|a\nD|4|1\nT|1|1\nD|5|1\n": "line 4: it seems cut off: the row has no tail line below",
            "H|a\n": "no rows and no tail line",
            "D|4|1\nT|1|1\n": "line 1: the row has no head line above",
            "H|a\nX|4|1\nT|1|1\n": "of no known kind",
            "H|a\nD|4\nT|1|1\n": "has 2 values",
            "H|a\nD|4|1\nT|1\n": "line 3: the tail line is broken",
            "H|a\nD|4|1\nT|1|x\n": "tail.total",
        }.items()
    ):
        assert words in load(project, str(number), content).reason
    assert rows(project, "id, amount, shop") == [(1, 1, "a|b"), (2, 2, "a|b"), (3, 1.5, "c")]


def test_a_code_does_not_become_the_number_that_an_earlier_file_suggested(project):
    project.configure(ORDERS)
    load(project, "a", "H|7\nD|1|1\nT|1|1\n")
    assert "looks like a code" in load(project, "b", "H|007\nD|2|1\nT|1|1\n").reason


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("take: entry", "take: other", "one with fields or names: batch, entry, control"),
        ("$input.batch.id", "$input.batch.idd", "not a field of the kind batch"),
        ('starts: "8"', 'starts: "5"', "both start with '5'"),
        ("code: 2-3", "code: 3-2", "first character and the last"),
        ("code: 2-3", "batch: 2-3", "both a kind of line and a column"),
        ("take: entry", "take: entry\n      delimiter: ;", "is for delimited lines"),
        ("take: entry", "take: entry\n      engine: bigquery", "records cannot be honoured"),
    ],
)
def test_faults_of_the_config(project, old, new, words):
    with pytest.raises(ConfigError, match=words):
        project.configure(NACHA.replace(old, new))

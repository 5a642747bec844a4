import gzip
import json
import re

import jsonschema
import pytest
import yaml

from tests.support.packing import tarred, zipped


def init(shell, *files):
    report = shell("init", *files, "--json").json
    shell("check")
    for command in report["next"]:
        shell.paste(command)
    return {table["table"]: table for table in report["tables"]}


def uncomment(shell):
    """Takes every suggestion in the config, as its comments say to."""
    config = shell.root / "loader.yaml"
    text = re.sub(r"(?m)^    # (?= *[a-z_]+:( |$))", "    ", config.read_text())
    config.write_text(re.sub(r"    mode: append.*\n(?=    # To keep one row)", "", text))
    shell("check")


def test_the_config_runs_as_it_is_and_with_its_suggestions(shell):
    sample = "Nr;Customer ID;Betrag;Tag;Leer\n007;1;1.234,50;31.01.2025;\n007;2;2,5;01.02.2025;\n"
    file = shell.drop("customers/export_2025-02-01.csv", sample.encode("cp1252"))
    [table] = shell("init", file, "--json").json["tables"]
    assert (table["table"], table["key"], table["likely_key"]) == ("landing.customers", [], ["Customer_ID"])
    uncomment(shell)
    shell.run()

    # An older day that arrives later, in which no value gives the decimal mark away.
    header = "Nr;Customer ID;Betrag;Tag;Leer\n"
    shell.drop("customers/export_2025-01-31.csv", header + "1;1;9;02.01.2025;\n8;3;1,234;02.01.2025;5\n")
    shell.drop("customers/export_2025-02-02.csv", header + "1;4;1;02.01.2025;\n2;4;2;02.01.2025;\n")
    assert [it["state"] == "loaded" for it in shell.run(status=1)["files"]] == [True, False]
    assert shell.rows("SELECT Nr, Betrag, Tag FROM landing.customers ORDER BY Customer_ID") == [
        ("007", "1234.5", "2025-01-31"),
        ("007", "2.5", "2025-02-01"),
        ("8", "1.234", "2025-01-02"),
    ]


def test_samples_that_disagree_get_only_the_settings_that_they_need(shell):
    files = [
        shell.drop("a/1.csv", "code,n,day\n7,1,03/04/2025\n"),
        shell.drop("a/2.csv", "code,n,day\n007,1.5,31/01/2025\n"),
        shell.drop("b/1.jsonl", '{"o": {"n": 1, "zip": 5}}\n'),
        shell.drop("b/2.jsonl", '{"o": {"n": 1.5, "zip": 6}}\n'),
    ]
    init(shell, *files)
    assert settings_of(shell, "landing.a")["columns"] == {"code": "STRING", "n": {}, "day": {}}
    assert settings_of(shell, "landing.b")["columns"] == {"o": "STRUCT<n NUMERIC>"}
    assert shell.rows("SELECT * FROM landing.a ORDER BY n") == [
        ("7", "1", "2025-04-03"),
        ("007", "1.5", "2025-01-31"),
    ]
    assert shell.rows("SELECT SUM(o.n), SUM(o.zip) FROM landing.b") == [("2.5", 11)]


def test_a_marker_beside_dated_names_gives_a_valid_config(shell):
    shell.drop("a/_SUCCESS", "")
    [table] = init(shell, shell.drop("a/2025-01-01.csv", "id\n1\n"))
    assert shell.rows(f"SELECT id FROM {table}") == [(1,)]


def test_samples_are_sorted_into_tables_that_take_only_their_own(shell):
    files = [
        shell.drop("orders_1.csv", "customer_id,total\n1,3\n2,4\n"),
        shell.drop("orders_2.csv", "customer_id,total\n1,1.5\n"),
        shell.drop("orders_items.csv.gz", gzip.compress(b"sku,qty\na,1\n")),
        shell.drop("orders_notes.csv", "text\nhello\n"),
        shell.drop("clicks/day=2025-01-01/part-00000.json", '{"at": 1, "o": {"order": [1], "a b": "x"}}\n'),
        shell.drop("clicks/day=2025-01-01/_SUCCESS", ""),
    ]
    tables = init(shell, *files)
    assert {name.removeprefix("landing."): it["likely_key"] for name, it in tables.items()} == {
        "orders": ["customer_id"],
        "orders_items": ["sku"],
        "orders_notes": [],
        "clicks": [],
    }
    assert shell.rows("SELECT SUM(total) FROM landing.orders") == [("8.5",)]
    assert shell.rows("SELECT o.a_b, day FROM landing.clicks") == [("x", "2025-01-01")]
    assert "accepts only the samples" in tables["landing.orders"]["remarks"][0]
    shell.drop("orders_notes_2.csv", "text\nagain\n")
    assert [it["table"] for it in shell.run()["files"]] == ["landing.orders_notes"]
    schema = json.loads(shell("schema").out)
    jsonschema.validate(yaml.safe_load((shell.root / "loader.yaml").read_text()), schema)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ('a ${HOME} {x} #1: "q"*.csv', "id,null,no,on,Größe,a: b # c,$x,y\n1,a,b,c,d,e,f,g\n"),
        ("_hidden/.x\n.tsv", "id\tv\n1\ta\n"),
        ("data.json", '{"rows": [{"id": 1, "a": null, "list": []}]}'),
        ("one/2025/01/02/03.csv", "id|v\n1|a\n"),
    ],
)
def test_odd_names_stay_text(shell, name, content):
    [table] = init(shell, shell.drop(name, content))
    assert shell.rows(f"SELECT id FROM {table}") == [(1,)]


def test_a_sample_without_a_header_keeps_its_first_row(shell):
    [table] = init(shell, shell.drop("a.csv", "1,,1,x\n2,,2.5,y\n"))
    assert shell.rows(f"SELECT * FROM {table} ORDER BY 1") == [(1, None, "1", "x"), (2, None, "2.5", "y")]


def test_a_change_feed_is_recognised(shell, monkeypatch):
    changes = [("c", None, {"id": 1, "v": "a"}), ("c", None, {"id": 2, "v": "b"}), ("d", {"id": 1}, None)]
    lines = [
        json.dumps({"op": op, "before": before, "after": after, "source": {"ts_ms": 1, "lsn": number}})
        for number, (op, before, after) in enumerate(changes)
    ]
    files = [shell.drop(f"users/{n}.json", "\n".join(lines[n:])) for n in (0, 1)]
    [table] = init(shell, *files)
    assert shell.rows(f"SELECT COUNT(*) FROM {table}") == [(5,)]
    uncomment(shell)
    shell("run", "landing", "--state", "afresh")
    monkeypatch.setenv("LOADER_STATE", "afresh")
    assert shell.rows(f"SELECT * FROM {table}") == [(2, "b")]


def test_a_file_beside_the_config_makes_that_folder_the_bucket(shell):
    shell.source = "."
    [table] = init(shell, shell.drop("people.csv", "id,name\n1,Ada\n"))
    assert shell.rows(f"SELECT name FROM {table}") == [("Ada",)]


def test_nothing_is_overwritten_or_written_from_a_bad_sample(shell):
    good, broken = shell.drop("a.csv", "id\n1\n"), shell.drop("b.parquet", b"PAR1\x00cut")
    assert "Cannot use landing/b.parquet" in shell("init", good, broken, status=2).err
    assert "no file" in shell("init", "landing/c.csv", status=2).err
    assert not (shell.root / "loader.yaml").exists()
    (shell.root / "loader.yaml").write_text("mine")
    assert "exists already" in shell("init", good, status=2).err
    assert (shell.root / "loader.yaml").read_text() == "mine"


def test_samples_that_need_a_setting_get_their_own_tables_and_the_advice_to_take(shell):
    sales = "shop,n\nOslo,120\nRome,345\nBern,75\nTotal,540\n"
    samples = {"jan.csv": sales, "feb.csv": sales.replace("Oslo", "Riga"), "cut.csv": "a,b\n1,x\n2,y\n3"}
    samples["stock.csv"] = "id,n\n1,1.5\n2,n/a\n3,2.5\n4,3\n"
    said = shell("init", *(shell.drop(*it) for it in samples.items())).out
    assert "`read.skip_footer` to 1" in said
    assert "landing.cut: cut*.csv;" in said
    uncomment(shell)
    shell.run(status=1)
    assert shell.rows("SELECT SUM(n) FROM landing.jan") == [(1080,)]
    assert shell.rows("SELECT SUM(n) FROM landing.stock") == [("7",)]


@pytest.mark.parametrize(("day", "form"), [("05/01/2023", "%m/%d/%Y"), ("01.05.23", "%d.%m.%y")])
def test_the_advice_for_unclear_dates_works(shell, day, form):
    assert "`read.date_format`" in shell("init", shell.drop("t.csv", f"day,n\n{day},1\n")).out
    with (shell.root / "loader.yaml").open("a") as config:
        config.write(f"    read: {{date_format: '{form}'}}\n")
    shell.run()
    assert shell.rows("SELECT day FROM landing.t") == [("2023-05-01",)]


def test_a_sample_may_be_in_a_bucket(cloud, monkeypatch):
    monkeypatch.delenv("LOADER_STATE")
    [table] = init(cloud, cloud.drop("people/a.csv", "id,name\n1,Ada\n"))
    assert cloud.rows(f"SELECT name FROM {table}") == [("Ada",)]


def settings_of(shell, table):
    return yaml.safe_load((shell.root / "loader.yaml").read_text())["tables"][table]


@pytest.mark.parametrize(
    ("wrap", "root"),
    [
        (lambda rows: {"source": "crm", "tags": ["a"], "people": rows, "by": {"id": 9}}, "people"),
        (lambda rows: {"links": [{"rel": "next"}], "result": {"took": 3, "items": rows}}, "result.items"),
        (lambda rows: {"region": "EU", "odata.value": rows}, "/odata.value"),
    ],
)
def test_the_one_list_in_a_document_is_proposed_as_its_root(shell, wrap, root):
    lists = ([{"id": 1, "name": "Ada"}, {"id": 2, "name": "Bo"}], [], [{"id": 3, "name": "Cy"}])
    files = [
        shell.drop(f"people/{n}.json", json.dumps(wrap(rows), indent=n or None))
        for n, rows in enumerate(lists)
    ]
    table = shell("init", *files, "--json").json["tables"][0]["table"]
    assert "read" not in settings_of(shell, table)
    uncomment(shell)
    shell.run()
    assert settings_of(shell, table)["read"]["root"] == root
    assert shell.rows(f"SELECT * FROM {table} ORDER BY id") == [(1, "Ada"), (2, "Bo"), (3, "Cy")]


@pytest.mark.parametrize(
    "content",
    [
        '{"id":1,"lines":[{"n":1}]}\n{"id":2,"lines":[{"n":2}]}\n',
        '{"id":1,"lines":[{"n":1}],"paid":[{"n":2}]}',
    ],
)
def test_no_root_is_proposed_for_json_lines_or_several_lists(shell, content):
    [table] = init(shell, shell.drop("orders.json", content))
    assert shell.rows(f"SELECT MIN(id) FROM {table}") == [(1,)]


def test_a_document_keeps_its_other_keys(shell):
    [table] = init(
        shell, shell.drop("order.json", '{"order_id": 1, "customer": "Ada", "lines": [{"id": 1}]}')
    )
    assert shell.rows(f"SELECT customer, ARRAY_LENGTH(lines) FROM {table}") == [("Ada", 1)]


def test_samples_with_different_roots_get_none(shell):
    documents = ['{"id": 1, "a": [{"n": 1}]}', '{"id": 2, "paid": true, "b": [{"n": 2}]}']
    [table] = init(shell, *(shell.drop(f"events/{n}.json", text) for n, text in enumerate(documents)))
    assert shell.rows(f"SELECT id FROM {table} ORDER BY id") == [(1,), (2,)]


def test_the_advice_for_a_renamed_column_works(shell):
    history = [
        "Symbol,Name,Fax\nA,Acme Inc,5\nB,Bolt Ltd,6\n",
        "Symbol,Founded,Sector,Security\nA,1901-05-06,IT,Acme Inc\nC,1950-01-02,IT,Core plc\n",
        "Ticker,Founded,Sector,Company\nD,1999-03-04,IT,Dyno AG\n",
    ]
    files = [shell.drop(f"firms/2025-01-0{n}.csv", text) for n, text in enumerate(history, 1)]
    [report] = shell("init", *files, "--json").json["tables"]
    table, advice = report["table"], re.findall(r"put `(.*?)`", " ".join(report["remarks"]))
    assert advice == ["Name: {aliases: [Security, Company]}", "Symbol: {aliases: [Ticker]}"]
    config = shell.root / "loader.yaml"
    text = re.sub(r"      (Symbol|Ticker|Name|Security|Company):.*\n", "", config.read_text())
    config.write_text(text.replace("      Fax:", "".join(f"      {it}\n" for it in advice) + "      Fax:"))
    shell.run()
    assert shell.rows(f"SELECT Symbol, Name, MAX(Fax) AS fax FROM {table} GROUP BY 1, 2 ORDER BY 1") == [
        ("A", "Acme Inc", 5),
        ("B", "Bolt Ltd", 6),
        ("C", "Core plc", None),
        ("D", "Dyno AG", None),
    ]


def test_columns_that_come_and_go_are_no_rename(shell):
    history = ["id,fax\n1,a\n", "id,phone\n2,b\n", "id,fax,phone\n3,c,d\n"]
    [table] = init(shell, *(shell.drop(f"people/{n}.csv", text) for n, text in enumerate(history)))
    assert shell.rows(f"SELECT * FROM {table} ORDER BY 1") == [(1, "a", None), (2, None, "b"), (3, "c", "d")]


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_of_unlike_members_gives_a_table_for_each(shell, pack):
    def export(day):
        return pack(
            (f"out_{day}/orders_1.csv", f"order_id,total\n{day}1,5\n"),
            (f"out_{day}/orders_2.csv", f"order_id,total\n{day}2,6\n"),
            (f"out_{day}/people.json", f'{{"by": "crm", "all": [{{"id": {day}, "name": "Ada"}}]}}'),
            (f"out_{day}/README.txt", "Our export, daily.\n"),
            (f"out_{day}/terms.pdf", "%PDF-1.4"),
        )

    tables = init(shell, *(shell.drop(f"exports/2025-01-0{day}.bin", export(day)) for day in (1, 2)))
    assert list(tables) == ["landing.orders", "landing.people"]
    assert "README.txt', 'out_1/terms.pdf'" in tables["landing.orders"]["remarks"][-1]
    shell.drop("exports/2025-01-03.bin", export(3))
    shell.run()
    assert shell.rows("SELECT COUNT(*), SUM(total) FROM landing.orders") == [(6, 33)]
    assert shell.rows("SELECT it.id FROM landing.people, UNNEST(`all`) AS it ORDER BY 1") == [
        (1,),
        (2,),
        (3,),
    ]


def test_an_archive_of_like_members_is_one_table(shell):
    [table] = init(shell, shell.drop("sales.zip", zipped(("north.csv", "id\n1\n"), ("south.csv", "id\n2\n"))))
    assert shell.rows(f"SELECT id FROM {table} ORDER BY id") == [(1,), (2,)]


def test_a_later_archive_may_have_more_members(shell):
    members = [("README.txt", "Our export.\n"), ("north.csv", "id\n1\n"), ("south.csv", "id\n2\n")]
    [table] = init(shell, shell.drop("sales/1.zip", zipped(*members)))
    shell.drop("sales/2.zip", zipped(members[0], ("east.csv", "id\n3\n")))
    shell.run()
    assert shell.rows(f"SELECT SUM(id) FROM {table}") == [(6,)]


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("a.json", '{"id": 7, "lines": [{"sku": "a"}, {"sku": "b"}]}'),
        ("a.xml", '<all><order id="7"><lines sku="a"/><lines sku="b"/></order></all>'),
    ],
)
def test_a_list_of_objects_is_proposed_as_a_child_table(shell, name, sample):
    shell("init", shell.drop(f"orders/{name}", sample))
    config = shell.root / "loader.yaml"
    above, intro, proposal = config.read_text().partition("before the first run.\n")
    config.write_text(above + intro + proposal.replace("  # ", "  ", 1).replace("\n  # ", "\n  "))
    shell.run()
    assert shell.rows("SELECT * FROM landing.orders") == [(7,)]
    children = shell.rows("SELECT parent_id, position, sku FROM landing.orders_lines ORDER BY 2")
    assert children == [(7, 0, "a"), (7, 1, "b")]
    assert config.read_text().count("\n    group: landing_orders") == 2


def test_the_tables_of_an_archive_are_a_group_and_no_other_table_is(shell):
    archive = shell.drop("in/1.zip", zipped(("orders.csv", "id,day\n1,x\n"), ("lines.csv", "n,sku\n1,a\n")))
    shell("init", archive, shell.drop("rates/1.csv", "rate\n1\n"))
    assert (shell.root / "loader.yaml").read_text().count("\n    group: ") == 2
    shell.drop("in/2.zip", zipped(("orders.csv", "id,day\n2,x\n"), ("lines.csv", "n,sku\nmany,a\n")))
    shell.run(status=1)
    assert shell.rows("SELECT id FROM landing.orders") == [(1,)]


@pytest.mark.parametrize(
    ("sample", "words"),
    [("1Ann, B  10\n2Bob     20\n" * 3, "read.records"), ("-----BEGIN PGP MESSAGE-----\n", "decrypted copy")],
)
def test_a_sample_that_does_not_show_its_columns_says_what_to_do(shell, sample, words):
    assert words in shell("init", shell.drop("a.txt", sample), status=2).err

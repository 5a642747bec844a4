"""Files that could pass for something else, and would then load wrongly with no word."""

from decimal import Decimal

import pytest

from tests.support.reading import one_table, read, refusal, workbook


@pytest.mark.parametrize("code", ["007", "+4915112345678", "12E3"])
def test_a_code_does_not_become_the_number_that_earlier_files_had(project, code):
    project.configure(one_table("mode: upsert, key: [code]"))
    project.drop("1.csv", "code,v\n7,a\n")
    project.drop("2.csv", f"code,v\n8,b\n{code},c\n")
    outcomes = {outcome.name: outcome for outcome in project.run()}
    assert f"line 3, column 'code', value '{code}': the value looks like a code" in outcomes["2.csv"].reason
    assert project.rows("SELECT * FROM d.t") == [(7, "a")]


def test_declaring_the_number_lets_padded_values_in(project):
    project.drop("1.jsonl", '{"month": 12}\n')
    project.drop("2.jsonl", '{"month": 2}\n{"month": "01"}\n')
    assert [outcome.state for outcome in project.run()] == ["loaded", "rejected"]
    project.configure(one_table("mode: append, columns: {month: INT64}"))
    project.retry("2.jsonl")
    assert project.rows("SELECT month FROM d.t ORDER BY 1") == [(1,), (2,), (12,)]


def test_ordinary_numbers_and_padded_folders_are_no_codes(project):
    project.configure(one_table("mode: append, path_columns: [m]"))
    project.drop("m=12/a.csv", "id,n\n1,1\n")
    project.drop("m=01/a.csv", "id,n\n2,0\n3,-0.05\n4,+5\n5,1e-05\n")
    assert [outcome.state for outcome in project.run()] == ["loaded", "loaded"]
    assert project.rows("SELECT m, n FROM d.t WHERE id = 3") == [(1, Decimal("-0.05"))]


def test_a_first_row_of_data_is_neither_taken_for_names_nor_shown(project):
    project.configure(one_table("mode: append, exclude: [pin], columns: {name: STRING, city: STRING}"))
    project.drop("a.csv", "Ann,hunter,Rome\nBo,swordfish,Oslo\n")
    [outcome] = project.run()
    assert outcome.state == "held"
    assert "read.header" in outcome.reason
    assert "hunter" not in f"{outcome.reason} {project.log}"


def test_excluding_a_nested_field_does_not_store_it():
    error = refusal('{"id":1,"user":{"ssn":"x"}}', dropped=("user.ssn",))
    assert "whole columns only" in str(error)
    assert read('{"user":{"ssn":"x"}}', dropped=("user.ssn",), secret=("user",)).names == ["user"]
    assert read("id,user,user.ssn\n1,a,x\n", dropped=("user.ssn",)).names == ["id", "user"]


def test_a_column_named_by_a_symbol_can_be_excluded():
    assert read("#,v,%\n1,a,2\n", dropped=("#",)).names == ["v", "percent"]


def test_joined_files_whose_columns_differ_in_order_are_refused():
    rows = [["id", "src", "dst"], [1, "A", "B"], ["id", "dst", "src"], [2, "D", "C"]]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    for content in (text, workbook({"a": rows})):
        assert "line 3 repeats the header in another order" in str(refusal(content))
    assert read("a,b\nb,b\n").rows == [("b", "b")]


def test_the_line_that_sqlcmd_draws_is_no_row():
    result = read("id,name\n--,----\n1,a\n\n(1 rows affected)\n", skip_footer=1)
    assert (result.rows, result.lines) == ([(1, "a")], [3])
    assert read("a,b\n-,-\nx,y\n").rows == [("-", "-"), ("x", "y")]


@pytest.mark.parametrize("mark", ["^", "~", "\x01"])
def test_a_rare_delimiter_does_not_make_one_column(mark):
    text = f"id{mark}v\n1{mark}a\n"
    assert "read.delimiter" in str(refusal(text))
    assert read(text, delimiter=mark).rows == [(1, "a")]


def test_a_single_column_of_names_is_not_a_title_and_a_table():
    assert "read.skip_rows" in str(refusal("full name\nDoe, John\nRoe, Jane\n"))
    assert read("Sales report\nid, v\n1, a\n").rows == [(1, "a")]


def test_points_that_may_group_thousands_are_not_taken_for_decimals():
    assert refusal("id\tn\n1\t12\n2\t1.000\n", {"n": "INT64"}).code == "ambiguous_number"
    padded = "id\tn\n1\t12.000\n2\t1.000\n"
    assert refusal(padded, {"n": "INT64"}).code == "ambiguous_number"
    assert read(padded, {"n": "INT64"}, decimal=".").column("n") == [12, 1]
    assert read("id\tn\n1\t12\n2\t1.234\n").column("n") == [12, Decimal("1.234")]


def test_a_sheet_that_repeats_its_header_is_typed_as_one_that_does_not():
    header, first, second = ["id", "v"], ["1", "a"], ["2", "b"]
    assert read(workbook({"a": [header, first, header, second]})).rows == [(1, "a"), (2, "b")]


def test_a_headerless_sheet_keeps_its_empty_first_column():
    sheet = workbook({"a": [[None, 1, "a"], [None, 2, "b"]]})
    assert read(sheet, names=("note", "id", "v")).rows == [(None, 1, "a"), (None, 2, "b")]
    assert read(sheet, names=("id", "v")).rows == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    "value", ["«\xa0été\xa0»", "“CAFÉ”", "CAFÉ\xa0X", "„Gruß“", "NESCAFÉ®", "Research® µg"]
)
def test_windows_1252_is_not_taken_for_a_mix_with_utf_8(value):
    assert read(f"id,v\n1,Müller\n2,{value}\n".encode("cp1252")).column("v") == ["Müller", value]


def test_a_late_null_tells_mysql_s_dialect_as_an_early_one_does(small_blocks):
    rows, null = '1,"C:\\\\temp"\n' * 500, "2,\\N\n"
    for text in (null + rows, rows + null):
        assert set(read(text, preset="mysql", names=("id", "v")).rows) == {(1, "C:\\temp"), (2, None)}


@pytest.mark.parametrize("text", ["id,v\n1,a\n", "ID\tV\r\n1\ta\r\n", '\n"id","v"\n1,"a"\n', "id|v|new\n"])
def test_a_file_with_another_delimiter_than_the_one_set_is_told_so(text):
    error = refusal(text, {"id": "INT64", "v": "STRING"}, delimiter=";")
    assert error.code == "bad_header"
    assert "its delimiter is set to ';'" in str(error)


def test_a_title_that_lists_the_columns_does_not_contradict_the_delimiter():
    assert read("id,v\n\nid;v\n1;a\n", {"id": "INT64", "v": "STRING"}, delimiter=";").rows == [(1, "a")]

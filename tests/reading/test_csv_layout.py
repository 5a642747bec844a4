"""Dialects, encodings, headers and titles."""

import pytest

from tests.support.reading import read, refusal

CLEAN = "id,name\n1,Zoë\n2,José\n"
ROWS = [(1, "Zoë"), (2, "José")]

SAVED = {
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "two marks": ("\ufeff" + CLEAN).encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": "id,name\r\n1,Zoë\n2,José\r\n",
    "no last line end": CLEAN.rstrip(),
    "end-of-file mark": CLEAN + "\x1a",
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "unusual sep line": "sep=^\r\n" + CLEAN.replace(",", "^"),
    "rows of commas": "id,name\n,\n1,Zoë\n,\n2,José\n,\n,,,\n",
    "empty lines": "\n\nid,name\n\n1,Zoë\n  \n2,José\n\n",
    "empty columns": "id,name,,\n1,Zoë,,\n2,José,,\n",
    "empty first column": ",id,name\n,1,Zoë\n,2,José\n",
    "a delimiter after each row": "id,name\n1,Zoë,\n2,José,\n",
    "all quoted": '"id","name"\n"1","Zoë"\n"",""\n"2","José"\n',
    "spaces after commas": 'id, name\n1, Zoë\n2, "José"\n',
    "titles": "Sales report\nMarch 2025\n" + CLEAN,
    "padded titles": "Sales,\n,\n" + CLEAN,
    "a title with a comma": "Sales, March\n" + CLEAN.replace(",", ";"),
    "comments": "# made by a script\n" + CLEAN,
    "joined files": "id,name\n1,Zoë\n\ufeffid,name\n2,José\n",
}


@pytest.mark.parametrize("columns", [None, {"id": "INT64", "name": "STRING"}], ids=["new", "known"])
@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(saved, columns):
    result = read(SAVED[saved], columns)
    assert (result.names, result.rows) == (["id", "name"], ROWS)


@pytest.mark.parametrize(("name", "count"), [("abcd", 199), ("zoë", 250)])
def test_the_end_of_file_mark_is_dropped_wherever_a_block_ends(small_blocks, name, count):
    assert read("who\n" + f"{name}\n" * count + "\x1a").rows == [(name,)] * count


def test_the_first_line_is_the_header_though_all_is_text():
    result = read("sku,colour\na,red\n")
    assert (result.names, result.rows) == (["sku", "colour"], [("a", "red")])


@pytest.mark.parametrize("top", ['""\n', '" "\nStock list\n'])
def test_a_quoted_blank_above_a_table_of_text_is_skipped(top):
    result = read(top + "sku,colour\na,red\nb,blue\n")
    assert (result.names, result.rows) == (["sku", "colour"], [("a", "red"), ("b", "blue")])


def test_titles_are_skipped_and_lines_keep_their_numbers():
    result = read("Stock list\nAs of Monday\nid;v\n1;a\n;\n")
    assert (result.rows, result.lines) == ([(1, "a")], [4])
    assert result.report.detected["skip_rows"] == "2"
    assert "above the header" in result.report.notes[0]


def test_known_names_settle_a_header_of_two_rows():
    assert read("Who,,Sum\nid,v,n\n1,x,2\n", {"id": "INT64", "v": "STRING"}).rows == [(1, "x", 2)]


def test_labelled_lines_above_an_empty_row_are_skipped():
    assert read("Report,Sales\nYear,2025\n\nid,a,b\n1,x,y\n").rows == [(1, "x", "y")]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("name\nAnn\nBob;Cy\nDi|Ed\n", [("Ann",), ("Bob;Cy",), ("Di|Ed",)]),
        ('name\n"Smith, J"\n\n""\n', [("Smith, J",), ("",)]),
        ("amount\n1,5\n2\n", [(1.5,), (2,)]),
    ],
)
def test_a_single_column(content, rows):
    assert read(content).rows == rows


@pytest.mark.parametrize(
    ("content", "code", "hint"),
    [
        ("1,a\n2,b\n", "ambiguous_layout", "read.names"),
        ("a,2025-01-01\nb,2025-01-02\n", "ambiguous_layout", "read.header"),
        ("name\nSmith, John\nDoe, Jane\n", "ambiguous_layout", "read.skip_rows"),
        ("name\nAnn\nSmith, John\nBob\n", "bad_rows", "line 3"),
        ("id\n1,a\n2,b\n", "bad_rows", "line 2"),
        ("a,b;c\n1,2;3\n", "ambiguous_layout", "read.delimiter"),
        ("id,v\n1,2\nTotal,2\n", "ambiguous_layout", "read.skip_footer"),
        ("Who,,Sums,\nid,name,a,b\n1,x,2,3\n", "ambiguous_layout", "two rows"),
        ("name,city\nAnn,Paris\n\nBob,Rome,x\n", "bad_rows", "line 4"),
        ("a,b\nw,x,y\nz,x,y\n", "bad_rows", "line 2"),
        ("id,name,note\n1,Ann,x\n2,Smith, John,\n3,Bob,\n", "bad_rows", "line 3"),
        ("id,v,\n1,a,b,c\n", "bad_rows", "line 2"),
        ('id,v\n1,"6" nail"\n2,b\n', "bad_rows", "read.escape"),
        ('id,v\n1,"6\\" nail"\n', "bad_rows", "read.escape"),
        ('id,v\n1,"abc\n2,b\n', "corrupt_file", "line 2"),
        ("id,a,b\n1,x,y\n2,x", "corrupt_file", "cut off"),
        ("id,v\n1,a\n\0\0\0\0", "unsupported_format", "line 3"),
        ("id,Unit Cost,unit_cost\n1,2,3\n", "duplicate_column", "'Unit Cost' and 'unit_cost'"),
        ("id,_loader_line\n1,2\n", "bad_column_name", "reserved"),
    ],
)
def test_what_is_unclear_is_refused_with_the_way_out(content, code, hint):
    error = refusal(content, name="in/a.csv")
    assert error.code == code
    assert hint in str(error)
    assert str(error).startswith("in/a.csv: ")


def test_windows_1252_is_remarked_on_until_it_is_named():
    data = CLEAN.encode("cp1252")
    [remark] = read(data).report.notes
    assert "Windows-1252 was assumed: that gives 'Zoë José'" in remark
    assert read(data, encoding="cp1252").report.notes == ()


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("Иван Петров,Москва,Анна Смирнова,Казань", "cp1251"),
        ("Иван Петров,Москва,Анна Смирнова,Казань", "koi8_r"),
        ("Γιώργος,Αθήνα,Μαρία Παπαδοπούλου,Θεσσαλονίκη", "cp1253"),
        ("山田太郎,東京,佐藤花子,大阪", "shift_jis"),
        ("张三,北京市,李四,上海市", "gbk"),
        ("Łódź,Dvořák", "cp1250"),
        ("Wałęsa", "cp1250"),
        ("Привет", "cp1251"),
        ("こんにちは", "shift_jis"),
        ("김철수,서울,이영희,부산", "cp949"),
        ("Müller,Köln,Straße", "cp850"),
        ("Иван Петров,Москва", "cp866"),
        ("Łódź,Wałęsa,Świętokrzyska", "cp852"),
        ("Hélène,Besançon,Château", "mac_roman"),
        ("Łódź,Wałęsa,Świętokrzyska,książka", "iso8859_2"),
        ("山田太郎,東京都,ありがとう", "euc_jp"),
        ("お支払い,カード,大阪府", "cp932"),
        ("สมชาย ใจดี,กรุงเทพมหานคร", "cp874"),
    ],
)
def test_another_script_is_refused_until_its_encoding_is_named(names, encoding):
    data = "\n".join(["name", *names.split(",")]).encode(encoding)
    error = refusal(data)
    assert (error.code, "`read.encoding`" in str(error)) == ("bad_encoding", True)
    assert read(data, encoding=encoding).column("name") == names.split(",")
    offered = error.faults[0].remedies[0].settings["read.encoding"]
    assert data.decode(offered) == data.decode(encoding)
    assert f"{offered} gives '{names.replace(',', ' ').split()[0]}" in str(error)


def test_the_encoding_that_is_offered_does_not_mix_scripts_in_a_word():
    data = "name\nXXXXXá účXX ČX ČáXXXX XřXX Xč čáXXXX XXXčXXXX XýXěX\n".encode("cp1250")
    assert refusal(data).faults[0].remedies[0].settings == {"read.encoding": "cp1250"}


@pytest.mark.parametrize(
    "text",
    [
        "Ääliö Hyvää päivää Jäätelö Töölö Hämeenlinna määrä pää",
        "SÃO JOÃO AÇÃO CORAÇÃO CONCEIÇÃO INFORMAÇÕES",
        "École élève créée à côté été Hôtel FRANÇOIS déjà",
        "½ ¼ ¾ °C ±5 µm m² € €€ €€€ £ ¥ © ® §",
    ],
)
def test_western_text_that_is_dense_in_accents_is_not_another_script(text):
    assert read(f"id,v\n1,{text}\n".encode("cp1252")).rows == [(1, text)]


def test_western_punctuation_is_windows_1252():
    text = "“Größe” – 5 m², 3 m³, ¿qué? £5 €7 l\u2019été… São João™"  # noqa: RUF001
    assert read(f"id;v\n1;{text}\n".encode("cp1252")).rows == [(1, text)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("value", ["½", "25°C ", "€€€", "£5 ", "Acme†"])
def test_short_text_of_symbols_is_not_taken_for_another_encoding(value, encoding):
    for end in ("\n", "\r\n"):  # of even and of odd length
        assert read(f"id,v\n1,{value * 3}{end}".encode(encoding)).rows == [(1, value * 3)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_character_across_the_end_of_a_sample_is_whole(encoding, small_blocks):
    for length in (*range(988, 996), *range(2034, 2044)):
        value = "a" * length + "😊" * 3000
        assert read(f"id,v\n1,{value}\n".encode(encoding)).rows == [(1, value)]


def test_mixed_encodings_are_refused():
    assert refusal("id,v\n1,é\n".encode() + "2,é\n".encode("cp1252")).code == "bad_encoding"
    for rows in (1, 5000):
        western = ("id,v\n" + "1,Müller\n" * rows).encode("cp1252")
        assert refusal(western + "2,José\n".encode()).code == "bad_encoding"


@pytest.mark.parametrize(
    ("content", "settings", "rows"),
    [
        ('id,v\n1,"6\\" nail"\n', {"escape": "\\"}, [(1, '6" nail')]),
        ("id,v\n1,a\\,b\n2,C:\\temp\\\\\n", {"escape": "\\"}, [(1, "a,b"), (2, "C:\\temp\\")]),
        ("id,v\n1,'a,''b'\n", {"quote": "'"}, [(1, "a,'b")]),
        ('id,v\n1,"a\n', {"quote": ""}, [(1, '"a')]),
        ('id,v\n1,6" nail\n', {}, [(1, '6" nail')]),
        ("id||v\n1||a|b\n", {"delimiter": "||"}, [(1, "a|b")]),
        ("id§v\n1§a\n", {"delimiter": "§"}, [(1, "a")]),
        ("1,a\n", {"names": ("id", "v")}, [(1, "a")]),
        ("ID,V\n1,a\n", {"names": ("id", "v")}, [(1, "a")]),
        ("x,x\n1,a\n", {"names": ("id", "v"), "header": True}, [(1, "a")]),
        ("1,a\n", {"header": False, "positions": ("id", "v")}, [(1, "a")]),
        ('a,b,c\n"x\nid,v\n1,a\n', {"skip_rows": 2}, [(1, "a")]),
        ("id,v\n1,a\nTotal,1\n\n1 row\n\n", {"skip_footer": 2}, [(1, "a")]),
        ("id,v\nTotal,1\n", {"skip_footer": 0}, [("Total", 1)]),
        ('id,v\n1,\n2,""\n3,NA\n4,nan\n5, \n', {}, [(1, None), (2, ""), (3, "NA"), (4, "nan"), (5, " ")]),
        ('id,v\n1,NA\n"NA","NA"\nNA,NA\n', {"nulls": ("NA",)}, [(1, None), (None, "NA"), (None, None)]),
    ],
)
def test_settings(content, settings, rows):
    result = read(content, **settings)
    assert (result.names, result.rows) == (["id", "v"], rows)


@pytest.mark.parametrize(("last", "value"), [("", None), ("\n", None), ('""', "")])
def test_an_empty_last_cell_after_a_quoted_one(last, value):
    assert read(f'a,b\nx,y\n"x",{last}').column("b") == ["y", value]


def test_names():
    result = read(",#,Unit Cost (€), é ,2024\n0,1,2,3,4\n", {"x": "STRING"}, header=True)
    assert result.names == ["x", "column_1", "number", "Unit_Cost_", "é", "2024"]
    assert result.report.missing == ("x",)
    assert result.report.headers[:2] == (("", "column_1"), ("#", "number"))


def test_years_may_be_names():
    assert read("country,2023,2024\nDE,1,2\n").names == ["country", "2023", "2024"]


@pytest.mark.parametrize("content", ["", "\n", "\ufeff", ",,\n", "sep=;\n"])
def test_an_empty_file_has_no_rows_and_lacks_no_column(content):
    result = read(content, {"id": "INT64"})
    assert (result.rows, result.report.missing) == ([], ())


def test_a_header_alone_names_columns_of_no_type():
    assert [column.typing for column in read("id,v").report.columns] == ["unseen", "unseen"]

import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loader.intake.routing import Router
from loader.model.patterns.object_names import parse_pattern
from loader.model.values import TableRef
from tests.config.helpers import load, one_table, reader


def router(text, files=None):
    return Router(load(text, files), reader({} if files is None else files))


def route(name, *lines):
    routes = router(one_table(*lines)).routes(name)
    return routes[0] if routes else None


@pytest.mark.parametrize(
    ("pattern", "name", "captures"),
    [
        ("in/*.csv", "in/a.csv", {}),
        ("in/*.csv", "in/x/a.csv", None),
        ("in/*.csv", "in/a.CSV", None),
        ("in/*.csv", "in/a\nb.csv", {}),
        ("in/**/*.csv", "in/a.csv", {}),
        ("in/**/*.csv", "in/x/y/a.csv", {}),
        ("in/**.csv", "in/x/y/a.csv", {}),
        ("**", "a/b", {}),
        ("in/*", "in/_SUCCESS", None),
        ("in/*.crc", "in/.part-0.crc", None),
        ("in/**", "in/_temporary/0/part-0", None),
        ("in/**/*", "in/../a", None),
        ("in/{t}/*", "in/_x/a", None),
        ("in/**/_data/*", "in/x/_data/a", {}),
        ("in/_*", "in/_a", {}),
        ("a[1]?.(x)", "a[1]?.(x)", {}),
        ("a?.csv", "ab.csv", None),
        ("{t}_{day}.csv", "order_items_20250101.csv", {"t": "order_items", "day": "20250101"}),
        ("in/{t}.csv", "in/.csv", None),
        ("{t}/{t}_*.csv", "a_b/a_b_c.csv", {"t": "a_b"}),
        ("{t}/{t}_*.csv", "a/b_c.csv", None),
        ("{y:%Y}{m:%m}*.csv", "202501-x.csv", {"y": "2025", "m": "01"}),
        ("in/{day:%Y/%m/%d}/*", "in/2025/1/31/a", {"day": "2025/1/31"}),
        ("in/{day:%Y%m%d}.csv", "in/latest.csv", None),
        ("*_*_*_*_*_*_*_*_*x*", "a" + "_" * 1000, None),
        ("**/**/**/**/**/**/x*", "a/" * 500 + "y", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_patterns(pattern, name, captures):
    assert parse_pattern(pattern).match(name) == captures


PIECES = {"a": "a", "b": "b", "/": "/", "a*": "a[^/]*", "b**": "b.*", "/**/": "/(?:.*/)?"}


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(list(PIECES)), max_size=4), st.text("ab/", max_size=6))
def test_patterns_agree_with_a_regular_expression(pieces, name):
    pieces = ["a", *pieces, "b"]
    expected = re.fullmatch("".join(map(PIECES.get, pieces)), f"a{name}b") is not None
    assert (parse_pattern("".join(pieces)).match(f"a{name}b") is not None) == expected


@pytest.mark.parametrize(
    "name",
    [
        "in/",
        "in/x_$folder$",
        "in/gcloud/tmp/parallel_composite_uploads/see_gcloud_storage_cp_help_for_details/1_a",
        "123/gsutil/tmp/parallel_composite_uploads/for_details_see/gsutil_help_cp/a_0",
        "in/a.csv.tmp",
        "in/a.csv.filepart",
        "in/a.csv._COPYING_",
        "in/~$book.xlsx",
    ],
)
def test_placeholders_and_temporaries_are_ignored(name):
    assert route(name, "files: '**'") is None


def test_a_pattern_may_ask_for_an_ending_that_temporaries_have():
    assert route("in/a.part", "files: in/*.part").role == "file"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2025", "2025-01-01"),
        ("2025-03", "2025-03-01"),
        ("20250304", "2025-03-04"),
        ("2025_3_4", "2025-03-04"),
        ("2025-03-04-05", "2025-03-04 05:00"),
        ("20250304T050607Z", "2025-03-04 05:06:07"),
        ("20250304-050607123", "2025-03-04 05:06:07.123"),
        ("2025-03-04_05-06-07", "2025-03-04 05:06:07"),
        ("2025-03-04-0500", "2025-03-04 05:00"),
        ("2025-03-04T05:06:07+02:00", "2025-03-04 03:06:07"),
        ("2025-03-04T05:06:07-0200", "2025-03-04 07:06:07"),
    ],
)
def test_as_of_with_the_year_first(text, expected):
    found = route(f"in/{text}.csv", "files: in/{t}.csv", "as_of: '{t}'")
    assert found.as_of == datetime.fromisoformat(expected).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("files", "as_of", "name"),
    [
        ("in/{d}.csv", "{d:%d%m%Y}", "in/04032025.csv"),
        ("in/{d}.csv", "{d:%d-%b-%y}", "in/4-Mar-25.csv"),
        ("in/{d}.csv", "{d:%s}", "in/1741046400.csv"),
        ("in/{d:%d%m%Y}.csv", "{d}", "in/04032025.csv"),
        ("{y:%y}{m:%m}{d:%d}.csv", "{y}{m}{d}", "250304.csv"),
        ("{y}/{d:%d%m}.csv", "{y}{d}", "2025/0403.csv"),
        ("{m:%b%y}/{d}.csv", "{m}-{d}", "Mar25/4.csv"),
        ("{d}/{m}/{y}/*", "{y}-{m}-{d}", "4/3/2025/a"),
        ("t={t}/*", "{t}", "t=2025-03-04 00%3A00%3A00/a"),
    ],
)
def test_as_of_in_other_forms(files, as_of, name):
    assert route(name, f"files: '{files}'", f"as_of: '{as_of}'").as_of == datetime(2025, 3, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    ("as_of", "text"),
    [
        ("{d}", "2025-02-30"),
        ("{d}", "2025-00-10"),
        ("{d}", "04032025"),
        ("{d}", "250304"),
        ("{d}", "2025111"),
        ("{d}", "1741046400"),
        ("{d}", "latest"),
        ("{d:%d%m%Y}", "1122025"),
        ("{d:%d%m%Y}", "31022025"),
    ],
)
def test_an_impossible_or_ambiguous_as_of_is_a_problem(as_of, text):
    found = route(f"in/{text}.csv", "files: in/{d}.csv", f"as_of: '{as_of}'")
    assert found.as_of is None
    assert f"as_of is '{text}'" in found.problem


def test_path_columns_from_captures_and_hive_folders():
    found = route(
        "in/50%25/31012025/City=S%C3%A3o%20Paulo%2F2/kind=__HIVE_DEFAULT_PARTITION__/other=1/a=b.csv",
        "files: 'in/{shop}/{day:%d%m%Y}/**'",
        "path_columns: [shop, day, city, kind]",
    )
    assert found.path_values == {"shop": "50%25", "day": "2025-01-31", "city": "São Paulo/2", "kind": None}


def test_a_path_column_that_the_path_lacks_is_a_problem():
    assert "no folder named city=" in route("in/city=x.csv", "files: in/**", "path_columns: city").problem


SPARK = (
    "files: 'out/{day}/**/*.parquet'",
    "wait_for: _SUCCESS",
    "as_of: '{day}'",
    "path_columns: [day, city]",
)


def test_a_marker_and_its_members():
    marker = route("out/2025-03-04/_SUCCESS", *SPARK)
    member = route("out/2025-03-04/city=x/part-0.parquet", *SPARK)
    assert (marker.role, marker.path_values, marker.problem) == ("marker", {"day": "2025-03-04"}, None)
    assert (member.role, member.path_values) == ("member", {"day": "2025-03-04", "city": "x"})
    assert marker.as_of == member.as_of == datetime(2025, 3, 4, tzinfo=UTC)


@pytest.mark.parametrize("name", ["_SUCCESS", "other/2025/_SUCCESS", "out/2025/_temporary/_SUCCESS"])
def test_a_marker_elsewhere_is_not_wanted(name):
    assert route(name, *SPARK) is None


def test_a_marker_above_the_folder_of_as_of_is_a_problem():
    assert "as_of needs {day}" in route("out/_SUCCESS", *SPARK).problem


def test_a_marker_is_no_member_though_it_matches():
    assert route("done", "files: '*'", "wait_for: done").role == "marker"


TABLES = """
    project: p
    tables:
      raw.{t}: {files: "in/{t}/*", mode: append}
      raw.{t}_history: {files: "in/{t}/*.csv", mode: scd2, key: id}
      p.raw.orders: {files: in/orders/*.csv, mode: upsert, key: id}
      other.raw.all: {files: ["in/*/*.json", "more/x*"], mode: append}
      "{d}.t": {files: "sets/{d}/*", mode: replace}
"""


def modes(name):
    return {str(it.table): it.settings.mode for it in router(TABLES).routes(name)}


def test_one_file_feeds_several_tables():
    assert modes("in/a/1.csv") == {"raw.a": "append", "raw.a_history": "scd2"}
    assert modes("in/a/1.json") == {"raw.a": "append", "other.raw.all": "append"}


def test_a_literal_name_overrides_one_with_captures():
    assert modes("in/orders/1.csv") == {"raw.orders": "upsert", "raw.orders_history": "scd2"}
    assert modes("in/orders/1.txt") == {}


def test_settings_follow_from_the_tables_name_alone():
    routes = router(TABLES)
    names = ("raw.a", "raw.a_history", "p.raw.orders", "x.t")
    assert [routes.settings_of(TableRef.parse(n)).mode for n in names] == [
        "append",
        "scd2",
        "upsert",
        "replace",
    ]
    assert routes.settings_of(TableRef("x", "y")) is None
    assert routes.settings_of(TableRef("raw", "t", "other")) is None
    assert routes.literal_tables() == [TableRef("raw", "orders"), TableRef("raw", "all", "other")]
    assert routes.prefixes() == ["in/", "more/x", "sets/"]


def test_prefixes_cover_markers():
    assert router(one_table("files: out/part-*", "wait_for: _SUCCESS")).prefixes() == ["out/"]


@pytest.mark.parametrize("capture", ["a`b", "a'; --", "a.b", "a..b", "*", "a\n", " a", "x" * 300])
def test_a_capture_that_is_no_table_name_is_a_problem(capture):
    (found,) = router(TABLES).routes(f"in/{capture}/1.txt")
    assert found.table == TableRef("raw", "invalid_name")
    assert "Rename the file" in found.problem


def test_a_capture_cannot_choose_the_loaders_own_dataset():
    (found,) = router(TABLES).routes("sets/loader_state/a")
    assert (found.table.dataset, "loader's own" in found.problem) == ("invalid_name", True)


def test_a_captured_schema_is_found_once_it_is_there():
    files = {}
    routes = router(
        'tables: {"d.{a}_{b}": {files: "{a}/{b}/*", schema: "s/{a}/{b}.json", mode: append}}', files
    )
    assert "s/x/y_z.json: there is no such file" in routes.routes("x/y_z/1")[0].problem
    files["s/x/y_z.json"] = '[{"name": "id", "type": "INT64"}]'
    (found,) = routes.routes("x/y_z/1")
    assert (found.problem, found.settings.schema_fields[0].name) == (None, "id")
    assert routes.settings_of(found.table) == found.settings


def test_the_first_matching_pattern_gives_the_read_settings():
    lines = ("files: [{path: in/eu_*, read: {delimiter: ';'}}, in/*]", "read: {delimiter: '|'}")
    assert [route(name, *lines).read.delimiter for name in ("in/eu_1", "in/us_1")] == [";", "|"]

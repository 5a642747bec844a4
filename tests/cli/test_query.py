import pytest


@pytest.fixture(autouse=True)
def _config(shell):
    shell.configure({"items": "files: '*.csv', mode: append"})


def test_json_keeps_every_value_exact(shell):
    values = {
        "9007199254740993": 9007199254740993,
        "CAST(1.5 AS FLOAT64)": 1.5,
        "CAST('NaN' AS FLOAT64)": "NaN",
        "NUMERIC '100.10'": "100.1",
        "NUMERIC '100'": "100",
        "TRUE": True,
        "CAST(NULL AS STRING)": None,
        "'=1+1'": "=1+1",
        "FROM_HEX('00ff')": "AP8=",
        "DATE '9999-12-31'": "9999-12-31",
        "TIME '04:05:06'": "04:05:06",
        "DATETIME '2025-02-03 04:05:06.000007'": "2025-02-03T04:05:06.000007",
        "TIMESTAMP '2025-02-03 04:05:06+01'": "2025-02-03T03:05:06+00:00",
        "[STRUCT(NUMERIC '1.5' AS n)]": [{"n": "1.5"}],
        """JSON '{"a": [1]}'""": {"a": [1]},
        "INTERVAL 3 DAY": "P0Y0M3DT0H0M0S",
    }
    selected = ", ".join(f"{sql} AS c{number}" for number, sql in enumerate(values))
    assert shell.rows(f"SELECT {selected}") == [tuple(values.values())]
    assert shell("query", "SELECT 1 AS a LIMIT 0", "--format", "json").json == []
    assert "only one" in shell("query", "SELECT 1", "--json", "--format", "csv", status=2).err


def test_csv_tells_null_from_empty_and_runs_no_formula(shell):
    sql = r"""SELECT NULL AS a, '' AS b, 'x,"y"\nz' AS c, '=A1' AS d, '-1.5' AS e, -2 AS f, '+cmd' AS g"""
    assert (
        shell("query", sql, "--format", "csv").out == 'a,b,c,d,e,f,g\n,"","x,""y""\nz",\'=A1,-1.5,-2,\'+cmd\n'
    )


def test_a_table_is_aligned_and_obeys_no_escape(shell):
    assert shell("query", r"SELECT '日本' AS a, '\x1b[2J\n' AS b, NULL AS c").out.splitlines() == [
        "a     b          c",
        "----  ---------  ----",
        "日本  \\x1b[2J\\n  NULL",
    ]


@pytest.mark.parametrize("sql", ["SELEC 1", "SELECT nothing", "SELECT * FROM shop.none", "SELECT 1 / 0", ""])
def test_bad_sql_is_a_wrong_call(shell, sql):
    result = shell("query", sql, status=2)
    assert result.err and not result.out

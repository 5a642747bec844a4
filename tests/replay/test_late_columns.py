"""A late file brings a new column. A newer row takes its value only if that row left the column out."""

from contextlib import closing

import pytest

from loader.app.loading import Loading
from loader.model.values import Counts, TableRef
from tests.replay.test_stories import TABLE, analyze_queries, config_of
from tests.support.project import Project
from tests.support.repository import FULL_SIZE

UPSERT = {"mode": "upsert", "key": ["id"], "files": "{region}/{day}.*", "as_of": "{day}"}
SNAPSHOTS = UPSERT | {"snapshot": True, "path_columns": ["region"], "scope": ["region"]}


@pytest.mark.parametrize("settings", [UPSERT, SNAPSHOTS], ids=["rows", "snapshots"])
def test_only_a_row_that_left_the_column_out_takes_the_late_value(tmp_path, monkeypatch, settings):
    analyze_queries(monkeypatch, only_lists=not FULL_SIZE)
    with closing(Project(tmp_path, config_of(settings))) as project:
        project.drop("eu/2025-01-02.jsonl", '{"id": 1, "a": 2, "b": null}\n')
        project.drop("us/2025-01-02.csv", "id,a\n2,2\n")
        project.drop("za/2025-01-02.csv", "id,a,b\n3,2,\n")
        project.run()
        for id_, region in enumerate(("eu", "us", "za"), 1):
            project.drop(f"{region}/2025-01-01.csv", f"id,a,b\n{id_},1,late\n")
        assert [it.state for it in project.run()] == ["loaded"] * 3

        assert project.rows(f"SELECT a, b FROM {TABLE} ORDER BY id") == [(2, None), (2, "late"), (2, None)]
        assert Loading(project.invocation()).inspector(TableRef.parse(TABLE)).verify().by_others == Counts()


def test_that_holds_in_a_table_that_still_has_an_excluded_column(tmp_path):
    with closing(Project(tmp_path, config_of(UPSERT))) as project:
        project.drop("eu/2025-01-01.csv", "id,a,pin\n1,1,7\n")
        project.run()
    with closing(Project(tmp_path, config_of(UPSERT | {"exclude": ["pin"]}))) as project:
        project.drop("eu/2025-01-03.jsonl", '{"id": 1, "a": 3, "pin": 9}\n')
        project.run()
        project.drop("eu/2025-01-02.csv", "id,a,pin,b\n1,2,8,late\n")
        assert [it.state for it in project.run()] == ["loaded"]

        assert project.rows(f"SELECT a, pin, b FROM {TABLE}") == [(3, 7, None)]

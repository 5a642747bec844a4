"""Schema changes through BigQuery's client."""

from contextlib import closing
from decimal import Decimal

from loader.model.values import Partitioning, TableRef
from tests.support.project import Project


def test_a_table_is_created_extended_relaxed_and_widened(tmp_path, emulators):
    config = """
        tables:
          evolving.t:
            files: in/*
            mode: append
            relax_required: true
            partition_by: {column: day, unit: month}
            cluster_by: id
            columns: {v: {required: true}}
    """
    files = [
        '{"id":1,"day":"2025-01-01","v":"a","amt":3}',
        '{"id":2,"day":"2025-02-01","v":null,"amt":4,"note":"new"}',
        '{"id":3,"day":"2025-02-01","amt":1.5}',
    ]
    with closing(Project(tmp_path, config, emulators)) as project:
        for number, content in enumerate(files):
            project.drop(f"in/{number}.json", content)
            assert [it.state for it in project.run()] == ["loaded"], project.stops
        spec = project.warehouse.table(TableRef("evolving", "t")).spec
        assert (spec.partitioning, spec.clustering) == (Partitioning("day", "MONTH"), ("id",))
        assert project.rows("SELECT id, v, amt, note FROM evolving.t ORDER BY id") == [
            (1, "a", 3, None),
            (2, None, 4, "new"),
            (3, None, Decimal("1.5"), None),
        ]

"""Lets the BigQuery emulator drop each test's datasets and tables. Runs in the emulators' environment.

The emulator scans its whole catalog dozens of times in a test. With the tables and query results of all
earlier tests in it, those scans would take longer than everything else.
"""

from local_bigquery import app
from local_bigquery.catalog import metadata
from local_bigquery.engine import database

_STORED = """
    SELECT 'TABLE', [database_name, schema_name, table_name] FROM duckdb_tables()
    UNION ALL SELECT 'VIEW', [database_name, schema_name, view_name] FROM duckdb_views() WHERE NOT internal
    UNION ALL SELECT 'SCHEMA', [project_id, dataset_id] FROM emulator.datasets
"""
_TABLE_NAME, _DATASET_NAME = (
    "concat_ws('.', project_id, dataset_id, table_id)",
    "project_id || '.' || dataset_id",
)
_RECORDS = {"tables": _TABLE_NAME, "row_access_policies": _TABLE_NAME, "datasets": _DATASET_NAME}
_kept = {"stored": [], "described": []}


def keep_tables():
    _kept["stored"] = database.fetch(_STORED)
    described = (
        f"SELECT {_TABLE_NAME} FROM emulator.tables UNION SELECT {_DATASET_NAME} FROM emulator.datasets"
    )
    _kept["described"] = [name for (name,) in database.fetch(described)]


def drop_new_tables():
    for kind, name in database.fetch(_STORED):
        if (kind, name) not in _kept["stored"]:
            database.execute(f"DROP {kind} IF EXISTS {database.quote(*name)} CASCADE")
    for records, name in _RECORDS.items():
        metadata.execute(
            f"DELETE FROM emulator.{records} WHERE NOT list_contains(?, {name})", [_kept["described"]]
        )


def install():
    for action in (keep_tables, drop_new_tables):
        app.post(f"/tests/{action.__name__}")(action)
        app.router.routes.insert(0, app.router.routes.pop())  # The emulator's last route takes any path.

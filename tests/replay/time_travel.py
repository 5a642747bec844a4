"""Gives the embedded warehouse BigQuery's time travel, by copying a table before each job that writes it."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.model.sql.quoting import table_name
from loader.model.values import UNIX_EPOCH

_AS_OF = re.compile(r"`\w+`\.`\w+`( AS \w+) FOR SYSTEM_TIME AS OF TIMESTAMP '(.*?)'")


def allow_time_travel(monkeypatch, table):
    """A job's time is its number in seconds, which also names the copy."""
    start_query, query, job, numbers = DuckWarehouse.start_query, DuckWarehouse.query, DuckWarehouse.job, {}

    def of_copies(sql):
        return _AS_OF.sub(lambda it: f"past.t{datetime.fromisoformat(it[2]).timestamp():.0f}{it[1]}", sql)

    def start(warehouse, job_id, sql, **options):
        if "_write_" in job_id and table_name(table) in sql and job_id not in numbers:
            numbers[job_id] = len(numbers)
            query(warehouse, "CREATE SCHEMA IF NOT EXISTS past")
            query(warehouse, f"CREATE TABLE past.t{numbers[job_id]} AS SELECT * FROM {table}")
        start_query(warehouse, job_id, of_copies(sql), **options)

    def timed(warehouse, job_id):
        found = job(warehouse, job_id)
        if found and job_id in numbers:
            return replace(found, started=UNIX_EPOCH + timedelta(seconds=numbers[job_id]))
        return found

    def described(warehouse, ref, describe=DuckWarehouse.table):
        info = describe(warehouse, ref)
        return info and replace(info, has_time_travel=True)

    monkeypatch.setattr(DuckWarehouse, "start_query", start)
    monkeypatch.setattr(DuckWarehouse, "query", lambda warehouse, sql: query(warehouse, of_copies(sql)))
    monkeypatch.setattr(DuckWarehouse, "job", timed)
    monkeypatch.setattr(DuckWarehouse, "table", described)

"""Stands in for BigQuery with one DuckDB file. `translation/` rewrites the SQL, and `database/` runs it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from loader.adapters.embedded.database.turns import Turns
from loader.model.errors import ServiceError, VersionConflict
from loader.model.ports import Clock
from loader.model.values import PARTITION_EXPIRY, Field, Job, Row, TableExtras, TableInfo, TableRef, TableSpec


class DuckWarehouse:
    """A job runs to its end inside the call that starts it.

    DuckDB, pyarrow and sqlglot are imported on first use, as recording an event needs none of them.
    """

    def __init__(self, path: Path, project: str | None, clock: Clock) -> None:
        self._path, self._clock = path.absolute(), clock
        self._turns = Turns(self._path, project, clock)

    def close(self) -> None:
        """Hands the file back at once. A later call takes it again."""
        self._turns.end()

    def table(self, ref: TableRef) -> TableInfo | None:
        with self._turns.take() as session:
            entry = session.catalog.find(ref)
            filled = entry.changed if entry and session.catalog.has_rows(entry) else None
        if entry is None:
            return None
        expiry = entry.options.get(PARTITION_EXPIRY)
        days = timedelta(days=float(expiry)) if expiry and expiry.replace(".", "", 1).isdigit() else None
        return TableInfo(
            replace(entry.spec, ref=ref),
            entry.etag,
            partition_expiry=days,
            filled=filled,
            owner=entry.owner,
            changed=entry.changed,
            has_time_travel=False,
        )

    def extras(self, ref: TableRef) -> TableExtras:
        with self._turns.take() as session:
            return TableExtras(dict(session.catalog.get(ref).options), protections=())

    def hides_data(self, ref: TableRef, columns: Collection[str]) -> bool:
        """DuckDB has no access policies."""
        return False

    def copy_row_policies(self, table: TableRef, copy: TableRef) -> None:
        """DuckDB has no access policies."""

    def create_table(self, spec: TableSpec) -> None:
        with self._turns.take() as session:
            if session.catalog.find(spec.ref) is None:
                with session.transaction():
                    session.catalog.create(spec)

    def create_view(self, ref: TableRef, sql: str) -> None:
        from loader.adapters.embedded.database.statements import create_view

        with self._turns.take() as session:
            if session.catalog.find(ref) is None:
                with session.transaction():
                    create_view(session, ref, sql)

    def set_fields(self, table: TableInfo, fields: Sequence[Field]) -> None:
        from loader.adapters.embedded.database.altering import patch_fields

        with self._turns.take() as session, session.transaction():
            entry = session.catalog.get(table.spec.ref)
            if entry.etag != table.etag:
                raise VersionConflict(f"the schema of {table.spec.ref} has changed since it was read")
            patch_fields(session, entry, tuple(fields))

    def set_clustering(self, ref: TableRef, columns: Sequence[str]) -> None:
        from loader.adapters.embedded.database.altering import set_clustering

        with self._turns.take() as session, session.transaction():
            set_clustering(session, session.catalog.get(ref), tuple(columns))

    def set_owner(self, ref: TableRef, owner: str) -> None:
        with self._turns.take() as session, session.transaction():
            session.catalog.save(replace(session.catalog.get(ref), owner=owner))

    def drop_table(self, ref: TableRef) -> None:
        with self._turns.take() as session, session.transaction():
            session.catalog.drop(ref)

    def purge_deleted(self) -> None:
        from loader.adapters.embedded.database.file_format import rewrite

        with self._turns.take() as session:
            rewrite(session.engine, self._path)

    def start_load(self, job_id: str, uris: Sequence[str], staging: TableSpec) -> None:
        from loader.adapters.embedded.database.load_jobs import load

        with self._turns.take() as session:
            session.run_job(job_id, lambda: load(session, uris, staging, self._clock.now()))

    def start_append(self, job_id: str, uris: Sequence[str], table: TableSpec) -> None:
        from loader.adapters.embedded.database.load_jobs import append

        with self._turns.take() as session:
            session.run_job(job_id, lambda: append(session, uris, table))

    def start_query(self, job_id: str, sql: str, *, max_bytes_billed: int | None = None) -> None:
        from loader.adapters.embedded.database.statements import run_script

        with self._turns.take() as session:
            session.run_job(job_id, lambda: run_script(session, sql, max_bytes_billed))

    def job(self, job_id: str) -> Job | None:
        with self._turns.take() as session:
            return session.jobs.find(job_id)

    def rows(self, job_id: str) -> list[Row]:
        with self._turns.take() as session:
            job = session.jobs.find(job_id)
            if job is None:
                raise ServiceError("notFound", f"Not found: Job {job_id}")
            if job.failure:
                raise ServiceError(job.failure.reason, job.failure.message)
            if job_id not in session.jobs.recent:
                raise ServiceError("notFound", f"Not found: The result of job {job_id} is no longer kept")
            _, result = session.jobs.recent[job_id]
        return list(result.rows()) if result else []

    def dry_run(self, sql: str) -> int:
        from loader.adapters.embedded.database.statements import dry_run_script

        with self._turns.take() as session, session.transaction(keep=False):
            return dry_run_script(session, sql)

    def query(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        from loader.adapters.embedded.database.statements import run_statement

        # The result is fetched whole, so that a pager on the output keeps no other process waiting.
        with self._turns.take() as session, session.transaction():
            result = run_statement(session, sql, None).result
        return (result.names(), result.rows()) if result else ([], iter(()))

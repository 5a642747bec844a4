"""Runs load jobs and queries on BigQuery. With `tables.py` and `protections.py`, it is the warehouse.

The client's `job_retry` is off: it would send a statement again under an id that the loader has not recorded.
"""

import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import field, replace
from datetime import timedelta
from functools import partial
from typing import Any

from loader.adapters.gcp import resources
from loader.adapters.gcp.calls import call, call_with_retries
from loader.adapters.gcp.clients import bigquery_library
from loader.adapters.gcp.failures import ignoring
from loader.adapters.gcp.protections import BigQueryProtections
from loader.adapters.gcp.resources import ApiJson
from loader.adapters.gcp.tables import BigQueryTables
from loader.model.errors import ServiceError
from loader.model.frozen import frozen
from loader.model.sql.quoting import identifier, string_literal
from loader.model.sql.statements import BEGIN
from loader.model.sql.variables import with_parameters
from loader.model.values import FileLoad, Job, Row, TableExtras, TableRef, TableSpec
from loader.runtime.retrying import poll_job

JOB_LABELS = {"app": "gcs-bigquery-loader"}
STAGING_EXPIRY = timedelta(days=7)
RESULT_PAGE_ROWS = 20_000


@frozen
class BigQueryWarehouse(BigQueryTables, BigQueryProtections):
    secrets: Collection[str] = field(default=(), repr=False)
    """Strings in the SQL that are sent as query parameters instead, which BigQuery does not log."""

    def extras(self, ref: TableRef) -> TableExtras:
        """Returns what the table would lose by being replaced, its search and vector indexes included.

        Finding indexes is billed, so that is skipped if the table is already known to have something to lose.
        """
        extras = super().extras(ref)
        if extras.protections:
            return extras
        dataset = ".".join(map(identifier, filter(None, (ref.project, ref.dataset))))
        queries = (
            f"SELECT index_name FROM {dataset}.INFORMATION_SCHEMA.{view} "
            f"WHERE table_name = {string_literal(ref.table)}"
            for view in ("SEARCH_INDEXES", "VECTOR_INDEXES")
        )
        names = (row["index_name"] for row in self.query(" UNION ALL ".join(queries))[1])
        return replace(extras, protections=tuple(f"index {it} (unless you drop that first)" for it in names))

    def start_load(self, job_id: str, uris: Sequence[str], staging: TableSpec) -> None:
        self._start_staging_load(
            job_id, uris, staging.ref, resources.layout(staging) | {"sourceFormat": "PARQUET"}
        )

    def start_append(self, job_id: str, uris: Sequence[str], table: TableSpec) -> None:
        adding = {"createDisposition": "CREATE_NEVER", "writeDisposition": "WRITE_APPEND"}
        self._send_load(
            job_id, uris, table.ref, resources.layout(table) | adding | {"sourceFormat": "PARQUET"}
        )

    def start_file_load(self, job_id: str, load: FileLoad, table: TableRef) -> None:
        self._start_staging_load(job_id, load.uris, table, resources.file_load(load))

    def _start_staging_load(self, job_id: str, uris: Sequence[str], ref: TableRef, settings: ApiJson) -> None:
        # Check for the dataset first: a load that failed without it would use up the job's id.
        if self.dataset_location(ref.project, ref.dataset) is None:
            self._create_dataset(ref.project, ref.dataset, STAGING_EXPIRY)
        replacing = {"createDisposition": "CREATE_IF_NEEDED", "writeDisposition": "WRITE_TRUNCATE"}
        self._send_load(job_id, uris, ref, settings | replacing)

    def _send_load(self, job_id: str, uris: Sequence[str], ref: TableRef, load: ApiJson) -> None:
        if load["sourceFormat"] in ("PARQUET", "AVRO", "ORC"):
            load["decimalTargetTypes"] = ["NUMERIC", "BIGNUMERIC"]
        if load["sourceFormat"] == "PARQUET":
            load["parquetOptions"] = {"enableListInference": True}
        config = bigquery_library().LoadJobConfig.from_api_repr({"load": load, "labels": JOB_LABELS})
        with ignoring("duplicate"):
            self._call("load_table_from_uri", list(uris), self._table(ref), job_id=job_id, job_config=config)

    def start_query(self, job_id: str, sql: str, *, max_bytes_billed: int | None = None) -> None:
        limit = {} if max_bytes_billed is None else {"maximum_bytes_billed": max_bytes_billed}
        with ignoring("duplicate"):
            self._submit(job_id, sql, **limit)

    def job(self, job_id: str) -> Job | None:
        """Returns a job, or None if it is unknown. A finished transaction is judged by its statements."""
        found = None
        with ignoring("notFound"):
            found = self._call("get_job", job_id)
        if found is None:
            return None
        job = _outcome(found)
        if job.done and getattr(found, "query", "").startswith(BEGIN):
            return resources.transaction_outcome(job, self._statements_of(job_id, found.num_child_jobs))
        return job

    def _statements_of(self, script: str, count: int) -> list[ApiJson]:
        """Lists the jobs of a script's statements.

        Listing other accounts' jobs takes a further permission, so that is tried second.
        """

        def children(all_users: bool, timeout: float) -> list[ApiJson]:
            jobs = self._request("list_jobs", (), {"parent_job": script, "all_users": all_users}, timeout)
            return [job._properties for job in jobs]

        for all_users in (False, True):
            if len(found := call(self.deadline, partial(children, all_users))) >= count:
                return found
        raise ServiceError("backendError", f"The statements of the job {script} are not all listed yet")

    def rows(self, job_id: str) -> list[Row]:
        return list(self._result(job_id)[1])

    def dry_run(self, sql: str) -> int:
        return int(self._submit(None, sql, dry_run=True).total_bytes_processed or 0)

    def query(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        job_id = f"loader_query_{uuid.uuid4().hex}"
        self._submit(job_id, sql)
        poll_job(
            lambda: _outcome(self._fetch_job(job_id)),
            lambda seconds: self.deadline.clock.sleep(self.deadline.timeout(seconds)),
        )
        return self._result(job_id)

    def _submit(self, job_id: str | None, sql: str, **settings: Any) -> Any:
        sql, secrets = with_parameters(sql, self.secrets)
        bigquery = bigquery_library()
        config = bigquery.QueryJobConfig(labels=JOB_LABELS, use_legacy_sql=False, **settings)
        # Partitions are cut in UTC. Under a project's own default zone, a MERGE would miss some.
        config.connection_properties = [bigquery.ConnectionProperty("time_zone", "UTC")]
        if secrets:
            config.query_parameters = [
                bigquery.ScalarQueryParameter(it, "STRING", secrets[it]) for it in secrets
            ]
        return self._call("query", sql, config, job_id=job_id, job_retry=None)

    def _fetch_job(self, job_id: str) -> Any:
        return call_with_retries(self.deadline, partial(self._request, "get_job", [job_id], {}))

    def _result(self, job_id: str) -> tuple[list[str], Iterator[Row]]:
        job = self._fetch_job(job_id)
        if failure := _outcome(job).failure:
            raise ServiceError(failure.reason, failure.message)

        # Each page is asked for by its offset, as the client's iterator cannot go on after an error.
        def page(start: int, timeout: float) -> tuple[list[str], list[Row], int]:
            fresh = type(job).from_api_repr(job._properties, self._client())
            once = {"retry": None, "job_retry": None, "timeout": timeout}
            result = fresh.result(RESULT_PAGE_ROWS, start_index=start or None, **once)
            rows = [dict(row.items()) for row in next(result.pages, ())] if result.total_rows else []
            return [column.name for column in result.schema or ()], rows, result.total_rows or 0

        columns, first_rows, total = call_with_retries(self.deadline, partial(page, 0))

        def all_rows() -> Iterator[Row]:
            rows, seen = first_rows, 0
            while rows:
                yield from rows
                seen += len(rows)
                rows = call_with_retries(self.deadline, partial(page, seen))[1] if seen < total else []

        return columns, all_rows()


def _outcome(job: Any) -> Job:
    # `to_api_repr` would leave out the status and the statistics.
    return resources.job_outcome(job._properties)

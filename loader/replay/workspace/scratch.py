"""The temporary tables and jobs of a replay. None of them changes the real table.

A workspace is the stored record of one run of a command. It lists these tables, so that they can be dropped.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from loader.loading.copying import copy_all_rows
from loader.loading.destination import Destination
from loader.loading.fitting import TO_PROTECT, fit_side_table, fit_table, restrict_rows
from loader.loading.jobs import JobRunner, outside_drain
from loader.model.errors import ServiceError
from loader.model.frozen import frozen
from loader.model.ids import digest, new_token
from loader.model.ports import Result
from loader.model.sql.statements import insert_into, select
from loader.model.values import Job, Row, TableRef, TableSpec
from loader.planning.ledger.layout import plain
from loader.replay.sql.row_sets import Rows
from loader.runtime.retrying import Retrier
from loader.state.protocol.phases import Batch, new_batch
from loader.state.protocol.swaps import Workspace
from loader.state.storage.workspaces import Workspaces


class Outdated(Exception):
    """The workspace's tables no longer match the table's state, so the work must start again."""


@frozen
class Queries:
    """Runs statements that are safe to repeat, so that each try can have a new job id."""

    jobs: JobRunner
    retrier: Retrier
    destination: Destination

    def run(self, sql: str) -> None:
        self._retried(lambda batch: self.jobs.unplanned_query(batch, "prepare", sql))

    def rows(self, sql: str) -> list[Row]:
        return self._retried(lambda batch: self.jobs.look_up(batch, sql))

    def row(self, sql: str) -> Row:
        return self.rows(sql)[0]

    def count(self, expression: str) -> int:
        """Returns the value of an SQL expression that gives a number, with 0 for NULL."""
        return self.row(select({"counted": expression}))["counted"] or 0

    def fit(self, wanted: TableSpec) -> TableSpec:
        """Gives a table the columns that it lacks, and returns it as it then is."""
        warehouse = self.jobs.warehouse
        self._retried(lambda batch: fit_table(self.jobs, batch, wanted, warehouse.table(wanted.ref)))
        return self.spec(wanted.ref) or wanted

    def fit_side_table(self, wanted: TableSpec) -> None:
        """Creates or extends a table for values of the real one, and gives it the same access rules."""

        def fit(batch: Batch) -> None:
            existing = self.jobs.warehouse.table(wanted.ref)
            fit_side_table(self.jobs, batch, wanted, existing, self.destination.ref, self._refuse_unprotected)

        self._retried(fit)

    def restrict_rows(self, copy: TableRef) -> None:
        """Guards `copy` with a row access policy, if the real table has any."""
        table, warehouse = self.destination.ref, self.jobs.warehouse
        self.retrier.call(lambda: restrict_rows(warehouse, copy, table, self._refuse_unprotected))

    def _refuse_unprotected(self, problem: str) -> None:
        if "table_unprotected" not in self.destination.settings.allow:
            raise ServiceError("accessDenied", f"{problem}. {TO_PROTECT}")

    def spec(self, ref: TableRef) -> TableSpec | None:
        """Returns the table's columns and layout, or None if it does not exist."""
        info = self.retrier.call(lambda: self.jobs.warehouse.table(ref))
        return info.spec if info else None

    def _retried(self, call: Callable[[Batch], Result]) -> Result:
        """Retries `call`. Jobs are named after a batch, so each try gets a made-up batch with a new id."""
        return self.retrier.call(
            lambda: outside_drain(call, new_batch(self.retrier.deadline.clock.now(), self.retrier.random, ""))
        )


class Scratch:
    """Runs each statement of a replay once, however often the replay is started.

    A job's id is made of `version` and the statement's place in the sequence. So a replay that is started
    again gets the same answers from the same jobs, and goes on from where it was interrupted.
    """

    def __init__(self, queries: Queries, workspaces: Workspaces, workspace: Workspace, version: str) -> None:
        """`version` must change whenever the table's ledger does, so that no outdated result is reused.

        `workspaces` is the store in which the workspace's tables and statements are noted.
        """
        self.queries, self._workspaces = queries, workspaces
        self._workspace, self._version = workspace, version
        self._numbers, self._steps = count(), count()

    def new_table(self, label: str, *, is_lasting: bool = False) -> TableRef:
        """Returns the next name for a table that is dropped with the workspace. It creates nothing.

        `label` only makes the name readable. `is_lasting` is for a ledger or a baseline that the real table
        may take over. Such a table is placed in the ledgers' dataset instead of the staging dataset.
        """
        return self.named_table(f"{self._version}_{next(self._numbers)}_{label}", is_lasting=is_lasting)

    def named_table(self, name: str, *, is_lasting: bool = False) -> TableRef:
        """Like `new_table`, but the same name gives the same table in every version."""
        place = self.queries.destination.lasting if is_lasting else self.queries.destination.staging
        ref = place(f"{self._workspace.id}_{name}")
        self._workspaces.add_table(self._workspace, ref)
        if is_lasting:
            self._workspaces.add_ledger_table(self._workspace.id, ref)
        return ref

    def keep(self, label: str, rows: Rows, clustering: tuple[str, ...] = ()) -> TableSpec:
        """Stores `rows` in a new table. A restarted replay reuses it, so the query's result must not vary."""
        return self.fill(self.new_table(label), rows, clustering)

    def fill(self, ref: TableRef, rows: Rows, clustering: tuple[str, ...] = ()) -> TableSpec:
        """Like `keep`, for a table that has been named already."""
        table = self._create(ref, rows, clustering)
        self.run(insert_into(ref, (it.name for it in rows.fields), rows.query))
        return table

    def keep_current(self, label: str, rows: Rows) -> TableSpec:
        """Stores the rows that a query of the real table gives now. No other start shares this table."""
        name = f"{new_token(self.queries.retrier.random)[:8]}_{label}"
        table = self._create(self.named_table(name), rows, ())
        self.queries.run(rows.in_place_of_all(table))
        return table

    def clone(self, label: str, table: TableSpec) -> TableSpec:
        """Copies a table with its rows and access rules, and returns the copy."""
        copy, queries = self.new_table(label), self.queries
        queries.retrier.call(lambda: copy_all_rows(queries.jobs.warehouse, table, copy, queries.run))
        queries.fit_side_table(replace(table, ref=copy))  # A copy that a query made has no access rules yet.
        made, partitioning = queries.spec(copy), table.partitioning
        if partitioning and not (made and made.partitioning):
            partitioning = replace(partitioning, require_filter=False)
        return replace(table, ref=copy, partitioning=partitioning)

    def run(self, sql: str) -> Job:
        """Runs the replay's next statement, or returns the job by which an earlier start ran it.

        Raises `Outdated` if an earlier start had another statement at this place in the sequence.
        """
        jobs, step = self.queries.jobs, f"{self._version}_{next(self._steps)}"
        if not self._workspaces.claim_step(self._workspace, step, digest(sql)):
            # An earlier start took another way from here, perhaps because a file has since gone.
            raise Outdated
        ids = (f"loader_{self._workspace.id}_{step}_{attempt}" for attempt in count())
        job_id = next(ids)

        def once() -> Job:
            nonlocal job_id
            # A job id can be used only once, so the ids of failed tries are passed over.
            while (job := jobs.warehouse.job(job_id)) and job.failure:
                job_id = next(ids)
            return outside_drain(jobs.query, job_id, sql)

        return self.queries.retrier.call(once)

    def look_up(self, sql: str) -> list[Row]:
        """Like `run`, and returns the query's rows. Raises `Outdated` if they can no longer be fetched."""
        job = self.run(sql)
        try:
            return self.queries.retrier.call(lambda: self.queries.jobs.warehouse.rows(job.id))
        except ServiceError as error:
            # A result lasts a day, and only the account that ran the job may read it.
            if error.failure.reason in ("notFound", "accessDenied"):
                raise Outdated from error
            raise

    def _create(self, ref: TableRef, rows: Rows, clustering: tuple[str, ...]) -> TableSpec:
        """Makes the table empty, as CREATE TABLE AS would give it rows before it had any access rules."""
        table = TableSpec(ref, tuple(map(plain, rows.fields)), clustering=clustering)
        self.queries.fit_side_table(table)
        return table

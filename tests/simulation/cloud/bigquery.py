"""BigQuery's jobs, queues and limits. What a statement does to rows is left to an engine."""

import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from loader.adapters.gcp.resources import transaction_outcome
from loader.model.errors import ServiceError
from loader.model.sql.statements import BEGIN
from loader.model.values import Failure, Job, StreamingBuffer, TableRef
from tests.simulation.cloud.scheduler import moment
from tests.simulation.cloud.storage import STATE_URI
from tests.simulation.engines.rows import COMPUTED, applied_rows

DAY = 86_400
RUNNING_DML, QUEUED_DML = 2, 20
DML_PER_10_SECONDS, UPDATES_PER_10_SECONDS = 25, 5
TABLE_LOADS_A_DAY, PROJECT_LOADS_A_DAY, URIS_PER_LOAD = 1_500, 100_000, 10_000
STREAMING_WINDOW = 1_800

_CHANGED_TABLE = re.compile(
    r"\s*(MERGE(?: INTO)?|INSERT INTO|DELETE FROM|UPDATE|(?:ALTER|CREATE|CREATE OR REPLACE|DROP) TABLE)"
    r"(?: IF(?: NOT)? EXISTS)?\s+([\w`.-]+)"
)
_STAGING_TABLE = re.compile(r"`(loader_staging)`\.`(\w+)`")
_MUTATION = re.compile(r"\b(UPDATE|DELETE)\b")
_PASSING_FAILURES = (
    Failure("backendError", "Error encountered during execution. Retrying may solve the problem."),
    Failure("jobInternalError", "The job encountered an internal error during execution."),
    Failure("invalidQuery", "Could not serialize access to table due to concurrent update"),
    Failure("jobRateLimitExceeded", "Job exceeded rate limits: Your table exceeded quota"),
    Failure("quotaExceeded", "Your table exceeded quota for Number of partition modifications"),
)


def _statements(sql):
    return sql.split(";\n")[1:-1] if sql.startswith(BEGIN) else [sql]


def _changed_table(sql):
    changed = _CHANGED_TABLE.match(sql)
    return TableRef.parse(changed[2].replace("`", "")) if changed else None


class Write(NamedTuple):
    """A statement that changed a table. `rows` are the staged rows that it read, if it read any."""

    job: Job
    rows: list | None


@dataclass
class _Traffic:
    """What is going on at one table."""

    running: int = 0
    queued: deque = field(default_factory=deque)
    updates: list = field(default_factory=list)
    statements: list = field(default_factory=list)
    loads: list = field(default_factory=list)
    streamed: list = field(default_factory=list)


class BigQuery:
    def __init__(self, scheduler, random, faults, state, engine):
        self.engine, engine.clock = engine, scheduler
        self.jobs = {}
        self.writes = defaultdict(list)
        self.watchers = {}
        """By table, a function that is told of each write."""
        self.refusals = Counter()
        """How often each limit was hit."""
        self.loads = []
        self.traffic = defaultdict(_Traffic)
        self.job_seconds = (0.1, 1.0)
        self._scheduler, self._random, self._faults, self._state = scheduler, random, faults, state
        self._unknown_until = {}
        self._staged = {}

    # The warehouse port

    def table(self, ref):
        info = self.engine.table(ref)
        # The statistics lag behind new rows, and linger after old ones.
        seen = [at for at in self.traffic[ref].streamed if 20 < self._scheduler.time - at < 2_400]
        return replace(info, streaming_buffer=StreamingBuffer(moment(seen[0]))) if info and seen else info

    def create_table(self, spec):
        if self.engine.table(spec.ref) is None:
            self._update(spec.ref)
            self.engine.create_table(spec)

    def create_view(self, ref, sql):
        self.engine.create_view(ref, sql)

    def set_fields(self, table, fields):
        self._update(table.spec.ref)
        self.engine.set_fields(table, fields)

    def extras(self, ref):
        return self.engine.extras(ref)

    def set_clustering(self, ref, columns):
        self._update(ref)
        self.engine.set_clustering(ref, columns)

    def set_owner(self, ref, owner):
        self._update(ref)
        self.engine.set_owner(ref, owner)

    def drop_table(self, ref):
        self._staged.pop(ref, None)
        self.writes.pop(ref, None)
        self.engine.drop_table(ref)

    def start_load(self, job_id, uris, staging):
        if self._accept(job_id):
            self._scheduler.after(self._duration(), self._end, job_id, self._load, uris, staging)

    def start_append(self, job_id, uris, table):
        if self._accept(job_id):
            self._scheduler.after(self._duration(), self._end, job_id, self._append, uris, table)

    def start_query(self, job_id, sql, max_bytes_billed=None):
        if not self._accept(job_id):
            return
        changed = next(filter(None, map(_CHANGED_TABLE.match, _statements(sql))), None)
        ref = _changed_table(changed[0]) if changed else None
        ending = (job_id, self._query, sql, max_bytes_billed)
        try:
            if changed and changed[1].endswith("TABLE"):
                self._update(ref)
            elif changed:
                self._count_statement(ref)
            if changed and _MUTATION.search(sql):
                self._enqueue(ref, self._duration(), lambda: self._end(*ending))
            else:
                self._scheduler.after(self._duration(), self._end, *ending)
        except ServiceError as error:
            self.jobs[job_id] = Job(job_id, True, error.failure)

    def job(self, job_id):
        return None if self._unknown_until.get(job_id, 0) > self._scheduler.time else self.jobs.get(job_id)

    def rows(self, job_id):
        return self.engine.rows(job_id)

    def dry_run(self, sql):
        return self.engine.dry_run(sql)

    def query(self, sql):
        return self.engine.query(sql)

    # What others do

    def stream_into(self, ref):
        self.traffic[ref].streamed.append(self._scheduler.time)

    def crowd(self, ref, statements, seconds):
        """Other writers send that many mutating statements, each of which runs for that long."""
        traffic = self.traffic[ref]
        for _ in range(min(statements, RUNNING_DML + QUEUED_DML - traffic.running - len(traffic.queued))):
            traffic.updates.append(self._scheduler.time)
            self._enqueue(ref, seconds, lambda: None)

    def expire_staging(self, *, computed_too):
        """A computed table lasts as long as the staged files do, and so longer than a staging table."""
        for ref in list(self._staged):
            if computed_too or not ref.table.endswith(COMPUTED):
                self.drop_table(ref)

    # Jobs

    def _accept(self, job_id):
        if job_id in self.jobs:
            return False
        self.jobs[job_id] = Job(job_id, False)
        if self._faults.strikes("job unknown at first"):
            self._unknown_until[job_id] = self._scheduler.time + self._random.uniform(0, 15)
        return True

    def _duration(self):
        if self._faults.strikes("slow job"):
            return self._random.choice((30, 30, 100, 600))
        return self._random.uniform(*self.job_seconds)

    def _end(self, job_id, work, *arguments):
        try:
            if self._faults.strikes("job fails"):
                self.jobs[job_id] = Job(job_id, True, self._random.choice(_PASSING_FAILURES))
            else:
                self.jobs[job_id] = work(job_id, *arguments)
        except ServiceError as error:
            self.jobs[job_id] = Job(job_id, True, error.failure)

    def _objects_to_load(self, uris, ref):
        if len(uris) > URIS_PER_LOAD:
            self._refuse("invalid", "Too many sources provided")
        self._spend(self.loads, PROJECT_LOADS_A_DAY, DAY, "quotaExceeded", "Your project exceeded quota")
        loads = self.traffic[ref].loads
        self._spend(loads, TABLE_LOADS_A_DAY, DAY, "quotaExceeded", "Your table exceeded quota for imports")
        self._update(ref)
        objects = [self._state.get(uri.removeprefix(STATE_URI)) for uri in uris]
        if None in objects:
            raise ServiceError("notFound", f"Not found: URI {uris[objects.index(None)]}")
        return [stored.data for stored in objects]

    def _append(self, job_id, uris, table):
        return self.engine.append(job_id, self._objects_to_load(uris, table.ref), table)

    def _load(self, job_id, uris, staging):
        job, rows = self.engine.load(job_id, self._objects_to_load(uris, staging.ref), staging)
        if not job.failure:
            self._staged[staging.ref] = rows
            if self._faults.strikes("staging expires"):
                self._scheduler.after(self._random.expovariate(1 / 3), self.drop_table, staging.ref)
        return job

    def _query(self, job_id, sql, max_bytes_billed):
        statements = _statements(sql)
        for text in filter(_MUTATION.search, statements):
            streamed = self.traffic[_changed_table(text)].streamed
            if streamed and self._scheduler.time - streamed[-1] < STREAMING_WINDOW:
                self._refuse("invalidQuery", "UPDATE or DELETE would affect rows in the streaming buffer")
        job = self.engine.run(job_id, sql, max_bytes_billed)
        for text, own in zip(statements, job.statements or [job], strict=False):
            if (ref := _changed_table(text)) and not job.failure:
                named = (TableRef(*name) for name in _STAGING_TABLE.findall(text))
                rows = next(
                    (applied_rows(text, self._staged[it]) for it in named if it in self._staged), None
                )
                if ref.table.endswith(COMPUTED):
                    self._staged.setdefault(ref, rows)
                self.writes[ref].append(write := Write(replace(own, id=job_id), rows))
                if watcher := self.watchers.get(ref):
                    watcher(write)
        return self._as_script(job) if sql.startswith(BEGIN) and not job.failure else job

    def _as_script(self, job):
        """Only its statements' jobs tell the counts and the commit. The real adapter's rule reads them."""
        failure = _PASSING_FAILURES[0] if self._faults.strikes("script fails after its commit") else None
        counts = ({f"{kind}RowCount": n for kind, n in vars(it.counts).items()} for it in job.statements)
        queries = [*({"dmlStats": it} for it in counts), {"statementType": "COMMIT_TRANSACTION"}]
        children = [
            {"jobReference": {"jobId": f"c_{n}"}, "status": {"state": "DONE"}, "statistics": {"query": query}}
            for n, query in enumerate(queries)
        ]
        return transaction_outcome(Job(job.id, True, failure), children[::-1])

    # Limits

    def _enqueue(self, ref, seconds, end):
        traffic = self.traffic[ref]
        if len(traffic.queued) >= QUEUED_DML:
            self._refuse(
                "resourcesExceeded", "Too many DML statements outstanding against table, limit is 20."
            )
        traffic.queued.append((seconds, end))
        self._dequeue(traffic)

    def _dequeue(self, traffic):
        def finish(end):
            end()
            traffic.running -= 1
            self._dequeue(traffic)

        if traffic.queued and traffic.running < RUNNING_DML:
            seconds, end = traffic.queued.popleft()
            traffic.running += 1
            self._scheduler.after(seconds, finish, end)

    def _count_statement(self, ref):
        traffic = self.traffic[ref]
        message = "Exceeded rate limits: too many DML statements for this table"
        self._spend(traffic.statements, DML_PER_10_SECONDS, 10, "rateLimitExceeded", message)
        # DML uses up the table's updates, and is not refused for want of them.
        traffic.updates.append(self._scheduler.time)

    def _update(self, ref):
        message = "Exceeded rate limits: too many table update operations for this table"
        self._spend(self.traffic[ref].updates, UPDATES_PER_10_SECONDS, 10, "rateLimitExceeded", message)

    def _spend(self, times, limit, period, reason, message):
        if len(times) >= limit and times[-limit] > self._scheduler.time - period:
            self._refuse(reason, message)
        times.append(self._scheduler.time)

    def _refuse(self, reason, message):
        self.refusals[message] += 1
        raise ServiceError(reason, message)

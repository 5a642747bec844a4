"""Fills the staging table, from the batch's Parquet or, for `read.engine: bigquery`, from users' files."""

from dataclasses import replace

from loader.config.settings.formats import FORMATS
from loader.loading.destination import Destination
from loader.loading.jobs import JobFailed, JobRunner
from loader.model.columns import staged
from loader.model.columns.names import find_field
from loader.model.errors import Rejected, TableHeld
from loader.model.faults import Remedy
from loader.model.frozen import frozen
from loader.model.ports import FileLoads, Sources, Workers
from loader.model.sql.loaded_values import from_text, from_typed
from loader.model.sql.quoting import cast, identifier, literal, string_literal, table_name
from loader.model.values import Failure, Field, SourceFile, TableSpec
from loader.state.protocol.batches import BatchRecord, Member
from loader.state.protocol.outcomes import RowsCounted, StagingLoaded
from loader.state.protocol.phases import Batch
from loader.state.storage.table import TableState


@frozen
class Stager:
    destination: Destination
    state: TableState
    jobs: JobRunner
    file_loads: FileLoads | None
    sources: Sources
    workers: Workers

    def load(self, batch: Batch, job_id: str, record: BatchRecord) -> StagingLoaded | RowsCounted:
        """Fills the staging table with the job `job_id`. A later invocation may finish that job.

        If BigQuery reads the users' files itself, their rows are only counted now. The result is then
        `RowsCounted`, which names a new record with that count.
        """
        objects = self.state.batch(batch.id)
        if record.handover:
            return RowsCounted(objects.save(self._load_users_files(batch, job_id, record)))
        assert record.shape is not None
        uris = [objects.store.uri(key) for key in record.parquet_keys]
        spec = TableSpec(self.destination.staging(batch.id), record.shape.staged)
        self.jobs.run(job_id, lambda: self.jobs.warehouse.start_load(job_id, uris, spec))
        return StagingLoaded()

    def _load_users_files(self, batch: Batch, job_id: str, record: BatchRecord) -> BatchRecord:
        """Has BigQuery load the files to a raw table, and stages that. Returns the record with its count."""
        handover, jobs, file_loads = record.handover, self.jobs, self.file_loads
        assert handover and file_loads
        [member] = record.staged_members
        raw, staging = self.destination.raw(batch.id), table_name(self.destination.staging(batch.id))
        try:
            jobs.run(job_id, lambda: file_loads.start_file_load(job_id, handover.load, raw))
        except JobFailed:
            self._check_unchanged(batch, member.files)
            raise
        self._check_unchanged(batch, member.files)
        loaded = jobs.warehouse.table(raw)
        if loaded is None:
            raise JobFailed(job_id, Failure("backendError", f"{raw} expired before it was used"), None)
        typed = _typing_query(record, loaded.spec, self.destination.settings.key)
        jobs.query(f"{job_id}_typing_query", f"CREATE OR REPLACE TABLE {staging} AS {typed}")
        [counted] = jobs.look_up(batch, f"SELECT COUNT(*) AS n FROM {staging}")
        members = tuple(replace(it, rows=counted["n"]) if it is member else it for it in record.members)
        return replace(record, members=members)

    def _check_unchanged(self, batch: Batch, files: tuple[SourceFile, ...]) -> None:
        """Stops if a file was overwritten, as a load job reads whichever generation is live."""
        live = self.workers.map(lambda file: self.sources.stat(file.bucket, file.name), files)
        for file, now in zip(files, list(live), strict=True):
            if now is None or now.generation != file.generation:
                problem = "it was overwritten or deleted while a load job had to read it"
                if batch.written:
                    again = Remedy("To start again", command=f"rebuild {self.destination.ref} SOURCE")
                    raise TableHeld("staging_lost", problem, again, file=file.uri)
                raise Rejected("overwritten", problem, "Give each file its own name", file=file.uri)


def _typing_query(record: BatchRecord, loaded: TableSpec, key_names: tuple[str, ...]) -> str:
    """Returns the query that gives the raw table's rows their staged types, and fails on an empty key."""
    assert record.shape and record.handover
    [member] = record.staged_members
    values = {field.name: cast("NULL", field) for field in record.shape.staged} | _origin_literals(member)
    values |= record.handover.path_literals
    for wanted in record.shape.inputs:
        if source := find_field(loaded.fields, record.handover.sources.get(wanted.name, "")):
            values[wanted.name] = _converted(record, source, wanted)
    columns = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in values.items())
    rows = f"SELECT {columns} FROM {table_name(loaded.ref)} AS _loader_raw"
    key = [find_field(record.shape.inputs, name) for name in key_names]
    if not key or not all(key):
        return rows
    keyless = " AND ".join(f"_loader_row.{identifier(field.name)} IS NULL" for field in key if field)
    error = string_literal(f"a row has no value in its key, {', '.join(key_names)}")
    return f"SELECT * FROM ({rows}) AS _loader_row WHERE IF({keyless}, ERROR({error}), TRUE)"


def _converted(record: BatchRecord, source: Field, wanted: Field) -> str:
    assert record.handover
    sql = f"_loader_raw.{identifier(source.name)}"
    if not FORMATS[record.handover.load.format].is_delimited:
        return from_typed(sql, source, wanted, record.handover.times)
    return from_text(sql, wanted, record.handover.times, inferred=wanted.name in record.handover.guessed)


def _origin_literals(member: Member) -> dict[str, str]:
    entry = member.entry
    values = {
        staged.DELIVERY: member.number,
        staged.PART: 0,
        staged.FILE: entry.file.name,
        staged.AS_OF: entry.as_of,
        staged.CREATED: entry.file.created,
        staged.NAME: entry.file.name,
    }
    return {field.name: literal(value, field) for field, value in values.items()}

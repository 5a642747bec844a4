"""Tries, on real Google Cloud, each behaviour that the loader relies on but that is not documented.

`ASSUMPTIONS`, near the end, maps each behaviour to a function that raises `Unmet` if the service differs.
"""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

from loader.cli.check.cloud.findings import Unmet, expect
from loader.cli.check.cloud.scratch import ScratchArea
from loader.config.settings.checks import Check
from loader.model.columns.traits import HALF_EVEN, IGNORES_CASE
from loader.model.errors import ServiceError, VersionConflict
from loader.model.service_failures import Kind, kind_of
from loader.model.sql import statements as sql
from loader.model.sql.comparing import differs
from loader.model.sql.converting import as_stored
from loader.model.sql.defining import create_as
from loader.model.sql.quoting import cast, table_name
from loader.model.values import DEFAULT_COLLATION, Counts, Failure, Field, Job, Partitioning, TableSpec
from loader.planning.checks.results import failed_result, guarded
from loader.planning.modes.key_ranges import within
from loader.planning.modes.partitions import partition_filter

_ID = Field("id", "INT64")
_VALUE = Field("v", "STRING")
_THOUSANDS_OF_ROWS = 20_000


def conditional_writes(scratch: ScratchArea) -> None:
    store = scratch.store
    first = store.put("head", b"1", replacing=None)
    store.put("head", b"2", replacing=first)
    for stale in (None, first):
        try:
            store.put("head", b"3", replacing=stale)
        except VersionConflict:
            continue
        raise Unmet("A write whose precondition was stale went through, so two loaders could both commit.")


def one_job_per_id(scratch: ScratchArea) -> None:
    table, job_id = table_name(scratch.new_table("once", _ID)), scratch.job_id()
    for _ in range(2):
        scratch.run(f"INSERT INTO {table} (id) VALUES (1)", job_id=job_id)
    expect("its rows", scratch.rows(f"SELECT id FROM {table}"), [(1,)])


def failed_job_keeps_id(scratch: ScratchArea) -> None:
    table, job_id = table_name(scratch.new_table("withdrawn", _ID)), scratch.job_id()
    for statement in ("SELECT ERROR('withdrawn')", f"INSERT INTO {table} (id) VALUES (1)"):
        failure = _failure(lambda: scratch.run(statement, job_id=job_id))  # noqa: B023
        if "withdrawn" not in failure.message:
            raise Unmet(f"Expected the job's own error, and found: {failure.message}")
    expect("its rows", scratch.rows(f"SELECT id FROM {table}"), [])


def row_counts(scratch: ScratchArea) -> None:
    table = table_name(scratch.new_table("counts", _ID, _VALUE))
    inserted = scratch.run(f"INSERT INTO {table} (id) VALUES (1), (2), (3)")
    expect("an INSERT's counts", inserted.counts, Counts(inserted=3))
    merged = scratch.run(
        f"MERGE INTO {table} AS t USING (SELECT 1 AS id UNION ALL SELECT 4) AS s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET v = 'x' WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id) "
        "WHEN NOT MATCHED BY SOURCE THEN DELETE"
    )
    expect("a MERGE's counts", merged.counts, Counts(1, 1, 2))


def errors_in_data(scratch: ScratchArea) -> None:
    table = table_name(scratch.new_table("errors", replace(_ID, mode="REQUIRED"), _VALUE))
    scratch.run(f"INSERT INTO {table} (id) VALUES (1)")
    for statement in (
        f"INSERT INTO {table} (id) SELECT NULLIF(id, 1) FROM {table}",
        f"MERGE INTO {table} AS t USING (SELECT 1 AS id, 'a' AS v UNION ALL SELECT 1, 'b') AS s "
        "ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v",
    ):
        _expect_kind(_failure(lambda: scratch.run(statement)), Kind.DATA)  # noqa: B023
        # Only a statement that passes a dry run is blamed on a file.
        scratch.warehouse.dry_run(statement)


def result_check(scratch: ScratchArea) -> None:
    spec = TableSpec(scratch.new_table("checked", _ID), (_ID,))
    table, check = table_name(spec.ref), Check(name="positive", result="SELECT id FROM $target WHERE id < 0")

    def write(value: int) -> Job:
        merge = (
            f"MERGE INTO {table} AS t USING (SELECT {value} AS id) AS s ON t.id = s.id "
            "WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)"
        )
        return scratch.run(guarded(merge, [check], spec))

    expect("a transaction's counts", write(1).counts, Counts(inserted=1))
    failure = _failure(lambda: write(-1))
    _expect_kind(failure, Kind.CHECK)
    expect("the check that failed", failed_result(failure, ()).check, check.name)
    expect("its rows", scratch.rows(f"SELECT id FROM {table}"), [(1,)])


def column_traits(scratch: ScratchArea) -> None:
    text = Field("v", "STRING", collation=IGNORES_CASE)
    number = Field("n", "NUMERIC", precision=3, scale=1, rounding_mode=HALF_EVEN)
    made, copy = TableSpec(scratch.ref("traits"), (text, number)), table_name(scratch.new_table("copy", _ID))
    values = f"SELECT 'a', {as_stored(cast('0.25', number), number)}"
    scratch.run(create_as(made, {DEFAULT_COLLATION: "''"}, values))
    scratch.run(f"CREATE OR REPLACE TABLE {copy} COPY {table_name(made.ref)}")
    is_changed = differs("v", "'A'", text)
    found = scratch.rows(f"SELECT {is_changed}, n FROM {copy}")
    expect("a change of case, and n", found, [(True, Decimal("0.2"))])


def missing_things(scratch: ScratchArea) -> None:
    warehouse, job_id = scratch.warehouse, scratch.job_id()

    def load() -> None:
        staging = TableSpec(scratch.ref("unloaded"), (_ID,))
        warehouse.start_load(job_id, [scratch.store.uri("missing.parquet")], staging)

    expect("an unused id's job", warehouse.job(job_id), None)
    _expect_kind(_failure(lambda: scratch.run_job(job_id, load)), Kind.MISSING)
    _expect_kind(
        _failure(lambda: scratch.run(f"SELECT 1 FROM {table_name(scratch.ref('no'))}")), Kind.MISSING
    )


def byte_cap(scratch: ScratchArea) -> None:
    table = table_name(scratch.new_table("capped", _ID))
    scratch.run(f"INSERT INTO {table} (id) VALUES (1)")
    failure = _failure(lambda: scratch.run(f"UPDATE {table} SET id = id + 1 WHERE TRUE", max_bytes_billed=1))
    expect("the error's reason", failure.reason, "bytesBilledLimitExceeded")


def pruning(scratch: ScratchArea) -> None:
    """Tries the condition that an upsert sends: ranges with a gap between them, and NULL, joined by OR."""
    day, partitioning = Field("day", "DATE"), Partitioning("day")
    ref = scratch.new_table("pruned", _ID, day, partitioning=partitioning)
    rows = ", ".join(f"({number}, DATE '2025-01-0{number}')" for number in range(1, 6))
    scratch.run(f"INSERT INTO {table_name(ref)} (id, day) VALUES {rows}")
    same_key = f"{sql.TARGET}.id = {sql.INPUT}.id"
    ranges = partition_filter(day, partitioning, ("2025-01-01", "2025-01-05", "null"))
    whole, pruned = (
        scratch.warehouse.dry_run(
            sql.merge(ref, "SELECT 1 AS id", on, [sql.when("MATCHED", [], "UPDATE SET id = 3")])
        )
        for on in ([same_key], [same_key, ranges])
    )
    if pruned >= whole:
        raise Unmet(f"A MERGE reads {pruned} bytes with the filter, and {whole} without it.", "warning")


def block_pruning(scratch: ScratchArea) -> None:
    """Tries the key ranges that an upsert sends. A dry run counts no blocks, so the MERGE really runs."""
    small = table_name(scratch.new_table("billed", _ID))
    scratch.run(f"INSERT INTO {small} (id) VALUES (1)")
    if not scratch.run(f"SELECT id FROM {small}").bytes_billed:
        raise Unmet("Jobs report no bytes billed here, so there are none to compare.", "skipped")
    spec = TableSpec(scratch.ref("clustered"), (_ID, _VALUE), clustering=("id",))
    numbers = f"UNNEST(GENERATE_ARRAY(1, {_THOUSANDS_OF_ROWS})) AS a, UNNEST(GENERATE_ARRAY(1, 1000)) AS b"
    # Text that does not compress makes the table large enough to have many blocks.
    scratch.run(create_as(spec, {}, f"SELECT a * 1000 - b, GENERATE_UUID() FROM {numbers}"))
    same_key = f"IFNULL({sql.TARGET}.id, 0) = {sql.INPUT}.id"
    ranges = within(_ID, [{"low": 1, "high": 1}, {"low": 500, "high": 600}])
    whole, pruned = (
        scratch.run(
            sql.merge(spec.ref, "SELECT 1 AS id", on, [sql.when("MATCHED", [], "UPDATE SET v = 'x'")])
        ).bytes_billed
        for on in ([same_key], [same_key, ranges])
    )
    if 2 * pruned > whole:
        raise Unmet(f"A MERGE is billed {pruned} bytes with the key ranges, and {whole} without.", "warning")


def row_policies(scratch: ScratchArea) -> None:
    ref = scratch.new_table("filtered", _ID)
    scratch.run(f"INSERT INTO {table_name(ref)} (id) VALUES (1), (2)")
    for name, condition, hides in (("some_rows", "id = 1", True), ("all_rows", "TRUE", False)):
        try:
            scratch.run(
                f"CREATE ROW ACCESS POLICY {name} ON `{ref}` "
                f"GRANT TO ('allAuthenticatedUsers') FILTER USING ({condition})"
            )
        except ServiceError as error:  # Only this check needs the permission to make a policy.
            raise Unmet(f"No row access policy could be made: {error}", "skipped") from error
        found = scratch.warehouse.hides_data(ref, ["id"])
        expect(f"whether FILTER USING ({condition}) hides rows", found, hides)


def streamed_rows(scratch: ScratchArea) -> None:
    ref = scratch.new_table("streamed", _ID, _VALUE)
    table = table_name(ref)
    try:
        scratch.retried(scratch.admin.stream_row, ref, {"id": 1})
    except ServiceError as error:  # The loader itself never streams.
        raise Unmet(f"No row could be streamed: {error}", "skipped") from error
    scratch.run(f"INSERT INTO {table} (id) VALUES (2)")
    scratch.run(
        f"MERGE INTO {table} AS t USING (SELECT 3 AS id) AS s ON t.id = s.id "
        "WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)"
    )
    try:
        scratch.run(f"UPDATE {table} SET v = 'x' WHERE id = 1")
    except ServiceError as error:
        _expect_kind(error.failure, Kind.BUFFER)
    else:
        raise Unmet("A streamed row could be updated at once, so no refusal was seen.", "warning")


ASSUMPTIONS: dict[str, Callable[[ScratchArea], None]] = {
    "a stale write to the state is refused": conditional_writes,
    "a job that is sent twice runs once": one_job_per_id,
    "a failed job keeps its id": failed_job_keeps_id,
    "a statement reports the rows it changed": row_counts,
    "a NULL in a required column and a double match are errors of the data": errors_in_data,
    "a result check sees the write, and rolls it back": result_check,
    "a collation and a rounding mode can be stated, and a copy replaces a table": column_traits,
    "a missing file or table is reported as not found": missing_things,
    "max_bytes_billed stops a statement": byte_cap,
    "constants in a MERGE prune partitions": pruning,
    "key ranges in a MERGE prune the blocks of a clustered table": block_pruning,
    "a row access policy that hides rows can be detected": row_policies,
    "streamed rows block an update, recognisably, and no insert": streamed_rows,
}


def _failure(action: Callable[[], object]) -> Failure:
    """Runs an action that must fail, and returns its failure. A missing permission does not count."""
    try:
        action()
    except ServiceError as error:
        if error.failure.reason == "accessDenied":
            raise
        return error.failure
    raise Unmet("A job that must fail succeeded.")


def _expect_kind(failure: Failure, kind: Kind) -> None:
    if (found := kind_of(failure)) is not kind:
        raise Unmet(
            f"This is sorted as `{found}`, and should be `{kind}`: {failure.reason}: {failure.message}"
        )
